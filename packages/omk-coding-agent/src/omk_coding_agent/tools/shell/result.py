"""How a command is let in, and how it ended."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import TypeAlias

from omk_agent_core.records import JsonObject, Record

Admission: TypeAlias = Callable[[str], AbstractAsyncContextManager[object]]
"""Held while a command runs. Entering it may wait, or refuse with a `ToolError`."""


class ShellResult(Record, frozen=True, kw_only=True):
    """For the user's own commands. On the wire it is the reply to the RPC command `bash`."""

    output: str
    """Its end, and a note if the sandbox had a part in the result."""
    exit_code: int | None = None
    """Unset if the command was stopped."""
    cancelled: bool
    truncated: bool
    full_output_path: str | None = None


class Outcome(Record, frozen=True):
    result: ShellResult
    text: str
    """For the model: it also says how the command ended, and what was cut."""
    details: JsonObject
