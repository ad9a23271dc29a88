"""One reply's tool calls, each taken from its arguments to exactly one result.

A call is prepared, waits for its predecessors, is authorized, is admitted under its final claims,
runs, and is finalized. Every stage can end it with a result; none raises.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from omk_agent_core.claims import Claims
from omk_agent_core.concurrency import Abort
from omk_agent_core.events import ToolExecutionEnd, ToolExecutionStart, ToolExecutionUpdate
from omk_agent_core.execution import outcomes
from omk_agent_core.execution.executor import Executor, OutOfOrderError
from omk_agent_core.execution.options import Execution
from omk_agent_core.execution.resolve import is_side_effect_free, resolve_claims
from omk_agent_core.execution.toolbox import Toolbox, copy_json
from omk_agent_core.execution.work import TEARDOWN_SECONDS, Stragglers, Work
from omk_agent_core.hooks import Block, FinishedCall, Hooks, PendingCall, awaited
from omk_agent_core.listeners import Listeners
from omk_agent_core.messages import AssistantMessage, Message, ToolCall, ToolResultMessage
from omk_agent_core.records import JsonObject, Record
from omk_agent_core.results import NOT_STARTED, is_error, result_message, synthetic_result
from omk_agent_core.scheduling import SCHEDULERS
from omk_agent_core.tools import Tool, ToolResult

PATIENCE_SECONDS = 30.0
"""How long a batch waits for the claims of interrupted work before it gives up on a call."""

_CUT_OFF = (
    "The reply reached the output limit, so its calls may be incomplete and none of them ran. "
    "Make them again, with less in one reply."
)
_REPLY_FAILED = "The reply that made this call failed, so the call was not started."
_UNSETTLED = "The call was not started: an earlier call timed out and may still be running."
_UNREVIEWED = (
    "The tool ran to its end, but the run was interrupted before its result was passed on."
)


class Host(Protocol):
    """What a batch needs of its agent."""

    toolbox: Toolbox
    hooks: Hooks
    execution: Execution
    listeners: Listeners
    stragglers: Stragglers

    @property
    def cwd(self) -> Path: ...
    @property
    def messages(self) -> Sequence[Message]: ...


class Wait(Record, frozen=True):
    """Why a call has not started."""

    reason: Literal["calls", "authorization", "unsettled", "slot"]
    """Other calls of its batch, the before-hook, interrupted work, or the concurrency cap."""
    tool_call_ids: tuple[str, ...] = ()


@dataclass(slots=True)
class _Call:
    source: ToolCall
    tool: Tool
    args: JsonObject
    claims: Claims
    wait: Wait | None = None
    work: Work | None = None


class Batch:
    """Made before the reply streams, so that it runs the tools that the model was offered."""

    def __init__(self, agent: Host, abort: Abort) -> None:
        self._agent = agent
        self._abort = abort
        self._toolbox = agent.toolbox
        self._hooks = agent.hooks
        self._options = agent.execution
        self._cwd = agent.cwd
        self._early: list[_Call] = []
        self._sources: tuple[ToolCall, ...] = ()
        self._calls: list[_Call | ToolResult] = []
        """A call that cannot run is its result from the start."""
        self._results: dict[str, ToolResult] = {}
        self._executor: Executor | None = None
        self._authorizing = asyncio.Lock()
        self._patience_ends: float | None = None
        self.running: set[str] = set()
        self.interrupted: list[Work] = []
        self.unsettled = False
        """A call timed out and did not end within the teardown window."""

    @property
    def terminates(self) -> bool:
        """Whether the model has nothing to answer: no call, or only results that say so."""
        return all(result.terminate for result in self._results.values())

    def waiting(self) -> dict[str, Wait]:
        waits = {}
        for index, call in enumerate(self._calls):
            if self._executor and isinstance(call, _Call) and self._is_waiting(call):
                ids = tuple(self._sources[other].id for other in self._executor.waits_for(index))
                waits[call.source.id] = call.wait or Wait("calls" if ids else "slot", ids)
        return waits

    def start_early(self, source: ToolCall, position: int) -> None:
        """Start the reply's call number `position` now, if running it could leave no trace.

        Every call before it must have started early too: any other might write, or be made to
        by the before-hook.
        """
        cap = self._options.max_concurrency
        if self._options.scheduler != "eager" or position != len(self._early):
            return
        if self._abort.is_set or (cap and position >= cap):
            return
        with suppress(Exception):  # it fails again, with a result, when the batch runs
            tool, args = self._toolbox.prepare(source)
            if not is_side_effect_free(tool, args):
                return
            call = _Call(source, tool, args, self._claims(tool, args))
            if (
                call.claims != "exclusive"
                and all(claim.access == "read" for claim in call.claims)
                and not self._needs_authorization(call)
                and not self._agent.stragglers.conflicting(call.claims)
            ):
                call.work = self._start(call, self._options.timeout_ms(call.tool, call.args))
                self._early.append(call)

    def discard_early(self) -> None:
        """Cancel the early starts that the finished reply did not take up."""
        for call in self._early:
            if call.work:
                call.work.abort()
                self._agent.stragglers.add(call.work)
        self._early = []

    async def run(self, reply: AssistantMessage) -> list[ToolResultMessage]:
        """The result of each of the reply's calls, in source order."""
        self._sources = reply.tool_calls
        refusal = _refusal(reply)
        self._calls = [refusal or self._plan(source) for source in self._sources]
        self.discard_early()
        if self._calls:
            claims = [call.claims if isinstance(call, _Call) else () for call in self._calls]
            plan = SCHEDULERS[self._options.scheduler](claims)
            executor = self._executor = Executor(claims, plan, self._options.max_concurrency)
            await executor.run(lambda index: self._carry_out(index, executor, reply))
        return [result_message(s.id, s.name, self._results[s.id]) for s in self._sources]

    def _plan(self, source: ToolCall) -> _Call | ToolResult:
        # Early starts are taken up from the front, for as long as the final reply agrees with them.
        if self._early and self._early[0].source == source:
            return self._early.pop(0)
        self.discard_early()
        try:
            tool, args = self._toolbox.prepare(source)
        except Exception as error:
            return synthetic_result("failed", outcomes.describe(error))
        return _Call(source, tool, args, self._claims(tool, args))

    def _claims(self, tool: Tool, args: JsonObject) -> Claims:
        return resolve_claims(tool, args, self._cwd, strict=self._options.strict_extension_claims)

    async def _carry_out(self, index: int, executor: Executor, reply: AssistantMessage) -> None:
        call, source = self._calls[index], self._sources[index]
        if isinstance(call, ToolResult):
            await self._end(source, call)
            return
        planned = call.claims
        try:
            if not call.work and (refusal := await self._clear(call, index, executor, reply)):
                await self._end(source, refusal)
            else:
                async with executor.admitted(index):
                    await self._end(source, await self._execute(call, reply))
                    await self._tear_down(call)
        except OutOfOrderError as error:
            await self._end(source, _out_of_order(self._sources[error.later]))
        except Exception as error:
            failure = synthetic_result("failed", outcomes.describe(error), started=bool(call.work))
            await self._end(source, failure)
        if "exclusive" in (planned, call.claims):
            self._reclaim_after(index, executor)

    async def _clear(
        self, call: _Call, index: int, executor: Executor, reply: AssistantMessage
    ) -> ToolResult | None:
        """Authorize the call and fix its final claims. A result means that it must not run."""
        blocked = None
        if not self._stopped() and self._needs_authorization(call):
            call.wait = Wait("authorization")
            with self._abort.scope():
                async with self._authorizing:
                    blocked = await self._authorize(call, reply)
            call.wait = None
        if refusal := self._stopped() or blocked:
            return refusal
        self._reclaim(call, index, executor)
        return await self._outwait_stragglers(call)

    def _needs_authorization(self, call: _Call) -> bool:
        applies = self._hooks.needs_authorization
        return bool(self._hooks.before_tool_call) and (
            not applies or applies(call.source, call.args)
        )

    async def _authorize(self, call: _Call, reply: AssistantMessage) -> ToolResult | None:
        if self._stopped() or not self._hooks.before_tool_call:
            return None
        pending = PendingCall(call.source, copy_json(call.args), reply, self._agent.messages)
        verdict = await awaited(self._hooks.before_tool_call(pending))
        if isinstance(verdict, Block):
            return synthetic_result("blocked", verdict.reason or "The call was blocked.")
        args = copy_json(pending.args if verdict is None else verdict)
        self._toolbox.validate(call.tool, args)
        call.args = args
        return None

    def _reclaim(self, call: _Call, index: int, executor: Executor) -> None:
        claims = self._claims(call.tool, call.args)
        if claims != call.claims:
            call.claims = claims
            executor.reclaim(index, claims)

    def _reclaim_after(self, index: int, executor: Executor) -> None:
        """An exclusive call may have made links, so that later paths now name other files."""
        for later in range(index + 1, len(self._calls)):
            call = self._calls[later]
            if isinstance(call, _Call) and self._is_waiting(call):
                self._reclaim(call, later, executor)
                if call.claims == "exclusive":
                    return

    async def _outwait_stragglers(self, call: _Call) -> ToolResult | None:
        conflicting = self._agent.stragglers.conflicting(call.claims)
        holders = [work for work in conflicting if work not in self.interrupted]  # see _tear_down
        if not holders:
            return None
        call.wait = Wait("unsettled", tuple(work.call_id for work in holders))
        self._patience_ends = self._patience_ends or time.monotonic() + PATIENCE_SECONDS
        with self._abort.scope():
            seconds = max(0, self._patience_ends - time.monotonic())
            await asyncio.wait([work.task for work in holders], timeout=seconds)
        call.wait = None
        holder = next((work for work in holders if not work.task.done()), None)
        return self._stopped() or (_still_held(holder) if holder else None)

    async def _execute(self, call: _Call, reply: AssistantMessage) -> ToolResult:
        source, listeners = call.source, self._agent.listeners
        if not call.work and (refusal := self._stopped()):
            return refusal
        timeout_ms = self._options.timeout_ms(call.tool, call.args)
        self.running.add(source.id)
        await listeners.emit(ToolExecutionStart(source.id, source.name, copy_json(call.args)))
        # A listener may have failed to record the start.
        if not call.work and (refusal := self._stopped()):
            return refusal

        async def report(so_far: ToolResult) -> None:
            event = ToolExecutionUpdate(source.id, source.name, copy_json(call.args), so_far)
            await listeners.offer(event, wanted=lambda: source.id in self.running)

        work = call.work = call.work or self._start(call, timeout_ms)
        work.forward_reports(report)
        with self._abort.calling(work.abort):
            ending = await work.ending
        if ending == "ended":
            return await self._finalize(call, work, reply)
        self.interrupted.append(work)
        self._agent.stragglers.add(work)
        return outcomes.interrupted(work)

    def _start(self, call: _Call, timeout_ms: float | None) -> Work:
        args = copy_json(call.args)
        return Work(call.tool, call.source.id, args, self._cwd, call.claims, timeout_ms)

    async def _finalize(self, call: _Call, work: Work, reply: AssistantMessage) -> ToolResult:
        result, failed = outcomes.returned(work), work.error is not None
        if not self._hooks.after_tool_call:
            return outcomes.finished(result, failed, None)
        finished = FinishedCall(call.source, call.args, reply, self._agent.messages, result, failed)
        with self._abort.scope():
            change = await awaited(self._hooks.after_tool_call(finished))
            return outcomes.finished(result, failed, change)
        # The hook may be there to redact, so what it did not get to see is not shown.
        return synthetic_result("aborted", _UNREVIEWED, started=True)

    async def _tear_down(self, call: _Call) -> None:
        """Work that timed out keeps its place in the batch until it ends, or stops the batch."""
        if call.work and call.work.ending.result() == "timeout":
            with self._abort.scope():
                await asyncio.wait([call.work.task], timeout=TEARDOWN_SECONDS)
            self.unsettled |= not call.work.task.done()

    async def _end(self, source: ToolCall, result: ToolResult) -> None:
        self._results[source.id] = result
        self.running.discard(source.id)
        event = ToolExecutionEnd(source.id, source.name, result, is_error(result))
        await self._agent.listeners.emit(event)

    def _is_waiting(self, call: _Call) -> bool:
        return not (call.work or call.source.id in self.running or call.source.id in self._results)

    def _stopped(self) -> ToolResult | None:
        """Once the batch has stopped, the result of every call that has not started."""
        if self._abort.is_set:
            return synthetic_result("aborted", NOT_STARTED)
        return synthetic_result("skipped", _UNSETTLED) if self.unsettled else None


def _refusal(reply: AssistantMessage) -> ToolResult | None:
    """The result of every call in a reply that did not end well."""
    match reply.stop_reason:
        case "aborted":
            return synthetic_result("aborted", NOT_STARTED)
        case "error":
            return synthetic_result("skipped", _REPLY_FAILED)
        case "length":
            return synthetic_result("skipped", _CUT_OFF)
    return None


def _out_of_order(later: ToolCall) -> ToolResult:
    reason = (
        "The call did not run. What it touches changed after the batch was planned, and the later "
        f"{later.name} call {later.id} has already used that, so it would have run out of order. "
        "Make it again if it is still needed."
    )
    return synthetic_result("failed", reason)


def _still_held(holder: Work) -> ToolResult:
    reason = (
        f"The call was not started: the interrupted {holder.tool_name} call {holder.call_id} "
        "is still running, and may touch the same things."
    )
    return synthetic_result("skipped", reason)
