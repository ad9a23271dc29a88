"""One file of the repository: making an anchor in it, and finding an anchor's span again."""

import codecs
import hashlib
import os
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from okf_harness_core.anchors.model import Anchor, AnchorError, Lines, Span
from okf_harness_core.anchors.repository import Repository

MAX_FILE_BYTES = 16 * 1024 * 1024


class SourceFile:
    """The file as it is when this is made. Raises `AnchorError`."""

    def __init__(self, repository: Repository | Path, path: str) -> None:
        self.path = path
        if isinstance(repository, Path):
            repository = Repository(repository)
        self._data = _normalised(_read(repository.locate(path), path))
        lengths = (len(line) + 1 for line in self._data.split(b"\n")[:-1])
        self._starts = [0, *accumulate(lengths)]

    def bind(self, wanted: Anchor) -> Anchor:
        """The anchor with its digest. A symbol may be the end of one qualified name."""
        if wanted.symbol:
            symbol = self._qualified(wanted.symbol)
            return Anchor(self.path, symbol, digest=_digest(self._bytes(self._defining(symbol))))
        if wanted.lines is None:
            return Anchor(self.path, digest=_digest(self._data))
        if wanted.lines[1] >= len(self._starts):
            message = f"{wanted} is past the end: the file has {len(self._starts) - 1} lines."
            raise AnchorError("ANCHOR_MISSING", message)
        text = self._bytes([wanted.lines])
        if text.isspace():
            raise AnchorError("ANCHOR_INVALID", f"{wanted} holds only blank lines.")
        anchor = Anchor(self.path, None, wanted.lines, _digest(text), len(text))
        copies = len(self._places(anchor, wanted.lines))
        return Anchor(self.path, None, wanted.lines, anchor.digest, anchor.size, copies)

    def by_name(self, wanted: Anchor) -> Anchor:
        """Lines that are one whole definition, as its symbol, which also notices it growing."""
        if wanted.lines and not wanted.symbol and wanted.lines[1] < len(self._starts):
            with suppress(AnchorError):  # no grammar for this file
                text = self._bytes([wanted.lines]).strip()
                for name in self._symbols if b"\n" in text else ():
                    (first, last), *others = parts = self._defining(name)
                    within = wanted.lines[0] <= first and last <= wanted.lines[1]
                    if within and not others and self._bytes(parts).strip() == text:
                        return Anchor(self.path, name)
        return wanted

    def judge(self, anchor: Anchor) -> Span:
        try:
            parts = self.parts(anchor)
        except AnchorError as error:
            return error.span(anchor)
        return Span(anchor, (parts[0][0], parts[-1][1]))

    def parts(self, anchor: Anchor) -> list[Lines]:
        """Where the anchor holds: one range, or one for each definition of a symbol."""
        if anchor.lines and not anchor.symbol:
            stated = anchor.lines
            places = self._places(anchor, stated)
            nearest = sorted(places, key=lambda lines: abs(lines[0] - stated[0]))[:1]
            parts, holds = nearest, len(places) >= anchor.copies
        else:
            whole = [(1, len(self._starts) - 1)]
            parts = self._defining(anchor.symbol) if anchor.symbol else whole
            holds = _digest(self._bytes(parts)) == anchor.digest
        if anchor.digest is None:
            raise AnchorError("ANCHOR_INVALID", f"{anchor} has no digest; okfh anchor adds it.")
        if not holds:
            raise AnchorError("ANCHOR_CHANGED", f"{anchor} has changed since it was anchored.")
        return parts

    def text(self, lines: Lines) -> str:
        return self._bytes([lines]).decode(errors="replace")

    def _bytes(self, parts: Sequence[Lines]) -> bytes:
        return b"".join(self._data[self._starts[a - 1] : self._starts[b]] for a, b in parts)

    def _places(self, anchor: Anchor, stated: Lines) -> list[Lines]:
        count = stated[1] - stated[0] + 1
        windows = enumerate(zip(self._starts, self._starts[count:], strict=False), 1)
        return [
            (first, first + count - 1)
            for first, (start, end) in windows
            if end - start == anchor.size and _digest(self._data[start:end]) == anchor.digest
        ]

    @cached_property
    def _symbols(self) -> dict[str, list[tuple[int, int]]]:
        from okf_harness_core.anchors.symbols import definitions

        return definitions(self.path, self._data)

    def _defining(self, symbol: str) -> list[Lines]:
        if symbol not in self._symbols:
            raise AnchorError("ANCHOR_MISSING", f"{self.path} does not define {symbol}.")
        return [
            (bisect_right(self._starts, start), bisect_right(self._starts, end - 1))
            for start, end in self._symbols[symbol]
        ]

    def _qualified(self, symbol: str) -> str:
        symbol = symbol.replace("::", ".")
        names = [name for name in self._symbols if name.endswith(f".{symbol}")]
        if symbol in self._symbols or not names:
            return symbol
        if len(names) > 1:
            message = f"In {self.path}, {symbol} may be {' or '.join(names[:5])}. Name one."
            raise AnchorError("ANCHOR_INVALID", message)
        return names[0]


def _read(real: str, path: str) -> bytes:
    if not os.path.isfile(real):
        raise AnchorError("ANCHOR_MISSING", f"There is no file {path} in the repository.")
    try:
        if os.path.getsize(real) <= MAX_FILE_BYTES:
            return Path(real).read_bytes()
    except OSError as error:
        message = f"{path} cannot be read: {error.strerror}."
        raise AnchorError("ANCHOR_UNREADABLE", message) from None
    raise AnchorError("ANCHOR_INVALID", f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB.")


def _normalised(data: bytes) -> bytes:
    """How a file was saved is no change: its byte-order mark, line endings and last newline."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "backslashreplace").encode()
    data = data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return data if data.endswith(b"\n") else data + b"\n"


def _digest(text: bytes) -> str:
    return f"sha256:{hashlib.sha256(text).hexdigest()}"
