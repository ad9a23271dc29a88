"""Server-sent events: bytes in, events out."""

from typing import NamedTuple

MAX_EVENT_BYTES = 32 * 1024 * 1024


class ServerEvent(NamedTuple):
    name: str
    data: str


class SseDecoder:
    """Gives the same events however the bytes are cut, in time linear in their number.

    Lines are split as bytes, where only CR and LF end one, and decoded once an event is whole.
    """

    def __init__(self) -> None:
        self._partial_line = bytearray()
        self._after_cr = False
        self._name = b""
        self._data = bytearray()

    def feed(self, chunk: bytes) -> list[ServerEvent]:
        """Raises `ValueError` once a single event exceeds `MAX_EVENT_BYTES`."""
        if not chunk:
            return []
        lines = chunk.splitlines()
        if self._after_cr and chunk.startswith(b"\n"):
            del lines[0]
        self._after_cr = chunk.endswith(b"\r")
        unfinished = b"" if chunk.endswith((b"\r", b"\n")) else lines.pop()
        if lines and self._partial_line:
            lines[0] = bytes(self._partial_line) + lines[0]
            self._partial_line.clear()
        self._partial_line += unfinished
        events = [event for line in lines if (event := self._read_line(line))]
        if len(self._partial_line) + len(self._data) > MAX_EVENT_BYTES:
            raise ValueError(f"an event is larger than {MAX_EVENT_BYTES >> 20} MiB")
        return events

    def _read_line(self, line: bytes) -> ServerEvent | None:
        if line:
            field, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
            if field == b"data":
                self._data += value.removeprefix(b" ") + b"\n"
            elif field == b"event":
                self._name = value.strip()
            return None
        name, data = self._name, self._data[:-1]
        self._name, self._data = b"", bytearray()
        if not data:
            return None
        return ServerEvent(name.decode(errors="replace"), data.decode(errors="replace"))
