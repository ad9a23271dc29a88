"""An account of what the next request would hold, as front ends ask for it."""

from typing import Protocol

from omk_agent_core.events import Event


class ContextPlanned(Event, frozen=True, tag="context_planned"):
    """Once for each prompt, while the context budget is on."""

    plan_hit: bool
    """The plan of the prompt before it still serves."""
    hits: int
    """Of the extract cache, since the last such event."""
    misses: int


class ContextReport(Protocol):
    """Also a record, for JSON."""

    def describe(self) -> str: ...


class ContextReporter(Protocol):
    def __call__(self, prompt: str) -> ContextReport: ...
