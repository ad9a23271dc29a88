"""What a tool call says it will touch."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from omk_agent_core.records import Record


class Claim(Record, frozen=True):
    kind: Literal["path", "session", "terminal", "network", "global"]
    key: str
    access: Literal["read", "write", "exclusive"]
    real_key: str | None = None
    inode_key: str | None = None


Claims: TypeAlias = Sequence[Claim] | Literal["exclusive"]
