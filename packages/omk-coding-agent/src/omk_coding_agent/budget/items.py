"""What the planner is given, and what it answers."""

from typing import Literal, NamedTuple, TypeAlias

from omk_agent_core.records import Record

POLICY_VERSION = "context-budget-v2"

Tier: TypeAlias = Literal[
    "system",
    "active-goal",
    "current-files",
    "tools",
    "skills",
    "mcp",
    "history",
    "evidence",
    "scratch",
]
Priority: TypeAlias = Literal["hard", "high", "medium", "low"]
Kind: TypeAlias = Literal["full", "headroom-compressed", "summary", "pointer", "omit"]


class TierPolicy(NamedTuple):
    floor_percent: int
    ceiling_percent: int
    decay_turns: int


TIERS: dict[Tier, TierPolicy] = {
    "system": TierPolicy(25, 45, 999),
    "active-goal": TierPolicy(10, 25, 12),
    "current-files": TierPolicy(8, 20, 8),
    "tools": TierPolicy(4, 12, 4),
    "skills": TierPolicy(3, 12, 6),
    "mcp": TierPolicy(2, 8, 6),
    "history": TierPolicy(10, 30, 3),
    "evidence": TierPolicy(8, 25, 8),
    "scratch": TierPolicy(0, 5, 2),
}


class Source(Record, frozen=True):
    uri: str
    content_hash: str
    retrievable: bool = True
    """The model can fetch the whole text from `uri`."""
    symbol: str | None = None
    lines: tuple[int, int] | None = None


class Form(Record, frozen=True):
    kind: Kind
    text: str


class Item(Record, frozen=True, kw_only=True):
    id: str
    tier: Tier
    priority: Priority
    text: str
    token_estimate: int | None = None
    """The cost of the full text, where the caller knows it better."""
    relevance: float = 0
    recency: float | None = None
    """Unset: it decays with `age_turns`."""
    evidence_value: float = 0
    age_turns: int | None = None
    redundancy_key: str | None = None
    required: bool = False
    """It goes in whole, as a `hard` one does."""
    omittable: bool = True
    """Otherwise its cheapest form is pinned."""
    source: Source | None = None
    representations: tuple[Form, ...] | None = None
    """Its shorter forms, in place of derived ones. With none it is whole or absent."""


class Budget(Record, frozen=True):
    max_tokens: float
    response_reserve: float = 0
    safety_margin: float | None = None
    """Unset: 5% of `max_tokens`."""


class Choice(Record, frozen=True):
    item_id: str
    tier: Tier
    kind: Kind
    text: str
    tokens: int
    full_tokens: int
    score: float
    why: str


class TierAllocation(Record, frozen=True):
    tier: Tier
    floor_tokens: int
    ceiling_tokens: int
    used_tokens: int


class Diagnostic(Record, frozen=True):
    reason: str
    detail: str
    item_id: str | None = None


class Plan(Record, frozen=True, kw_only=True):
    """Every list of items is sorted by id."""

    policy_version: str
    plan_hash: str
    available_tokens: int
    used_tokens: int
    raw_tokens: int
    omitted_tokens: int
    emergency: bool
    """The pins alone exceed the budget."""
    omitted_high_priority: bool
    tier_allocations: tuple[TierAllocation, ...]
    selected_representations: tuple[Choice, ...]
    """One for each item, omitted ones too."""
    included_item_ids: tuple[str, ...]
    omitted_item_ids: tuple[str, ...]
    retrieval_fallbacks: tuple[Source, ...]
    diagnostics: tuple[Diagnostic, ...]
