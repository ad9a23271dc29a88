"""Writing a link so that it is valid CommonMark and looks like the one that it replaces."""

import posixpath
import re
from collections.abc import Callable
from urllib.parse import quote

from msgspec.structs import replace

from okf_harness_core.documents.links import LinkMaker
from okf_harness_core.documents.page import Link
from okf_harness_core.index.sweep import Tree
from okf_harness_core.keeping.spans import Span, Splice

_PICTURES = (".avif", ".bmp", ".gif", ".jpeg", ".jpg", ".png", ".svg", ".webp")


def relative(origin: str, target: str) -> str:
    """The way from a page to a path, which may lie above the wiki root."""
    above = "/\0" * (target.count("../") + 1)  # Folders to climb into, with a name that none has.
    return posixpath.relpath(f"{above}/{target}", f"{above}/{posixpath.dirname(origin)}")


def encoded(path: str, keep: str = "") -> str:
    """Safe in a destination, a table cell, an HTML attribute and an unquoted YAML value."""
    return "".join(
        c
        if c in keep or c in "/._-" or c.isalnum() or (c > "\x7f" and c.isprintable())
        else quote(c).replace("~", "%7E")
        for c in path
    )


def escaped(text: str) -> str:
    """Text that stays text, on one line, as a link's label or a heading."""
    return re.sub(r"[\\`*\[\]<>|]|&(?=#?\w+;)|\b_|_\b", r"\\\g<0>", " ".join(text.split()))


def is_path(link: Link) -> bool:
    """Whether a link that finds no file still means one, as a description in `sources` does not."""
    if link.kind in ("link", "image"):
        return bool(link.written)
    return link.written.startswith(("./", "../"))


class Speller:
    """Spells the links of the page that will be at `origin`, among the files of `tree`."""

    def __init__(self, origin: str, tree: Tree, root_name: str) -> None:
        self._origin = origin
        self._tree = tree
        self._prefix = f"{root_name}/"
        self._maker = LinkMaker(origin, root_name)

    def leads_to(self, link: Link) -> str | None:
        """Where the link leads from here, even if nothing is there."""
        here = self._maker.make(link.kind, "", link.written, link.line, link.listed)
        return self._tree.resolve(here) or next(iter(here.candidates), None)

    def destination(self, target: str) -> str:
        """For a new link."""
        like = Link("link", "", "", 0)
        return self._first(like, target, [relative(self._origin, target)], encoded)

    def redirect(self, span: Span, data: bytes, target: str) -> Splice:
        """Lead a link to `target`, keeping its style, its query and its fragment."""
        link, raw = span.link, data[span.start : span.end].decode()
        if link.kind == "wikilink":
            return self._redirect_wikilink(span, raw, target)
        # A question mark starts a query, unless it is a part of the name of a page.
        path = re.split(r"#" if "?.md" in raw else r"(?<!&)#|\?", raw)[0]
        keep = " ()" if span.angled else ""
        slash = "/" if path.endswith("/") and not self._tree.find(target) else ""
        text = self._first(link, target, self._styles(link, target), lambda p: encoded(p, keep))
        if link.kind == "field" and not re.match(r"[\w./]", text):
            text = f"./{text}"
        return Splice(span.start, span.start + len(path.encode()), text.rstrip("/") + slash)

    def _styles(self, link: Link, target: str) -> list[str]:
        way = relative(self._origin, target)
        if target.startswith("../"):
            return [way]
        if link.written.startswith("/"):
            return []
        if link.written.startswith(self._prefix):
            return [self._prefix + target]
        if link.written.startswith("./") and not way.startswith("../"):
            way = f"./{way}"
        if link.kind == "bare":
            # A path in prose is only recognised with its folder.
            whole = link.written.startswith(".") and way.lstrip("./") == target
            return [path for path in [way if whole else target] if "/" in path]
        return [way]

    def _redirect_wikilink(self, span: Span, raw: str, target: str) -> Splice:
        name = raw.partition("#")[0]
        full = target if name.strip().endswith(".md") else target.removesuffix(".md")
        if span.wikilink and re.search(r"[#|\[\]]", full):
            return self.standard(span, target)
        styles = [full] if "/" in name else [posixpath.basename(full), full]
        text = self._first(span.link, target, styles, str)
        return Splice(span.start, span.start + len(name.encode()), text)

    def standard(self, span: Span, target: str) -> Splice:
        """A wikilink or an embed as a standard link. Only a picture stays embedded."""
        assert span.wikilink
        start, end, embeds, label = span.wikilink
        name, _, fragment = span.link.written.strip().partition("#")
        is_picture = embeds and target.lower().endswith(_PICTURES)
        if label is not None:
            label = re.sub(r"(\\.)|[\[\]\\]", lambda m: m[1] or f"\\{m[0]}", label)
        elif not is_picture:
            parts = filter(None, map(str.strip, [name, *fragment.split("#")]))
            label = " > ".join(map(escaped, parts))
        if target.endswith(".md") and not fragment.startswith("^"):
            heading = fragment.rpartition("#")[2].strip().lower()
            fragment = re.sub(r"[!-,./:-@\[-^`{-~]", "", heading).replace(" ", "-")
        anchor = f"#{encoded(fragment, '=^')}" if fragment else ""
        way = "" if anchor and not name.strip() else self.destination(target)
        return Splice(start, end, f"{'!' * is_picture}[{label or ''}]({way}{anchor})")

    def _first(
        self, like: Link, target: str, styles: list[str], spell: Callable[[str], str]
    ) -> str:
        """The first spelling that leads to `target`. One from the root always does."""
        spellings = map(spell, styles)
        fitting = (s for s in spellings if self.leads_to(replace(like, written=s)) == target)
        return next(fitting, None) or spell(f"/{target}")
