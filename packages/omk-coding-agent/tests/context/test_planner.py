import math
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from bench.context import prose
from omk_coding_agent.budget import Budget, Item, Source, count_tokens, plan
from omk_coding_agent.budget.items import TIERS

TEXTS = ["", "한글 " * 300, "x" * 3000, *(prose(random.Random(n), n) for n in (50, 700, 4000))]
ITEM = st.builds(
    Item,
    id=st.text("abc", max_size=3),
    tier=st.sampled_from(list(TIERS)),
    priority=st.sampled_from(["hard", *["high", "medium", "low"] * 3]),
    text=st.sampled_from(TEXTS),
    relevance=st.floats(),
    age_turns=st.none() | st.integers(0, 9),
    redundancy_key=st.sampled_from([None, "k"]),
    omittable=st.just(True),
    source=st.sampled_from([None, Source("file:a", "0" * 64)]),
)
ITEMS = st.lists(ITEM, max_size=8, unique_by=lambda item: item.id)


def item(name, tier="history", priority="medium", tokens=100, **more):
    return Item(id=name, tier=tier, priority=priority, text="abcd" * tokens, **more)


@settings(max_examples=60)
@given(ITEMS, st.integers(0, 3000))
def test_a_plan_exceeds_its_budget_only_by_pins_and_is_whole_wherever_that_fits(items, tokens):
    made = plan(items, Budget(tokens))
    pinned = sum(count_tokens(each.text) for each in items if each.priority == "hard")
    chosen = made.selected_representations
    assert made.used_tokens == sum(count_tokens(choice.text) for choice in chosen)
    assert made.used_tokens <= max(pinned, made.available_tokens)
    assert made.emergency == (pinned > made.available_tokens)
    left = made.available_tokens - made.used_tokens
    assert all(c.kind == "full" or c.full_tokens - c.tokens > left for c in chosen)


@settings(max_examples=60)
@given(ITEMS, st.integers(0, 3000), st.randoms())
def test_a_plan_depends_on_neither_order_nor_cache_warmth(items, tokens, rng):
    expected, cache = plan(items, Budget(tokens)), {}
    for _ in range(2):
        assert plan(rng.sample(items, len(items)), Budget(tokens), cache=cache) == expected


def test_a_floor_is_reserved_against_better_items_and_lent_when_unused():
    strong = [item(f"s{n}", "system", "high", representations=()) for n in range(20)]
    budget = Budget(1000, safety_margin=0)
    assert "weak" in plan([*strong, item("weak", priority="low")], budget).included_item_ids
    assert plan(strong, budget).used_tokens == 1000


def test_a_summary_keeps_rules_and_errors_from_the_middle_of_a_text():
    filler = prose(random.Random(1), 4000)
    text = f"{filler}\nNever push to main.\n{prose(random.Random(2), 4000)}"
    made = plan([Item(id="a", tier="system", priority="high", text=text)], Budget(500))
    (choice,) = made.selected_representations
    assert (choice.kind, "Never push to main.\n[…]" in choice.text) == ("summary", True)


def test_what_went_wrong_is_diagnosed():
    items = [item("pin", priority="hard"), item("lost", priority="high")]
    reasons = {each.reason for each in plan(items, Budget(math.nan), query="zebra").diagnostics}
    expected = {"invalid_budget", "hard_pin_over_capacity", "omitted_high_priority", "coverage_gap"}
    assert reasons >= expected
