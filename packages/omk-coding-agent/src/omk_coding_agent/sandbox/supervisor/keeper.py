"""The parent of one command: it relays the output, and ends every process the command started.

To omk: `("output", bytes)`..., then `("exit", code, left_running)` or `("failed", why)`.
From omk, at any time: `("stop", grace)`. After an exit that left something running, output is
held back, and `("poll",)` is answered with `("job", bytes, dropped, running, last_code)`.
"""

import os
import select
import signal
import sys
import time
from contextlib import suppress
from typing import NoReturn

from . import landlock, linux
from .namespaces import Namespaces, enter_view
from .wire import BACKLOG_BYTES, Channel, Launch

_LINUX = sys.platform == "linux"
_LINGER = 0.1
"""Seconds for stragglers such as `>(tee log)` to finish, before they count as a job."""
_TICK = 0.01


def keep(channel: Channel, launch: Launch, namespaces: Namespaces | None) -> None:
    keeper = _Keeper(channel)
    try:
        if failure := keeper.start(launch, namespaces):
            channel.send(("failed", failure))
        elif keeper.relay():
            keeper.serve_job()
    finally:
        keeper.kill()


def signal_descendants(number: int) -> None:
    for pid in linux.descendants():
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


class _Keeper:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._shell = 0
        self._output: int | None = None
        self._exit_code: int | None = None
        self._last_code = 0
        self._in_background = False
        self._backlog = bytearray()
        self._dropped = 0
        self._woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        # Handlers, unlike ignored signals, do not pass to the command.
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        if _LINUX:
            linux.adopt_orphans()

    def start(self, launch: Launch, namespaces: Namespaces | None) -> str:
        """Why the command could not start, if it could not."""
        self._output, output = os.pipe()
        failure, failing = os.pipe()
        self._shell = os.fork()
        if self._shell == 0:
            _become(launch, namespaces, output, failing)
        os.close(output)
        os.close(failing)
        os.set_blocking(self._output, False)
        with open(failure, "rb") as report:
            return report.read().decode(errors="replace")

    def relay(self) -> bool:
        """Until the shell exits. Whether it left something running."""
        while self._exit_code is None:
            self._step(None)
        self._wait_for_all(_LINGER)
        running = self._running()
        self._read()
        self._channel.send(("exit", self._exit_code, running))
        return running

    def serve_job(self) -> NoReturn:
        """Until omk closes the channel."""
        self._in_background = True
        while True:
            self._step(None)

    def kill(self) -> None:
        while self._running():
            self._signal(signal.SIGKILL)
            if select.select([self._woken], [], [], _TICK)[0]:
                os.read(self._woken, 4096)

    def _step(self, timeout: float | None) -> None:
        sources = [self._woken, self._channel.socket.fileno()]
        if self._output is not None:
            sources.append(self._output)
        ready = select.select(sources, [], [], timeout)[0]
        if self._woken in ready:
            os.read(self._woken, 4096)
            self._running()
        if self._output in ready:
            self._read()
        if self._channel.socket.fileno() in ready:
            match self._channel.receive():
                case ("stop", grace):
                    self._stop(grace)
                case ("poll",):
                    self._report()

    def _read(self) -> None:
        if self._output is None:
            return
        try:
            data = os.read(self._output, BACKLOG_BYTES)
        except BlockingIOError:
            return
        if not data:
            self._output = None
        elif not self._in_background:
            self._channel.send(("output", data))
        else:
            self._backlog += data
            excess = max(0, len(self._backlog) - BACKLOG_BYTES)
            self._dropped += excess
            del self._backlog[:excess]

    def _report(self) -> None:
        running = self._running()
        self._read()
        self._channel.send(("job", bytes(self._backlog), self._dropped, running, self._last_code))
        self._backlog.clear()
        self._dropped = 0

    def _stop(self, grace: float) -> None:
        self._signal(signal.SIGTERM)
        deadline = time.monotonic() + grace
        while self._running() and time.monotonic() < deadline:
            self._read()
            time.sleep(_TICK)
        self.kill()

    def _wait_for_all(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._running() and time.monotonic() < deadline:
            self._step(_TICK)

    def _signal(self, number: int) -> None:
        if _LINUX:
            signal_descendants(number)
        else:
            self._signal_group(number)

    def _signal_group(self, number: int) -> bool:
        try:
            os.killpg(self._shell, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True

    def _running(self) -> bool:
        """Reaps what has ended, and tells whether anything has not."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                code = os.waitstatus_to_exitcode(ended[1])
                self._last_code = code if code >= 0 else 128 - code
                if ended[0] == self._shell and self._exit_code is None:
                    self._exit_code = self._last_code
        except ChildProcessError:
            # Only Linux hands orphans to their keeper. Elsewhere, the process group must do.
            return not _LINUX and self._shell != 0 and self._signal_group(0)
        return True


def _become(launch: Launch, namespaces: Namespaces | None, output: int, failing: int) -> NoReturn:
    try:
        os.setsid()  # no controlling terminal, so nothing can read the user's keys
        _confine(launch, namespaces)
        os.chdir(launch["cwd"])
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
            signal.signal(number, signal.SIG_DFL)
        os.execve(launch["argv"][0], launch["argv"], launch["env"])
    except (OSError, ValueError) as error:
        os.write(failing, str(error).encode(errors="replace"))
    finally:
        os._exit(127)


def _confine(launch: Launch, namespaces: Namespaces | None) -> None:
    if namespaces and launch["network"]:
        landlock.shut_out_abstract_sockets()
    elif namespaces:
        namespaces.join_network()
    if launch["mounts"] is not None:
        enter_view(launch["mounts"])
        linux.drop_privileges()
    if launch["landlock"] is not None:
        landlock.confine(launch["landlock"])
        linux.drop_privileges()
