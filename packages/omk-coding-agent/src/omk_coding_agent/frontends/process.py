"""A front end as a process: it ends in order on a signal, and at once on a second."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TYPE_CHECKING

import anyio

from omk_coding_agent.frontends.stderr import say
from omk_coding_agent.runner.ui import Ui
from omk_coding_agent.settings.options import Options

if TYPE_CHECKING:
    from omk_coding_agent.runner.runtime import Runtime

STUCK_SECONDS = 10
"""After a signal, how long a plain handler or a full pipe may hold up the event loop."""


def run_process(options: Options, ui: Ui, front_end: Callable[["Runtime"], Awaitable[int]]) -> int:
    """Run a front end that has one runtime from start to end."""
    from omk_coding_agent.sdk import open_runtime

    process = Process()

    async def main() -> int:
        async with open_runtime(options, ui=ui) as process.runtime:
            return await front_end(process.runtime)

    return process.run(main)


class Process:
    def __init__(self, before_forced_exit: Callable[[], None] = lambda: None) -> None:
        self._before_forced_exit = before_forced_exit
        self.runtime: Runtime | None = None
        """The one to abort on a signal."""
        self._exit_code = 1
        self._signalled = False

    def run(self, main: Callable[[], Awaitable[int]]) -> int:
        """The exit code of `main`, or 128 plus the signal that ended it."""
        os.environ["OMK_CODING_AGENT"] = "true"
        return anyio.run(self._run, main)

    async def _run(self, main: Callable[[], Awaitable[int]]) -> int:
        failure: Exception | None = None
        # `nohup` and a shell's background jobs ignore some of these, and they stay ignored.
        wanted = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        heard = [each for each in wanted if signal.getsignal(each) != signal.SIG_IGN]
        with anyio.open_signal_receiver(*heard) as signals:
            for each in heard:
                signal.signal(each, self._at_once)  # the receiver still hears of it
            async with anyio.create_task_group() as tasks:
                with anyio.CancelScope() as work:
                    tasks.start_soon(self._watch, signals, work)
                    try:
                        exit_code = await main()
                        if not self._signalled:
                            self._exit_code = exit_code
                    except Exception as error:
                        failure = error  # raised below, so that the task group does not wrap it
                tasks.cancel_scope.cancel()
        if not await _cancel_leftovers():  # closing the loop would wait for them for ever
            if failure:
                say(f"omk: {failure}")
            os._exit(self._exit_code)
        if self._signalled:
            signal.alarm(0)
        if failure:
            raise failure
        return self._exit_code

    def _at_once(self, number: int, _frame: object) -> None:
        """This runs even while the event loop is held up."""
        if self._signalled:
            self._before_forced_exit()
            os._exit(self._exit_code)  # the session is safe at any moment; jobs die with us
        self._signalled, self._exit_code = True, 128 + number
        signal.signal(signal.SIGALRM, self._at_once)
        signal.alarm(STUCK_SECONDS)

    async def _watch(self, signals: AsyncIterator[signal.Signals], work: anyio.CancelScope) -> None:
        received = await anext(signals)
        if self.runtime:
            from omk_coding_agent.sessions.termination import USER_ABORT, Cause

            message = f"The process received {received.name}."
            cause = Cause("process.signal", message, process_signal=received.name)
            self.runtime.abort(USER_ABORT if received == signal.SIGINT else cause)
        work.cancel()
        while True:
            signal.alarm(STUCK_SECONDS)
            await anyio.sleep(1)


async def _cancel_leftovers() -> bool:
    """Whether they have ended: a tool that is stuck in its thread does not."""
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    for task in tasks:
        task.cancel()
    return not tasks or not (await asyncio.wait(tasks, timeout=1))[1]
