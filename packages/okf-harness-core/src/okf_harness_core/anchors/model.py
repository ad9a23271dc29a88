"""An anchor as a page states it, and what has become of its span."""

import re
from typing import Literal, TypeAlias

from okf_harness_core.errors import OkfError
from okf_harness_core.records import Record

ANCHORS_KEY = "x-okfh-anchors"

Lines: TypeAlias = tuple[int, int]
"""The first and the last, counted from 1."""
AnchorCode: TypeAlias = Literal[
    "ANCHOR_CHANGED", "ANCHOR_MISSING", "ANCHOR_INVALID", "ANCHOR_UNREADABLE"
]


class Anchor(Record, frozen=True):
    """A symbol, some lines or, with neither, a whole file. `path` starts at the repository."""

    path: str
    symbol: str | None = None
    lines: Lines | None = None
    digest: str | None = None
    size: int | None = None
    """The bytes in the lines, which narrows the search for them after a move."""
    copies: int = 1
    """How often their text stood in the file. A twin must not vouch for lines that changed."""

    @classmethod
    def parse(cls, span: str) -> "Anchor":
        """From `PATH`, `PATH:LINE`, `PATH:FIRST-LAST` or `PATH::SYMBOL`, with no digest yet."""
        path, mark, symbol = span.partition("::")
        if mark:
            if not symbol.strip():
                raise AnchorError("ANCHOR_INVALID", f"{span} has no symbol after its colons.")
            return cls(path, symbol.strip())
        if found := re.fullmatch(r"(.+):([0-9]+(?:-[0-9]*)?)", span):
            if lines := parse_lines(found[2]):
                return cls(found[1], lines=lines)
            raise AnchorError("ANCHOR_INVALID", f"{span} must have lines such as 10-25, from 1 up.")
        return cls(span)

    def __str__(self) -> str:
        if self.symbol:
            return f"{self.path}::{self.symbol}"
        return f"{self.path}:{self.lines[0]}-{self.lines[1]}" if self.lines else self.path


class Span(Record, frozen=True):
    """An anchor now: either the lines at which it holds, or a code and a sentence on why not."""

    anchor: Anchor
    lines: Lines | None = None
    code: AnchorCode | None = None
    problem: str | None = None

    def __str__(self) -> str:
        """Where to look today."""
        if self.lines is None:
            return str(self.anchor)
        place = f"{self.anchor.path}:{self.lines[0]}-{self.lines[1]}"
        return f"{place} ({self.anchor.symbol})" if self.anchor.symbol else place


class AnchorError(OkfError):
    """A span cannot be found as it is named."""

    code: AnchorCode

    def span(self, anchor: Anchor) -> Span:
        return Span(anchor, None, self.code, self.message)


def parse_lines(text: str) -> Lines | None:
    found = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", text)
    first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
    return (first, last) if 1 <= first <= last else None
