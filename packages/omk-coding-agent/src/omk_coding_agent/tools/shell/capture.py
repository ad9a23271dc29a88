"""A command's output in bounded memory: the end for the model, and the whole in a file."""

import os
import tempfile
from pathlib import Path
from typing import BinaryIO

from omk_coding_agent.tools.output import MAX_BYTES, Excerpt, format_size, tail

MAX_SAVED_BYTES = 1 << 30


class Capture:
    def __init__(self, folder: Path) -> None:
        self.path: str | None = None
        self.size = 0
        self._folder = folder
        self._end = bytearray()
        self._newlines = 0
        self._file: BinaryIO | None = None
        self._saved = 0
        self._saving = True

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._newlines += data.count(b"\n")
        self._end += data
        if self.size > MAX_BYTES:
            self._save()
            del self._end[: -MAX_BYTES - 1]

    def excerpt(self) -> Excerpt:
        return tail(bytes(self._end))

    def finish(self) -> tuple[Excerpt, str]:
        """The excerpt, and a note if it is not the whole."""
        excerpt = self.excerpt()
        if excerpt.cut:
            self._save()
        if self._file:
            self._file.close()
        return excerpt, self._note(excerpt) if excerpt.cut else ""

    def _save(self) -> None:
        if not self._saving:
            return
        try:
            if self._file is None:
                descriptor, self.path = tempfile.mkstemp(".log", "output-", self._folder)
                self._file = os.fdopen(descriptor, "wb", buffering=0)
            self._saved += self._file.write(self._end[len(self._end) - self.size + self._saved :])
        except OSError:
            pass  # a full disk must not fail the command; the note says what was saved
        self._saving = self._saved == self.size < MAX_SAVED_BYTES

    def _note(self, excerpt: Excerpt) -> str:
        total = self._newlines + (not self._end.endswith(b"\n"))
        if excerpt.partial_line:
            shown = f"the last {format_size(excerpt.size)} of line {total}"
        else:
            shown = f"lines {total - excerpt.lines + 1}-{total} of {total}"
        if self._saved == self.size:
            rest = f"Full output: {self.path}"
        elif self._saved:
            rest = f"The first {format_size(self._saved)} are in {self.path}"
        else:
            rest = "The rest could not be saved; run it again with a filter."
        return f"Showing {shown}; {format_size(self.size - excerpt.size)} were cut. {rest}"
