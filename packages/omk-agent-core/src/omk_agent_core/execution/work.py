"""A running tool, racing its timer and the run's abort; and tools that lost but have not ended."""

import asyncio
import math
import threading
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import Literal, TypeAlias

import anyio

from omk_agent_core.claims import Claims
from omk_agent_core.concurrency import spawn
from omk_agent_core.events import ToolExecutionLateSettlement
from omk_agent_core.execution.timer import Timer
from omk_agent_core.listeners import Listeners
from omk_agent_core.records import JsonObject
from omk_agent_core.scheduling import conflicts
from omk_agent_core.tools import Tool, ToolContext, ToolResult, running_call, running_tool

TEARDOWN_SECONDS = 0.25
"""How long work has to end after its timeout before it counts as unsettled."""

Ending: TypeAlias = Literal["ended", "timeout", "aborted"]


class Work:
    """Starts at once. Whichever of its end, its timer and `abort` comes first is its `ending`."""

    def __init__(
        self,
        tool: Tool,
        call_id: str,
        args: JsonObject,
        cwd: Path,
        claims: Claims,
        timeout_ms: float | None,
    ) -> None:
        self.tool_name = tool.name
        self.call_id = call_id
        self.claims = claims
        self.timeout_ms = timeout_ms
        self.value: object = None
        self.error: BaseException | None = None
        self.last_report: ToolResult | None = None
        self.was_asking = False
        """It was interrupted while a person was being asked."""
        self._timer: Timer | None = None
        self._on_report: Callable[[ToolResult], Awaitable[None]] | None = None
        self._reporting: asyncio.Task[None] | None = None
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._scope = anyio.CancelScope()
        self.ending: asyncio.Future[Ending] = self._loop.create_future()
        self.task = spawn(self._run(tool, args, ToolContext(call_id, cwd, self._report)))

    def abort(self) -> None:
        self._interrupt("aborted")

    def forward_reports(self, on_report: Callable[[ToolResult], Awaitable[None]]) -> None:
        self._on_report = on_report
        self._deliver_soon()

    async def _run(self, tool: Tool, args: JsonObject, context: ToolContext) -> None:
        running_call.set(self.call_id)
        running_tool.set((tool.name, args))
        seconds = (self.timeout_ms or math.inf) / 1000
        self._timer = Timer(seconds, lambda: self._interrupt("timeout"))
        # This stands unless the tool returns or raises something else.
        self.error = asyncio.CancelledError("The tool was cancelled.")
        try:
            if not self.ending.done():
                with self._scope:
                    self.value = await tool.execute(args, context)
                    self.error = None
        except (Exception, SystemExit) as error:  # a tool's sys.exit() must not end the program
            self.error = error
        finally:
            self._timer.pause()  # for good
            if not self.ending.done():
                self.ending.set_result("ended")

    def _interrupt(self, ending: Ending) -> None:
        if not self.ending.done():
            self.was_asking = bool(self._timer and self._timer.paused)
            self.ending.set_result(ending)  # first, so that nothing the tool does next can count
            self._scope.cancel()

    def _report(self, so_far: ToolResult) -> None:
        if self.ending.done() or not isinstance(so_far, ToolResult):
            return
        self.last_report = so_far
        if threading.get_ident() == self._thread:
            self._deliver_soon()
        else:
            self._loop.call_soon_threadsafe(self._deliver_soon)

    def _deliver_soon(self) -> None:
        if self.last_report and (self._reporting is None or self._reporting.done()):
            self._reporting = spawn(self._deliver())

    async def _deliver(self) -> None:
        delivered = None
        while self._on_report and self.last_report and self.last_report is not delivered:
            delivered = self.last_report
            await self._on_report(delivered)


class Stragglers:
    """Work that was cancelled and has not ended. It keeps its claims, from one run to the next."""

    def __init__(self, listeners: Listeners) -> None:
        self._listeners = listeners
        self._running: list[Work] = []
        self._announcers: set[asyncio.Task[None]] = set()

    def add(self, work: Work) -> None:
        self._running.append(work)
        work.task.add_done_callback(lambda _: self._running.remove(work))

    def conflicting(self, claims: Claims = "exclusive") -> list[Work]:
        return [w for w in self._running if not w.task.done() and conflicts(w.claims, claims)]

    async def announce(self, interrupted: Iterable[Work]) -> None:
        """Report the end of each, now or whenever it comes."""
        for work in interrupted:
            if work.task.done():
                await self._announce(work)
            else:
                announcer = spawn(self._announce(work))
                self._announcers.add(announcer)
                announcer.add_done_callback(self._announcers.discard)

    async def settle(self, seconds: float | None = None) -> None:
        """Wait until all have ended and been announced, or for at most `seconds`."""
        if tasks := [*(work.task for work in self._running), *self._announcers]:
            await asyncio.wait(tasks, timeout=seconds)

    async def _announce(self, work: Work) -> None:
        await asyncio.wait([work.task])
        event = ToolExecutionLateSettlement(
            work.call_id,
            work.tool_name,
            "timeout" if work.ending.result() == "timeout" else "aborted",
            "rejected" if work.error else "resolved",
        )
        await self._listeners.emit(event)
