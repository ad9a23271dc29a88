"""Messages between omk and the supervisor. Both ends run one interpreter, so `marshal` serves."""

import marshal
import socket
from typing import Any, Literal, TypeAlias, TypedDict

NEW_CHANNEL = b"c"
"""On the control socket, with a descriptor: a `Launch` or a port number follows on that."""
BASELINE = b"b"
"""On the control socket: a frame follows, with what to restore when the session ends."""

BACKLOG_BYTES = 1 << 20
"""How much of a background job's unread output is kept."""

MountKind: TypeAlias = Literal["ro", "rw", "empty", "scratch", "link", "dev"]
Mount: TypeAlias = tuple[MountKind, str, str]
"""Kind, source, target. `empty` is a read-only folder and `scratch` a throwaway one."""


class LandlockRules(TypedDict):
    writable: list[str]
    visible: list[str]
    hidden: list[str]


class Launch(TypedDict):
    argv: list[str]
    env: dict[str, str]
    cwd: str
    network: bool
    mounts: list[Mount] | None
    landlock: LandlockRules | None


class Channel:
    """Length-prefixed frames over a stream socket."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._received = bytearray()

    def send(self, message: Any) -> None:
        body = marshal.dumps(message)
        self.socket.sendall(len(body).to_bytes(4, "big") + body)

    def receive(self) -> Any:
        """The next message, or `EOFError`. No byte past its end is taken from the socket.

        If the socket would block or times out, a later call goes on where this one stopped.
        """
        self._fill(4)
        self._fill(4 + int.from_bytes(self._received[:4], "big"))
        message = marshal.loads(self._received[4:])
        self._received.clear()
        return message

    def _fill(self, size: int) -> None:
        while len(self._received) < size:
            try:
                data = self.socket.recv(size - len(self._received))
            except ConnectionResetError:
                data = b""
            if not data:
                raise EOFError
            self._received += data
