"""Background jobs: whatever a command left running when its shell exited."""

import time
from pathlib import Path

import anyio

from omk_agent_core.records import Record
from omk_agent_core.tools import ToolError
from omk_coding_agent.sandbox.client import Process
from omk_coding_agent.tools.output import format_size, with_notes
from omk_coding_agent.tools.shell.capture import Capture

_STOP_GRACE = 2.0
_CLOSE_GRACE = 0.2
_ENDED_JOBS_KEPT = 20
_COMMAND_WIDTH = 200


class _Job(Record, frozen=True):
    command: str
    process: Process
    started: float

    def state(self) -> str:
        if self.process.running:
            return f"running for {time.monotonic() - self.started:.0f} s"
        code = self.process.last_code
        return "ended" if code is None else f"ended with code {code}"


class Jobs:
    def __init__(self, temp_dir: Path) -> None:
        self._temp_dir = temp_dir
        self._jobs: dict[int, _Job] = {}
        self._count = 0

    def add(self, command: str, process: Process) -> int:
        ended = [number for number, job in self._jobs.items() if not job.process.running]
        for number in ended[:-_ENDED_JOBS_KEPT]:
            del self._jobs[number]
        self._count += 1
        self._jobs[self._count] = _Job(command, process, time.monotonic())
        return self._count

    async def refresh(self) -> None:
        for job in list(self._jobs.values()):
            if job.process.running:
                await job.process.poll()

    def listing(self) -> str:
        lines = [
            f"{number}: {job.state()}: {' '.join(job.command.split())[:_COMMAND_WIDTH]}"
            for number, job in self._jobs.items()
        ]
        return "\n".join(lines) or "There are no background jobs."

    def output(self, number: int | None) -> str:
        job = self._find(number)
        data, dropped = job.process.take_output()
        capture = Capture(self._temp_dir)
        capture.add(data)
        excerpt, cut = capture.finish()
        lost = f"{format_size(dropped)} before this were dropped unread." if dropped else ""
        state = f"Job {number}: {job.state()}."
        return with_notes(excerpt.text or "(no new output)", state, lost, cut)

    async def stop(self, number: int | None) -> None:
        process = self._find(number).process
        process.stop(_STOP_GRACE)
        with anyio.CancelScope(shield=True):
            await process.poll()

    async def stop_all(self) -> None:
        for job in self._jobs.values():
            job.process.stop(_CLOSE_GRACE)
        await self.refresh()

    def _find(self, number: int | None) -> _Job:
        if number is None or number not in self._jobs:
            problem = "Give the id of a job." if number is None else f"There is no job {number}."
            raise ToolError(f"{problem}\n{self.listing()}")
        return self._jobs[number]
