"""Watches the protected paths that some running command is not kept from by a mount."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from omk_agent_core.records import Record
from omk_coding_agent.bounds import Bounds
from omk_coding_agent.sandbox.policy import Access, Policy, is_lifted, within
from omk_coding_agent.sandbox.supervisor.baseline import (
    Baseline,
    Saved,
    expected,
    hold_placeholder,
    is_placeholder,
    remove_placeholders,
    restore,
    save,
)
from omk_coding_agent.workspace.disk import real_path
from omk_coding_agent.workspace.repository import git_controls, nested_repositories

_GIT_CONTROLS = ("hooks", "config", "config.worktree", "commondir")


def cleans_with_git(command: str) -> bool:
    """Such a command tries to remove an empty placeholder, and fails if it cannot."""
    return re.search(r"\bgit\b[^\n;&|]{0,200}\b(clean|stash)\b", command) is not None


class Writer(Record, frozen=True, eq=False):
    """A command that may write, for as long as any of its processes runs."""

    access: Access
    writable: tuple[Path, ...]
    locked: frozenset[Path]


class Protection:
    def __init__(
        self, bounds: Bounds, set_aside: Path, publish: Callable[[Baseline | None], None]
    ) -> None:
        self._bounds = bounds
        self._set_aside = set_aside
        self._publish = publish
        self._writers: list[Writer] = []
        self._baseline: Baseline | None = None
        self._placeholders: dict[str, int] = {}
        self._reports: list[str] = []
        self._seen: dict[Path, None] = {}
        self._expected: dict[str, Saved] = {}

    def paths(self) -> list[Path]:
        """Those of the bounds, and whatever a command could have made them overlook.

        The bounds follow links, which can be pointed elsewhere, and read the repository, which can
        be made to look like none for a while.
        """
        workspace = self._bounds.workspace
        links = [workspace / ".omk", workspace / ".git"]
        named = self._bounds.protected_paths()
        found = [*named, *filter(os.path.islink, links)]
        found += [path for path in self._nested_controls if os.path.isdir(path.parent)]
        for folder in (workspace / ".git", *self._bounds.git_directories()):
            if os.path.isdir(folder) and not os.path.islink(folder):
                found += [folder / name for name in _GIT_CONTROLS]
        earlier = (path for path in self._seen if os.path.isdir(path.parent))
        self._seen = dict.fromkeys((*found, *earlier))
        opened = set(self._bounds.writable_roots()) - set(named)
        return [path for path in self._seen if path not in opened]

    @cached_property
    def _nested_controls(self) -> list[Path]:
        """Found before the first writer runs: what commands clone later is theirs to remove."""
        roots = nested_repositories(self._bounds.workspace)
        return [real_path(path) for root in roots for path in git_controls(root)]

    def make_placeholders(self, policy: Policy) -> None:
        """An absent folder can be locked only by a mount, and a mount needs a folder."""
        for path in policy.protected:
            if not within(path, policy.writable):
                continue
            if path.name not in (".omk", "hooks") or str(path) in self._placeholders:
                continue
            with suppress(OSError):  # where omk cannot make one, neither can a command
                # Tools that start a project insist on an empty folder. There, restoring will do.
                absent = not os.path.lexists(path) and bool(os.listdir(path.parent))
                if absent or is_placeholder(path):
                    self._placeholders[str(path)] = hold_placeholder(path)

    def add(self, writer: Writer, protected: Iterable[Path]) -> None:
        self._writers.append(writer)
        self._take_baseline(protected)

    def remove(self, writer: Writer) -> None:
        """Its changes are undone by the next `check`."""
        self._writers.remove(writer)

    def check(self) -> None:
        if self._baseline:
            self._expected = expected(self._baseline)
            self._reports += restore(self._expected, str(self._set_aside))
        if self._writers:
            self._take_baseline(self.paths())
        elif self._baseline or self._placeholders:
            remove_placeholders(self.release_placeholders())
            self._baseline, self._expected = None, {}
            self._publish(None)

    def take_reports(self) -> list[str]:
        reports, self._reports = self._reports, []
        return [*reports, f"What was there is kept in {self._set_aside}."] if reports else []

    def release_placeholders(self) -> list[str]:
        held, self._placeholders = self._placeholders, {}
        for lock in held.values():
            os.close(lock)
        return list(held)

    def _take_baseline(self, protected: Iterable[Path]) -> None:
        """What is already watched is not read again: a job may have changed it since the check."""
        git_dir = self._bounds.workspace / ".git"
        was_absent = self._expected.get(str(git_dir), True) is None or not os.path.lexists(git_dir)
        may_appear = was_absent and self._is_exposed(git_dir / "config")
        watched = (
            str(path)
            for path in protected
            if self._is_exposed(path) and not (may_appear and within(path, [git_dir]))
        )
        known = self._expected
        self._baseline = Baseline(
            saved={path: known[path] if path in known else save(Path(path)) for path in watched},
            new_repository=str(git_dir) if may_appear else None,
            placeholders=list(self._placeholders),
            set_aside=str(self._set_aside),
        )
        self._publish(self._baseline)

    def _is_exposed(self, path: Path) -> bool:
        # omk itself writes to its own folder while commands run.
        if path == self._bounds.agent_dir:
            return False
        for writer in self._writers:
            opened = (root for root in writer.writable if root != path and within(root, [path]))
            if is_lifted(path, writer.access) or any(opened):
                return False
        return any(
            within(path, writer.writable) and not within(path, writer.locked)
            for writer in self._writers
        )
