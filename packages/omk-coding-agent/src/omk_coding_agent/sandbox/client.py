"""omk's end of the supervisor and of its keepers."""

import os
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
import anyio.lowlevel

from omk_coding_agent.sandbox.supervisor.baseline import Baseline
from omk_coding_agent.sandbox.supervisor.wire import (
    BACKLOG_BYTES,
    BASELINE,
    NEW_CHANNEL,
    Channel,
    Launch,
)

PATIENCE = 10.0
"""Seconds to wait for something that normally takes milliseconds."""

_BOOT = "import sys; sys.path.append(sys.argv[1]); from supervisor.main import main; main()"
_KEEPER_GONE = "The process that watched over the command was killed, so all jobs were stopped."
_INHERITED = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")


class SandboxError(Exception):
    """A command could not be started or followed."""


class Supervisor:
    def __init__(self, *, namespaces: bool = False, bubblewrap: str | None = None) -> None:
        """Blocks until it is ready."""
        ours, theirs = socket.socketpair()
        flags = ["-I", "-S", "-X", f"utf8={sys.flags.utf8_mode}"]
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, *flags, "-c", _BOOT, str(Path(__file__).parent)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={name: os.environ[name] for name in _INHERITED if name in os.environ},
                start_new_session=True,  # it must survive a signal to omk's process group
            )
        ours.settimeout(PATIENCE)
        self._control = Channel(ours)
        try:
            self._control.send((namespaces, bubblewrap))
            failure = self._control.receive()
        except (OSError, EOFError):
            failure = "the sandbox's supervisor did not start"
        if failure:
            self.close()
            raise SandboxError(failure)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def try_out(self, launch: Launch) -> None:
        """Blocks until the command has ended, and raises unless it succeeded."""
        channel = self._open(launch)
        output = b""
        with channel.socket:
            try:
                while (message := channel.receive())[0] == "output":
                    output += message[1]
            except (OSError, EOFError):
                raise SandboxError("a trial command did not end") from None
        if message[0] == "failed":
            raise SandboxError(message[1])
        if message[1] != 0:
            raise SandboxError(output.decode(errors="replace").strip() or "a trial command failed")

    def start(self, launch: Launch) -> "Process":
        return Process(self._open(launch))

    async def forward(self, port: int) -> Channel:
        """The port stays open until the channel is closed."""
        channel = self._open(port)
        try:
            if failure := await _receive(channel):
                raise SandboxError(f"Port {port} cannot be opened in the sandbox: {failure}.")
        except BaseException:
            channel.socket.close()
            raise
        return channel

    def leave_baseline(self, baseline: Baseline | None) -> None:
        with suppress(OSError):
            self._control.socket.sendall(BASELINE)
            self._control.send(baseline)

    def close(self) -> None:
        """Blocks until every process is gone and the last baseline is restored."""
        with suppress(OSError):
            self._control.socket.shutdown(socket.SHUT_RDWR)
        self._control.socket.close()
        try:
            self._process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _open(self, request: Launch | int) -> Channel:
        ours, theirs = socket.socketpair()
        channel = Channel(ours)
        try:
            with theirs:
                socket.send_fds(self._control.socket, [NEW_CHANNEL], [theirs.fileno()])
            ours.settimeout(PATIENCE)
            channel.send(request)
        except OSError as error:
            ours.close()
            raise SandboxError(f"The sandbox's supervisor is gone: {error}.") from None
        return channel


class Process:
    """A command, with all that it started."""

    def __init__(self, channel: Channel) -> None:
        self.running = True
        self.shell_exited = False
        self.lost = False
        """Its keeper is gone or silent, so its processes may run on unwatched."""
        self.last_code: int | None = None
        """The exit code of the process that ended last."""
        self._channel = channel
        self._unread = bytearray()
        self._dropped = 0
        self._polling = anyio.Lock()

    async def wait(self, on_output: Callable[[bytes], None]) -> int:
        """The shell's exit code. It may be cancelled and called again, and loses nothing."""
        try:
            while (message := await _receive(self._channel))[0] == "output":
                on_output(message[1])
        except SandboxError:
            self.close(lost=True)
            raise
        if message[0] == "failed":
            self.close()
            raise SandboxError(f"The command could not start: {message[1]}")
        self.shell_exited = True
        exit_code: int = message[1]
        if not message[2]:
            self.close()
        return exit_code

    def stop(self, grace: float) -> None:
        """SIGTERM to every process, and SIGKILL after `grace` seconds."""
        with suppress(OSError):
            self._channel.send(("stop", grace))

    async def poll(self) -> None:
        """After `wait`: learn whether it still runs, and fetch what it has printed."""
        async with self._polling:
            if not self.running:
                return
            running = None
            with anyio.move_on_after(PATIENCE, shield=True), suppress(OSError, SandboxError):
                self._channel.send(("poll",))
                _, data, dropped, running, self.last_code = await _receive(self._channel)
                self._unread += data
                excess = max(0, len(self._unread) - BACKLOG_BYTES)
                self._dropped += dropped + excess
                del self._unread[:excess]
            if not running:
                self.close(lost=running is None)

    def take_output(self) -> tuple[bytes, int]:
        """What was fetched since the last call, and how many bytes before it were dropped."""
        taken = bytes(self._unread), self._dropped
        self._unread.clear()
        self._dropped = 0
        return taken

    def close(self, *, lost: bool = False) -> None:
        """Its keeper kills whatever is left."""
        if self.running:
            self.running, self.lost = False, lost
            anyio.notify_closing(self._channel.socket)
            self._channel.socket.close()


async def _receive(channel: Channel) -> Any:
    try:
        await anyio.lowlevel.checkpoint()  # or endless output would outrun a timeout
        channel.socket.setblocking(False)
        while True:
            try:
                return channel.receive()
            except BlockingIOError:
                await anyio.wait_readable(channel.socket)
    except (EOFError, OSError, anyio.ClosedResourceError):
        raise SandboxError(_KEEPER_GONE) from None
