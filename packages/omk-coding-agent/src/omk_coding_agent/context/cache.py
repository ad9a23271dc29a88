"""The extracts of earlier plans, kept from one session to the next. Losing them costs only time."""

import os
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

import msgspec

from omk_agent_core.records import Record
from omk_coding_agent.budget import content_hash
from omk_coding_agent.storage import StorageError, encode_json, write_atomic

MAX_ENTRIES = 2048
_MAX_FILE_BYTES = 32 * 2**20
_SCHEMA = "context-budget-v2-extracts-1"


class _File(Record, frozen=True):
    schema_version: str
    checksum: str
    representations: list[tuple[str, tuple[int, ...]]]


class ExtractCache(OrderedDict[str, tuple[int, ...]]):
    """The planner sets each entry that it uses, so the first is the one unused for longest."""

    def __init__(self, path: Path | None) -> None:
        super().__init__()
        self._path = path
        self._is_changed, self.hits, self.misses = False, 0, 0
        if path:
            self.update(_read(path))
        self._is_changed, self.hits, self.misses = False, 0, 0

    def __setitem__(self, key: str, value: tuple[int, ...]) -> None:
        if key in self:
            self.hits += 1
        else:
            self._is_changed, self.misses = True, self.misses + 1
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > MAX_ENTRIES:
            self.popitem(last=False)

    def save(self) -> None:
        # A link, which a repository or a command can plant, would lead the write elsewhere.
        if self._path and self._is_changed and os.path.realpath(self._path) == str(self._path):
            self._is_changed = False
            entries = list(self.items())
            with suppress(StorageError):
                write_atomic(self._path, encode_json(_File(_SCHEMA, _checksum(entries), entries)))


def cache_path(project_dir: Path) -> Path | None:
    if os.environ.get("OMK_CONTEXT_GOVERNOR_CACHE") == "memory":
        return None
    moved = os.environ.get("OMK_CONTEXT_GOVERNOR_CACHE_DIR")
    folder = (
        Path(moved).expanduser().resolve() if moved else project_dir / "cache/context-budget-v2"
    )
    return folder / "representations.json"


def _read(path: Path) -> list[tuple[str, tuple[int, ...]]]:
    with suppress(OSError, ValueError, RecursionError):
        if path.is_file() and path.stat().st_size <= _MAX_FILE_BYTES:
            file = msgspec.json.decode(path.read_bytes(), type=_File)
            if (file.schema_version, file.checksum) == (_SCHEMA, _checksum(file.representations)):
                return file.representations
    return []


def _checksum(entries: list[tuple[str, tuple[int, ...]]]) -> str:
    return content_hash(encode_json(entries).decode())
