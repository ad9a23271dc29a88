"""The files that a folder stands for."""

import os
from collections.abc import Iterator
from pathlib import Path

from okf_harness_core.config import Config
from okf_harness_core.errors import OkfError
from okf_harness_core.records import Notice

_SYSTEM_FILES = ("thumbs.db", "desktop.ini")


def files_in(config: Config, folder: Path, warnings: list[Notice]) -> list[Path]:
    """Its regular files at any depth, in order. The workspace's own files are never among them."""
    root, real = config.root.resolve(), folder.resolve()
    kept = [(root / name).resolve() for name in (config.wiki_root, config.raw_sources, ".okfh")]
    if real == root or any(real.is_relative_to(place) for place in kept):
        raise OkfError("SOURCE_INPUT_UNSUPPORTED", f"{folder} is the workspace, or a part of it.")
    scaffolded = (root / name / "README.md" for name in (config.raw_inbox, "raw/assets"))
    found = list(_walk(real, {root, *kept, *scaffolded}, warnings))
    if not found:
        raise OkfError("SOURCE_INPUT_UNSUPPORTED", f"{folder} holds no file to register.")
    return [folder / path.relative_to(real) for path in found]


def _walk(top: Path, left_out: set[Path], warnings: list[Notice]) -> Iterator[Path]:
    pending = [top]
    while pending:
        with os.scandir(pending.pop()) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        folders = []
        for entry in entries:
            path = Path(entry.path)
            # `~$` begins the lock file of a document that is open in Office.
            is_hidden = entry.name.startswith((".", "~$")) or entry.name.lower() in _SYSTEM_FILES
            if is_hidden or path in left_out:
                continue
            if entry.is_dir(follow_symlinks=False):
                folders.append(path)
            elif entry.is_file(follow_symlinks=False):
                yield path
            else:
                what = "a symbolic link" if entry.is_symlink() else "not a regular file"
                warnings.append(Notice("SOURCE_INPUT_SKIPPED", f"{path} is {what}: left out."))
        pending += reversed(folders)
