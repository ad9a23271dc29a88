"""States of the workspace as Git trees, and what differs between two of them."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, TypeAlias

from okf_harness_core.files import CACHE_DIR, TEMPORARY_SUFFIX
from okf_harness_core.records import Record
from okf_harness_core.recovery.git import Git, has_repository

ChangeKind: TypeAlias = Literal["added", "modified", "deleted"]

# Our scratch files stay out even where no .gitignore says so.
CONTENT = (
    ".",
    f":(exclude,glob)**/{CACHE_DIR}/**",
    f":(exclude,glob)**/.*{TEMPORARY_SUFFIX}",
)
COMPARE = ("diff-tree", "-r", "--no-renames", "--ignore-submodules")


class Change(Record, frozen=True):
    path: str
    change: ChangeKind


def change(status: str, path: str) -> Change:
    return Change(path, "added" if status == "A" else "deleted" if status == "D" else "modified")


@contextmanager
def aside(git: Git, *, keep_objects: bool = False) -> Iterator[Git]:
    """A Git that works on a copy of the index and, unless told, stores nothing in the workspace."""
    with tempfile.TemporaryDirectory(prefix="okfh-") as folder:
        variables = {"GIT_INDEX_FILE": f"{folder}/index"}
        if not has_repository(git.root):
            git.run("init", "--quiet", "--bare", folder)
            yield git.with_variables(GIT_DIR=folder, GIT_WORK_TREE=str(git.root))
            return
        places = git.line("rev-parse", "--git-path", "index", "--git-path", "objects")
        index, objects = (git.root / place for place in places.split("\n"))
        with suppress(FileNotFoundError):
            # With its time, by which Git knows whose stamps are too young to trust.
            shutil.copy2(index, variables["GIT_INDEX_FILE"])
        if not keep_objects:
            Path(folder, "objects/info").mkdir(parents=True)
            Path(folder, "objects/info/alternates").write_bytes(os.fsencode(objects) + b"\n")
            variables["GIT_OBJECT_DIRECTORY"] = f"{folder}/objects"
        yield git.with_variables(**variables)


def snapshot(git: Git, leaving_out: Iterable[str] = ()) -> str:
    """The tree that a checkpoint would record now. `git` must come from `aside`."""
    # As a pattern, because Git refuses a plain path that it ignores, even one to be left out.
    excluded = [f":(exclude,glob)**/{glob.escape(path)}" for path in leaving_out]
    git.run("add", "--all", "--", *CONTENT, *excluded)
    return git.line("write-tree")


def changes(git: Git, before: str, after: str) -> list[Change]:
    return listed(git, *COMPARE, before, after, "--name-status", "-z")


def uncommitted(git: Git) -> list[Change]:
    """What the next checkpoint would record."""
    with aside(git) as private:
        compare = against_workspace(private, None)
        return listed(private, *compare, "--name-status", "-z", "--", *CONTENT)


def against_workspace(git: Git, commit: str | None) -> tuple[str, ...]:
    """The command that compares a commit, by default the last, with the files as they are now.

    Unlike a snapshot it stores no content, so new sources cost nothing. `git` is from `aside`.
    """
    git.run("add", "--all", "--intent-to-add", "--", *CONTENT)
    base = commit or git.head() or git.line("hash-object", "-t", "tree", "--stdin")
    return "diff", "--no-color", "--no-ext-diff", "--no-textconv", *COMPARE[2:], base


def listed(git: Git, *command: str) -> list[Change]:
    fields = git.fields(*command)
    return list(map(change, fields[::2], fields[1::2]))


def export(git: Git, tree: str, folder: Path, paths: Iterable[str] | None = None) -> None:
    """Write a tree's files, or some of them, under `folder`. `git` must come from `aside`."""
    git.run("read-tree", "--reset", tree)
    names = b"".join(os.fsencode(path) + b"\0" for path in paths or ())
    which = ("--all",) if paths is None else ("-z", "--stdin")
    git.run("checkout-index", *which, f"--prefix={folder.as_posix()}/", stdin=names)
