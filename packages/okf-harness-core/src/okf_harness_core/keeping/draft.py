"""A wiki with changes that are not written yet. Paths are relative to the wiki root."""

import os
from pathlib import Path

from okf_harness_core.documents.page import UNREADABLE, Page
from okf_harness_core.documents.parse import parse_page
from okf_harness_core.errors import OkfError
from okf_harness_core.files import inside
from okf_harness_core.index.entries import MAX_PAGE_BYTES
from okf_harness_core.index.sweep import MAX_FOLDER_DEPTH
from okf_harness_core.keeping.journal import Write, carry_out, is_wiki_path
from okf_harness_core.keeping.results import Edit
from okf_harness_core.reading.wiki import Wiki
from okf_harness_core.records import Notice

_MAX_NAME_BYTES = 255


class Draft:
    """`paths` are the files that the wiki holds, and `changes` and `unresolved` the report."""

    def __init__(self, wiki: Wiki) -> None:
        wiki.require_pages()
        self.config = wiki.config
        self.sources = wiki.manifest.sources
        self.conventions = wiki.index.conventions
        self.folder = inside(wiki.config.root, wiki.config.wiki_root)
        self.paths = {*wiki.index.tree.stamps, *wiki.index.tree.others}
        self.moves: dict[str, str] = {}
        self.writes: dict[str, Write] = {}
        self.changes: list[Edit] = []
        self.unresolved: list[Notice] = []

    def shown(self, path: str) -> str:
        return f"{self.config.wiki_root}/{path}"

    def read(self, path: str) -> bytes | None:
        """None if the file cannot be read as a page."""
        if (write := self.writes.get(path)) and isinstance(write.content, bytes):
            return write.content
        file = self.folder / path
        try:
            return file.read_bytes() if file.stat().st_size <= MAX_PAGE_BYTES else None
        except OSError:
            return None

    def editable(self, path: str) -> tuple[bytes, Page] | None:
        """A page's bytes and its parse. One that does not parse is never written to."""
        if (data := self.read(path)) is None:
            return None
        page = self.parse(path, data)
        return None if page.problem(*UNREADABLE, "OKF_INVALID_FRONTMATTER") else (data, page)

    def parse(self, path: str, data: bytes) -> Page:
        return parse_page(path, data, self.conventions)[0]

    def write(self, path: str, content: bytes | Path, replaces: bytes | None = None) -> None:
        earlier = self.writes.get(path)
        self.writes[path] = Write(path, content, earlier.replaces if earlier else replaces)
        self.paths.add(path)

    def obstacle(self, path: str) -> str | None:
        """Why no new file can be put at this path."""
        if not is_wiki_path(path) or any(
            len(name.encode()) > _MAX_NAME_BYTES for name in path.split("/")
        ):
            return "is not a name that a file of the wiki can have"
        if path.count("/") > MAX_FOLDER_DEPTH:
            return f"is over {MAX_FOLDER_DEPTH} folders deep"
        if os.path.lexists(self.folder / path):
            return "exists already"
        for parent in Path(path).parents[:-1]:
            folder = self.folder / parent
            if folder.is_symlink() or folder.is_file():
                return f"lies under {parent.as_posix()}, which is not a folder"
        return None

    def record(
        self,
        code: str,
        path: str,
        line: int | None = None,
        before: str | None = None,
        after: str | None = None,
    ) -> None:
        self.changes.append(Edit(code, self.shown(path), line, before, after))

    def report(self, code: str, path: str, what: str, line: int | None = None) -> None:
        shown = self.shown(path)
        self.unresolved.append(Notice(code, f"{shown} {what}.", shown, line))

    def commit(self) -> None:
        """Write it all. Needs the write lock."""
        if not self.moves and not self.writes:
            return
        for path in (*self.moves, *self.moves.values(), *self.writes):
            self._require_writable(path)
        root, wiki_root = self.config.root, self.config.wiki_root
        for path in carry_out(root, wiki_root, self.moves, self.writes.values()):
            what = "was left as it is: another program changed it, or it cannot be written"
            self.report("FILE_NOT_WRITTEN", path, what)

    def _require_writable(self, path: str) -> None:
        folder = next(folder for folder in (self.folder / path).parents if folder.exists())
        if not os.access(folder, os.W_OK):
            message = f"Nothing was changed, because {folder} cannot be written to."
            raise OkfError("WORKSPACE_WRITE_FAILED", message)
