"""The disk as one command sees it, and what the index lacks of it."""

import sqlite3
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeAlias

import msgspec

from okf_harness_core.documents.page import Conventions
from okf_harness_core.index.spans import AnchoredFiles
from okf_harness_core.index.sweep import UNTRUSTED, Tree, stamp_of_file

Progress: TypeAlias = Callable[[int, int], None]
"""Called with the pages done and the pages to do, while the index catches up on many."""


class Disk:
    """The stamps of the wiki's pages, and of the files whose digests are wanted."""

    def __init__(
        self,
        root: Path,
        wiki_root: str,
        hashed: Iterable[str],
        anchored: AnchoredFiles,
        progress: Progress | None,
    ) -> None:
        self.root = root
        self.wiki_root = wiki_root
        self.anchored = anchored
        self.progress = progress
        self.tree = Tree(root / wiki_root, ".md")
        stamps = ((path, stamp_of_file(f"{root}/{path}")) for path in hashed)
        self.hashed = {path: stamp for path, stamp in stamps if stamp is not None}

    def is_current(self, db: sqlite3.Connection) -> bool:
        return (
            stored_conventions(db).root_name == self.wiki_root
            and _same(db, "pages", self.tree.stamps)
            and _same(db, "digests", self.hashed)
            and self.anchored.is_current(db)
        )

    def update(self, db: sqlite3.Connection) -> None:
        # Only a command that finds something changed pays for importing the parsers.
        from okf_harness_core.index.update import PageUpdate, update_digests

        conventions = stored_conventions(db)
        PageUpdate(db, self.tree, self.wiki_root, conventions).run(self.progress)
        update_digests(db, self.root, self.hashed)
        self.anchored.update(db)


def stored_conventions(db: sqlite3.Connection) -> Conventions:
    (data,) = db.execute("SELECT conventions FROM meta").fetchone()
    return msgspec.msgpack.decode(data, type=Conventions) if data else Conventions()


def _same(db: sqlite3.Connection, table: str, stamps: dict[str, int]) -> bool:
    stored = dict(db.execute(f"SELECT path, stamp FROM {table}"))
    return stored == stamps and UNTRUSTED not in stamps.values()
