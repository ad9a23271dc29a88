"""How an agent runs tool calls."""

import math
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Literal

from omk_agent_core.records import JsonObject, Record
from omk_agent_core.scheduling import SCHEDULERS, SchedulerName
from omk_agent_core.tools import Tool


class Execution(Record, frozen=True, kw_only=True):
    scheduler: SchedulerName = "eager"
    max_concurrency: int | None = 16
    """How many calls may run at once. Zero or `None` is no limit."""
    tool_timeout_ms: float | None = None
    tool_timeouts: Mapping[str, float] = {}
    """Milliseconds by tool name or glob. A name beats a glob, and a tool's own value both."""
    strict_extension_claims: bool = False
    """A tool that says it is parallel but declares no claims runs alone."""
    late_settlement: Literal["audit", "ignore"] = "audit"
    """Whether an event reports the real end of work that timed out or was aborted."""

    def __post_init__(self) -> None:
        if self.scheduler not in SCHEDULERS:
            raise ValueError(f"Unknown scheduler {self.scheduler!r}: use {', '.join(SCHEDULERS)}.")
        if (self.max_concurrency or 0) < 0:
            raise ValueError("max_concurrency cannot be negative.")
        if self.late_settlement not in ("audit", "ignore"):
            raise ValueError("late_settlement must be 'audit' or 'ignore'.")

    def timeout_ms(self, tool: Tool, args: JsonObject) -> float | None:
        """The first value that is set decides, and means no timer unless positive and finite."""
        own = tool.timeout_ms(args) if callable(tool.timeout_ms) else tool.timeout_ms
        chosen = self._configured_ms(tool.name) if own is None else own
        return chosen if chosen is not None and 0 < chosen < math.inf else None

    def _configured_ms(self, name: str) -> float | None:
        if name in self.tool_timeouts:
            return self.tool_timeouts[name]
        matches = (ms for glob, ms in self.tool_timeouts.items() if fnmatchcase(name, glob))
        return next(matches, self.tool_timeout_ms)
