"""Project trust: a folder's own settings and code load only as the user last approved them.

`trust.json` maps a folder to the digest of its resources at approval, or to `true` or `false`
for the folder and all below it. `folder/*` holds the latter where the folder has a digest too.
"""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, TypeAlias

from omk_agent_core.records import JsonObject
from omk_coding_agent.settings.files import ConfigError, convert, read_json, update_json
from omk_coding_agent.settings.path_lists import expand_path_list
from omk_coding_agent.settings.places import Places

TrustState: TypeAlias = Literal["nothing-to-trust", "trusted", "declined", "changed", "unknown"]

MAX_RESOURCE_FILES = 20_000
_RESOURCES = ("settings.json", "SYSTEM.md", "APPEND_SYSTEM.md", "extensions", "skills", "prompts")


class ProjectTrust:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._store = places.agent_dir / "trust.json"

    def resources(self) -> list[Path]:
        """The files and folders that trusting this project would load."""
        places = self._places
        own = [places.project_dir / name for name in _RESOURCES]
        shared = [folder / ".agents" / "skills" for folder in places.repository_folders()]
        users_own = Path.home().resolve() / ".agents" / "skills"
        return [path for path in own + shared if path != users_own and _holds_something(path)]

    def state(self) -> TrustState:
        if not self.resources():
            return "nothing-to-trust"
        decisions, cwd = self._decisions(), self._places.cwd
        if isinstance(approved := decisions.get(str(cwd)), str):
            return "trusted" if approved == self._digest() else "changed"
        for folder in (cwd, *cwd.parents):
            decision = decisions.get(str(folder))
            decision = decision if isinstance(decision, bool) else decisions.get(str(folder / "*"))
            if isinstance(decision, bool):
                if decision:
                    self.record(True)  # pinned at first use, so that a later change is noticed
                return "trusted" if decision else "declined"
        return "unknown"

    def record(self, trusted: bool) -> None:
        cwd, decisions = self._places.cwd, self._decisions()
        change: JsonObject = {}
        if not trusted:
            change = {folder: None for folder in decisions if Path(folder).is_relative_to(cwd)}
        elif decisions.get(str(cwd)) is True:
            change = {str(cwd / "*"): True}
        update_json(self._store, change | {str(cwd): trusted and self._digest()})

    def record_subfolders(self) -> None:
        """Trust every project in or below this folder, as each is when omk first runs there."""
        update_json(self._store, {str(self._places.cwd): True})

    def _decisions(self) -> dict[str, bool | str | None]:
        return convert(read_json(self._store), dict[str, bool | str | None], self._store)

    def _digest(self) -> str:
        digest = hashlib.sha256()
        for count, path in enumerate(_files_under([*self.resources(), *self._named_files()])):
            if count == MAX_RESOURCE_FILES:
                raise ConfigError(f"This project has over {count} resource files to trust.")
            try:
                with path.open("rb") as file:
                    content = hashlib.file_digest(file, "sha256").digest()
            except OSError as error:
                raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
            digest.update(os.fsencode(path) + b"\0" + content)
        return f"sha256:{digest.hexdigest()}"

    def _named_files(self) -> Iterator[Path]:
        """Code that the project's settings point at, wherever it lies."""
        project_dir = self._places.project_dir
        try:
            settings = read_json(project_dir / "settings.json")
        except ConfigError:  # its own bytes are in the digest, and it names nothing
            return
        for key in ("extensions", "skills", "prompts"):
            yield from expand_path_list(list(_strings(settings.get(key))), project_dir)
        for key in ("mcpServers", "shellPath", "shellCommandPrefix"):
            for word in {w for text in _strings(settings.get(key)) for w in (text, *text.split())}:
                candidates = (self._places.cwd / word, project_dir / word)
                yield from filter(self._is_project_file, candidates)

    def _is_project_file(self, path: Path) -> bool:
        return os.path.isfile(path) and path.resolve().is_relative_to(self._places.cwd)


def _holds_something(path: Path) -> bool:
    try:
        return os.listdir(path) != [".gitkeep"]
    except OSError:
        return os.path.exists(path)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _files_under(roots: list[Path]) -> Iterator[Path]:
    """Regular files in a fixed order, through symbolic links, each folder once."""
    pending = sorted(set(roots), reverse=True)
    visited: set[Path] = set()
    while pending:
        path = pending.pop()
        if os.path.isfile(path):
            yield path
        elif os.path.isdir(path) and path.resolve() not in visited:
            visited.add(path.resolve())
            pending += sorted(path.glob("*"), reverse=True)
