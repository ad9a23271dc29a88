"""Imports extensions from their source alone. Bytecode is never read, since it could differ from
the source that the user approved, and never written, since that would change the trust digest."""

import hashlib
import os
import sys
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    SourceFileLoader,
)
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

_roots: dict[str, tuple[str, ...]] = {}
"""The folders that hold extensions, each with the parts of it that keep their bytecode: those that
Python had on its path already, such as a virtual environment."""


class _SourceOnly(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def import_file(path: Path, folder: Path | None) -> ModuleType:
    """A fresh module each time, so that two runtimes in one process share no state."""
    name = f"omk_extension_{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}"
    for earlier in [each for each in sys.modules if each.partition(".")[0] == name]:
        del sys.modules[earlier]
    for spelling in {folder or path, (folder or path).resolve()}:
        _ignore_bytecode_under(spelling.parent)
    loader = _SourceOnly(name, str(path))
    locations = [str(folder)] if folder else None
    spec = spec_from_file_location(name, path, loader=loader, submodule_search_locations=locations)
    assert spec
    module = sys.modules[name] = module_from_spec(spec)
    loader.exec_module(module)
    return module


def _ignore_bytecode_under(folder: Path) -> None:
    """This holds for later imports too, and for those made by adding the folder to `sys.path`."""
    root, known = _prefix(str(folder)), map(_prefix, sys.path)
    _roots.setdefault(root, tuple(each for each in known if each.startswith(root) and each != root))
    if _finder_for not in sys.path_hooks:
        sys.path_hooks.insert(0, _finder_for)
    for entry in list(sys.path_importer_cache):
        if _is_covered(entry):
            del sys.path_importer_cache[entry]


def _finder_for(entry: str) -> FileFinder:
    if not (_is_covered(entry) and os.path.isdir(entry)):
        raise ImportError(f"{entry} belongs to no extension.")
    return FileFinder(entry, (ExtensionFileLoader, EXTENSION_SUFFIXES), (_SourceOnly, [".py"]))


def _is_covered(entry: str) -> bool:
    path = _prefix(entry)
    return any(path.startswith(root) and not path.startswith(kept) for root, kept in _roots.items())


def _prefix(folder: str) -> str:
    return os.path.join(os.path.abspath(folder), "")
