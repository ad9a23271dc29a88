"""Writing to the standard streams, so that text from a wiki cannot act on a terminal."""

import json
import re
import sys
from collections.abc import Iterable
from typing import TextIO

# Control characters but tab, line separators, and the overrides that reorder what is shown.
_ACTIVE = "\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069"


def write_json(stream: TextIO, value: object) -> None:
    """One line of UTF-8, whatever the locale."""
    line = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    line = re.sub(f"[{_ACTIVE}]", lambda match: f"\\u{ord(match[0]):04x}", line)
    # A lone surrogate comes out as \udc80, which is its JSON escape.
    stream.buffer.write(f"{line}\n".encode(errors="backslashreplace"))
    stream.flush()


def write_lines(stream: TextIO, lines: Iterable[str]) -> None:
    """Each item is one line. A newline inside it is shown, like any other control character."""
    controls = re.compile(f"[\0-\x08\n-\x1f{_ACTIVE}]")
    text = "".join(controls.sub(lambda m: ascii(m[0])[1:-1], line) + "\n" for line in lines)
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
    stream.flush()


class ProgressLine:
    """A counter on standard error, if that is a terminal, which leaves nothing behind."""

    def __init__(self, label: str = "Indexing {total:,} pages") -> None:
        self._label = label
        self._shown = ""

    def __call__(self, done: int, total: int) -> None:
        if sys.stderr.isatty():
            self._show(f"{self._label.format(total=total)}: {done * 100 // max(total, 1)}%")

    def __enter__(self) -> "ProgressLine":
        return self

    def __exit__(self, *_: object) -> None:
        self._show("")

    def _show(self, text: str) -> None:
        if text != self._shown:
            sys.stderr.write(f"\r{text:<{len(self._shown)}}\r")
            sys.stderr.flush()
            self._shown = text
