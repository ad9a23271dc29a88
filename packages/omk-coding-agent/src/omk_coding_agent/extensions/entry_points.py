"""The `omk.extensions` entry points. Importing `importlib.metadata` to find that there are none
would cost every start many times what this scan does."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

_HEADER = b"[omk.extensions]"


def installed_extensions(cwd: Path) -> dict[str, str]:
    """`module` or `module:function`, by the entry point's name."""
    found: dict[str, str] = {}
    for folder in sys.path:
        # Python may have put the working folder on the path, and nobody has trusted it.
        if os.path.isabs(folder) and os.path.isdir(folder) and not os.path.samefile(folder, cwd):
            for declarations in _declarations_in(folder):
                for name, target in _entries(declarations):
                    found.setdefault(name, target)
    return dict(sorted(found.items()))


def _declarations_in(folder: str) -> Iterator[bytes]:
    for name in os.listdir(folder) if os.access(folder, os.R_OK) else ():
        if name.endswith((".dist-info", ".egg-info")):
            path = f"{folder}/{name}/entry_points.txt"
            if os.access(path, os.R_OK):
                with open(path, "rb", buffering=0) as file:
                    yield file.read()


def _entries(declarations: bytes) -> Iterator[tuple[str, str]]:
    for line in declarations.partition(_HEADER)[2].decode(errors="replace").splitlines():
        name, is_entry, target = (part.strip() for part in line.partition("="))
        if name.startswith("["):
            return
        if is_entry and not name.startswith(("#", ";")):
            yield name, target.partition("[")[0].replace(" ", "")
