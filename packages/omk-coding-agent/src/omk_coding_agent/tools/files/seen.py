"""What each file held when the model last saw it, so that `write` cannot lose a later change."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from omk_agent_core.messages import Message, ToolResultMessage
from omk_agent_core.records import JsonObject
from omk_coding_agent.tools.files.text import MAX_FILE_BYTES


class SeenFiles:
    def __init__(self) -> None:
        self._stamps: dict[str, str] = {}

    def restore(self, messages: Iterable[Message]) -> None:
        """Know exactly what this transcript's results showed: after a resume, or on a branch."""
        self._stamps.clear()
        for message in messages:
            if isinstance(message, ToolResultMessage):
                match message.details:
                    case {"seen": {"path": str(path), "stamp": str(stamp)}}:
                        self._stamps[path] = stamp

    def note(self, real: Path, stamp: str) -> JsonObject:
        """Returns the result details from which `restore` learns it again."""
        self._stamps[str(real)] = stamp
        return {"seen": {"path": str(real), "stamp": stamp}}

    def last(self, real: Path) -> str | None:
        return self._stamps.get(str(real))


def stamp_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def stamp_of_file(file: BinaryIO) -> str:
    """By content, so that touching a file is no change. Leaves the position at the start."""
    status = os.fstat(file.fileno())
    if status.st_size > MAX_FILE_BYTES:
        return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ino}"
    stamp = stamp_of(file.read(status.st_size))
    file.seek(0)
    return stamp
