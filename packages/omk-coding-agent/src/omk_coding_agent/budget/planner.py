"""Pins first, then three rounds in density order: tier floors, tier ceilings, and the rest."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from omk_coding_agent.budget.candidate import OMITTED, Candidate, Frame, Priced
from omk_coding_agent.budget.forms import Extracts
from omk_coding_agent.budget.items import (
    POLICY_VERSION,
    TIERS,
    Budget,
    Choice,
    Diagnostic,
    Item,
    Plan,
    Tier,
    TierAllocation,
)
from omk_coding_agent.budget.text import content_hash, terms


def plan(
    items: Iterable[Item],
    budget: Budget,
    *,
    query: str = "",
    frame: Frame = lambda _item, text: text,
    cache: Extracts | None = None,
) -> Plan:
    """A form costs what `frame` makes of it. `query` serves only to report words left uncovered.

    Raises `ValueError` if two items share an id.
    """
    candidates = [Candidate(item, frame, cache) for item in sorted(items, key=lambda i: i.id)]
    if len({each.item.id for each in candidates}) < len(candidates):
        raise ValueError("Two items have the same id.")
    _discount_repeats(candidates)
    available, is_valid = _available(budget)
    ledger = _Ledger(available)
    for each in candidates:
        if each.is_pinned:
            ledger.give(each, each.full, "It is pinned.")
        elif not each.item.omittable:
            ledger.give(each, each.cheapest(), "It cannot be left out, and no longer form fits.")
    ledger.share_out([each for each in candidates if not each.is_pinned])
    invalid = [] if is_valid else [Diagnostic("invalid_budget", "A figure was taken as 0.")]
    return _written(candidates, ledger, [*invalid, *_diagnose(candidates, ledger, query)])


class _Ledger:
    def __init__(self, available: int) -> None:
        self.available = self.left = available
        self.used: Counter[Tier] = Counter()
        self.floors = {tier: available * p.floor_percent // 100 for tier, p in TIERS.items()}
        self.ceilings = {tier: available * p.ceiling_percent // 100 for tier, p in TIERS.items()}

    def give(self, candidate: Candidate, form: Priced, why: str) -> None:
        extra = form.tokens - candidate.chosen.tokens
        self.left -= extra
        self.used[candidate.item.tier] += extra
        candidate.chosen, candidate.why = form, why

    def share_out(self, candidates: Sequence[Candidate]) -> None:
        if sum(each.full.tokens - each.chosen.tokens for each in candidates) <= self.left:
            for each in candidates:
                self.give(each, each.full, "Everything fits.")
            return
        ordered = sorted(candidates, key=Candidate.rank)
        everything = dict.fromkeys(TIERS, self.available)
        if len({each.item.tier for each in ordered}) == 1:
            self._round(ordered, everything, "the budget")
        else:
            self._round(ordered, self.floors, "its tier's floor")
            self._round(ordered, self.ceilings, "its tier's ceiling")
            self._round(ordered, everything, "the room that other tiers left")

    def _round(self, ordered: Sequence[Candidate], limits: dict[Tier, int], name: str) -> None:
        for each in ordered:
            tier = each.item.tier
            spare = min(self.left, limits[tier] - self.used[tier])
            form = each.richest_within(spare + each.chosen.tokens) if spare >= 0 else None
            if form and form is not each.chosen:
                what = "It" if form is each.full else "No longer form"
                self.give(each, form, f"{what} fits in {name}.")


def _available(budget: Budget) -> tuple[int, bool]:
    given = (budget.max_tokens, budget.response_reserve, budget.safety_margin or 0)
    total, reserve, margin = sane = tuple(n if 0 <= n < math.inf else 0 for n in given)
    if budget.safety_margin is None:
        margin = math.ceil(total / 20)
    return max(0, math.floor(total - reserve - margin)), sane == given


def _discount_repeats(candidates: Sequence[Candidate]) -> None:
    groups: dict[str, list[Candidate]] = defaultdict(list)
    for each in candidates:
        if each.item.redundancy_key is not None:
            groups[each.item.redundancy_key].append(each)
    for group in groups.values():
        for rank, each in enumerate(sorted(group, key=lambda c: (-c.score, c.item.id))):
            each.score -= rank * max(10, 0.8 * math.sqrt(each.full.tokens))


def _diagnose(candidates: Sequence[Candidate], ledger: _Ledger, query: str) -> Iterator[Diagnostic]:
    if ledger.left < 0:
        yield Diagnostic("hard_pin_over_capacity", f"The pins take {-ledger.left} tokens too many.")
    for tier, ceiling in ledger.ceilings.items():
        if (over := ledger.used[tier] - ceiling) > 0:
            yield Diagnostic("tier_ceiling_exceeded", f"{tier} takes {over} tokens more.")
    missing = set(terms(query))
    for each in candidates:
        item, is_omitted = each.item, each.chosen is OMITTED
        if missing and not is_omitted:
            missing -= terms(each.chosen.text)
        if is_omitted and item.priority == "high":
            yield Diagnostic("omitted_high_priority", "No form of it fits.", item.id)
        if each.chosen is each.full:
            continue
        if item.source and item.source.retrievable:
            yield Diagnostic("restore_on_demand_hint", f"It is at {item.source.uri}.", item.id)
        elif item.priority != "low":
            yield Diagnostic("retrieval_miss_risk", "What is left out cannot be fetched.", item.id)
    if missing:
        yield Diagnostic("coverage_gap", f"Nothing chosen has: {', '.join(sorted(missing))}.")


def _written(
    candidates: Sequence[Candidate], ledger: _Ledger, diagnostics: Sequence[Diagnostic]
) -> Plan:
    omitted = [each for each in candidates if each.chosen is OMITTED]
    sources = (each.item.source for each in omitted)
    selection = [(each.item.id, *each.chosen) for each in candidates]
    return Plan(
        policy_version=POLICY_VERSION,
        plan_hash=content_hash(repr((POLICY_VERSION, ledger.available, selection))),
        available_tokens=ledger.available,
        used_tokens=ledger.available - ledger.left,
        raw_tokens=sum(each.full.tokens for each in candidates),
        omitted_tokens=sum(each.full.tokens for each in omitted),
        emergency=ledger.left < 0,
        omitted_high_priority=any(each.item.priority == "high" for each in omitted),
        tier_allocations=tuple(
            TierAllocation(tier, ledger.floors[tier], ledger.ceilings[tier], ledger.used[tier])
            for tier in TIERS
        ),
        selected_representations=tuple(map(_choice, candidates)),
        included_item_ids=tuple(each.item.id for each in candidates if each.chosen is not OMITTED),
        omitted_item_ids=tuple(each.item.id for each in omitted),
        retrieval_fallbacks=tuple(source for source in sources if source and source.retrievable),
        diagnostics=tuple(diagnostics),
    )


def _choice(candidate: Candidate) -> Choice:
    item, (tokens, kind, text) = candidate.item, candidate.chosen
    full_tokens, score = candidate.full.tokens, candidate.score
    return Choice(item.id, item.tier, kind, text, tokens, full_tokens, score, candidate.why)
