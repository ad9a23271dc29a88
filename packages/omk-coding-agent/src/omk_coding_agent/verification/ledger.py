"""A run's records: a hash-chained journal, and a seal over the whole of it under a stored key.

The chain alone would not reveal a cut at the end, or a file that was edited and hashed again.
"""

import hmac
import os
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from omk_agent_core.records import JsonObject
from omk_coding_agent import journal
from omk_coding_agent.settings.places import Places
from omk_coding_agent.storage import FileLock, StorageError, read_bytes, write_atomic

MAX_RUNS = 200
_KEY_FILE = "evidence.key"


class EditedError(StorageError):
    """The records are not those that omk wrote."""


class Ledger:
    def __init__(self, places: Places) -> None:
        self.run_id = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{os.urandom(2).hex()}"
        self._path = _path_of(places, self.run_id)
        self._key = _key(places.agent_dir)
        self._journal = journal.Journal(self._path, journal.Chain())
        for old in run_ids(places)[MAX_RUNS - 1 :]:
            for suffix in (".jsonl", ".seal"):
                _path_of(places, old).with_suffix(suffix).unlink(missing_ok=True)
        self._seal: bytes | None = None

    def append(self, kind: str, **fields: object) -> None:
        if self._seal and self._seal != _seal(self._key, self._path, read_bytes(self._path)):
            raise EditedError(f"{self._path} was edited while the run went on.")
        with closing(self._journal):
            self._journal.append({"type": kind, **fields})
            self._journal.sync()
        self._seal = _seal(self._key, self._path, read_bytes(self._path))
        write_atomic(self._path.with_suffix(".seal"), self._seal)


def run_ids(places: Places) -> list[str]:
    """Newest first. A run is known by either of its files, so that losing one is noticed."""
    files = (places.state_dir / "evidence").glob("[0-9]*")
    return sorted({file.stem for file in files if file.suffix in (".jsonl", ".seal")}, reverse=True)


def read_records(places: Places, run_id: str) -> list[JsonObject]:
    """Raises `EditedError` unless every byte is as it was sealed."""
    path = _path_of(places, run_id)
    seal, key = path.with_suffix(".seal"), places.agent_dir / _KEY_FILE
    for needed in (path, seal, key):
        if not needed.is_file():
            raise EditedError(f"{needed} is missing.")
    data = read_bytes(path)
    try:
        chain = journal.verify(data, path)
    except journal.BrokenChainError as error:
        raise EditedError(str(error)) from None
    if not hmac.compare_digest(read_bytes(seal), _seal(read_bytes(key), path, data)):
        raise EditedError(f"{path} does not match its seal: lines were changed, cut or added.")
    return chain.records


def _path_of(places: Places, run_id: str) -> Path:
    return places.state_dir / "evidence" / f"{run_id}.jsonl"


def _seal(key: bytes, path: Path, data: bytes) -> bytes:
    """It covers the name, so that an old pass cannot stand in for a later run."""
    return hmac.new(key, os.fsencode(path.stem) + b"\0" + data, "sha256").hexdigest().encode()


def _key(agent_dir: Path) -> bytes:
    path = agent_dir / _KEY_FILE
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            write_atomic(path, os.urandom(32).hex().encode())
    return read_bytes(path)
