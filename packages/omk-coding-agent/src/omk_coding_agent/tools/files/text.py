"""A file's bytes as text, and back again with nothing lost."""

import codecs
from typing import BinaryIO

from omk_agent_core.records import Record
from omk_agent_core.tools import ToolError
from omk_coding_agent.tools.output import format_size

MAX_FILE_BYTES = 32 << 20
"""The most that is held in memory at once. `read` streams text, so it has no limit."""
SAMPLE_BYTES = 8192


class Encoding(Record, frozen=True):
    mark: bytes = b""
    codec: str = "utf-8"

    @classmethod
    def of(cls, start: bytes) -> "Encoding":
        for mark, codec in (
            (codecs.BOM_UTF8, "utf-8"),
            (codecs.BOM_UTF16_LE, "utf-16-le"),
            (codecs.BOM_UTF16_BE, "utf-16-be"),
        ):
            if start.startswith(mark):
                return cls(mark, codec)
        return cls()

    def decode(self, data: bytes, errors: str = "surrogateescape") -> str:
        return data.removeprefix(self.mark).decode(self.codec, errors)

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.codec, "surrogateescape")


def is_binary(start: bytes) -> bool:
    return "\0" in Encoding.of(start).decode(start[:SAMPLE_BYTES], "replace")


def is_unicode(text: str) -> bool:
    """False if it holds the escapes of bytes that were not UTF-8, or halves of characters."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def require_text(start: bytes, shown: str) -> None:
    if is_binary(start):
        raise ToolError(f"{shown} is a binary file. Use bash to inspect or change it.")


def read_whole(file: BinaryIO, shown: str) -> bytes:
    data = file.read(1 << 16)
    data += file.read(MAX_FILE_BYTES) if len(data) == 1 << 16 else b""
    if len(data) > MAX_FILE_BYTES:
        raise ToolError(f"{shown} is over {format_size(MAX_FILE_BYTES)}, too large to load whole.")
    return data
