"""Compaction, as front ends ask for it and hear of it."""

from typing import Any, Literal, Protocol, TypeAlias

from omk_agent_core.events import Event
from omk_agent_core.records import Record

Reason: TypeAlias = Literal["manual", "threshold", "overflow"]


class CompactionResult(Record, frozen=True):
    summary: str
    first_kept_entry_id: str | None
    tokens_before: int
    details: Any


class CompactionStart(Event, frozen=True, tag="compaction_start"):
    reason: Reason


class CompactionEnd(Event, frozen=True, kw_only=True, tag="compaction_end"):
    reason: Reason
    result: CompactionResult | None = None
    aborted: bool
    will_retry: bool
    error_message: str | None = None
    cause_code: str | None = None
    """With an error: `compaction.quota_exhausted`, `compaction.stale` or `compaction.failed`."""


class Compactor(Protocol):
    automatic: bool
    """Whether the threshold and an overflow start it."""

    @property
    def running(self) -> bool: ...

    def answers_overflow(self) -> bool:
        """Whether it would compact if a request were refused as too large now."""

    def standing_rules(self) -> list[str]:
        """The user's explicit rules, for work that goes on in another context."""

    async def compact(self, custom_instructions: str | None = None) -> CompactionResult:
        """Compact now, keeping prompts out meanwhile. An error's message is for the user."""
