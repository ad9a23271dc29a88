"""A shell in a made-up home and workspace, with a user who answers as the test says."""

import os
import shlex
import socket
import subprocess
import sys
import threading
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import anyio
import pytest

from omk_agent_core.tools import ToolContext, ToolError
from omk_coding_agent.bounds import Bounds
from omk_coding_agent.permissions import Answer, Permissions
from omk_coding_agent.tools.files import file_tools
from omk_coding_agent.tools.shell import Shell

WITH_NAMESPACES = ["namespaces", "bubblewrap"]
LINUX_BACKENDS = [*WITH_NAMESPACES, "landlock"]
PYTHON = f"{shlex.quote(sys.executable)} -IS"

every_backend = pytest.mark.parametrize("backend", LINUX_BACKENDS)
namespace_backends = pytest.mark.parametrize("backend", WITH_NAMESPACES)


class Rig:
    def __init__(self, root, backend):
        self.root = root
        self.backend = backend
        self.home = root / "home"
        self.agent_dir = self.home / ".omk/agent"
        self.workspace = root / "work"
        self.temp = root / "temp"
        self.outside = root / "outside"
        for folder in (self.agent_dir, self.workspace, self.outside):
            folder.mkdir(parents=True)
        (self.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
        self.asked = []
        self.updates = []
        self.shells = []

    def open(self, *, allow=(), deny=(), answer=None, accept_landlock=True, **options):
        async def approver(ask):
            self.asked.append(ask.rule)
            return Answer(answer)

        if self.backend == "landlock" and accept_landlock:
            allow = [*allow, "unsandboxed:landlock"]
        permissions = Permissions(allow, deny, approver=approver if answer else None)
        bounds = Bounds(self.workspace, self.agent_dir, self.temp, permissions)
        options = {"mode": None if self.backend else "off", "backend": self.backend, **options}
        shell = Shell(bounds, state_dir=self.agent_dir / "sandbox", **options)
        self.shells.append(shell)
        self.file_tools = file_tools(bounds, locate=shell.locate)
        if self.backend in LINUX_BACKENDS and (why := shell.describe().unavailable):
            pytest.skip(f"this machine cannot run {why}")
        return shell

    @property
    def shell(self):
        return self.shells[-1] if self.shells else self.open()

    def tool(self, name):
        return next(tool for tool in (*self.shell.tools(), *self.file_tools) if tool.name == name)

    async def call(self, name, **arguments):
        context = ToolContext("call", self.workspace, self.updates.append)
        return await self.tool(name).execute(arguments, context)

    async def ok(self, command, **arguments):
        return (await self.call("bash", command=command, **arguments)).content[0].text

    async def fails(self, command, **arguments):
        with pytest.raises(ToolError) as failure:
            await self.call("bash", command=command, **arguments)
        return str(failure.value)

    async def jobs(self, action, **arguments):
        return (await self.call("jobs", action=action, **arguments)).content[0].text

    def git(self, line):
        """On the host, as the user."""
        command = ["git", *shlex.split(line)]
        return subprocess.check_output(
            command, cwd=self.workspace, text=True, stderr=subprocess.PIPE
        )

    def make_repository(self):
        (self.workspace / "a.txt").write_text("one\n")
        for line in ("init -q -b main", "add .", "commit -qm first"):
            self.git(line)


class Sleeper:
    """A long `sleep` that can be told from every other process on the machine."""

    def __init__(self):
        self._seconds = f"300.{uuid.uuid4().int % 10**12}"

    def __str__(self):
        return f"sleep {self._seconds}"

    def count(self):
        if not os.path.isdir("/proc"):
            pytest.skip("finds processes through /proc")
        found = 0
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                found += (entry / "cmdline").read_text() == f"sleep\0{self._seconds}\0"
        return found


async def until(condition):
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.01)


@contextmanager
def greeter(address=("127.0.0.1", 0)):
    """A server outside the sandbox that says hello. Yields its address."""

    def serve():
        with suppress(OSError):
            while True:
                with server.accept()[0] as client:
                    client.sendall(b"hello\n")

    with socket.socket(socket.AF_INET if isinstance(address, tuple) else socket.AF_UNIX) as server:
        server.bind(address)
        server.listen()
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield server.getsockname()
        finally:
            server.shutdown(socket.SHUT_RDWR)
            thread.join()


def read_port(port):
    return f"cat < /dev/tcp/127.0.0.1/{port}"


def python(source):
    return f"{PYTHON} -c {shlex.quote(source)}"


def read_socket(address):
    connect = f"import socket; s = socket.socket(socket.AF_UNIX); s.connect({address!r})"
    return python(f"{connect}; print(s.recv(9))")
