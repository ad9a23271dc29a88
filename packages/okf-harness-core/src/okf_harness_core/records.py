"""The base of every value that the library returns, and its wire form."""

from pathlib import PurePath
from typing import Any, Generic, Literal, TypeAlias, TypeVar

import msgspec

Severity: TypeAlias = Literal["error", "warning"]
Data = TypeVar("Data")


class Record(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """An immutable value. On the wire its names are camelCase and defaults are left out."""


class Issue(Record, frozen=True):
    """A finding. `path` is relative to the workspace, and `line` counts from the file's top."""

    code: str
    severity: Severity
    message: str
    path: str | None = None
    line: int | None = None


class Notice(Record, frozen=True):
    """A warning that comes with a result."""

    code: str
    message: str
    path: str | None = None
    line: int | None = None
    severity: Severity | None = None
    priority: Literal["high", "medium", "low"] | None = None


class Reply(Record, Generic[Data], frozen=True):
    """A result, and the warnings that come with it."""

    data: Data
    warnings: list[Notice]


def to_wire(value: object) -> Any:
    """A record, or plain data that holds records, ready for `json.dumps`."""
    return msgspec.to_builtins(value, enc_hook=_path_as_text)


def _path_as_text(value: object) -> str:
    if isinstance(value, PurePath):
        return str(value)
    raise NotImplementedError
