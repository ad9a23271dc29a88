"""One request to the model, streamed into events and ending as one assistant message."""

import os
from collections.abc import Callable, Mapping
from contextlib import aclosing

import anyio
from msgspec.structs import replace

from omk_agent_core.concurrency import Abort
from omk_agent_core.draft import Draft
from omk_agent_core.events import MessageStart, MessageUpdate
from omk_agent_core.hooks import awaited
from omk_agent_core.messages import AssistantMessage, Failure, ToolCall
from omk_agent_core.models import Request
from omk_agent_core.records import JsonObject
from omk_agent_core.reply_events import (
    ReplyDone,
    ReplyError,
    ReplyEvent,
    ReplyStart,
    ToolCallEnd,
    ToolCallStart,
)
from omk_agent_core.state import AgentState


class Reply:
    def __init__(
        self, agent: AgentState, abort: Abort, on_call: Callable[[ToolCall, int], None]
    ) -> None:
        """`on_call` gets each call, and its position among the calls, once it has streamed."""
        self._agent = agent
        self._abort = abort
        self._on_call = on_call
        self._ids: dict[int, str] = {}
        self._taken: set[str] = set()
        self._positions: dict[int, int] = {}
        self._started = False
        self._final: AssistantMessage | None = None
        self.draft = Draft(agent.model)

    async def receive(self) -> AssistantMessage:
        """Emit the reply's start and updates, and return it for the caller to commit.

        Whatever goes wrong, there is a message, and its stop reason says so.
        """
        try:
            with self._abort.scope():
                request = await self._request()
            if not self._abort.is_set:
                await self._stream(request)
        except Exception as error:
            self._abort.set(error)
        await self._start()
        if self._final is None:
            return self._broken_off()
        content = tuple(
            replace(block, id=self._id(index, block.id)) if isinstance(block, ToolCall) else block
            for index, block in enumerate(self._final.content)
        )
        return (
            self._final if content == self._final.content else replace(self._final, content=content)
        )

    async def _request(self) -> Request:
        agent, hooks = self._agent, self._agent.hooks
        model, tools = agent.model, agent.toolbox.specs

        async def on_payload(body: JsonObject) -> JsonObject:
            return (hooks.on_payload and await awaited(hooks.on_payload(body))) or body

        async def on_response(status: int, headers: Mapping[str, str]) -> None:
            if hooks.on_response:
                await awaited(hooks.on_response(status, headers))

        return Request(
            model=model,
            messages=await agent.context.build(agent.transcript, hooks),
            system_prompt=agent.system_prompt,
            tools=tools,
            thinking_level=agent.thinking_level,
            thinking_budgets=agent.thinking_budgets,
            max_tokens=agent.max_tokens,
            credentials=await awaited(hooks.get_credentials(model))
            if hooks.get_credentials
            else None,
            session_id=agent.session_id,
            on_payload=on_payload if hooks.on_payload else None,
            on_response=on_response if hooks.on_response else None,
        )

    async def _stream(self, request: Request) -> None:
        async with aclosing(self._agent.provider.stream(request)) as events:
            with self._abort.scope():
                async for event in events:
                    with anyio.CancelScope(shield=True):  # an abort does not cut a listener short
                        await self._start()
                        await self._handle(event)
                    if self._abort.is_set:
                        break

    async def _start(self) -> None:
        if not self._started:
            self._started = True
            await self._agent.listeners.emit(MessageStart(self.draft.message(0)))

    async def _handle(self, event: ReplyEvent) -> None:
        match event:
            case ReplyStart():
                return
            case ReplyDone(message=message) | ReplyError(error=message):
                self._final = message
                return
            case ToolCallStart(index, call_id):
                self._positions.setdefault(index, len(self._positions))
                event = replace(event, id=self._id(index, call_id))
            case ToolCallEnd(index, call):
                call = replace(call, id=self._id(index, call.id))
                event = ToolCallEnd(index, call)
                self._on_call(call, self._positions.setdefault(index, len(self._positions)))
        await self._agent.listeners.emit(MessageUpdate(event, self.draft, self.draft.add(event)))

    def _id(self, index: int, given: str) -> str:
        """The id of the call at `index`. Some servers send none, or the same one in every turn."""
        if not given or given in self._taken or self._agent.transcript.has_call(given):
            given = self._ids.get(index) or f"call_{os.urandom(8).hex()}"
        self._ids[index] = given
        self._taken.add(given)
        return given

    def _broken_off(self) -> AssistantMessage:
        """What arrived of a reply that never ended, without calls that were still being written."""
        so_far = self.draft.message()
        kept = (b for b in so_far.content if not (isinstance(b, ToolCall) and b.arguments_error))
        so_far = replace(so_far, content=tuple(kept))
        if self._abort.is_set:
            return stopped(so_far, self._abort)
        problem = "The reply ended before it was complete."
        failure = Failure("network", retryable=True)
        return replace(so_far, stop_reason="error", error_message=problem, failure=failure)


def stopped(message: AssistantMessage, abort: Abort) -> AssistantMessage:
    """The message, marked with why the run stopped."""
    if abort.error:
        problem = str(abort.error) or type(abort.error).__name__
        return replace(message, stop_reason="error", error_message=problem)
    return replace(message, stop_reason="aborted", error_message="The request was aborted.")
