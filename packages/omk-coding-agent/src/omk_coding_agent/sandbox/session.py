"""One session's sandbox: it picks a backend, asks for what goes beyond the bounds, and starts."""

import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

import anyio.to_thread

from omk_agent_core.records import Record
from omk_coding_agent.bounds import Bounds
from omk_coding_agent.permissions import Ask, DeniedError
from omk_coding_agent.sandbox import backends, environment
from omk_coding_agent.sandbox.backends import NO_BACKEND, Backend, Mode, SandboxState
from omk_coding_agent.sandbox.client import Process, SandboxError, Supervisor
from omk_coding_agent.sandbox.mounts import MountPlanner, bubblewrap_options
from omk_coding_agent.sandbox.policy import (
    Access,
    Policy,
    git_config_ask,
    make_policy,
    network_ask,
    port_ask,
)
from omk_coding_agent.sandbox.ports import Ports
from omk_coding_agent.sandbox.protection import Protection, Writer, cleans_with_git
from omk_coding_agent.sandbox.scope import Scope
from omk_coding_agent.sandbox.seatbelt import seatbelt_options
from omk_coding_agent.sandbox.supervisor.baseline import Baseline
from omk_coding_agent.sandbox.supervisor.wire import LandlockRules, Launch

_NO_BACKEND = (
    "[sandbox.backend_missing] No sandbox works here ({why}), and nobody is here to approve the "
    "command. The user can install bubblewrap or allow user namespaces, pass --allow unsandboxed, "
    "or, in a container that is already confined, set OMK_BASH_SANDBOX=off."
)


class _Started(Record, frozen=True):
    backend: Backend
    ports: tuple[int, ...] = ()
    writer: Writer | None = None


class Sandbox:
    """Making one blocks for the few hundredths of a second that it takes to try a backend."""

    def __init__(
        self,
        bounds: Bounds,
        *,
        mode: Mode,
        candidates: list[Backend],
        state_dir: Path,
        environ: Mapping[str, str],
        hide_env: Collection[str],
        pass_env: Collection[str],
    ) -> None:
        self._bounds = bounds
        self._permissions = bounds.permissions
        self.mode = mode
        self._whole_env = environment.unattended(environ, bounds.workspace)
        if mode == "enforce":  # the model is told of $TMPDIR, and uses it outside the sandbox too
            self._whole_env |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(bounds.temp_dir))
        self._safe_env = environment.without_secrets(self._whole_env, hide_env, pass_env)
        state_dir = Path(os.path.realpath(state_dir))
        self._cache = state_dir / "cache"
        # Read once: a command must not be able to point git, and so the sandbox, somewhere new.
        self._git_dirs = bounds.git_directories()
        # An approval that comes later must not move commands away from the servers they started.
        self._always_networked = self._permissions.grants(network_ask())
        self._protection = Protection(bounds, state_dir / "set-aside", self._leave_baseline)
        self._supervisors: dict[Backend, Supervisor] = {}
        self._started: dict[Process, _Started] = {}
        self._ports = Ports(bounds.permissions)
        self._accepted_landlock = False
        self._unavailable: dict[str, str] = {}
        self.backend = NO_BACKEND
        bounds.temp_dir.mkdir(0o700, parents=True, exist_ok=True)
        if mode == "enforce":
            self._cache.mkdir(parents=True, exist_ok=True)
            self._planner = MountPlanner(bounds.temp_dir, state_dir)
            self.backend = next(filter(self._works, candidates), NO_BACKEND)

    def describe(self) -> SandboxState:
        if self.mode != "enforce":
            summary = f"Commands are not confined, because OMK_BASH_SANDBOX is {self.mode}."
        elif self.backend == NO_BACKEND:
            summary = "No sandbox works here, so each command needs approval."
        else:
            summary = f"Commands are confined by {self.backend.name}."
        backend = self.backend
        return SandboxState(self.mode, backend.name, summary, backend.missing, self._unavailable)

    def owns_in_tmp(self, name: str) -> bool:
        """Whether commands find /tmp/`name` in the session's temp folder."""
        return self.backend.namespaces and not self._planner.is_the_hosts(name)

    async def approve(self, command: str, wanted: Access) -> Access:
        """What the command gets, asking the user if need be; or `DeniedError`."""
        if wanted.scope:
            self._require_enforceable(wanted, wanted.scope)
        self._require_barriers_held(wanted)
        if self.mode != "enforce":
            return Access(unsandboxed=True)
        if wanted.unsandboxed:
            reason = "A command wants to run outside the sandbox, with all your rights and keys."
            await self._permissions.require(Ask("unsandboxed", command, reason))
            return Access(unsandboxed=True)
        if self.backend == NO_BACKEND:
            await self._accept_no_backend(command)
            return Access()
        if self.backend == backends.LANDLOCK:
            await self._accept_landlock()
        elif wanted.network:
            await self._permissions.require(network_ask())
        for port in wanted.ports if self.backend.namespaces else ():
            await self._permissions.require(port_ask(port))
        if wanted.git_config:
            await self._permissions.require(git_config_ask())
        return Access(
            read_only=wanted.read_only and self.backend.enforces_read_only,
            network=wanted.network or self._always_networked or self.backend == backends.LANDLOCK,
            ports=wanted.ports,
            write=tuple([await self._bounds.check_write(path) for path in wanted.write]),
            git_config=wanted.git_config or self._permissions.grants(git_config_ask()),
            scope=wanted.scope,
        )

    async def start(self, argv: list[str], access: Access) -> Process:
        """Run what `approve` returned. Call `settle` when its shell has exited."""
        self.settle()
        try:
            if access.unsandboxed or self.backend == NO_BACKEND:
                return self._start_unconfined(argv, access)
            if self.backend.namespaces and not access.network:
                await self._ports.open(access.ports, self._supervisor(self.backend))
            return self._start_confined(argv, access)
        except OSError as error:
            raise SandboxError(f"The command could not start: {error}") from None

    def settle(self) -> None:
        """Restore what has changed, and let go of all that ended commands held."""
        for process, started in list(self._started.items()):
            if process.lost:  # only the end of its supervisor is sure to end its processes
                self._close_supervisor(started.backend)
            trusted = started.backend == NO_BACKEND and process.shell_exited
            if started.writer and (trusted or not process.running):
                self._protection.remove(started.writer)
                self._started[process] = _Started(started.backend)
            if not process.running:
                del self._started[process]
        self._protection.check()
        self._ports.close_unused({port for each in self._started.values() for port in each.ports})

    def take_reports(self) -> list[str]:
        """What was restored since the last call."""
        return self._protection.take_reports()

    async def aclose(self) -> None:
        for process in self._started:
            process.close()
        self._ports.close()
        self._protection.release_placeholders()
        while self._supervisors:
            await anyio.to_thread.run_sync(self._supervisors.popitem()[1].close)

    def _require_enforceable(self, wanted: Access, scope: Scope) -> None:
        if wanted.unsandboxed or wanted.write or wanted.git_config:
            raise DeniedError(
                "[scope] Your commands cannot ask for write, gitConfig or unsandboxed. If the "
                "task needs that, say so in your report."
            )
        if self.backend == NO_BACKEND and self._bounds.workspace not in scope.write:
            raise DeniedError(
                "[scope] No sandbox is in force, so a command could not be kept to your scope. "
                "Use the file tools."
            )

    def _require_barriers_held(self, wanted: Access) -> None:
        barrier = next((each for each in self._bounds.barriers if each.commands), None)
        if barrier and (wanted.unsandboxed or not self.backend.enforces_read_only):
            raise DeniedError(
                f"[sandbox] {barrier.reason} Only a full sandbox holds a command to that, and "
                "this one would run without. Use the file tools."
            )

    def _works(self, backend: Backend) -> bool:
        policy = make_policy(self._bounds, Access(read_only=True), (), (), self._cache)
        try:
            launch = self._launch(backend, ["/bin/sh", "-c", ":"], policy, cwd="/")
            self._supervisor(backend).try_out(launch)
        except (SandboxError, OSError) as error:
            self._unavailable[backend.name] = str(error)
            self._close_supervisor(backend)
            return False
        return True

    def _supervisor(self, backend: Backend) -> Supervisor:
        if backend not in self._supervisors or not self._supervisors[backend].alive:
            self._close_supervisor(backend)
            bubblewrap = _program("bwrap") if backend == backends.BUBBLEWRAP else None
            started = Supervisor(namespaces=backend.namespaces, bubblewrap=bubblewrap)
            self._supervisors[backend] = started
        return self._supervisors[backend]

    def _close_supervisor(self, backend: Backend) -> None:
        if supervisor := self._supervisors.pop(backend, None):
            supervisor.close()

    def _leave_baseline(self, baseline: Baseline | None) -> None:
        if supervisor := self._supervisors.get(self.backend):
            supervisor.leave_baseline(baseline)

    def _start_unconfined(self, argv: list[str], access: Access) -> Process:
        env = self._whole_env if access.unsandboxed else self._safe_env
        process = self._supervisor(NO_BACKEND).start(self._plain(argv, env))
        writer = None
        if self.backend != NO_BACKEND:  # what it changes must not be blamed on a confined job
            writer = Writer(access, (), frozenset())
            self._protection.add(writer, ())
        self._started[process] = _Started(NO_BACKEND, (), writer)
        return process

    def _start_confined(self, argv: list[str], access: Access) -> Process:
        supervisor = self._supervisor(self.backend)
        for path in access.write:
            if not os.path.lexists(path):
                path.mkdir(parents=True)
        protected = () if access.read_only else self._protection.paths()
        policy = make_policy(self._bounds, access, protected, self._git_dirs, self._cache)
        if self.backend.namespaces and not cleans_with_git(argv[-1]):
            self._protection.make_placeholders(policy)
        launch = self._launch(self.backend, argv, policy, cwd=str(self._bounds.workspace))
        writer = None
        if not access.read_only:
            writer = Writer(access, policy.writable, self._locked(policy))
            self._protection.add(writer, protected)
        try:
            process = supervisor.start(launch)
        except SandboxError:
            if writer:
                self._protection.remove(writer)
            raise
        self._started[process] = _Started(self.backend, access.ports, writer)
        return process

    def _locked(self, policy: Policy) -> frozenset[Path]:
        if self.backend == backends.LANDLOCK:
            return frozenset()
        exists = filter(os.path.exists, policy.protected)
        return frozenset(path for path in exists if not path.is_symlink())

    def _plain(self, argv: list[str], env: dict[str, str]) -> Launch:
        cwd = str(self._bounds.workspace)
        return Launch(argv=argv, env=env, cwd=cwd, network=True, mounts=None, landlock=None)

    def _launch(self, backend: Backend, argv: list[str], policy: Policy, cwd: str) -> Launch:
        env = environment.sandboxed(self._safe_env, self._cache, network=policy.network)
        launch = self._plain(argv, env)
        launch["network"], launch["cwd"] = policy.network, cwd
        if backend == backends.NAMESPACES:
            launch["mounts"] = self._planner.plan(policy, argv[-1], env)
        elif backend == backends.BUBBLEWRAP:
            options = bubblewrap_options(self._planner.plan(policy, argv[-1], env), cwd)
            launch["argv"] = [_program("bwrap"), *options, "--", *argv]
        elif backend == backends.SANDBOX_EXEC:
            launch["argv"] = [_program("sandbox-exec"), *seatbelt_options(policy), *argv]
        else:
            launch["landlock"] = LandlockRules(
                writable=list(map(str, policy.writable)),
                visible=[str(path) for path in policy.visible if path not in policy.hidden],
                hidden=list(map(str, policy.hidden)),
            )
        return launch

    async def _accept_no_backend(self, command: str) -> None:
        try:
            reason = "A command would run with no sandbox."
            await self._permissions.require(Ask("unsandboxed", command, reason))
        except DeniedError as error:
            if self._permissions.approver:
                raise
            why = "; ".join(f"{name}: {why}" for name, why in self._unavailable.items())
            raise DeniedError(_NO_BACKEND.format(why=why or "none was tried")) from error

    async def _accept_landlock(self) -> None:
        if not self._accepted_landlock:
            reason = f"Only Landlock works here: {'; '.join(self.backend.missing)}."
            await self._permissions.require(Ask("unsandboxed", "landlock", reason))
            self._accepted_landlock = True


def _program(name: str) -> str:
    """From the system's folders only: PATH often leads into the workspace."""
    folders = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin"
    if found := shutil.which(name, path=folders):
        return found
    raise SandboxError(f"{name} is not installed")
