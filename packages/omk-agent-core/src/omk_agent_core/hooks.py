"""Where an application steps into a run. A hook may be a plain or an async function."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from msgspec import UNSET

from omk_agent_core.messages import (
    AssistantMessage,
    Image,
    Message,
    ModelMessage,
    Text,
    ToolCall,
    ToolResultMessage,
)
from omk_agent_core.models import Credentials, Model, ThinkingLevel
from omk_agent_core.records import JsonObject, Record
from omk_agent_core.tools import Tool, ToolResult

T = TypeVar("T")
MaybeAwaitable: TypeAlias = T | Awaitable[T]


async def awaited(value: MaybeAwaitable[T]) -> T:
    """What an application's plain or async function returned."""
    try:
        return await value if isinstance(value, Awaitable) else value
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        # Nobody cancelled this task, so it is a failure like any other and must not end the task.
        raise RuntimeError("Something that a hook or listener waited for was cancelled.") from error


class PendingCall(Record, frozen=True):
    tool_call: ToolCall
    args: JsonObject
    """Validated. `tool_call.arguments` stays as the model wrote it."""
    assistant_message: AssistantMessage
    messages: Sequence[Message]


class FinishedCall(PendingCall, frozen=True):
    result: ToolResult
    is_error: bool


class Block(Record, frozen=True):
    """Refuses a call. The model reads the reason."""

    reason: str | None = None


class ResultChange(Record, frozen=True):
    """Each field that is given replaces that part of a result as a whole."""

    content: tuple[Text | Image, ...] | None = None
    details: Any = UNSET
    is_error: bool | None = None
    terminate: bool | None = None


class Turn(Record, frozen=True):
    message: AssistantMessage
    tool_results: tuple[ToolResultMessage, ...]
    messages: Sequence[Message]
    """The whole transcript, this turn included."""


class NextTurn(Record, frozen=True):
    """Each field that is given replaces that part of the agent's state."""

    messages: Sequence[Message] | None = None
    system_prompt: str | None = None
    tools: Sequence[Tool] | None = None
    model: Model | None = None
    thinking_level: ThinkingLevel | None = None
    forget: bool = False
    """Earlier turns' messages that are no longer in the transcript leave the run's result too.
    Otherwise a run that is compacted for hours holds all that it ever saw."""


class Hooks(Record, frozen=True, kw_only=True):
    """An abort interrupts a waiting hook. A tool hook that raises fails its call; any other
    hook that raises fails the run."""

    before_tool_call: Callable[[PendingCall], MaybeAwaitable[Block | JsonObject | None]] | None = (
        None
    )
    """Runs once the call's predecessors have ended, for one call at a time. Returns a `Block`,
    new arguments, or nothing to let the call run with `args`, which it may have edited."""
    needs_authorization: Callable[[ToolCall, JsonObject], bool] | None = None
    """Whether `before_tool_call` applies to this call and its validated arguments. By default it
    applies to all; a read can start early only if it does not."""
    after_tool_call: Callable[[FinishedCall], MaybeAwaitable[ResultChange | None]] | None = None
    """Runs when a tool has returned or raised, while the call still holds its claims."""
    transform_context: Callable[[Sequence[Message]], MaybeAwaitable[Sequence[Message]]] | None = (
        None
    )
    """Chooses what one request shows the model. The transcript is left as it is."""
    convert_to_llm: Callable[[Message], ModelMessage | None] | None = None
    """What the model sees of one application message; by default nothing. The answer is kept."""
    finalize_message: Callable[[Message], MaybeAwaitable[Message | None]] | None = None
    """May replace a message just before `message_end` commits it. The replacement keeps the role
    and, for a tool result, the call's id."""
    prepare_next_turn: Callable[[Turn], MaybeAwaitable[NextTurn | None]] | None = None
    should_stop_after_turn: Callable[[Turn], MaybeAwaitable[bool]] | None = None
    get_credentials: Callable[[Model], MaybeAwaitable[Credentials | None]] | None = None
    """Asked before every request, so a key may expire or change during a run."""
    on_payload: Callable[[JsonObject], MaybeAwaitable[JsonObject | None]] | None = None
    """Sees a request's body, and may return another to send."""
    on_response: Callable[[int, Mapping[str, str]], MaybeAwaitable[None]] | None = None
    """Sees a response's status and headers."""
