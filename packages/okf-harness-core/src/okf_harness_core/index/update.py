"""Bring the index up to the disk, parsing only the pages whose bytes have changed."""

import hashlib
import os
import sqlite3
from collections.abc import Callable
from pathlib import Path

import msgspec

from okf_harness_core.documents.page import (
    ROOT_INDEX,
    UNREADABLE,
    Card,
    Conventions,
    Page,
    Problem,
    concept_id,
    is_index,
    is_readme,
    is_reserved,
)
from okf_harness_core.documents.parse import parse_page
from okf_harness_core.index.sweep import UNTRUSTED, Tree
from okf_harness_core.text.languages import detect
from okf_harness_core.text.terms import terms
from okf_harness_core.text.tokens import fold

MAX_PAGE_BYTES = 64 * 1024 * 1024
_PROGRESS_STEP = 200
_LANGUAGE_SAMPLE = 1500

_encode = msgspec.msgpack.encode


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
        db, stamps = self._db, self._tree.stamps
        self._follow_root_index()
        stored = dict(db.execute("SELECT path, stamp FROM pages"))
        for path in stored.keys() - stamps.keys():
            self._remove(path)
        changed = [
            path
            for path, stamp in stamps.items()
            if (stamp == UNTRUSTED or stored.get(path) != stamp) and path != ROOT_INDEX
        ]
        for done, path in enumerate(changed, 1):
            self._refresh(path)
            many = len(changed) >= _PROGRESS_STEP
            if progress and many and (done % _PROGRESS_STEP == 0 or done == len(changed)):
                progress(done, len(changed))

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
            self._db.execute("UPDATE meta SET conventions = ?", (_encode(conventions),))
            self._db.execute("UPDATE pages SET stamp = NULL, digest = NULL")
            root = self._root_index()
        texts: dict[str, dict[str, None]] = {}
        for link in root.links:
            if (path := self._tree.resolve(link)) and path != ROOT_INDEX:
                texts.setdefault(path, {})[link.text] = None
        self._labels = {path: "\n".join(labels) + "\n" for path, labels in texts.items()}
        stored = dict(self._db.execute("SELECT path, label FROM pages WHERE label != ''"))
        self._db.executemany(
            "UPDATE pages SET stamp = NULL, digest = NULL WHERE path = ?",
            [(path,) for path, _ in stored.items() ^ self._labels.items()],
        )

    def _root_index(self) -> Page:
        if ROOT_INDEX in self._tree.stamps:
            self._refresh(ROOT_INDEX)
        row = self._db.execute(
            "SELECT parse FROM parses JOIN pages ON id = page WHERE path = ?", (ROOT_INDEX,)
        ).fetchone()
        if not row or ROOT_INDEX not in self._tree.stamps:
            return Page(Card(""))
        return msgspec.msgpack.decode(row[0], type=Page)

    def _refresh(self, path: str) -> None:
        stamp = self._tree.stamps[path]
        try:
            with open(f"{self._tree.folder}/{path}", "rb") as file:
                data = file.read() if os.fstat(file.fileno()).st_size <= MAX_PAGE_BYTES else None
        except FileNotFoundError:
            del self._tree.stamps[path]
            return self._remove(path)
        except OSError as error:
            problem = Problem("WORKSPACE_READ_FAILED", f"cannot be read: {error.strerror}")
            return self._replace(path, UNTRUSTED, b"", _unread(path, problem), "")
        if data is None:
            problem = Problem("PAGE_TOO_LARGE", f"is larger than {MAX_PAGE_BYTES >> 20} MiB")
            return self._replace(path, stamp, b"", _unread(path, problem), "")
        digest = hashlib.sha256(data).digest()
        unchanged = self._db.execute(
            "UPDATE pages SET stamp = ? WHERE path = ? AND digest = ?", (stamp, path, digest)
        )
        if not unchanged.rowcount:
            self._replace(path, stamp, digest, *parse_page(path, data, self._conventions))
        return None

    def _remove(self, path: str) -> None:
        row = self._db.execute("SELECT id FROM pages WHERE path = ?", (path,)).fetchone()
        if row:
            for table in ("pages", "terms", "parses"):
                self._db.execute(f"DELETE FROM {table} WHERE rowid = ?", row)
            for table in ("problems", "mentions", "links"):
                self._db.execute(f"DELETE FROM {table} WHERE page = ?", row)

    def _replace(self, path: str, stamp: int, digest: bytes, page: Page, prose: str) -> None:
        self._remove(path)
        db, card = self._db, page.card
        label = self._labels.get(path, "")
        is_concept = self._is_concept(path, page)
        language, columns = _analyse(path, page, label, prose) if is_concept else (None, [])
        id_ = db.execute(
            "INSERT INTO pages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(path, stamp, digest, is_concept),
                fold(card.type) if card.type else None,
                "".join(f"\n{fold(tag)}" for tag in card.tags) + "\n",
                *(label, language, columns[-1].count(" ") + 1 if columns else 0),
                card.stale_after,
            ),
        ).lastrowid
        if is_concept:
            db.execute(
                "INSERT INTO terms (rowid, title, tags, description, path, label, body)"
                " VALUES (?, ?, ?, ?, ?, ?, ?)",
                (id_, *columns),
            )
        db.execute(
            "INSERT INTO parses VALUES (?, ?, ?, ?)",
            (id_, _encode(card), " ".join(page.anchors), _encode(page)),
        )
        if is_readme(path) and not card.type:
            return
        db.executemany(
            "INSERT INTO problems VALUES (?, ?, ?, ?)",
            [(id_, problem.code, problem.message, problem.line) for problem in page.problems],
        )
        owned = [(id_, page.source_id, None, True)] if page.source_id else []
        db.executemany(
            "INSERT INTO mentions VALUES (?, ?, ?, ?)",
            [*owned, *((id_, mention.id, mention.line, False) for mention in page.mentions)],
        )
        in_index = is_index(path)
        db.executemany(
            "INSERT INTO links VALUES (?, ?, ?, ?, ?, ?)",
            [
                (id_, target, link.cites(target), in_index, bool(link.fragment), _encode(link))
                for link in page.links
                for target in link.candidates[:1]
            ],
        )

    def _is_concept(self, path: str, page: Page) -> bool:
        if is_reserved(path) or page.problem(*UNREADABLE):
            return False
        if page.card.type:
            return True
        if is_readme(path):
            return False
        return not self._conventions.skips_untyped or bool(page.problem("OKF_INVALID_FRONTMATTER"))


def _unread(path: str, problem: Problem) -> Page:
    return Page(Card(concept_id(path), frontmatter_ok=False), problems=(problem,))


def _analyse(path: str, page: Page, label: str, prose: str) -> tuple[str, list[str]]:
    card, keys = page.card, page.frontmatter or {}
    declared = keys.get("lang") or keys.get("language")
    sample = f"{card.title} {card.description or ''} {prose[:_LANGUAGE_SAMPLE]}"
    language = detect(fold(sample).split(), declared if isinstance(declared, str) else None)
    texts = (card.title, " ".join(card.tags), card.description or "", concept_id(path), label)
    return language, [terms(text, language) for text in (*texts, prose)]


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
