"""The index file: its tables, its locks, and doing without it."""

import os
import sqlite3
import unicodedata
from binascii import crc32
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Protocol, TypeVar

import msgspec
import Stemmer  # type: ignore[import-not-found]

from okf_harness_core.errors import OkfError
from okf_harness_core.files import CACHE_DIR, inside

T = TypeVar("T")

INDEX_DIR = f"{CACHE_DIR}/index"

_INTACT = 1_577_836_800
"""The modification time that a finished update gives the file. Any other write disturbs it, so
this shows damage that SQLite would not notice, a killed update, and a copy from elsewhere."""

_SCHEMA = """
CREATE TABLE meta (fingerprint INTEGER, conventions BLOB);
CREATE TABLE pages (
    id INTEGER PRIMARY KEY, path TEXT UNIQUE, stamp INTEGER, digest BLOB, is_concept INTEGER,
    type TEXT, tags TEXT, label TEXT, language TEXT, length INTEGER, stale_after TEXT);
CREATE TABLE parses (page INTEGER PRIMARY KEY, card BLOB, anchors TEXT, parse BLOB);
CREATE TABLE problems (page INTEGER, code TEXT, message TEXT, line INTEGER);
CREATE TABLE mentions (page INTEGER, source TEXT, line INTEGER, owns INTEGER);
CREATE TABLE links (
    page INTEGER, target TEXT, cites INTEGER, in_index INTEGER, has_fragment INTEGER, link BLOB);
CREATE TABLE quotations (page INTEGER PRIMARY KEY, quoted BLOB);
CREATE TABLE spans (page INTEGER, file TEXT, stamp INTEGER, holds INTEGER, span BLOB);
CREATE TABLE digests (path TEXT PRIMARY KEY, stamp INTEGER, sha256 TEXT);
CREATE VIRTUAL TABLE terms USING fts5 (
    title, tags, description, path, label, body, tokenize = 'ascii');
CREATE VIRTUAL TABLE vocabulary USING fts5vocab (terms, row);
CREATE INDEX problems_by_page ON problems (page);
CREATE INDEX mentions_by_page ON mentions (page);
CREATE INDEX spans_by_page ON spans (page);
CREATE INDEX spans_by_file ON spans (file, stamp);
CREATE INDEX links_by_page ON links (page);
CREATE INDEX links_by_target ON links (target, in_index);
CREATE INDEX links_with_fragments ON links (page) WHERE has_fragment;
INSERT INTO terms (terms, rank) VALUES ('hashsize', 16000000)
"""


class Contents(Protocol):
    """What an index should hold."""

    def is_current(self, db: sqlite3.Connection) -> bool: ...

    def update(self, db: sqlite3.Connection) -> None: ...


class _DamagedError(Exception):
    pass


def consult(
    root: Path, contents: Contents, patience: float, answer: Callable[[sqlite3.Connection], T]
) -> T:
    """Call `answer` with an index that is current and stays so. It may be called again.

    If the file cannot be used, or is locked for `patience` seconds, the index is built in memory.
    """
    for _ in range(2):
        try:
            path = _prepare_folder(root) / "pages.sqlite"
        except (OSError, OkfError):
            break
        try:
            return _consult_file(path, contents, patience, answer)
        except (_DamagedError, sqlite3.Error, msgspec.DecodeError, OSError) as error:
            if getattr(error, "sqlite_errorcode", 0) in (
                sqlite3.SQLITE_BUSY,
                sqlite3.SQLITE_READONLY,
            ):
                break
            with suppress(OSError):
                path.unlink()
    with closing(sqlite3.connect(":memory:")) as db:
        _create(db)
        contents.update(db)
        return answer(db)


def _prepare_folder(root: Path) -> Path:
    folder = inside(root, INDEX_DIR)
    if not os.path.lexists(folder / ".gitignore"):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_bytes(b"*\n")
    return folder


def _consult_file(
    path: Path, contents: Contents, patience: float, answer: Callable[[sqlite3.Connection], T]
) -> T:
    if path.is_symlink():
        raise _DamagedError
    with closing(sqlite3.connect(path, timeout=patience, isolation_level=None)) as db:
        db.execute("PRAGMA page_size = 16384")
        db.execute("BEGIN")
        if not (_is_built(db, path) and contents.is_current(db)):
            db.execute("ROLLBACK")
            db.execute("PRAGMA journal_mode = OFF")
            db.execute("PRAGMA cache_size = -16000")
            db.execute("BEGIN EXCLUSIVE")
            # Keep the lock past the commit: the file is not marked yet, and the answer is to come.
            db.execute("PRAGMA locking_mode = EXCLUSIVE")
            if not _is_built(db, path):
                _create(db)
            contents.update(db)
            db.execute("COMMIT")
            os.utime(path, (_INTACT, _INTACT))
        return answer(db)


def _is_built(db: sqlite3.Connection, path: Path) -> bool:
    """The first query takes a lock, so no update is under way when the file is looked at."""
    if not db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
        return False
    if path.stat().st_mtime != _INTACT:
        raise _DamagedError
    if db.execute("SELECT fingerprint FROM meta").fetchone() != (_fingerprint(),):
        raise _DamagedError
    return True


def _create(db: sqlite3.Connection) -> None:
    for statement in _SCHEMA.split(";"):
        db.execute(statement)
    db.execute("INSERT INTO meta VALUES (?, NULL)", (_fingerprint(),))


@cache
def _fingerprint() -> int:
    """A checksum of the code that decides what is stored, so an upgrade starts afresh."""
    checksum = crc32(f"{unicodedata.unidata_version} {Stemmer.version()}".encode())
    for layer in ("anchors", "documents", "text", "index"):
        for file in sorted((Path(__file__).parent.parent / layer).iterdir()):
            if file.suffix in (".py", ".txt"):
                checksum = crc32(file.read_bytes(), checksum)
    return checksum
