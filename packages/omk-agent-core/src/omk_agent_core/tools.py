"""Tools and their results."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Literal

from omk_agent_core.claims import Claims
from omk_agent_core.messages import Image, Text
from omk_agent_core.records import JsonObject, Record

running_call: ContextVar[str | None] = ContextVar("running_call", default=None)
"""The id of the call whose tool this code runs under, so that an approval can show that call."""
running_tool: ContextVar[tuple[str, JsonObject] | None] = ContextVar("running_tool", default=None)
"""That tool's name and arguments. A child agent's calls are in no event that its parent hears."""


class ToolResult(Record, frozen=True):
    content: tuple[Text | Image, ...]
    details: Any = None
    terminate: bool = False
    """The tool loop ends after a batch in which every result says so."""

    @classmethod
    def of(cls, text: str, details: Any = None) -> "ToolResult":
        return cls((Text(text),), details)


class ToolError(Exception):
    """Fails the call. The model reads the message; `details` are kept for the application."""

    def __init__(self, message: str, details: Any = None) -> None:
        super().__init__(message)
        self.details = details


class ToolContext(Record, frozen=True):
    """What a running tool knows about its call."""

    tool_call_id: str
    cwd: Path
    update: Callable[[ToolResult], None]
    """Reports everything so far. After a timeout or an abort, the result keeps the last report."""


class Tool(Record, frozen=True):
    name: str
    description: str
    parameters: JsonObject
    """A JSON Schema for the arguments."""
    execute: Callable[[JsonObject, ToolContext], Awaitable[ToolResult]]
    """Raises to fail. It is cancelled on a timeout or an abort, and must not return or raise
    before its threads and processes have ended."""
    label: str | None = None
    prepare_arguments: Callable[[JsonObject], JsonObject] | None = None
    """A pure fix-up of the model's arguments, before validation."""
    execution_mode: Literal["sequential", "parallel"] | None = None
    resource_claims: Callable[[JsonObject, Path], Claims] | None = None
    """What a call with these arguments touches, given the working folder."""
    timeout_ms: float | Callable[[JsonObject], float | None] | None = None
    side_effect_free: bool | Callable[[JsonObject], bool] = False
    """Such a call may start while the reply is still streaming."""
