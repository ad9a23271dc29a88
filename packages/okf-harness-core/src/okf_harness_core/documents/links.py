"""Where a link as written may lead. Whether anything is there is the index's business."""

import posixpath
import re
import unicodedata
from urllib.parse import unquote

from okf_harness_core.documents.page import Link, LinkKind

_EXTERNAL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:|//")


class LinkMaker:
    """Makes the links of the page at `path`, in a wiki whose folder is called `root_name`."""

    def __init__(self, path: str, root_name: str) -> None:
        self._path = path
        self._folder = posixpath.dirname(path)
        self._prefix = f"{root_name}/"

    def make(self, kind: LinkKind, text: str, written: str, line: int, listed: bool) -> Link:
        if kind != "wikilink" and _EXTERNAL.match(written):
            return Link(kind, text, written, line, listed=listed)
        target, _, fragment = written.partition("#")
        if kind == "wikilink":
            names = [f"{target.strip().removesuffix('.md')}.md", target.strip()]
        else:
            # A file can really be called 100%25.md or what?.md, so the spelling counts too.
            names = [unquote(target.partition("?")[0]), target]
        paths = [path for name in dict.fromkeys(names) for path in self._paths(kind, name)]
        candidates = dict.fromkeys(
            unicodedata.normalize("NFC", path) for path in (paths if target else [self._path])
        )
        return Link(kind, text, written, line, tuple(candidates), unquote(fragment), listed)

    def _paths(self, kind: LinkKind, name: str) -> list[str]:
        if name.startswith("/"):
            return [posixpath.normpath(name.lstrip("/"))]
        paths = [posixpath.join(self._folder, name)]
        if name.startswith(self._prefix):
            paths.insert(0, name.removeprefix(self._prefix))
        elif kind not in ("link", "image") and not name.startswith("../"):
            paths.append(name)
        return [self._back_inside(posixpath.normpath(path)) for path in paths]

    def _back_inside(self, path: str) -> str:
        """`../wiki/a.md`, seen from the root, leaves the wiki only to come straight back."""
        return path.removeprefix("../" * self._prefix.count("/") + self._prefix)
