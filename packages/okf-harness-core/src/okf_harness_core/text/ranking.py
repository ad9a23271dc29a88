"""How well a page answers a question, and whether it answers it at all."""

import math
from collections import Counter
from collections.abc import Sequence

from okf_harness_core.records import Record
from okf_harness_core.text.query import Query

FIELD_WEIGHTS = {
    "title": 2.0,
    "tags": 2.0,
    "description": 1.5,
    "path": 1.0,
    "index": 1.5,
    "body": 1.0,
}
K1 = 1.2
B = 0.75
WINDOW = 60
"""The number of terms in the stretch of body that is scored as a passage."""
PASSAGE_WEIGHT = 0.25
MOST = 0.6
"""The coverage that is enough, whatever the odds."""

# The log odds that a page covers a question; specs/wiki-ranking.md says how they were set.
_PER_HELD = 0.4
_PER_MISSING = 0.5
_PER_UNKNOWN = 1.3
_PER_TITLE = 2.5
_NAMING = 1 / 3
_LEAN = 3.7
# A few pages cannot show which words are rare, so they count as part of a larger collection.
_UNSEEN_PAGES = 100
_UNSEEN_RIVALS = 30
# A wiki of few words lacks most words, whatever is asked of it.
_LEAST_TELLING = 0.4
_FEW_WORDS = 1000
_CHATTY = 2.5
"""Past this much against a page, the asker is probably just using many words."""


class Match(Record, frozen=True):
    """`parts` divides the BM25F score among the fields.

    `coverage` is the share of the question that the page holds, rare words counting for more.
    `odds` are the log odds that it holds them by more than chance.
    """

    parts: dict[str, float]
    passage_score: float
    body_hits: int
    coverage: float
    odds: float

    @property
    def covers(self) -> bool:
        return self.coverage >= MOST or (self.coverage > 0 and self.odds > 0)

    @property
    def score(self) -> float:
        return sum(self.parts.values()) + self.passage_score


class Ranker:
    """Scores pages for one question. `holders` says how many pages hold each term.

    Terms go by their numbers, which `numbers` gives for each of their forms.
    """

    def __init__(
        self, query: Query, holders: Sequence[int], pages: int, mean_length: float
    ) -> None:
        self.terms = terms = query.terms
        # Someone who first explains why they ask still asks the question.
        whole = frozenset(range(len(terms)))
        self._readings = {whole} | {
            numbers for numbers in query.sentences if sum(terms[n].share for n in numbers) >= 2
        }
        self._holders = holders
        self._pages = pages
        self._mean_length = max(mean_length, 1.0)
        words = pages * self._mean_length
        self._telling = 1 - (1 - _LEAST_TELLING) * _FEW_WORDS / (words + _FEW_WORDS)
        self.numbers = {form: number for number, term in enumerate(terms) for form in term.forms}
        self.weights = [
            term.weight * math.log(1 + (pages - count + 0.5) / (count + 0.5))
            for term, count in zip(terms, holders, strict=True)
        ]

    def match(self, fields: Sequence[str]) -> Match:
        """Score a page, given the terms of its fields in the order of `FIELD_WEIGHTS`."""
        numbers = self.numbers
        *heads, body = (field.split() for field in fields)
        hits = [(at, numbers[term]) for at, term in enumerate(body) if term in numbers]
        counts = [Counter(numbers[term] for term in head if term in numbers) for head in heads]
        in_heads = frozenset().union(*counts)
        counts.append(Counter(number for _, number in hits))
        body_norm = 1 - B + B * len(body) / self._mean_length

        frequencies: dict[int, dict[str, float]] = {}
        for (field, weight), count in zip(FIELD_WEIGHTS.items(), counts, strict=True):
            for number, times in count.items():
                frequency = weight * times / (body_norm if field == "body" else 1)
                frequencies.setdefault(number, {})[field] = frequency
        parts: dict[str, float] = {}
        strengths: dict[int, float] = {}
        for number, by_field in frequencies.items():
            total = sum(by_field.values())
            strengths[number] = (K1 + 1) * total / (K1 + total)
            for field, frequency in by_field.items():
                score = self.weights[number] * strengths[number] * frequency / total
                parts[field] = parts.get(field, 0.0) + score

        near = self._best_window(hits, in_heads)
        # Words that stand together are no accident, however long the page around them is.
        strengths |= {number: max(strengths[number], 1.0) for number in near if len(near) > 1}
        coverages, odds = zip(
            *(self._judge(part, strengths) for part in self._readings), strict=True
        )
        # A question that names the page's subject may put the rest in words of its own.
        in_title = sum(times for number, times in counts[0].items() if self.terms[number].selects)
        named = in_title / max(len(heads[0]), 1)
        return Match(
            parts,
            PASSAGE_WEIGHT * sum(self.weights[number] for number in sorted(near)),
            sum(times for number, times in counts[-1].items() if self.terms[number].share),
            max(coverages),
            max(odds) + (_PER_TITLE * named if named >= _NAMING else 0.0),
        )

    def _best_window(self, hits: list[tuple[int, int]], given: frozenset[int]) -> frozenset[int]:
        """The weightiest set of terms that stand together, counting those of the page's head."""
        inside = dict.fromkeys(given, 1)
        best, weight, best_weight, first = given, 0.0, 0.0, 0
        for at, number in hits:
            while hits[first][0] <= at - WINDOW:
                leaving = hits[first][1]
                first += 1
                inside[leaving] -= 1
                if not inside[leaving]:
                    del inside[leaving]
                    weight -= self.weights[leaving]
            inside[number] = inside.get(number, 0) + 1
            if inside[number] == 1:
                weight += self.weights[number]
                if weight > best_weight + 1e-9:
                    best, best_weight = frozenset(inside), weight
        return best

    def _judge(self, numbers: frozenset[int], strengths: dict[int, float]) -> tuple[float, float]:
        """A page's coverage and odds for these terms.

        Each word it holds speaks for it, the more if the word is rare and the page dwells on it.
        Each word it lacks speaks against it, the more if the whole wiki lacks the word. And the
        more pages there are, the likelier it is that one of them matches by accident.
        """
        odds = _LEAN - math.log(self._pages + _UNSEEN_RIVALS)
        asked = held = against = 0.0
        found = {character for number in strengths for character in self.terms[number].characters}
        for number in sorted(numbers):
            term, holders = self.terms[number], self._holders[number]
            share = term.share
            if term.characters and number not in strengths:
                # A piece that straddles two words lacks only what its neighbours do not supply.
                share *= sum(c not in found for c in term.characters) / len(term.characters)
            information = share * math.log((self._pages + _UNSEEN_PAGES) / max(holders, 1))
            asked += information
            if number in strengths:
                held += information
                odds += _PER_HELD * information * strengths[number] * (1 + term.is_identifier)
            else:
                telling = 1.0 if term.is_identifier else self._telling
                against += share * telling * (_PER_MISSING if holders else _PER_UNKNOWN)
        if against > _CHATTY:
            against = _CHATTY * (1 + math.log(against / _CHATTY))
        return held / asked if asked else 0.0, odds - against
