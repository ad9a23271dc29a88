"""The object that an application holds: it starts runs, feeds them and stops them."""

import asyncio
import weakref
from collections.abc import AsyncGenerator, Callable, Sequence
from typing import Self, TypeAlias

import anyio

from omk_agent_core.concurrency import run_blocking, spawn
from omk_agent_core.events import AgentEvent
from omk_agent_core.execution.batch import Wait
from omk_agent_core.execution.work import TEARDOWN_SECONDS
from omk_agent_core.listeners import Listener
from omk_agent_core.loop import Run, RunFailedError, RunResult
from omk_agent_core.messages import AssistantMessage, Image, Message, Text, UserMessage
from omk_agent_core.state import AgentState

Input: TypeAlias = str | Text | Image | Message
"""Text and images that stand together make one user message."""


class Agent(AgentState):
    """A conversation with a model that can call tools.

    What is given to the constructor can be set again at any time, and counts from the next turn.
    Inside `async with`, connections are kept from one run to the next, and leaving the block waits
    for tools that were cancelled and have not ended.
    """

    error_message: str | None = None
    """Why the last run did not finish, if it did not."""
    _run: Run | None = None
    _task: asyncio.Task[RunResult] | None = None
    _reader: Callable[[], object] | None = None
    """A weak reference to the stream that started the run."""
    _entered = False

    async def prompt(self, *parts: Input) -> RunResult:
        """Run until the model has answered. Cancelling the call aborts the run.

        A run that fails says so in its result; only a listener's failure is raised, as
        `ListenerError`. Raises `AgentBusyError` while another run is active.
        """
        await self._outwait_abandoned_stream()
        return await self._finish(*self._begin(_as_messages(parts)))

    def prompt_sync(self, *parts: Input) -> RunResult:
        """`prompt` for code that is not async. Hooks and listeners run in another thread."""
        return run_blocking(self.prompt(*parts), interrupt=self.abort)

    def stream(self, *parts: Input) -> AsyncGenerator[AgentEvent, None]:
        """`prompt`, yielding the run's events. Leaving the loop early aborts the run.

        After the last event of a run that failed, it raises `RunFailedError`.
        """

        async def events() -> AsyncGenerator[AgentEvent, None]:
            await self._outwait_abandoned_stream()
            run, task = self._begin(_as_messages(parts))
            self._reader = reader
            queue: asyncio.Queue[AgentEvent | None] = asyncio.Queue()
            unsubscribe = self.subscribe(queue.put_nowait)
            task.add_done_callback(lambda _: queue.put_nowait(None))
            try:
                while event := await queue.get():
                    yield event
            finally:
                unsubscribe()
                run.abort.set()
                result = await self._finish(run, task)
            if result.outcome in ("error", "tool_timeout"):
                raise RunFailedError(result)

        stream = events()
        reader = weakref.ref(stream)
        return stream

    async def continue_(self) -> RunResult:
        """Run with no new prompt: to answer the last message, a queued one, or a failed request."""
        await self._outwait_abandoned_stream()
        self._check_ready()
        if not self.messages:
            raise ValueError("There is nothing to continue: the transcript is empty.")
        last = self.messages[-1]
        if not isinstance(last, AssistantMessage) or last.stop_reason in ("error", "aborted"):
            return await self._finish(*self._begin(()))
        if queued := self.steering.take() or self.follow_ups.take():
            return await self._finish(*self._begin(queued, poll_steering=False))
        self.transcript.check()
        raise ValueError("There is nothing to continue: the model has answered.")

    def steer(self, *parts: Input) -> None:
        """Queue a message for the next request. Calls that the model has made still run."""
        self.steering.extend(_as_messages(parts))

    def follow_up(self, *parts: Input) -> None:
        """Queue a message for when the run would otherwise end."""
        self.follow_ups.extend(_as_messages(parts))

    def abort(self) -> None:
        """Stop the active run, from any thread. The queues are left as they are."""
        if run := self._run:
            run.abort.set()

    async def wait_for_idle(self) -> None:
        while self._task and not self._task.done():
            await asyncio.wait([self._task])

    def reset(self) -> None:
        """Empty the transcript and the queues."""
        self.messages = ()
        self.steering.clear()
        self.follow_ups.clear()
        self.error_message = None

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Call a plain or async function with every event. Returns a function that unsubscribes."""
        return self.listeners.subscribe(listener)

    @property
    def streaming_message(self) -> AssistantMessage | None:
        return self._run.reply.draft.message() if self._run and self._run.reply else None

    @property
    def pending_tool_calls(self) -> frozenset[str]:
        """The ids of the calls that have started and have no result yet."""
        return frozenset(self._run.batch.running if self._run and self._run.batch else ())

    @property
    def waiting(self) -> dict[str, Wait]:
        """What each call that has not started is waiting for, by its id."""
        return self._run.batch.waiting() if self._run and self._run.batch else {}

    @property
    def unsettled(self) -> tuple[str, ...]:
        """The ids of the calls that timed out or were aborted, and are still running."""
        return tuple(work.call_id for work in self.stragglers.conflicting())

    async def aclose(self) -> None:
        """Abort any run, wait for unsettled work, and close the provider if the agent made it."""
        self.abort()
        try:
            await self.wait_for_idle()
            await self.stragglers.settle()
        finally:
            await self._close_provider()
        self.listeners.raise_failure()

    async def __aenter__(self) -> Self:
        self._entered = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._entered = False
        await self.aclose()

    def _check_ready(self) -> None:
        self._require_idle()
        self.listeners.raise_failure()  # on a late settlement, when no run was there to fail

    def _begin(
        self, prompts: Sequence[Message], *, poll_steering: bool = True
    ) -> tuple[Run, asyncio.Task[RunResult]]:
        """The run has its own task, so that it can close its calls when its caller is cancelled."""
        self._check_ready()
        self.is_streaming, self.error_message = True, None
        self._run = Run(self)
        self._task = spawn(self._execute(self._run, prompts, poll_steering))
        return self._run, self._task

    async def _execute(
        self, run: Run, prompts: Sequence[Message], poll_steering: bool
    ) -> RunResult:
        try:
            result = await run.execute(prompts, poll_steering=poll_steering)
            self.error_message = result.error_message
            if not self._entered:  # nobody will call `aclose`, and the program may be about to end
                await self.stragglers.settle(TEARDOWN_SECONDS)
                await self._close_provider()
            self.listeners.raise_failure()
            return result
        finally:
            self.is_streaming, self._run, self._reader = False, None, None

    async def _finish(self, run: Run, task: asyncio.Task[RunResult]) -> RunResult:
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            run.abort.set()
            with anyio.CancelScope(shield=True):
                await asyncio.shield(task)
            raise
        return task.result()

    async def _outwait_abandoned_stream(self) -> None:
        """After `break`, the event loop closes the stream, and so ends its run, a little later."""
        if self._reader and self._reader() is None:
            await self.wait_for_idle()

    async def _close_provider(self) -> None:
        if self._own_provider:
            with anyio.CancelScope(shield=True):
                await self._own_provider.aclose()


def _as_messages(parts: Sequence[Input]) -> list[Message]:
    if not parts:
        raise ValueError("Give some text, an image or a message.")
    if len(parts) == 1 and isinstance(parts[0], str):
        return [UserMessage(parts[0])]
    messages: list[Message] = []
    blocks: tuple[Text | Image, ...] = ()
    for part in parts:
        if isinstance(part, Message):
            messages.append(part)
            blocks = ()
        elif isinstance(part, str | Text | Image):
            if blocks:
                messages.pop()
            blocks += (Text(part) if isinstance(part, str) else part,)
            messages.append(UserMessage(blocks))
        else:
            raise TypeError(f"Give text, images or messages, not a {type(part).__name__}.")
    return messages
