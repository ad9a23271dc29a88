"""Which extensions load, and in which order."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from omk_agent_core.records import Record
from omk_coding_agent.runner.services import Services
from omk_coding_agent.settings.files import ConfigError
from omk_coding_agent.settings.path_lists import expand_path_list, is_excluded, missing_entries

_ENTRY_FILES = ("__init__.py", "extension.py")
_SCRIPT_SUFFIXES = (".ts", ".js", ".mts", ".mjs", ".cjs", ".tsx")
_SCRIPT_ENTRY_FILES = ("index.ts", "index.js", "package.json")
_IGNORED_STARTS = (".", "_", "test_", "conftest.py", "node_modules")
_ONLY_PYTHON = "omk's extensions are Python; TypeScript and JavaScript ones do not load"


class SourceFile(Record, frozen=True):
    path: Path
    folder: Path | None = None
    """Set if the file is the entry of a folder, whose other modules it may import."""
    required: bool = False
    """The user named it for this run."""

    @property
    def name(self) -> str:
        return str(self.path)


class EntryPoint(Record, frozen=True):
    name: str
    target: str


def discover(
    services: Services, installed: Mapping[str, str], folders: Sequence[Path], listed: Sequence[str]
) -> list[SourceFile | EntryPoint]:
    """Installed packages, the folders, the settings' list, then `-e`. Each file comes once."""
    cwd, files, scripts = services.places.cwd, dict[Path, SourceFile](), list[str]()
    for entry in missing_entries(listed):
        services.ui.notify(f"The extension {entry} in the settings does not exist.", "warning")
    found = [source for folder in folders for source in _inside(folder)]
    found += [source for path in expand_path_list(listed, cwd) for source in _at(path)]
    for source in found:
        if is_excluded(source.path, listed):
            continue
        if source.path.suffix == ".py":
            files.setdefault(source.path.resolve(), source)
        elif _is_script(source.path):
            scripts.append(str(source.path))
        elif source.path.is_dir():
            services.ui.notify(f"{_no_entry(source.path)} It is left out.", "warning")
    if scripts:
        services.ui.notify(f"{_ONLY_PYTHON}: {', '.join(dict.fromkeys(scripts))}.", "warning")
    for path in services.options.extensions:
        for source in _named(cwd / path):
            files[source.path.resolve()] = SourceFile(source.path, source.folder, required=True)
    return [*(EntryPoint(*entry) for entry in installed.items()), *files.values()]


def _named(path: Path) -> list[SourceFile]:
    if not path.exists():
        raise ConfigError(f"The extension {path} does not exist.")
    if sources := [source for source in _at(path) if source.path.suffix == ".py"]:
        return sources
    if _is_script(path):
        raise ConfigError(f"{_ONLY_PYTHON}: {path}.")
    raise ConfigError(_no_entry(path) if path.is_dir() else f"{path} is not a .py file.")


def _at(path: Path) -> Iterator[SourceFile]:
    """A path names one extension, or a folder of them."""
    source = _source(path)
    if source.path.is_dir() and not _is_script(path):
        yield from _inside(path)
    else:
        yield source


def _inside(folder: Path) -> Iterator[SourceFile]:
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise ConfigError(f"Cannot read {folder}: {error.strerror}.") from None
    for name in names:
        path = folder / name
        is_data = path.is_dir() and not any(path.glob("*.py")) and not _is_script(path)
        if not name.startswith(_IGNORED_STARTS) and not is_data:
            yield _source(path)


def _source(path: Path) -> SourceFile:
    for name in _ENTRY_FILES:
        if os.path.isfile(path / name):
            return SourceFile(path / name, path)
    return SourceFile(path)


def _is_script(path: Path) -> bool:
    entries = (path / name for name in _SCRIPT_ENTRY_FILES)
    return path.suffix in _SCRIPT_SUFFIXES or any(map(os.path.isfile, entries))


def _no_entry(folder: Path) -> str:
    return f"The extension folder {folder} has no {' or '.join(_ENTRY_FILES)}."
