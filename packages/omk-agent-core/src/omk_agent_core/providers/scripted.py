"""A provider that plays a script, for testing an agent with no network and no key."""

import json
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from typing import TypeAlias

import anyio
from msgspec.structs import replace

from omk_agent_core.messages import Failure, FailureKind, Text, Thinking, ToolCall, Usage
from omk_agent_core.models import Model, Prices, Request
from omk_agent_core.providers.builder import ReplyBuilder
from omk_agent_core.providers.faults import TRANSIENT
from omk_agent_core.records import JsonObject, Record
from omk_agent_core.reply_events import ReplyEvent


class Pause(Record, frozen=True):
    """The stream stays silent for this long. `math.inf` waits until it is cancelled."""

    seconds: float


class Fail(Record, frozen=True):
    """The reply fails here. It is retryable if a real failure of that kind would be."""

    message: str = "scripted failure"
    kind: FailureKind = "overloaded"
    retry_after_ms: int | None = None


class Call(Record, frozen=True):
    name: str
    arguments: JsonObject | str
    id: str | None = None


def call(name: str, raw: str | None = None, /, **arguments: object) -> Call:
    """A tool call: `call("read", path="a.py")`. `raw` is argument text to send as it is."""
    return Call(name, arguments if raw is None else raw)


Step: TypeAlias = str | Text | Thinking | Call | ToolCall | Pause | Fail


class Reply(Record, frozen=True):
    """Steps, with the usage to report and whether the output limit cuts the reply off."""

    steps: Sequence[Step]
    usage: Usage = Usage()
    cut_off: bool = False


Turn: TypeAlias = Step | Sequence[Step] | Reply


class ScriptedProvider:
    """Answers each request with the next turn, and keeps the requests in `requests`.

    A turn is a step, a list of steps, a `Reply`, or a function from the request to one of these:

        ScriptedProvider([["Looking.", call("read", path="a.py")], "It prints 42."])
    """

    model = Model(
        id="scripted",
        provider="scripted",
        api="openai-completions",
        base_url="",
        reasoning=True,
        input=("text", "image"),
        cost=Prices(),
    )
    """A model to give to an agent that this provider answers."""

    def __init__(
        self, turns: Sequence[Turn | Callable[[Request], Turn]], *, chunk_size: int = 16
    ) -> None:
        self.requests: list[Request] = []
        self._turns = turns
        self._chunk_size = chunk_size

    async def stream(self, request: Request) -> AsyncGenerator[ReplyEvent, None]:
        number = len(self.requests)
        self.requests.append(replace(request, messages=tuple(request.messages)))
        reply = self._reply(number)
        builder = ReplyBuilder(request.model)
        builder.usage = reply.usage
        for step in reply.steps:
            for event in builder.take():
                yield event
            await anyio.sleep(step.seconds if isinstance(step, Pause) else 0)
            if isinstance(step, Fail):
                retryable = step.kind in TRANSIENT
                builder.fail(step.message, Failure(step.kind, retryable, None, step.retry_after_ms))
                break
            if not isinstance(step, Pause):
                self._write(builder, step, f"call_{number}_{len(builder.blocks)}")
        else:
            builder.finish(cut_off=reply.cut_off)
        for event in builder.take():
            yield event

    async def aclose(self) -> None:
        """There is nothing to release."""

    def _reply(self, number: int) -> Reply:
        if number >= len(self._turns):
            return Reply([Fail(f"The script has no turn {number + 1}.", "invalid_request")])
        turn = self._turns[number]
        if callable(turn):
            turn = turn(self.requests[number])
        if isinstance(turn, Reply):
            return turn
        return Reply([turn] if isinstance(turn, Step) else turn)

    def _write(
        self, builder: ReplyBuilder, step: str | Text | Thinking | Call | ToolCall, call_id: str
    ) -> None:
        if isinstance(step, Call | ToolCall):
            block = builder.start_call(step.id or call_id, step.name)
            given = step.arguments
            for piece in self._pieces(given if isinstance(given, str) else json.dumps(given)):
                builder.append(block, piece)
            return
        if isinstance(step, str):
            prose, text = builder.prose("text"), step
        elif isinstance(step, Text):
            prose, text = builder.start_prose("text"), step.text
            prose.signature = step.text_signature
        else:
            prose, text = builder.start_prose("thinking"), step.thinking
            prose.signature, prose.redacted = step.thinking_signature, step.redacted
        for piece in self._pieces(text):
            builder.append(prose, piece)

    def _pieces(self, text: str) -> Iterator[str]:
        size = self._chunk_size
        return (text[start : start + size] for start in range(0, len(text), size))
