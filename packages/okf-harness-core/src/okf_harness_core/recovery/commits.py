"""Making checkpoints and going back to them. All but the previews need the write lock.

A pending file stands for as long as Git is at work. Whoever finds one after a kill removes the
lock files that Git left, and finishes the restore that it names.
"""

import os
import posixpath
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from pathlib import Path

import msgspec

from okf_harness_core.config import Config
from okf_harness_core.errors import OkfError
from okf_harness_core.files import (
    PENDING_COMMIT,
    empty_staging,
    inside,
    move_into_place,
    remove_empty_folders,
    write_atomic,
)
from okf_harness_core.records import Record
from okf_harness_core.recovery.attributes import (
    ATTRIBUTES_FILE,
    protect_sources,
    sources_are_exposed,
)
from okf_harness_core.recovery.git import Git, GitKilledError, enclosing_repository, has_repository
from okf_harness_core.recovery.history import (
    BASELINE,
    CHECKPOINT,
    RESTORE,
    Commit,
    Completion,
    commits,
    completions,
    find_commit,
)
from okf_harness_core.recovery.trees import CONTENT, Change, aside, changes, uncommitted

_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")


class _Pending(Record, frozen=True):
    head: str | None = None
    restoring: str | None = None


def make_baseline(git: Git, created_at: str | None) -> None:
    """Start a history with everything that is in the workspace now."""
    if not has_repository(git.root):
        git.run("init", "--quiet")
    git.run("add", "--all", "--", *CONTENT)
    git.commit(BASELINE, _git_date(created_at))


def checkpoint(git: Git, judgment: str, config: Config | None) -> Completion:
    """`config` is None if it is invalid, which must not stand in the way of recovery."""
    _require_recordable(git, judgment)
    if not has_repository(git.root):
        staging = empty_staging(git.root)
        git.run("init", "--quiet", str(staging))
        move_into_place(staging / ".git", git.root / ".git")
    with changing_repository(git):
        if (head := git.head()) is None:
            make_baseline(git, config.created_at if config else None)
        elif commits(git) is None:
            # The user's own repository: history starts at its tip, which stays as it is.
            baseline = git.line("commit-tree", "-p", head, "-m", BASELINE, f"{head}^{{tree}}")
            git.run("update-ref", "HEAD", baseline, head)
        if config and sources_are_exposed(git, config):
            protect_sources(config)
        git.run("add", "--all", "--", *CONTENT)
        git.commit(f"{CHECKPOINT}\n\n{judgment.strip()}")
    return completions(git, (commits(git) or [])[:1], config)[0]


def preview_checkpoint(git: Git, judgment: str, config: Config | None) -> list[Change]:
    _require_recordable(git, judgment)
    found = uncommitted(git)
    with aside(git) as private:
        if sources_are_exposed(private, config) and all(c.path != ATTRIBUTES_FILE for c in found):
            exists = (git.root / ATTRIBUTES_FILE).exists()
            found.insert(0, Change(ATTRIBUTES_FILE, "modified" if exists else "added"))
    return found


def restore(git: Git, completion_id: str, config: Config | None) -> Completion:
    target = _restorable(git, completion_id)
    with _pending(git, _Pending(git.head(), target.hash)):
        _bring_back(git, target.hash)
    return completions(git, [target], config)[0]


def preview_restore(git: Git, completion_id: str) -> list[Change]:
    return changes(git, "HEAD", _restorable(git, completion_id).hash)


def changing_repository(git: Git) -> AbstractContextManager[None]:
    """Around Git commands whose lock files must not outlast a kill."""
    return _pending(git, _Pending())


def _restorable(git: Git, completion_id: str) -> Commit:
    target = find_commit(git, completion_id)
    _require_settled(git)
    status = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    if changed := [entry[3:] for entry in git.fields(*status, "--", *CONTENT)]:
        more = f" and {len(changed) - 3} more" if len(changed) > 3 else ""
        raise OkfError(
            "WORKSPACE_NOT_SEALED",
            f"No checkpoint holds the changes to {', '.join(changed[:3])}{more}.",
            hint='Keep them with okfh checkpoint --judgment "<text>", then restore.',
        )
    return target


def finish_interrupted(git: Git) -> None:
    path = git.root / PENDING_COMMIT
    with _settling(path):
        started = path.stat().st_mtime
        folder = git.root / git.line("rev-parse", "--git-dir")
        shared = git.root / git.line("rev-parse", "--git-common-dir")
        for lock in {
            *folder.glob("*.lock"),
            *shared.glob("*.lock"),
            *shared.glob("refs/**/*.lock"),
        }:
            if lock.stat().st_mtime >= started:
                lock.unlink()
        with suppress(msgspec.DecodeError):
            pending = msgspec.json.decode(path.read_bytes(), type=_Pending)
            if pending.restoring and pending.head == git.head():
                _bring_back(git, pending.restoring)


def _bring_back(git: Git, target: str) -> None:
    """Give each file its form in `target`, and commit that.

    Git's own checkout deletes a file before it writes the new one, so a kill could take the
    configuration or the manifest. Here each file is replaced in one step, and a file that is
    no longer as committed is left alone: it is done already, or someone has edited it since.
    """
    git.run("read-tree", "--reset", "HEAD")
    touched = set(git.fields("diff", "-z", "--name-only", "--no-renames", "--no-ext-diff"))
    kinds = {change.path: change.change for change in changes(git, "HEAD", target)}
    removed = [p for p, kind in kinds.items() if kind == "deleted" and p not in touched]
    written = [p for p, kind in kinds.items() if kind != "deleted" and p not in touched]
    staging = empty_staging(git.root)
    git.run("read-tree", "--reset", target)
    try:
        names = b"".join(os.fsencode(path) + b"\0" for path in written)
        git.run("checkout-index", "-z", "--stdin", f"--prefix={staging.as_posix()}/", stdin=names)
        for path in removed:
            place = place_of(git.root, path)
            place.unlink()
            remove_empty_folders(place.parent, git.root.resolve())
        for path in written:
            place = place_of(git.root, path)
            # What is already where a file is to be added was never committed: keep it.
            if kinds[path] != "added" or not os.path.lexists(place):
                move_into_place(staging / path, place)
        git.commit(RESTORE)
    except (OkfError, OSError):
        git.run("read-tree", "--reset", "HEAD")
        raise
    empty_staging(git.root)


def place_of(root: Path, path: str) -> Path:
    """Where a tracked path is. A tracked symlink is itself the file, and is not followed."""
    folder, name = posixpath.split(path)
    return inside(root, folder) / name


def _require_recordable(git: Git, judgment: str) -> None:
    if not judgment.strip():
        raise OkfError(
            "JUDGMENT_REQUIRED",
            "A checkpoint needs a judgment: what was done, and why it is sound.",
            hint='Add --judgment "<text>".',
        )
    if has_repository(git.root):
        _require_settled(git)
    elif outer := enclosing_repository(git.root):
        raise OkfError(
            "RECOVERY_UNAVAILABLE",
            f"This workspace is a folder of the Git repository at {outer}.",
            {"repository": outer},
            "Commit it there, or run git init in the workspace to give it a history of its own.",
        )


def _require_settled(git: Git) -> None:
    folder = git.root / git.line("rev-parse", "--git-dir")
    if any((folder / name).exists() for name in _UNFINISHED):
        raise OkfError(
            "RECOVERY_WRITE_FAILED",
            "Git is in the middle of a merge, rebase or the like in this workspace.",
            hint="Finish or abort it; git status says how.",
        )


@contextmanager
def _pending(git: Git, pending: _Pending) -> Iterator[None]:
    path = git.root / PENDING_COMMIT
    write_atomic(path, msgspec.json.encode(pending))
    with _settling(path):
        yield


@contextmanager
def _settling(pending: Path) -> Iterator[None]:
    """Remove the pending file after success or a reported failure, but not after a kill."""
    try:
        yield
    except GitKilledError:
        raise
    except (OkfError, OSError):
        pending.unlink()
        raise
    pending.unlink()


def _git_date(time: str | None) -> str | None:
    """`created_at` may be any text; Git accepts only a real time after 1970."""
    try:
        seconds = int(datetime.fromisoformat(time or "").timestamp())
    except (ValueError, OverflowError, OSError):
        return None
    return f"@{seconds} +0000" if seconds > 0 else None
