"""What every operation on a workspace starts with: finding it whole, and taking its lock."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from okf_harness_core.config import CONFIG_FILE, Config, ConfigError, is_workspace, load_config
from okf_harness_core.errors import OkfError
from okf_harness_core.files import PENDING_COMMIT, PENDING_EDIT, PENDING_SOURCE

if TYPE_CHECKING:
    from okf_harness_core.reading.results import Progress
    from okf_harness_core.recovery.git import Git

StrPath: TypeAlias = "str | os.PathLike[str]"
# Seconds that a reader waits for a write of several steps before it reads what is there.
_READER_PATIENCE = 2.0


class Handle:
    def __init__(self, root: StrPath, *, progress: Progress | None = None) -> None:
        self.root = Path(os.path.abspath(root))
        self._progress = progress

    def config(self) -> Config:
        return load_config(self._existing())

    def _existing(self, code: str = "WORKSPACE_NOT_FOUND") -> Path:
        if not is_workspace(self.root):
            raise absent(code, f"in {self.root}")
        return self.root

    def _config_if_valid(self) -> Config | None:
        """For recovery, which must work when the configuration is what broke."""
        try:
            return self.config()
        except ConfigError:
            return None

    def _settled(self) -> Path:
        """The root, once no write of several steps is half done. Read-only disks stay readable."""
        root = self._existing()
        pending = PENDING_SOURCE, PENDING_COMMIT, PENDING_EDIT
        if any(os.path.exists(root / marker) for marker in pending):
            from okf_harness_core.lock import write_lock

            with suppress(OkfError, OSError), write_lock(root, patience=_READER_PATIENCE) as lock:
                self._finish_interrupted(lock)
        return root

    @contextmanager
    def _writing(
        self, failure_code: str, dry_run: bool = False, busy_code: str = "WORKSPACE_BUSY"
    ) -> Iterator[int | None]:
        from okf_harness_core.lock import write_lock

        root = self._existing()
        with reporting(failure_code):
            if dry_run:
                yield None
                return
            with write_lock(root, busy_code) as lock:
                self._finish_interrupted(lock)
                yield lock

    @contextmanager
    def _recording(self, dry_run: bool = False) -> Iterator[Git]:
        """As `_writing`, with the workspace's repository."""
        from okf_harness_core.recovery.git import Git

        with self._writing("RECOVERY_WRITE_FAILED", dry_run) as lock:
            yield Git(self.root, "RECOVERY_WRITE_FAILED", lock)

    def _finish_interrupted(self, lock: int) -> None:
        from okf_harness_core.sources.marker import wait_until_clear
        from okf_harness_core.sources.register import undo_unrecorded_copies

        if (self.root / PENDING_EDIT).exists():
            from okf_harness_core.keeping.journal import finish_edit

            finish_edit(self.root)
        if (self.root / PENDING_COMMIT).exists():
            from okf_harness_core.recovery.commits import finish_interrupted
            from okf_harness_core.recovery.git import Git

            finish_interrupted(Git(self.root, "RECOVERY_WRITE_FAILED", lock))
        if config := self._config_if_valid():
            wait_until_clear(config)
            undo_unrecorded_copies(config)


def absent(code: str, place: str) -> OkfError:
    return OkfError(
        code,
        f"There is no {CONFIG_FILE} {place}.",
        hint="Name a workspace with --workspace, or create one with okfh init.",
    )


@contextmanager
def reporting(code: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        raise OkfError(code, f"{error.strerror or error}{place}") from error
