"""Changing many files as one step. Everything here needs the write lock.

New contents are staged, then the plan is recorded, then it is carried out. Each step can be run
twice, so whoever finds a plan after a kill finishes it. No page is ever only in the cache.
"""

import hashlib
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from okf_harness_core.errors import OkfError
from okf_harness_core.files import (
    CACHE_DIR,
    PENDING_EDIT,
    inside,
    is_plain_path,
    move_into_place,
    remove_empty_folders,
    write_atomic,
)
from okf_harness_core.records import Record

_STAGING = f"{CACHE_DIR}/edit"


class Write(NamedTuple):
    """Bytes for a path in the wiki, or a file to copy there. `replaces` is what it holds now."""

    path: str
    content: bytes | Path
    replaces: bytes | None = None


class _Plan(Record, frozen=True):
    wiki_root: str
    moves: list[tuple[str, str]]
    writes: list[tuple[str, str | None]]
    """Each path, and the digest of what it must hold if it is to be replaced."""


def is_wiki_path(path: str) -> bool:
    """Whether a file at this path would be a part of the wiki."""
    return is_plain_path(path) and "/." not in f"/{path}" and path.isprintable()


def carry_out(
    root: Path, wiki_root: str, moves: dict[str, str], writes: Iterable[Write]
) -> list[str]:
    """Rename, then write. Returns the paths left alone because someone else got there first."""
    staging = inside(root, _STAGING)
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    plan = _Plan(wiki_root, list(moves.items()), [])
    try:
        for number, (path, content, replaces) in enumerate(writes):
            _stage(staging / str(number), content, durable=replaces is not None)
            plan.writes.append((path, None if replaces is None else _digest(replaces)))
        write_atomic(inside(root, PENDING_EDIT), msgspec.json.encode(plan))
    except BaseException:
        shutil.rmtree(staging, ignore_errors=True)
        raise
    return finish_edit(root)


def finish_edit(root: Path) -> list[str]:
    """Carry out the recorded plan. A step that fails is given up, so none can wedge a wiki."""
    pending, staging = inside(root, PENDING_EDIT), inside(root, _STAGING)
    plan = _Plan("", [], [])
    with suppress(msgspec.DecodeError):
        plan = msgspec.json.decode(pending.read_bytes(), type=_Plan)
    left = []
    for old, new in plan.moves:
        try:
            _rename(_place(root, plan, old), _place(root, plan, new), root / plan.wiki_root)
        except (OSError, OkfError):
            left.append(old)
    for number, (path, digest) in enumerate(plan.writes):
        try:
            _install(staging / str(number), _place(root, plan, path), digest)
        except (OSError, OkfError):
            left.append(path)
    pending.unlink()
    shutil.rmtree(staging, ignore_errors=True)
    return left


def _stage(staged: Path, content: bytes | Path, durable: bool) -> None:
    """Only what replaces a file is synced: a new one can be made again from its original."""
    if isinstance(content, Path):
        shutil.copyfile(content, staged)
        return
    with staged.open("wb") as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def _place(root: Path, plan: _Plan, path: str) -> Path:
    """A plan can also arrive in a clone, so it is trusted with nothing but wiki files."""
    if not is_plain_path(path) or "/." in f"/{path}" or ".git" in plan.wiki_root.lower().split("/"):
        raise PermissionError(path)
    return inside(root, f"{plan.wiki_root}/{path}")


def _rename(old: Path, new: Path, top: Path) -> None:
    if not old.exists():
        return
    # On a disk that ignores letter case, the two names can be one file.
    if new.exists() and not new.samefile(old):
        raise FileExistsError(new)
    new.parent.mkdir(parents=True, exist_ok=True)
    old.rename(new)
    remove_empty_folders(old.parent, top.resolve())


def _install(staged: Path, target: Path, digest: str | None) -> None:
    if not staged.exists() or staged.is_symlink():
        return
    if (_digest(target.read_bytes()) if target.exists() else None) != digest:
        raise FileExistsError(target)
    if digest:
        shutil.copymode(target, staged)
    move_into_place(staged, target)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
