"""The programs behind the checks. A check does not run once one of them has been swapped."""

import base64
import hashlib
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from omk_agent_core.records import Record
from omk_coding_agent.workspace.disk import open_file, real_path

_RUNNERS = ("bash", "sh", "make", "python", "python3", "pytest", "node", "npm", "jest", "vitest")
"""A check such as `make test` starts these without naming them."""
_TOOL_FOLDERS = (".venv/bin", "venv/bin", "node_modules/.bin")
"""Where `uv run` and `npm test` look, whatever PATH says."""
_MODULES = ("pytest", "unittest", "mypy", "ruff", "tox", "nox", "coverage")
"""`python -m` takes these from the working folder, if it has one of the name."""
_SHADOWS = ("node_modules/.bin/node", "node_modules/.bin/npm", ".venv/bin/pytest")
"""Pinned even while absent: only an installer may put a program there."""
_NODE_PACKAGE = re.compile(r".*/node_modules/(@[^/]+/)?[^./][^/]*/")


class Pin(Record, frozen=True):
    program: str | None
    package: str | None
    """The `package.json` of the package that it is part of."""


class Programs:
    def __init__(self, workspace: Path) -> None:
        self.pins: dict[str, Pin] = {}
        """Each place from which a program would be taken, and what was there."""
        self._workspace = workspace
        self._search_path = [workspace / folder for folder in os.get_exec_path()]

    def pin(self, commands: Sequence[str]) -> None:
        """A place that still has a pin keeps it."""
        named = {word for command in commands for word in words(command)}
        places = {place for word in {*named, *_RUNNERS} for place in self._places(word)}
        places.update(self._workspace / place for place in _SHADOWS)
        for name in named.intersection(_MODULES):
            places.update(
                self._workspace / f"{name}{end}" for end in (".py", ".pyc", "/__init__.py")
            )
        fresh = {str(place): self._pin(place) for place in places}
        self.pins = fresh | self.pins if commands else {}

    def replaced(self, visible_changes: Collection[str]) -> dict[str, str]:
        """Each place, and its name for the user. An edit that shows in the diff is the work
        itself, as when a check runs `bin/tool`; so is what a package manager installs."""
        names = {place: place.removeprefix(f"{self._workspace}/") for place in sorted(self.pins)}
        return {
            place: name
            for place, name in names.items()
            if self._is_replaced(Path(place), self.pins[place], name in visible_changes)
        }

    def _is_replaced(self, place: Path, then: Pin, is_visible: bool) -> bool:
        now, real = self._pin(place), real_path(place)
        if now.program == then.program or (now.package and now.package != then.package):
            return False
        if not _is_in_a_venv(place):
            return not (then.program and is_visible)
        if place.name.startswith("python"):
            return not real.name.startswith("python") or real.is_relative_to(self._workspace)
        return not _is_in_a_wheel_record(place)

    def _pin(self, place: Path) -> Pin:
        package = _NODE_PACKAGE.match(str(real_path(place)))
        return Pin(
            self._identity(place), package and self._identity(Path(package[0], "package.json"))
        )

    def _places(self, word: str) -> Iterator[Path]:
        """A program that is missing may be installed; one that is there may not be shadowed."""
        tools = (self._workspace / folder / os.path.basename(word) for folder in _TOOL_FOLDERS)
        yield from filter(os.path.isfile, tools)
        named = Path(os.path.normpath(self._workspace / word))
        if (_is_in_a_venv(named) or "node_modules" in named.parts) and _is_program(named):
            yield named  # any other that is named by its path may be what the project builds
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


def words(command: str) -> list[str]:
    """Whatever in a command could name a program or a file, also inside quotes."""
    return re.findall(r"[\w./+@-]+", command)


def _is_in_a_venv(script: Path) -> bool:
    return script.parent.name == "bin" and os.path.exists(script.parent.parent / "pyvenv.cfg")


def _is_in_a_wheel_record(script: Path) -> bool:
    """An installer lists each script that it writes, with its digest."""
    with suppress(OSError), open_file(real_path(script)) as file:
        digest = base64.urlsafe_b64encode(hashlib.sha256(file.read()).digest())
        row = b"/%b,sha256=%b," % (os.fsencode(script.name), digest.rstrip(b"="))
        records = script.parent.parent.glob("lib/*/site-packages/*.dist-info/RECORD")
        return any(record.is_file() and row in record.read_bytes() for record in records)
    return False


def _is_program(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)
