"""The shell as the rest of omk sees it. Nothing is started before the first command."""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from omk_agent_core.claims import Claims, reads
from omk_agent_core.paths import resolve_path
from omk_agent_core.records import JsonObject
from omk_agent_core.tools import Tool, ToolContext, ToolError, ToolResult
from omk_coding_agent.bounds import Bounds
from omk_coding_agent.permissions import DeniedError
from omk_coding_agent.sandbox.backends import SandboxState, candidates, parse_mode
from omk_coding_agent.sandbox.policy import Access, within
from omk_coding_agent.sandbox.scope import Scope
from omk_coding_agent.tools.shell import schemas
from omk_coding_agent.tools.shell.result import Admission, ShellResult

if TYPE_CHECKING:
    from omk_coding_agent.sandbox.session import Sandbox
    from omk_coding_agent.tools.shell.executor import Executor

_WIDENING = ("network", "ports", "write", "gitConfig", "unsandboxed")


class Shell:
    def __init__(
        self,
        bounds: Bounds,
        *,
        state_dir: Path,
        mode: str | None = None,
        backend: str | None = None,
        shell_path: str | Path | None = None,
        command_prefix: str | None = None,
        assume_yes: bool = False,
        default_timeout: float | None = 300,
        environ: Mapping[str, str] | None = None,
        hide_env: Collection[str] = (),
        pass_env: Collection[str] = (),
    ) -> None:
        """
        `state_dir` keeps package caches between sessions; give each workspace its own, so that no
        project can poison another's. `mode` is spelt as in OMK_BASH_SANDBOX, and `backend` forces
        one. `hide_env` and `pass_env` are exceptions to removing secret-named variables.
        """
        self._bounds = bounds
        self._state_dir = state_dir
        self._mode = parse_mode(mode)
        self._candidates = candidates(backend)
        self._shell_path = shell_path
        self._command_prefix = command_prefix
        self._assume_yes = assume_yes
        self._default_timeout = default_timeout or None
        self._environ = os.environ if environ is None else environ
        self._hide_env = hide_env
        self._pass_env = pass_env
        self._parent: Shell | None = None
        self._scope: Scope | None = None
        self.admission: Admission = nullcontext
        """What a command passes after the gate and the approvals, unless the user typed it."""

    def within(self, scope: Scope) -> "Shell":
        """A shell in the same sandbox, with jobs of its own, whose commands keep to `scope`."""
        child = self._derive(parent=self)
        child._scope = scope
        return child

    def tools(self) -> list[Tool]:
        sandboxed = self._mode == "enforce"
        bash = Tool(
            "bash",
            schemas.bash_description(sandboxed=sandboxed),
            schemas.bash_parameters(self._default_timeout, sandboxed=sandboxed),
            self._bash,
            resource_claims=self._claims,
            timeout_ms=0,  # it has a timer of its own, which does not run while the user is asked
        )
        return [bash, Tool("jobs", schemas.JOBS_DESCRIPTION, schemas.JOBS_PARAMETERS, self._jobs)]

    async def run(
        self,
        command: str,
        *,
        on_output: Callable[[str], None] | None = None,
        timeout: float | None = None,
        stop: anyio.Event | None = None,
        typed: bool = False,
    ) -> ShellResult:
        """Run a command of the user's, through the same gate and sandbox as the model's.

        `on_output` gets the end of the output so far. Raises `DeniedError` if the command is
        refused, and `ToolError` if it cannot start. A `typed` command has been through `pass_gate`
        already; if the sandbox makes it fail, the same command asks for more the next time.
        """
        access = Access(scope=self._scope)
        admission = nullcontext if typed else self.admission
        outcome = await self._executor.run(
            command, access, on_output, timeout, stop, admission, typed=typed
        )
        return outcome.result

    async def pass_gate(self, command: str) -> None:
        """The gate alone, for a command that may run elsewhere. Raises as `run` does."""
        await self._executor.pass_gate(command)

    def apart(self, state_dir: Path, temp_dir: Path, variables: Mapping[str, str]) -> "Shell":
        """One with the same rules and more variables, but its own processes, temp and caches.

        Its commands can write to `state_dir / "cache"`.
        """
        other, bounds = self._derive(parent=None), self._bounds
        other._bounds = Bounds(bounds.workspace, bounds.agent_dir, temp_dir, bounds.permissions)
        other._bounds.barriers = bounds.barriers
        other._state_dir, other._environ = state_dir, {**self._environ, **variables}
        return other

    def locate(self, path: Path) -> Path:
        """Where the file is that commands know as `path`: their /tmp is the session's own."""
        if path.parts[:2] != ("/", "tmp") or within(path, self._bounds.writable_roots()):
            return path
        if self._mode != "enforce":
            return path
        temp_dir, name = self._bounds.temp_dir, "".join(path.parts[2:3])
        only_the_hosts = os.path.lexists(f"/tmp/{name}") and not os.path.lexists(temp_dir / name)
        if only_the_hosts or not self._executor.sandbox.owns_in_tmp(name):
            return path
        return temp_dir.joinpath(*path.parts[2:])

    def describe(self) -> SandboxState:
        """Starts the sandbox to find out."""
        return self._executor.sandbox.describe()

    async def stop_jobs(self) -> None:
        """A job keeps the view of the files that it started with, whatever is closed later."""
        if "_executor" in self.__dict__:
            await self._executor.stop_jobs()

    async def aclose(self) -> None:
        """End every background job. A later command starts a new sandbox."""
        if executor := self.__dict__.pop("_executor", None):
            with anyio.CancelScope(shield=True):
                await executor.stop_jobs()
                if self._parent:
                    executor.sandbox.settle()
                else:
                    await executor.sandbox.aclose()

    def _derive(self, parent: "Shell | None") -> "Shell":
        """A copy that has run nothing. It shares the sandbox of `parent`, or starts its own."""
        other = copy(self)
        other.__dict__.pop("_executor", None)
        other._parent = parent
        return other

    @cached_property
    def _executor(self) -> "Executor":
        from omk_coding_agent.tools.shell.executor import Executor, find_shell

        shell = find_shell(self._shell_path)
        sandbox = self._parent._executor.sandbox if self._parent else self._new_sandbox()
        return Executor(self._bounds, sandbox, shell, self._command_prefix, self._assume_yes)

    def _new_sandbox(self) -> "Sandbox":
        from omk_coding_agent.sandbox.session import Sandbox

        return Sandbox(
            self._bounds,
            mode=self._mode,
            candidates=self._candidates,
            state_dir=self._state_dir,
            environ=self._environ,
            hide_env=self._hide_env,
            pass_env=self._pass_env,
        )

    def _is_reader(self, arguments: JsonObject) -> bool:
        """The one answer that both the claims and the sandbox go by."""
        from omk_coding_agent.tools.shell.read_only import is_read_only

        if self._mode != "enforce" or any(arguments.get(name) for name in _WIDENING):
            return False
        declared = arguments.get("readOnly")
        if declared is None:
            # A prefix could write anything.
            declared = not self._command_prefix and is_read_only(arguments["command"])
        return declared is True and self._executor.sandbox.backend.enforces_read_only

    def _claims(self, arguments: JsonObject, cwd: Path) -> Claims:
        return [reads("/")] if self._is_reader(arguments) else "exclusive"

    async def _bash(self, arguments: JsonObject, context: ToolContext) -> ToolResult:
        wanted = Access(
            read_only=self._is_reader(arguments),
            network=arguments.get("network", False),
            ports=tuple(map(int, arguments.get("ports", ()))),
            write=tuple(_path_to_write(path, context.cwd) for path in arguments.get("write", ())),
            git_config=arguments.get("gitConfig", False),
            unsandboxed=arguments.get("unsandboxed", False),
            scope=self._scope,
        )
        try:
            outcome = await self._executor.run(
                arguments["command"],
                wanted,
                lambda text: context.update(ToolResult.of(text)),
                arguments.get("timeout") or self._default_timeout,
                None,
                self.admission,
            )
        except DeniedError as denial:
            raise ToolError(str(denial)) from None
        if outcome.result.exit_code != 0:
            raise ToolError(outcome.text, outcome.details)
        return ToolResult.of(outcome.text or "(no output)", outcome.details)

    async def _jobs(self, arguments: JsonObject, context: ToolContext) -> ToolResult:
        return ToolResult.of(
            await self._executor.manage_jobs(arguments["action"], arguments.get("id"))
        )


def _path_to_write(written: str, cwd: Path) -> Path:
    path = resolve_path(written, cwd)
    if not written.endswith("/") and not path.exists():
        raise ToolError(
            f"{path} does not exist, so it cannot be opened for writing. Name the folder that will "
            "hold it, or end it with / to have it created as a folder."
        )
    return path
