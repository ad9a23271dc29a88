"""Where a link as written may lead. Whether anything is there is the index's business."""

import posixpath
import re
import unicodedata
from functools import lru_cache
from urllib.parse import unquote

from okf_harness_core.documents.page import Link, LinkKind

_EXTERNAL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:|//")


class LinkMaker:
    """Makes the links of the page at `path`, in a wiki whose folder is called `root_name`."""

    def __init__(self, path: str, root_name: str) -> None:
        self._path = path
        self._folder = path.rpartition("/")[0]
        self._prefix = f"{root_name}/"

    def make(self, kind: LinkKind, text: str, written: str, line: int, listed: bool) -> Link:
        if kind != "wikilink" and _EXTERNAL.match(written):
            return Link(kind, text, written, line, listed=listed)
        target, _, fragment = written.partition("#")
        folder = "" if target.startswith("/") else self._folder
        candidates = _candidates(kind, target, folder, self._prefix) if target else (self._path,)
        return Link(kind, text, written, line, candidates, fragment and unquote(fragment), listed)


@lru_cache(maxsize=16384)
def _candidates(kind: LinkKind, target: str, folder: str, prefix: str) -> tuple[str, ...]:
    if kind == "wikilink":
        names = [f"{target.strip().removesuffix('.md')}.md", target.strip()]
    else:
        # A file can really be called 100%25.md or what?.md, so the spelling counts too.
        names = [unquote(target.partition("?")[0]), target]
        if kind == "field" and "/" in target and not target.endswith(".md"):
            names.append(f"{target}.md")  # A concept's ID, which is what replies call a page.
    paths = [path for name in dict.fromkeys(names) for path in _paths(kind, name, folder, prefix)]
    return tuple(dict.fromkeys(unicodedata.normalize("NFC", path) for path in paths))


def _paths(kind: LinkKind, name: str, folder: str, prefix: str) -> list[str]:
    if name.startswith("/"):
        return [posixpath.normpath(name.lstrip("/"))]
    paths = [posixpath.join(folder, name)]
    if name.startswith(prefix):
        paths.insert(0, name.removeprefix(prefix))
    elif kind not in ("link", "image") and not name.startswith("../"):
        paths.append(name)
    # From the root, ../wiki/a.md leaves the wiki only to come straight back.
    detour = "../" * prefix.count("/") + prefix
    return [posixpath.normpath(path).removeprefix(detour) for path in paths]
