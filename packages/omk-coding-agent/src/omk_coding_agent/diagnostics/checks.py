"""One line of a doctor's report."""

from typing import Literal, TypeAlias

from omk_agent_core.records import Record

Category: TypeAlias = Literal["ok", "network", "auth", "unsupported-endpoint", "server"]


class Check(Record, frozen=True):
    id: str
    status: Literal["pass", "warn", "fail"]
    message: str
    category: Category | None = None
    """For a request: what came of it."""
    http_status: int | None = None
