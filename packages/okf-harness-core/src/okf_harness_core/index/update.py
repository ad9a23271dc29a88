"""Bring the index up to the disk, parsing only the pages whose bytes have changed."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from okf_harness_core.documents.page import ROOT_INDEX, Card, Conventions, Page
from okf_harness_core.index.entries import Batch, Entries, Job, read_entries
from okf_harness_core.index.sweep import UNTRUSTED, Tree

BATCH_SIZE = 250
PARALLEL_BATCHES = 5
"""With fewer than this, starting workers costs more than it saves."""

_FORGET = "UPDATE pages SET stamp = NULL, digest = NULL"


class PageUpdate:
    def __init__(
        self, db: sqlite3.Connection, tree: Tree, root_name: str, conventions: Conventions
    ) -> None:
        self._db = db
        self._tree = tree
        self._root_name = root_name
        self._conventions = conventions
        self._labels: dict[str, str] = {}

    def run(self, progress: Callable[[int, int], None] | None) -> None:
        stamps = self._tree.stamps
        self._follow_root_index()
        stored = dict(self._db.execute("SELECT path, stamp FROM pages"))
        for path in stored.keys() - stamps.keys():
            self._remove(path)
        changed = [
            path
            for path, stamp in stamps.items()
            if (stamp == UNTRUSTED or stored.get(path) != stamp) and path != ROOT_INDEX
        ]
        self._refresh(changed, progress if len(changed) > BATCH_SIZE else None)

    def _follow_root_index(self) -> None:
        """It sets the conventions of every page, and its link texts are words for their targets."""
        root = self._root_index()
        keys = root.frontmatter or {}
        version = keys.get("okf_version")
        conventions = Conventions(
            self._root_name,
            (str(version).strip() if isinstance(version, str | int | float) else "") or "0.1",
            keys.get("x-okfh-wikilinks") is True,
        )
        if conventions != self._conventions:
            self._conventions = conventions
            encoded = msgspec.msgpack.encode(conventions)
            self._db.execute("UPDATE meta SET conventions = ?", (encoded,))
            self._db.execute(_FORGET)
            root = self._root_index()
        texts: dict[str, dict[str, None]] = {}
        for link in root.links:
            if (path := self._tree.resolve(link)) in self._tree.stamps and path != ROOT_INDEX:
                texts.setdefault(path, {})[link.text] = None
        self._labels = {path: "\n".join(labels) + "\n" for path, labels in texts.items()}
        stored = dict(self._db.execute("SELECT path, label FROM pages WHERE label != ''"))
        relabelled = [(path,) for path, _ in stored.items() ^ self._labels.items()]
        self._db.executemany(f"{_FORGET} WHERE path = ?", relabelled)

    def _root_index(self) -> Page:
        if ROOT_INDEX in self._tree.stamps:
            self._refresh([ROOT_INDEX], None)
        if ROOT_INDEX not in self._tree.stamps:
            return Page(Card(""))
        query = "SELECT parse FROM parses JOIN pages ON id = page WHERE path = ?"
        (data,) = self._db.execute(query, (ROOT_INDEX,)).fetchone()
        return msgspec.msgpack.decode(data, type=Page)

    def _refresh(self, paths: list[str], progress: Callable[[int, int], None] | None) -> None:
        last_id = self._db.execute("SELECT max(id) FROM pages").fetchone()[0] or 0
        jobs = [self._job(id_, path) for id_, path in enumerate(paths, last_id + 1)]
        folder = os.fsencode(self._tree.folder)
        batches = [
            Batch(folder, self._conventions, jobs[start : start + BATCH_SIZE])
            for start in range(0, len(jobs), BATCH_SIZE)
        ]
        results: Iterator[Entries] = map(read_entries, batches)
        if len(batches) >= PARALLEL_BATCHES:
            from okf_harness_core.index.workers import read_in_parallel

            results = read_in_parallel(batches)
        for batch, entries in zip(batches, results, strict=True):
            self._write(batch.jobs, entries)
            if progress:
                progress(batch.jobs[-1].id - last_id, len(jobs))

    def _job(self, id_: int, path: str) -> Job:
        row = self._db.execute("SELECT digest FROM pages WHERE path = ?", (path,)).fetchone()
        return Job(id_, path, self._tree.stamps[path], self._labels.get(path, ""), row and row[0])

    def _write(self, jobs: list[Job], entries: Entries) -> None:
        for job in jobs:
            if job.path in entries.unchanged:
                self._db.execute("UPDATE pages SET stamp = ? WHERE path = ?", (job.stamp, job.path))
            else:
                self._remove(job.path)
        for path in entries.gone:
            del self._tree.stamps[path]
        for table, rows in entries.rows.items():
            if rows:
                marks = ", ".join("?" * len(rows[0]))
                self._db.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)

    def _remove(self, path: str) -> None:
        row = self._db.execute("SELECT id FROM pages WHERE path = ?", (path,)).fetchone()
        if row:
            for table in ("pages", "terms", "parses", "quotations"):
                self._db.execute(f"DELETE FROM {table} WHERE rowid = ?", row)
            for table in ("problems", "mentions", "links", "spans"):
                self._db.execute(f"DELETE FROM {table} WHERE page = ?", row)


def update_digests(db: sqlite3.Connection, root: Path, stamps: dict[str, int]) -> None:
    """Hash the files that changed. One that cannot be read has no digest."""
    stored = dict(db.execute("SELECT path, stamp FROM digests"))
    db.executemany("DELETE FROM digests WHERE path = ?", [(p,) for p in stored if p not in stamps])
    for path, stamp in stamps.items():
        if stamp != UNTRUSTED and stored.get(path) == stamp:
            continue
        row: tuple[str, int, str | None]
        try:
            with open(f"{root}/{path}", "rb") as file:
                row = path, stamp, hashlib.file_digest(file, "sha256").hexdigest()
        except OSError:
            row = path, UNTRUSTED, None
        db.execute("INSERT OR REPLACE INTO digests VALUES (?, ?, ?)", row)
