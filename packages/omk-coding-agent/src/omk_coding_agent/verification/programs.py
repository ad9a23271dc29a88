"""The programs behind the checks. A check does not run once one of them has been swapped."""

import hashlib
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from omk_coding_agent.workspace.disk import open_file, real_path

_RUNNERS = ("bash", "sh", "make", "python", "python3", "pytest", "node", "npm", "jest", "vitest")
"""A check such as `make test` starts these without naming them."""
_TOOL_FOLDERS = (".venv/bin", "venv/bin", "node_modules/.bin")
"""Where `uv run` and `npm test` look, whatever PATH says."""
_MODULES = ("pytest", "unittest", "mypy", "ruff", "tox", "nox", "coverage")
"""`python -m` takes these from the working folder, if it has one of the name."""


class Programs:
    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._search_path = [workspace / folder for folder in os.get_exec_path()]
        self._pins: dict[Path, str | None] = {}
        """Each place from which a program would be taken, and what was there."""
        self._replaced: list[Path] = []

    def pin(self, commands: Sequence[str]) -> None:
        """What was last seen replaced keeps its old pin, so that the next prompt sees it too."""
        kept = {path: self._pins[path] for path in self._replaced if path in self._pins}
        named = {word for command in commands for word in words(command)}
        places = {place for word in {*named, *_RUNNERS} for place in self._places(word)}
        for name in named.intersection(_MODULES):
            places.update(
                self._workspace / f"{name}{end}" for end in (".py", ".pyc", "/__init__.py")
            )
        self._pins = {place: self._identity(place) for place in places} | kept if commands else {}

    def replaced(self, visible_changes: Collection[str]) -> list[str]:
        """An edit that shows in the diff is the work itself, as when a check runs `bin/tool`."""
        self._replaced = [
            place
            for place, pinned in self._pins.items()
            if self._identity(place) != pinned
            and not (pinned and self._name(place) in visible_changes)
        ]
        return sorted(map(self._name, self._replaced))

    def _places(self, word: str) -> Iterator[Path]:
        """A program that is missing may be installed; one that is there may not be shadowed."""
        tools = (self._workspace / folder / os.path.basename(word) for folder in _TOOL_FOLDERS)
        yield from filter(os.path.isfile, tools)
        candidates = [folder / word for folder in self._search_path if "/" not in word]
        first = next((n for n, place in enumerate(candidates) if _is_program(place)), -1)
        yield from candidates[: first + 1]

    def _identity(self, place: Path) -> str | None:
        real = real_path(place)
        with suppress(OSError), open_file(real) as file:
            status = os.fstat(file.fileno())
            if real.is_relative_to(self._workspace):  # reinstalling the same thing is no change
                return f"{real}:{status.st_mode}:{hashlib.sha256(file.read()).hexdigest()}"
            return f"{real}:{status.st_mode}:{status.st_size}:{status.st_mtime_ns}"
        return None

    def _name(self, place: Path) -> str:
        return str(place).removeprefix(f"{self._workspace}/")


def words(command: str) -> list[str]:
    """Whatever in a command could name a program or a file, also inside quotes."""
    return re.findall(r"[\w./+@-]+", command)


def _is_program(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)
