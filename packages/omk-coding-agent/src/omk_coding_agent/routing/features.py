"""A prompt as the named features that the weights refer to. Fitting uses this code too."""

from itertools import combinations, pairwise

from omk_agent_core.records import Record
from omk_coding_agent.routing.cues import ACTIONS, Cue, Lexicon, cancelled
from omk_coding_agent.routing.text import BREAK, is_unspaced, read

_MAX_WORDS, _MAX_UNSPACED, _MAX_PAIRED = 90, 170, 9
_FILLERS = frozenset({"polite", "just", "then", "dont", "dont-after", "myself", "remember"})


class Features(Record, frozen=True):
    general: dict[str, float]
    """Concepts and shapes. They hold no prompt text, and carry over between languages."""
    wording: set[str]
    """Words, pairs of words and runs of letters."""
    shapes: list[str]
    suppressed: list[str]
    """The concepts that a negation cancelled."""
    requests: list[str]
    """The first action, then each one that opens a later clause."""

    @property
    def wording_value(self) -> float:
        """What each counts for, so that a long prompt does not outweigh its own cues."""
        return float(14 / (len(self.wording) + 10) ** 0.5)


def extract(prompt: str, lexicon: Lexicon) -> Features:
    reading = read(prompt)
    text = "".join(f"{word} " for word in _bounded(reading.words))
    cues = list(lexicon.find(text))
    dropped = cancelled(cues, text)
    kept = [cue for cue in cues if cue not in dropped and cue.concept not in _FILLERS]
    suppressed = sorted({cue.concept for cue in dropped})
    concepts = list(dict.fromkeys(cue.concept for cue in kept))
    shapes = [f"pasted-{shape}" for shape in reading.shapes]

    size = len(text) + 2 * sum(map(is_unspaced, text))
    general = dict.fromkeys([f"size:{size.bit_length()}", *(f"has:{each}" for each in shapes)], 1.0)
    general |= {f"cue:{concept}": 1.0 for concept in concepts}
    general |= {f"not:{concept}": 0.5 for concept in suppressed}
    if not dropped and any(cue.concept == "dont" for cue in cues):
        general["denial"] = 1.0  # a "not" that forbids nothing says that something does not happen
    for first, second in combinations(sorted(concepts[:_MAX_PAIRED] + shapes), 2):
        general[f"both:{first}+{second}"] = 0.4
    if kept:
        # The verb comes first in some languages and last in others.
        general[f"first:{kept[0].concept}"] = 0.7
        general[f"last:{kept[-1].concept}"] = 0.4
    if len(concepts) < 2:
        general[f"only:{''.join(concepts)}"] = 0.5
    if "?" in text:
        general |= {"question": 0.7} | {f"asked:{concept}": 0.4 for concept in concepts}
    # People give the background first and the request last.
    last_break = text.rstrip("|? ").rfind(BREAK)
    for cue in kept:
        if _opens_clause(cue, text):
            general[f"opens:{cue.concept}"] = 0.5
        if last_break > 0:
            general[f"{'late' if cue.start > last_break else 'early'}:{cue.concept}"] = 0.5

    actions = [cue for cue in kept if cue.concept in ACTIONS]
    after_then = {second for first, second in pairwise(cues) if first.concept == "then"}
    later = [cue for cue in actions[1:] if cue in after_then or _opens_clause(cue, text)]
    requests = [cue.concept for cue in actions[:1] + later]

    for cue in dropped:
        text = text[: cue.start] + " " * (cue.end - cue.start) + text[cue.end :]
    return Features(general, _wording(text.split()), reading.shapes, suppressed, requests)


def _opens_clause(cue: Cue, text: str) -> bool:
    return cue.start == 0 or text[cue.start - 2] in "|?"


def _bounded(words: list[str]) -> list[str]:
    if len(words) > _MAX_WORDS:
        words = [*words[: _MAX_WORDS - 25], BREAK, *words[-25:]]
    joined = " ".join(words)
    if sum(map(is_unspaced, joined)) > _MAX_UNSPACED:
        words = f"{joined[: _MAX_UNSPACED - 50]} {BREAK} {joined[-50:]}".split()
    return words


def _wording(words: list[str]) -> set[str]:
    found = {f"^{word[:12]}" for word in words[:1]}
    found.update(f"{first} {second}" for first, second in pairwise(words))
    for word in set(words):
        if is_unspaced(word[0]):
            found.update(word, (word[start : start + 2] for start in range(len(word) - 1)))
        else:
            marked = f"<{word}>"
            found.add(marked)
            found.update(marked[start : start + 4] for start in range(len(marked) - 3))
    return found
