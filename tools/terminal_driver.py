"""Runs a program in a pseudo-terminal, and keeps the screen that a person would see."""

import codecs
import fcntl
import os
import re
import select
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import pyte

ENTER, ESCAPE, TAB, UP, DOWN = "\r", "\x1b", "\t", "\x1b[A", "\x1b[B"
# pyte misreads the requests for other key encodings, which draw nothing.
_KEYBOARD_MODES = re.compile(r"\x1b\[[<>][\d;]*[mu]")
_UNFINISHED = re.compile(r"\x1b(\[[<>]?[\d;]*)?\Z")


def ctrl(letter: str) -> str:
    return chr(ord(letter) & 31)


class Screen(pyte.Screen):
    """Adds a scrollback, and keeps faint text, which pyte lacks, in the `blink` attribute."""

    def __init__(self, columns: int, lines: int) -> None:
        super().__init__(columns, lines)
        self.scrollback: list[str] = []

    def index(self) -> None:
        if self.cursor.y == self.lines - 1:
            self.scrollback.append(self.row(0))
        super().index()

    def row(self, y: int) -> str:
        return "".join(self.buffer[y][x].data for x in range(self.columns)).rstrip()

    def select_graphic_rendition(self, *attrs: int, private: bool = False) -> None:
        has_operands = 38 in attrs or 48 in attrs
        super().select_graphic_rendition(*(5 if a == 2 and not has_operands else a for a in attrs))


class Terminal:
    def __init__(
        self,
        command: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        columns: int = 80,
        rows: int = 24,
    ) -> None:
        self.screen = Screen(columns, rows)
        self.raw = ""
        """Everything that the program has written."""
        self._stream = pyte.Stream(self.screen)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""
        self.master, self.slave = os.openpty()
        self.resize(columns, rows)
        self.modes_before = termios.tcgetattr(self.slave)
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            command,
            cwd=cwd,
            env={"TERM": "xterm-256color", **env},
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        for descriptor in (self.master, self.slave):
            with suppress(OSError):
                os.close(descriptor)

    @property
    def visible(self) -> str:
        return "\n".join(map(self.screen.row, range(self.screen.lines))).rstrip()

    @property
    def text(self) -> str:
        """With the scrollback."""
        return "\n".join([*self.screen.scrollback, self.visible])

    def resize(self, columns: int, rows: int) -> None:
        self.screen.resize(rows, columns)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def press(self, keys: str) -> None:
        os.write(self.master, keys.encode())

    def read(self, timeout: float) -> str:
        """What arrives next, without drawing it."""
        if not select.select([self.master], [], [], timeout)[0]:
            return ""
        data = self._decoder.decode(os.read(self.master, 1 << 16))
        self.raw += data
        return data

    def draw(self, timeout: float) -> bool:
        """Whether anything arrived."""
        arrived = self.read(timeout)
        data = self._held + arrived
        end = found.start() if (found := _UNFINISHED.search(data)) else len(data)
        self._held = data[end:]
        self._stream.feed(_KEYBOARD_MODES.sub("", data[:end]))
        return bool(arrived)

    def wait(self, wanted: str | Callable[[], object], timeout: float = 30) -> None:
        """Until the text is on the screen, or the function says so, between two frames."""
        holds = wanted if callable(wanted) else lambda: wanted in self.visible
        deadline = time.monotonic() + timeout
        while self.raw.rfind("\x1b[?2026h") > self.raw.rfind("\x1b[?2026l") or not holds():
            if time.monotonic() > deadline or "Traceback (most recent" in self.raw:
                raise TimeoutError(f"Waited for {wanted!r}. The screen:\n{self.text[-4000:]}")
            self.draw(0.02)

    def gone(self, text: str) -> None:
        self.wait(lambda: text not in self.visible)

    def send(self, line: str, then: str) -> None:
        """Type a line and enter, and wait for `then`."""
        self.press(line + ENTER)
        self.wait(then)

    def exit_code(self) -> int:
        self.wait(lambda: self.process.poll() is not None)
        while self.draw(0):
            pass
        return self.process.returncode


OMK = str(Path(sys.executable).with_name("omk"))
