"""A bare folder of pages in a repository: no configuration, and no registered sources."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from okf_harness_core.anchors.repository import enclosing_repository
from okf_harness_core.config import Config, find_root, load_config
from okf_harness_core.errors import OkfError
from okf_harness_core.files import inside
from okf_harness_core.handle import StrPath, reporting
from okf_harness_core.reading.results import GraphReport, Progress
from okf_harness_core.workspace import Workspace


class Folder(Workspace):
    """It can be checked, searched, read, asked, drawn and anchored. The rest needs a workspace.

    `repository` is where anchors and the paths in replies start. `cache` is the folder that gets
    `.okfh/`, with the index and the graph; by default it is this one.
    """

    def __init__(
        self,
        root: StrPath,
        *,
        repository: StrPath | None = None,
        cache: StrPath | None = None,
        progress: Progress | None = None,
    ) -> None:
        super().__init__(root, progress=progress)
        self.repository = Path(os.path.abspath(repository or _project_of(self.root)))
        self._home = Path(os.path.abspath(cache or self.root))

    def __repr__(self) -> str:
        return f"Folder({str(self.root)!r})"

    def write_graph(self, *, dry_run: bool = False) -> GraphReport:
        report = super().write_graph(dry_run=dry_run)
        if not dry_run:
            with reporting("GRAPH_WRITE_FAILED"):
                self._hide_from_git()
        return report

    def _place(self, code: str = "WORKSPACE_NOT_FOUND") -> Config:
        if not self.root.is_dir():
            raise OkfError(code, f"There is no folder {self.root}.")
        outer = find_root(self.root)
        wiki = outer and outer / load_config(outer).wiki_root
        if wiki and (outer == self.root or self.root.is_relative_to(wiki)):
            message = f"{self.root} belongs to a workspace, whose seals a bare folder would miss."
            raise OkfError("FOLDER_IS_WORKSPACE", message, hint="Use --workspace instead.")
        pages = Path(os.path.relpath(self.root, self.repository)).as_posix()
        return Config(self.repository, self.root.name, "", None, pages, "", "", "", 1, self._home)

    @contextmanager
    def _changing_pages(self, dry_run: bool) -> Iterator[None]:
        from okf_harness_core.lock import write_lock

        self._place()
        if dry_run:
            yield
            return
        with write_lock(self._home):
            self._hide_from_git()
            yield

    def _hide_from_git(self) -> None:
        inside(self._home, ".okfh/.gitignore").write_bytes(b"*\n")


def _project_of(folder: Path) -> Path:
    """A tool's hidden folder, as in `.omk/memory`, lies at the top of the project it serves."""
    if folder.parent.name.startswith("."):
        return folder.parent.parent
    return enclosing_repository(folder)
