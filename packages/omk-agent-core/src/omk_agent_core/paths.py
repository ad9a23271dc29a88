"""The one reading of a path that a model wrote, shared by claims, tools and confinement."""

import os
from pathlib import Path


def resolve_path(written: str, cwd: Path) -> Path:
    """The absolute path that `written` names. Symbolic links are not followed."""
    return Path(os.path.normpath(cwd / os.path.expanduser(written.removeprefix("@"))))
