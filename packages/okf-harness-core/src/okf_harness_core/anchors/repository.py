"""The folder that anchors start from, and cannot leave."""

import os
from pathlib import Path

from okf_harness_core.anchors.model import AnchorError
from okf_harness_core.files import is_plain_path


def enclosing_repository(folder: Path) -> Path:
    """The nearest folder with a `.git`; outside Git, the one above `folder`."""
    roots = (at for at in (folder, *folder.parents) if os.path.lexists(at / ".git"))
    return next(roots, folder.parent)


class Repository:
    """It remembers where folders lead, so it serves one command only."""

    def __init__(self, root: Path) -> None:
        self._root = os.path.join(os.path.realpath(root), "")
        self._folders: dict[str, str] = {}

    def locate(self, path: str) -> str:
        """Where the file really is, be it there or not."""
        if not is_plain_path(path):
            message = f"{path!r} must be a path from the repository's root, with / and no . or .."
            raise AnchorError("ANCHOR_INVALID", f"{message} part.")
        folder, _, name = path.rpartition("/")
        if folder not in self._folders:
            self._folders[folder] = os.path.realpath(self._root + folder)
        real = os.path.join(self._folders[folder], name)
        if os.path.islink(real):
            real = os.path.realpath(real)
        if not real.startswith(self._root):
            raise AnchorError("ANCHOR_INVALID", f"{path} leads out of the repository.")
        if ".git" in real[len(self._root) :].lower().split(os.sep):
            raise AnchorError("ANCHOR_INVALID", f"{path} is one of Git's own files.")
        return real
