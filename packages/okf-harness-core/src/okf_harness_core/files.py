"""Writes that stay inside the workspace and that a crash cannot tear."""

import os
import stat
import sys
import time
from pathlib import Path

from okf_harness_core.errors import OkfError

CACHE_DIR = ".okfh/cache"
"""Ignored by Git in every workspace. Nothing in it is the only copy of anything."""
PENDING_SOURCE = f"{CACHE_DIR}/pending-source.json"
PENDING_EDIT = f"{CACHE_DIR}/pending-edit.json"
PENDING_COMMIT = f"{CACHE_DIR}/pending-commit.json"
"""Each exists while a write of several steps is under way, and outlasts a killed writer."""
TEMPORARY_SUFFIX = ".okfh-tmp"


def inside(root: Path, relative: str) -> Path:
    """The real location of a path to be written, which symlinks may not lead out of `root`."""
    path = Path(os.path.realpath(root / relative))
    if not path.is_relative_to(os.path.realpath(root)):
        raise OkfError(
            "PATH_OUTSIDE_WORKSPACE",
            f"{relative} leads to {path}, which is outside the workspace.",
            hint="Replace the symbolic link on that path with a real file or folder.",
        )
    return path


def write_atomic(path: Path, data: bytes) -> None:
    """Replace a file whole, keeping its mode. Writers of one path must hold the write lock.

    The temporary name is fixed, so the next write clears away what a killed one left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}{TEMPORARY_SUFFIX}")
    temporary.unlink(missing_ok=True)
    try:
        with temporary.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            temporary.chmod(stat.S_IMODE(path.stat().st_mode))
        replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def replace(source: Path, target: Path) -> None:
    """Rename over `target`. Windows refuses while a reader has it open, so wait a little."""
    for _ in range(100 if sys.platform == "win32" else 0):
        try:
            return os.replace(source, target)
        except PermissionError:
            time.sleep(0.02)
    return os.replace(source, target)


def remove_empty_folders(folder: Path, stop: Path) -> None:
    """Remove `folder` and its parents for as long as they are empty, but never `stop`."""
    while folder != stop and folder.is_relative_to(stop):
        try:
            folder.rmdir()
        except OSError:
            return
        folder = folder.parent


def is_plain_path(path: str) -> bool:
    """Whether this is a relative POSIX path that can only lead downward, on any system."""
    return (
        not any(character in path for character in "\\\0")
        and path[1:2] != ":"
        and all(segment not in ("", ".", "..") for segment in path.split("/"))
    )


def empty_staging(root: Path) -> Path:
    """An empty scratch folder on the workspace's own disk. Needs the write lock."""
    import shutil

    staging = inside(root, CACHE_DIR) / "staging"
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True, exist_ok=True)
    return staging


def move_into_place(staged: Path, target: Path) -> None:
    """Move a finished file out of staging: in one step, unless `target` is on another disk."""
    import shutil

    target.parent.mkdir(parents=True, exist_ok=True)
    if staged.lstat().st_dev == target.parent.stat().st_dev:
        replace(staged, target)
    else:
        shutil.move(staged, target)
