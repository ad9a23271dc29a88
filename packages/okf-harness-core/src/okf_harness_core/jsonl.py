"""Append-only JSON Lines files, one record a row."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from okf_harness_core.files import write_atomic
from okf_harness_core.records import Record, to_wire

R = TypeVar("R", bound=Record)


def read_rows(data: bytes, shape: type[R]) -> Iterator[tuple[int, R | str]]:
    """Each line's number with its record, or with what is wrong with it."""
    decode = msgspec.json.Decoder(shape).decode
    for number, line in enumerate(data.removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
        if not line.strip():
            continue
        try:
            yield number, decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            yield number, f"the row must be one JSON object in UTF-8 with the right keys ({error})"


def append_rows(path: Path, rows: Iterable[Record]) -> None:
    """Add rows on lines of their own. Readers see all of them or none. Needs the write lock."""
    before = path.read_bytes() if path.exists() else b""
    if before and not before.endswith(b"\n"):
        before += b"\n"
    lines = (json.dumps(to_wire(row), ensure_ascii=False, separators=(",", ":")) for row in rows)
    write_atomic(path, before + "".join(f"{line}\n" for line in lines).encode(errors="replace"))
