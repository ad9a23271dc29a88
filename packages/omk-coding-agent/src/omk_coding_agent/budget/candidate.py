"""One item while it is being planned: its score, and its forms at their true cost."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from omk_coding_agent.budget.forms import Extracts, shorter_forms
from omk_coding_agent.budget.items import TIERS, Item, Kind
from omk_coding_agent.budget.text import count_tokens

Frame: TypeAlias = Callable[[Item, str], str]
"""From the text of one of an item's forms to all that a request would hold for it."""

PRIORITY_POINTS = {"hard": 120, "high": 120, "medium": 60, "low": 15}


class Priced(NamedTuple):
    tokens: int
    kind: Kind
    text: str


OMITTED = Priced(0, "omit", "")


class Candidate:
    def __init__(self, item: Item, frame: Frame, cache: Extracts | None) -> None:
        self.item = item
        known = item.token_estimate
        tokens = count_tokens(frame(item, item.text)) if known is None else max(0, known)
        self.full = Priced(tokens, "full", item.text)
        self.is_pinned = item.required or item.priority == "hard"
        self.score = _score(item, tokens)
        self.chosen = OMITTED
        self.why = "No form of it fits."
        self._unmade = _priced(item, tokens, frame, cache)
        self._shorter: list[Priced] = []

    def cheapest(self) -> Priced:
        if not self._shorter and (form := next(self._unmade, None)):
            self._shorter.append(form)
        return self._shorter[0] if self._shorter else self.full

    def richest_within(self, room: int) -> Priced | None:
        if self.full.tokens <= room:
            return self.full
        if self.cheapest().tokens > room:
            return None
        while self._shorter[-1].tokens <= room and (form := next(self._unmade, None)):
            self._shorter.append(form)
        return next(form for form in reversed(self._shorter) if form.tokens <= room)

    def rank(self) -> tuple[float, float, int, int, str]:
        """The order `sel-2`."""
        density = max(0, self.score) / max(1, self.cheapest().tokens)
        points = PRIORITY_POINTS[self.item.priority]
        return -density, -self.score, -points, self.full.tokens, self.item.id


def _priced(item: Item, full: int, frame: Frame, cache: Extracts | None) -> Iterator[Priced]:
    """Each costs more than the one before it, and less than the full text."""
    given = item.representations
    forms = shorter_forms(item, full, cache) if given is None else given
    priced = (Priced(count_tokens(frame(item, f.text)), f.kind, f.text) for f in forms)
    least = -1
    for form in priced if given is None else sorted(priced):
        if least < form.tokens < full and form.kind not in ("full", "omit"):
            least = form.tokens
            yield form


def _score(item: Item, tokens: int) -> float:
    recency = item.recency
    if recency is None and item.age_turns is not None:
        recency = math.exp(-max(0, item.age_turns) / TIERS[item.tier].decay_turns)
    return (
        PRIORITY_POINTS[item.priority]
        + 25 * _unit(item.relevance)
        + 15 * _unit(recency or 0)
        + 25 * _unit(item.evidence_value)
        - 0.55 * math.sqrt(tokens)
    )


def _unit(value: float) -> float:
    return min(1, value) if value > 0 else 0  # NaN too is 0
