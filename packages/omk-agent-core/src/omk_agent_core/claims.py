"""What a tool call says it will touch."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Literal, TypeAlias

from omk_agent_core.records import Record


class Claim(Record, frozen=True):
    kind: Literal["path", "session", "terminal", "network", "global"]
    key: str
    access: Literal["read", "write", "exclusive"]
    real_key: str | None = None
    inode_key: str | None = None


Claims: TypeAlias = Sequence[Claim] | Literal["exclusive"]

READS_ANYTHING = Claim("global", "*", "read")
"""Conflicts with every write, of any kind, and with no read."""


def reads(path: str | PurePath) -> Claim:
    """A read of a file, or of everything in a folder. The path may be as the model wrote it."""
    return Claim("path", str(path), "read")


def writes(path: str | PurePath) -> Claim:
    """A write to a file, or to anything in a folder. The path may be as the model wrote it."""
    return Claim("path", str(path), "write")
