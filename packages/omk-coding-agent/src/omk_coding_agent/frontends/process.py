"""A front end as a process: it ends in order on a signal, and at once on a second."""

import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TYPE_CHECKING

import anyio

from omk_coding_agent.runner.ui import Ui
from omk_coding_agent.settings.options import Options

if TYPE_CHECKING:
    from omk_coding_agent.runner.runtime import Runtime


def run_process(options: Options, ui: Ui, front_end: Callable[["Runtime"], Awaitable[int]]) -> int:
    """Run a front end that has one runtime from start to end."""
    from omk_coding_agent.sdk import open_runtime

    process = Process()

    async def main() -> int:
        async with open_runtime(options, ui=ui) as process.runtime:
            return await front_end(process.runtime)

    return process.run(main)


class Process:
    def __init__(self) -> None:
        self.runtime: Runtime | None = None
        """The one to abort on a signal."""
        self._exit_code = 1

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
            async with anyio.create_task_group() as tasks:
                with anyio.CancelScope() as work:
                    tasks.start_soon(self._watch, signals, work)
                    try:
                        exit_code = await main()
                        if not work.cancel_called:
                            self._exit_code = exit_code
                    except Exception as error:
                        failure = error  # raised below, so that the task group does not wrap it
                tasks.cancel_scope.cancel()
        if failure:
            raise failure
        return self._exit_code

    async def _watch(self, signals: AsyncIterator[signal.Signals], work: anyio.CancelScope) -> None:
        async for received in signals:
            if work.cancel_called:
                os._exit(self._exit_code)  # the session is safe at any moment; jobs die with us
            self._exit_code = 128 + received
            if self.runtime:
                from omk_coding_agent.sessions.termination import USER_ABORT, Cause

                message = f"The process received {received.name}."
                cause = Cause("process.signal", message, process_signal=received.name)
                self.runtime.abort(USER_ABORT if received == signal.SIGINT else cause)
            work.cancel()
