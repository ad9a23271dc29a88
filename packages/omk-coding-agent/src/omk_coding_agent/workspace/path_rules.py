"""Which paths the user's `read:` and `write:` rules stand for."""

import glob
import os
import re
from fnmatch import translate
from functools import lru_cache
from pathlib import Path

from omk_coding_agent.permissions import Permissions, Rule
from omk_coding_agent.workspace.disk import real_path


class PathRules:
    """A rule covers what it matches and all below. Without a slash it is a name, at any depth.

    A grant never follows a link in the workspace, since a command could have put it there.
    """

    def __init__(self, permissions: Permissions, workspace: Path) -> None:
        self._permissions = permissions
        self._workspace = workspace

    def grants(self, kind: str, real: Path) -> bool:
        return any(self._covers(pattern, real) for pattern in _of(kind, self._permissions.allow))

    def denies(self, kind: str, path: Path) -> bool:
        patterns = _of(kind, self._permissions.deny)
        if not patterns:
            return False
        # Outside the workspace a denied name still holds, for the file itself.
        return any(
            self._covers(pattern, path) or _glob(pattern).match(path.name) for pattern in patterns
        ) or any(map(path.is_relative_to, self.denied_roots(kind)))

    def granted_roots(self, kind: str) -> list[Path]:
        """The files and whole folders that rules name. Other globs bind only the file tools."""
        return [root for root in self._roots(kind, self._permissions.allow) if _is_real(root)]

    def denied_roots(self, kind: str) -> list[Path]:
        return [real_path(root) for root in self._roots(kind, self._permissions.deny)]

    def _roots(self, kind: str, rules: list[Rule]) -> list[Path]:
        plain = (pattern for pattern in _of(kind, rules) if not glob.has_magic(pattern))
        return [_anchored(pattern, self._workspace)[0] for pattern in plain]

    def _covers(self, pattern: str, path: Path) -> bool:
        if "/" in pattern:
            root, rest = _anchored(pattern, self._workspace)
            return bool(_glob(os.path.join(glob.escape(str(root)), *rest)).match(str(path)))
        inside = path.is_relative_to(self._workspace)
        return inside and any(map(_glob(pattern).match, path.relative_to(self._workspace).parts))


def _of(kind: str, rules: list[Rule]) -> list[str]:
    """`folder/*` and `folder/**` are the folder; a bare `*` is the root."""
    patterns = (re.sub(r"(^|/)\*+$", "/", rule.pattern) for rule in rules if rule.kind == kind)
    return [os.path.expanduser(pattern) for pattern in patterns]


def _is_real(path: Path) -> bool:
    return real_path(path) == path


@lru_cache(maxsize=256)
def _anchored(pattern: str, workspace: Path) -> tuple[Path, tuple[str, ...]]:
    """The path before the first wildcard, with links resolved up to the workspace, and the rest."""
    root, parts = Path("/") if pattern.startswith("/") else workspace, Path(pattern).parts
    for index, part in enumerate(parts):
        if glob.has_magic(part):
            return root, parts[index:]
        step = Path(os.path.normpath(root / part))
        root = step if root.is_relative_to(workspace) else real_path(step)
    return root, ()


@lru_cache(maxsize=256)
def _glob(pattern: str) -> re.Pattern[str]:
    return re.compile(f"{translate(pattern)}|{translate(pattern.rstrip('/') + '/*')}")
