"""Compaction, as front ends ask for it."""

from typing import Protocol

from omk_agent_core.records import Record


class Compactor(Protocol):
    automatic: bool
    """Whether the threshold and an overflow start it."""

    @property
    def running(self) -> bool: ...

    async def compact(self, custom_instructions: str | None = None) -> Record:
        """Compact now, keeping prompts out meanwhile. Returns the `result` of `compaction_end`,
        or raises an error whose message is for the user."""
