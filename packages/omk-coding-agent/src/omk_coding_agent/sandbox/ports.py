"""The ports of the host that are open in the session's network."""

import select
from collections.abc import Collection
from contextlib import suppress

import anyio

from omk_coding_agent.permissions import Permissions
from omk_coding_agent.sandbox.client import SandboxError, Supervisor
from omk_coding_agent.sandbox.policy import port_ask
from omk_coding_agent.sandbox.supervisor.wire import Channel


class Ports:
    def __init__(self, permissions: Permissions) -> None:
        self._permissions = permissions
        self._open: dict[int, Channel] = {}
        self._opening = anyio.Lock()

    async def open(self, approved: Collection[int], supervisor: Supervisor) -> None:
        """Those that were approved for a command, and those that a rule names."""
        patterns = (rule.pattern for rule in self._permissions.allow if rule.kind == "port")
        named = {int(pattern) for pattern in patterns if pattern.isdecimal()}
        async with self._opening:
            for port in [port for port, channel in self._open.items() if _has_ended(channel)]:
                self._open.pop(port).socket.close()
            for port in set(approved) - self._open.keys():
                self._open[port] = await supervisor.forward(port)
            for port in filter(self._is_granted, named - self._open.keys()):
                with suppress(SandboxError):  # a job has taken the port; this command did not ask
                    self._open[port] = await supervisor.forward(port)

    def close_unused(self, in_use: Collection[int]) -> None:
        """A port that was approved only once closes when its command ends."""
        for port in self._open.keys() - in_use:
            if not self._is_granted(port):
                self._open.pop(port).socket.close()

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].socket.close()

    def _is_granted(self, port: int) -> bool:
        return self._permissions.grants(port_ask(port))


def _has_ended(channel: Channel) -> bool:
    """A forwarder that serves says nothing."""
    waiting = select.poll()
    waiting.register(channel.socket, select.POLLIN)
    return bool(waiting.poll(0))
