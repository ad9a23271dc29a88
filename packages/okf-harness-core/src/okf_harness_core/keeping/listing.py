"""The names of a wiki's files as they will be, and what a link that misses may have meant."""

import posixpath
import re
from collections.abc import Iterable
from functools import cached_property
from urllib.parse import unquote

from okf_harness_core.documents.page import Link
from okf_harness_core.index.sweep import Tree
from okf_harness_core.sources.names import same_on_any_disk


class Listing(Tree):
    """A tree that is given, not scanned, so that links resolve in it as they will on the disk."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.stamps = {}
        self.others = set(paths)

    def namesakes(self, link: Link) -> list[str]:
        """The files with the name that the link gives, in any folder and any letter case."""
        name = posixpath.basename(_named(link))
        return self._namesakes.get(f"{name}.md") or self._namesakes.get(name, [])

    def misspelt(self, link: Link) -> list[str]:
        """The files at the link's own path but for letter case, backslashes or a lacking `.md`."""
        meant = {
            same_on_any_disk(posixpath.normpath(path.replace("\\", "/"))) + ending
            for path in link.candidates
            for ending in ("", ".md")
        }
        return [path for path in self.namesakes(link) if same_on_any_disk(path) in meant]

    def ending_as(self, link: Link, origin: str) -> list[str]:
        """The files whose paths end as the link does, the nearest to `origin` first."""
        tail = "/" + re.sub(r"^(\.{0,2}/)+", "", _named(link))

        def distance(path: str) -> tuple[int, int, str]:
            return -len(posixpath.commonpath([path, origin])), path.count("/"), path

        fitting = (
            path
            for path in self.namesakes(link)
            if f"/{same_on_any_disk(path)}".endswith((tail, f"{tail}.md"))
        )
        return sorted(fitting, key=distance)

    @cached_property
    def _namesakes(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in sorted(self.others):
            found.setdefault(same_on_any_disk(posixpath.basename(path)), []).append(path)
        return found


def _named(link: Link) -> str:
    name = link.written.partition("#")[0].strip()
    if link.kind != "wikilink":
        name = unquote(name.partition("?")[0])
    return same_on_any_disk(name.replace("\\", "/").rstrip("/"))
