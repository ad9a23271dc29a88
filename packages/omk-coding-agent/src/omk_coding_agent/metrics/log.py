"""The file of turns. Several processes may append to it, and none of them ever waits."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from omk_agent_core.records import JsonObject
from omk_coding_agent.settings.places import Places
from omk_coding_agent.storage import FileLock, StorageError, encode_json, open_private

ROTATE_AT_BYTES = 8 * 2**20
TURNS = "turns.jsonl"
ASIDES = "asides.jsonl"
"""The requests that are no turn: summaries, and the judge."""


def log_files(folder: Path, name: str = TURNS) -> tuple[Path, Path]:
    """Oldest first."""
    return folder / f"{name}.1", folder / name


def metrics_folder(places: Places, copy_of: Path | None = None) -> Path:
    if moved := os.environ.get("OMK_TURN_METRICS_DIR"):
        return places.cwd / os.path.expanduser(moved)
    return replace(places, cwd=copy_of or places.cwd).state_dir / "metrics"


class MetricsLog:
    def __init__(self, folder: Path, warn: Callable[[str], None], name: str = TURNS) -> None:
        self._older, self._path = log_files(folder, name)
        self._warn = warn
        self._failed = 0

    def append(self, turn: JsonObject) -> None:
        """Never raises. The next line that can be written says how many were lost."""
        if self._failed:
            turn = turn | {"failedWrites": self._failed}
        try:
            size = self._write(encode_json(turn) + b"\n")
        except OSError as error:
            if not self._failed:
                self._warn(f"Turn metrics cannot be written to {self._path}: {error.strerror}.")
            self._failed += 1
            return
        self._failed = 0
        if size >= ROTATE_AT_BYTES:
            self._rotate()

    def _write(self, line: bytes) -> int:
        descriptor = open_private(self._path, os.O_RDWR | os.O_APPEND)
        try:
            size = os.fstat(descriptor).st_size
            if size and os.pread(descriptor, 1, size - 1) != b"\n":  # a torn line costs only itself
                line = b"\n" + line
            return size + os.write(descriptor, line)
        finally:
            os.close(descriptor)

    def _rotate(self) -> None:
        with suppress(OSError, StorageError), FileLock(self._path.with_suffix(".lock"), timeout=0):
            if self._path.stat().st_size >= ROTATE_AT_BYTES:  # unless another process just did
                self._path.replace(self._older)
