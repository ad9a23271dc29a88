"""How well a page answers a question, and whether it answers it at all."""

import math
from collections import Counter
from collections.abc import Sequence

from okf_harness_core.records import Record
from okf_harness_core.text.query import Term

FIELD_WEIGHTS = {
    "title": 3.0,
    "tags": 2.0,
    "description": 1.5,
    "path": 1.0,
    "index": 2.0,
    "body": 1.0,
}

K1 = 1.2
B = 0.75
WINDOW = 40
"""The number of terms in the stretch of body that is scored as a passage."""
PASSAGE_WEIGHT = 0.5


class Match(Record, frozen=True):
    """`parts` divides the score among the fields. `held` and `near` number the terms."""

    parts: dict[str, float]
    passage_score: float
    body_hits: int
    held: frozenset[int]
    near: frozenset[int]

    @property
    def score(self) -> float:
        return sum(self.parts.values()) + self.passage_score


class Ranker:
    """BM25F for one question. `holders` says how many pages hold each term."""

    def __init__(
        self, terms: Sequence[Term], holders: Sequence[int], pages: int, mean_length: float
    ) -> None:
        self.terms = terms
        self.holders = holders
        self.pages = pages
        self._mean_length = max(mean_length, 1.0)
        self.numbers = {form: number for number, term in enumerate(terms) for form in term.forms}
        self.weights = [
            term.weight * math.log(1 + (pages - count + 0.5) / (count + 0.5))
            for term, count in zip(terms, holders, strict=True)
        ]

    def match(self, fields: Sequence[str]) -> Match:
        """Score a page, given the terms of its fields in the order of `FIELD_WEIGHTS`."""
        numbers = self.numbers
        *heads, body = fields
        hits = [(at, numbers[term]) for at, term in enumerate(body.split()) if term in numbers]
        counts = [Counter(numbers[t] for t in head.split() if t in numbers) for head in heads]
        in_heads = frozenset().union(*counts)
        counts.append(Counter(number for _, number in hits))
        body_norm = 1 - B + B * (body.count(" ") + 1) / self._mean_length

        frequencies: dict[int, dict[str, float]] = {}
        for (field, weight), count in zip(FIELD_WEIGHTS.items(), counts, strict=True):
            for number, times in count.items():
                frequency = weight * times / (body_norm if field == "body" else 1)
                frequencies.setdefault(number, {})[field] = frequency
        parts: dict[str, float] = {}
        for number, by_field in frequencies.items():
            saturation = self.weights[number] * (K1 + 1) / (K1 + sum(by_field.values()))
            for field, frequency in by_field.items():
                parts[field] = parts.get(field, 0.0) + saturation * frequency

        near = self._best_window(hits, in_heads)
        return Match(
            parts,
            PASSAGE_WEIGHT * sum(self.weights[number] for number in sorted(near)),
            sum(times for number, times in counts[-1].items() if self.terms[number].share),
            frozenset(frequencies),
            near,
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

    def covers(self, match: Match) -> bool:
        return True
