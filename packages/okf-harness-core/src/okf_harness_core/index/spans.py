"""Each anchor's verdict, kept for as long as the stamp of its file stays the same."""

import sqlite3
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import msgspec

from okf_harness_core.anchors.model import AnchorError, Span
from okf_harness_core.anchors.repository import Repository, enclosing_repository
from okf_harness_core.index.sweep import UNTRUSTED, stamp_of_file

_ABSENT, _FORBIDDEN = 0, 1


class AnchoredFiles:
    """`root` is the repository or, with `search`, a folder in it."""

    def __init__(self, root: Path, search: bool) -> None:
        self._root = root
        self._search = search

    @cached_property
    def _repository(self) -> Repository:
        return Repository(enclosing_repository(self._root) if self._search else self._root)

    def is_current(self, db: sqlite3.Connection) -> bool:
        return next(self._outdated(db), None) is None

    def update(self, db: sqlite3.Connection) -> None:
        for path, stamp in dict(self._outdated(db)).items():
            rows = db.execute("SELECT rowid, span FROM spans WHERE file = ?", (path,)).fetchall()
            spans = self._judged(path, [msgspec.msgpack.decode(r[1], type=Span) for r in rows])
            for (row, _), span in zip(rows, spans, strict=True):
                # A permission or a grammar can arrive without the file changing.
                kept = UNTRUSTED if span.code == "ANCHOR_UNREADABLE" else stamp
                db.execute(
                    "UPDATE spans SET stamp = ?, holds = ?, span = ? WHERE rowid = ?",
                    (kept, span.code is None, msgspec.msgpack.encode(span), row),
                )

    def _judged(self, path: str, spans: list[Span]) -> list[Span]:
        from okf_harness_core.anchors.source import SourceFile

        try:
            file = SourceFile(self._repository, path)
        except AnchorError as error:
            return [error.span(span.anchor) for span in spans]
        return [file.judge(span.anchor) for span in spans]

    def _outdated(self, db: sqlite3.Connection) -> Iterator[tuple[str, int]]:
        query = "SELECT DISTINCT file, stamp FROM spans WHERE file NOT NULL"
        for path, stored in db.execute(query).fetchall():
            try:
                stamp = stamp_of_file(self._repository.locate(path)) or _ABSENT
            except AnchorError:
                stamp = _FORBIDDEN
            if stamp == UNTRUSTED or stamp != stored:
                yield path, stamp
