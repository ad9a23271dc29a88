"""Finding cues: words and phrases of many languages that stand for one concept."""

from collections.abc import Iterator

from omk_agent_core.records import Record
from omk_coding_agent.routing.text import BREAK, is_unspaced

ACTIONS = frozenset("build add fix debug refactor move review look plan change rename".split())
"""The concepts that ask for work. A negation can cancel them."""
_NEGATION_REACH, _TRAILING_REACH = 24, 8
_CLITICS = "وفبلاהובלש"
"""Arabic and Hebrew write these onto the front of the next word."""


class Cue(Record, frozen=True):
    concept: str
    start: int
    end: int


class Lexicon(Record, frozen=True):
    concepts: dict[str, str]
    """By folded cue. One that ends in a space is a whole word; any other is a stem."""
    lengths: dict[str, list[int]]
    """Of the cues that begin with these two characters, longest first."""

    def find(self, text: str) -> Iterator[Cue]:
        """The longest cues, left to right, in words that each end in a space."""
        position = reached = 0
        for word in text.split(" ")[:-1]:
            if is_unspaced(word[0]):
                offsets = len(word)
            else:
                offsets = 1 + min(3, len(word) - len(word.lstrip(_CLITICS)))
            for start in range(position, position + offsets):
                if start >= reached and (cue := self._at(text, start)):
                    reached = cue.end
                    yield cue
            position += len(word) + 1

    def _at(self, text: str, start: int) -> Cue | None:
        for length in self.lengths.get(text[start : start + 2], (1,)):
            if concept := self.concepts.get(text[start : start + length]):
                return Cue(concept, start, start + length)
        return None


def cancelled(cues: list[Cue], text: str) -> set[Cue]:
    """The actions that the user forbids, or keeps for themselves."""

    def near(first: Cue, second: Cue, reach: int) -> bool:
        return second.start - first.end <= reach and BREAK not in text[first.end : second.start]

    found: set[Cue] = set()
    for index, cue in enumerate(cues):
        if cue.concept in ("dont", "myself"):
            reached = [each for each in cues[index + 1 :][:3] if near(cue, each, _NEGATION_REACH)]
        elif cue.concept == "dont-after":
            reached = [each for each in cues[:index][:-3:-1] if near(each, cue, _TRAILING_REACH)]
        else:
            continue
        for each in reached:
            if each.concept == "just":
                break
            if each.concept in ACTIONS:
                found.add(each)
    return found
