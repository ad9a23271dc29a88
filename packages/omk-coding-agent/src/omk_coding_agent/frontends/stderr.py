"""Messages for a person who is not being asked anything."""

import sys
from contextlib import suppress

from omk_coding_agent.runner.ui import Ui

_CONTROLS = {
    code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\n\t"
}


def printable(text: str) -> str:
    """The text with control characters spelt out, so that a terminal shows and never obeys it."""
    return text.replace("\r\n", "\n").translate(_CONTROLS).encode(errors="replace").decode()


def say(text: str) -> None:
    with suppress(OSError):  # there is nowhere left to report a closed stderr
        print(printable(text), file=sys.stderr, flush=True)


class StderrUi(Ui):
    def notify(self, message: str, kind: str = "info") -> None:
        say(f"omk: {message}" if kind != "info" else message)
