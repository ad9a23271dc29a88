"""The agent loop: ask the model, run its calls, and repeat until nothing is left to answer."""

from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias

from msgspec.structs import replace

from omk_agent_core.concurrency import Abort
from omk_agent_core.draft import Draft
from omk_agent_core.events import AgentEnd, AgentStart, MessageEnd, MessageStart, TurnEnd, TurnStart
from omk_agent_core.execution.batch import Batch
from omk_agent_core.hooks import NextTurn, Turn, awaited
from omk_agent_core.messages import AssistantMessage, Message, Text, ToolResultMessage
from omk_agent_core.records import Record
from omk_agent_core.reply import Reply, stopped
from omk_agent_core.state import AgentState
from omk_agent_core.transcript import M, Transcript, TranscriptIntegrityError

Outcome: TypeAlias = Literal["completed", "stopped", "aborted", "tool_timeout", "error"]


class RunResult(Record, frozen=True):
    messages: tuple[Message, ...]
    """Those that the run added, less any that a `NextTurn` told it to forget."""
    outcome: Outcome
    """`stopped` is by `should_stop_after_turn`; `tool_timeout`, by work that would not end."""
    error: Exception | None = None
    """What a hook or the loop raised. A provider's failure is in `reply.failure` instead."""

    @property
    def reply(self) -> AssistantMessage | None:
        """The model's last message."""
        return next((m for m in reversed(self.messages) if isinstance(m, AssistantMessage)), None)

    @property
    def error_message(self) -> str | None:
        """Why the run did not finish, if it did not."""
        if self.outcome == "error":
            said = str(self.error) if self.error else self.reply and self.reply.error_message
            return said or "The run failed."
        if self.outcome == "tool_timeout":
            return "A tool timed out and is still running."
        return "The run was aborted." if self.outcome == "aborted" else None

    @property
    def text(self) -> str:
        """The answer. Raises `RunFailedError` rather than pass off part of one as the whole."""
        if self.error_message:
            raise RunFailedError(self)
        return self.reply.text if self.reply else ""


class RunFailedError(Exception):
    def __init__(self, result: RunResult) -> None:
        super().__init__(result.error_message)
        self.result = result
        self.__cause__ = result.error


class Run:
    """Everything from one `agent_start` to its `agent_end`."""

    def __init__(self, agent: AgentState) -> None:
        self._agent = agent
        self._emit = agent.listeners.emit
        self._added: list[Message] = []
        self._in_turn = False
        self.abort = Abort()
        self.reply: Reply | None = None
        self.batch: Batch | None = None

    async def execute(self, prompts: Sequence[Message], *, poll_steering: bool) -> RunResult:
        self._agent.listeners.begin_run(self.abort)
        await self._emit(AgentStart())
        try:
            outcome = await self._loop(prompts, poll_steering)
        except Exception as error:
            self.abort.set(error)
            outcome = "error"
            await self._record_failure()
        messages, cause = tuple(self._added), self.abort.error
        await self._emit(AgentEnd(messages))
        return RunResult(messages, "error" if cause else outcome, cause)

    async def _loop(self, prompts: Sequence[Message], poll_steering: bool) -> Outcome:
        agent = self._agent
        left_open = agent.transcript.closing_results()  # by a process that was killed
        await self._start_turn([*left_open, *prompts])
        if poll_steering and not self.abort.is_set:
            await self._add(agent.steering.take())
        while True:
            turn, batch = await self._finish_turn()
            if self.abort.is_set or turn.message.stop_reason == "aborted":
                return "aborted"
            if turn.message.stop_reason == "error":
                return "error"
            if batch.unsettled:
                return "tool_timeout"
            if outcome := await self._between_turns(turn):
                return outcome
            queued = agent.steering.take()
            if not queued and batch.terminates:
                queued = agent.follow_ups.take()
                if not queued:
                    return "completed"
            await self._start_turn(queued)

    async def _start_turn(self, messages: Iterable[Message]) -> None:
        self._in_turn = True
        await self._emit(TurnStart())
        await self._add(messages)

    async def _finish_turn(self) -> tuple[Turn, Batch]:
        """Get one reply and the results of its calls."""
        agent = self._agent
        batch = self.batch = Batch(agent, self.abort)
        try:
            self.reply = Reply(agent, self.abort, on_call=batch.start_early)
            message = await self.reply.receive()
            self.reply = None
            message = await self._commit(message)
            agent.transcript.check_for_damage()
            results = await self._add(await batch.run(message))
        finally:
            batch.discard_early()
        if agent.execution.late_settlement == "audit":
            await agent.stragglers.announce(batch.interrupted)
        await self._end_turn(message, results)
        return Turn(message, results, agent.messages), batch

    async def _end_turn(
        self, message: AssistantMessage, results: tuple[ToolResultMessage, ...]
    ) -> None:
        self._in_turn = False
        await self._emit(TurnEnd(message, results))

    async def _between_turns(self, turn: Turn) -> Outcome | None:
        """Let the application change course. An outcome ends the run."""
        agent, stop = self._agent, False
        with self.abort.scope():
            if prepare := agent.hooks.prepare_next_turn:
                self._apply(await awaited(prepare(turn)), turn)
            if not self.abort.is_set and (should_stop := agent.hooks.should_stop_after_turn):
                stop = await awaited(should_stop(replace(turn, messages=agent.messages)))
        return "aborted" if self.abort.is_set else "stopped" if stop else None

    def _apply(self, change: NextTurn | None, turn: Turn) -> None:
        if change is None or self.abort.is_set:
            return
        if change.messages is not None:
            transcript = Transcript(change.messages)
            transcript.check()  # before it takes the place of one that is whole
            self._agent.transcript = transcript
        if change.forget:
            kept = set(map(id, (*self._agent.messages, turn.message, *turn.tool_results)))
            self._added = [message for message in self._added if id(message) in kept]
        for name in ("system_prompt", "tools", "model", "thinking_level"):
            if (value := getattr(change, name)) is not None:
                setattr(self._agent, name, value)

    async def _add(self, messages: Iterable[M]) -> tuple[M, ...]:
        added = []
        for message in messages:
            await self._emit(MessageStart(message))
            added.append(await self._commit(message))
        return tuple(added)

    async def _commit(self, message: M) -> M:
        if finalize := self._agent.hooks.finalize_message:
            try:
                with self.abort.scope():
                    message = _replacement(message, await awaited(finalize(message)))
            except Exception as error:  # the run stops, but loses no result that is still to come
                self.abort.set(error)
        self._agent.transcript.append(message)
        self._added.append(message)
        await self._emit(MessageEnd(message))
        return message

    async def _record_failure(self) -> None:
        """End the transcript with the reason for the failure, unless it is beyond repair."""
        try:
            left_open = self._agent.transcript.closing_results()
        except TranscriptIntegrityError:
            return
        if not self._in_turn:
            await self._start_turn(())
        results = await self._add(left_open)
        empty = replace(Draft(self._agent.model).message(), content=(Text(""),))
        (message,) = await self._add([stopped(empty, self.abort)])
        await self._end_turn(message, results)


def _replacement(message: M, offered: Message | None) -> M:
    if offered is None:
        return message
    answers = getattr(offered, "tool_call_id", None) == getattr(message, "tool_call_id", None)
    if not isinstance(offered, type(message)) or not answers:
        raise TypeError("finalize_message must keep a message's role and the call that it answers.")
    return offered
