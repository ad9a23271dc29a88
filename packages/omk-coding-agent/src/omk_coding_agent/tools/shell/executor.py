"""Takes one command through the gate and the sandbox, and follows it to its end."""

import math
import os
import shutil
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path

import anyio

from omk_agent_core.records import JsonObject
from omk_agent_core.tools import ToolError
from omk_coding_agent.bounds import Bounds
from omk_coding_agent.sandbox.backends import NO_BACKEND
from omk_coding_agent.sandbox.client import PATIENCE, Process, SandboxError
from omk_coding_agent.sandbox.policy import Access
from omk_coding_agent.sandbox.session import Sandbox
from omk_coding_agent.tools.output import with_notes
from omk_coding_agent.tools.shell.capture import Capture
from omk_coding_agent.tools.shell.gate import pass_gate
from omk_coding_agent.tools.shell.hints import explain, second_try
from omk_coding_agent.tools.shell.jobs import Jobs
from omk_coding_agent.tools.shell.result import Admission, Outcome, ShellResult

MAX_COMMAND_BYTES = 128_000
"""Linux takes no single argument over 128 KiB."""

_UPDATE_INTERVAL = 0.1
_TIMEOUT_GRACE = 1.0
_CANCEL_GRACE = 0.1
"""Short enough for the agent's 250 ms teardown window."""


def find_shell(configured: str | Path | None) -> str:
    if configured is None:
        return shutil.which("bash") or "/bin/sh"
    if found := shutil.which(os.path.expanduser(configured)):
        return os.path.abspath(found)
    raise ToolError(f"The shell {str(configured)!r} (the shellPath setting) is not a program.")


class Executor:
    def __init__(
        self, bounds: Bounds, sandbox: Sandbox, shell: str, prefix: str | None, assume_yes: bool
    ) -> None:
        self.sandbox = sandbox
        self._bounds = bounds
        self._shell = shell
        self._prefix = f"{prefix}\n" if prefix else ""
        self._assume_yes = assume_yes
        self._jobs = Jobs(bounds.temp_dir)
        self._second_tries: dict[str, Access] = {}

    async def pass_gate(self, command: str) -> None:
        _check_text(command)
        await pass_gate(command, self._bounds.workspace, self._bounds.permissions, self._assume_yes)

    async def run(
        self,
        command: str,
        wanted: Access,
        on_output: Callable[[str], None] | None,
        timeout: float | None,
        stop: anyio.Event | None,
        admission: Admission = nullcontext,
        *,
        typed: bool = False,
    ) -> Outcome:
        bounds = self._bounds
        if typed:
            wanted = self._second_tries.pop(command, wanted)
        else:
            await self.pass_gate(command)
        access = await self.sandbox.approve(command, wanted)
        await self._jobs.refresh()
        capture = Capture(bounds.temp_dir)
        try:
            async with admission(command):
                argv = [self._shell, "-c", self._prefix + command]
                process = await self.sandbox.start(argv, access)
                exit_code, ending = await _follow(process, capture, on_output, timeout, stop)
        except SandboxError as error:
            raise ToolError(with_notes(capture.excerpt().text, str(error))) from None
        finally:
            self.sandbox.settle()
            excerpt, cut = capture.finish()
        backend = NO_BACKEND if access.unsandboxed else self.sandbox.backend
        details: JsonObject = {
            "exitCode": exit_code,
            "fullOutputPath": capture.path,
            "job": self._jobs.add(command, process) if process.running else None,
            "sandbox": self._record(backend.name, access),
        }
        hint = explain(command, excerpt.text, exit_code, access, backend)
        if typed and not wanted.scope:
            wider, hint = second_try(hint if exit_code != 0 else "")
            if wider:
                self._second_tries[command] = wider
        notes = [
            *self._restorations(),
            hint,
            f"Still running as job {details['job']}: see the jobs tool." if details["job"] else "",
        ]
        result = ShellResult(
            output=with_notes(excerpt.text, *notes),
            exit_code=exit_code,
            cancelled=exit_code is None,
            truncated=excerpt.cut,
            full_output_path=capture.path,
        )
        known = {key: value for key, value in details.items() if value is not None}
        return Outcome(result, with_notes(excerpt.text, ending, *notes, cut), known)

    async def manage_jobs(self, action: str, job_id: int | None) -> str:
        await self._jobs.refresh()
        if action == "list":
            text = self._jobs.listing()
        else:
            if action == "stop":
                await self._jobs.stop(job_id)
            text = self._jobs.output(job_id)
        self.sandbox.settle()
        return with_notes(text, *self._restorations())

    async def stop_jobs(self) -> None:
        await self._jobs.stop_all()

    def _record(self, backend: str, access: Access) -> JsonObject | None:
        """The decision, which the session keeps with the result."""
        mode = self.sandbox.mode
        record = {"mode": mode, "backend": backend, "readOnly": access.read_only}
        return None if mode == "off" else record

    def _restorations(self) -> list[str]:
        reports = self.sandbox.take_reports()
        advice = "To ask the user for such a change, pass gitConfig: true or write: [path]."
        return [*reports, advice] if reports else []


def _check_text(command: str) -> None:
    try:
        size = len(os.fsencode(command))
    except UnicodeEncodeError:
        raise ToolError("The command holds a character that is not valid Unicode.") from None
    if "\0" in command:
        raise ToolError("The command holds a NUL character, which no shell accepts.")
    if size > MAX_COMMAND_BYTES:
        raise ToolError(
            f"The command has {size} bytes, over the limit of {MAX_COMMAND_BYTES}. "
            "Write it to a file and run that."
        )


async def _follow(
    process: Process,
    capture: Capture,
    on_output: Callable[[str], None] | None,
    timeout: float | None,
    stop: anyio.Event | None,
) -> tuple[int | None, str]:
    """The exit code, unless it had to be stopped, and what to say about the ending."""
    deadline = anyio.current_time() + (timeout or math.inf)
    reported = 0
    try:
        while anyio.current_time() < deadline and not (stop and stop.is_set()):
            with anyio.move_on_at(min(deadline, anyio.current_time() + _UPDATE_INTERVAL)):
                code = await process.wait(capture.add)
                return code, f"Command exited with code {code}." if code else ""
            if on_output and capture.size > reported:
                reported = capture.size
                on_output(capture.excerpt().text)
    except BaseException:
        await _stop(process, capture, _CANCEL_GRACE)
        raise
    if stop and stop.is_set():
        await _stop(process, capture, _CANCEL_GRACE)
        return None, "Command was cancelled."
    await _stop(process, capture, _TIMEOUT_GRACE)
    advice = "Pass a larger timeout, or end it with & to run it in the background."
    return None, f"Command timed out after {timeout:g} seconds and was stopped. {advice}"


async def _stop(process: Process, capture: Capture, grace: float) -> None:
    """Returns when all its processes are gone."""
    if process.running:
        process.stop(grace)
        with anyio.move_on_after(PATIENCE, shield=True), suppress(SandboxError):
            await process.wait(capture.add)
            await process.poll()  # if the shell had just exited, the stop came after that
        process.close(lost=True)
