"""One walk over a body's CommonMark events."""

import re
from collections.abc import Iterable
from typing import Any

import pyromark

from okf_harness_core.documents.links import LinkMaker
from okf_harness_core.documents.page import (
    SOURCE_ID,
    Conventions,
    Link,
    LinkKind,
    Section,
    SourceMention,
    is_citations,
)
from okf_harness_core.documents.slugs import anchor_key, slug

# The older footnote syntax reports a reference even without a definition, and in OKF the
# definition may be an entry of `sources`.
OPTIONS = pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_OLD_FOOTNOTES
_INLINE = frozenset(("Emphasis", "Strong"))
_PLAIN_BLOCKS = frozenset(("Paragraph", "List", "Table", "TableHead", "TableRow", "TableCell"))
_CONTAINERS = frozenset(("BlockQuote", "Item"))
_MAX_LABEL = 500
"""Where the text of a heading or a link is cut. Both can nest, and so be repeated."""

_BARE_PATH = re.compile(r"""(?<![^\s(\["“])[^\s(\[)"“]+\.md(?:#[\w%-]*)?(?![\w/]|\.\w)""")
_BARE_URL = re.compile(r"https?://[^\s<>]*[^\s<>.,;:)]")
_MARKUP = re.compile(r"<!--.*?(?:-->|\Z)|<[^<>]*>", re.DOTALL)
_HTML_ANCHOR = re.compile(r"""\s(?:id|name)=["']?([^\s"'<>]+)""")
_EXPLICIT_ANCHOR = re.compile(r"\{#([^\s{}]+)\}$")


class Body:
    """A body's prose without markup, its sections, and everything it points to."""

    def __init__(self, text: str, path: str, first_line: int, conventions: Conventions) -> None:
        self.links: list[Link] = []
        self.mentions: list[SourceMention] = []
        self.footnotes: list[tuple[str, int]] = []
        self.anchors: list[str] = []

        self._data = text.encode()
        self._maker = LinkMaker(path, conventions.root_name)
        self._root_name = conventions.root_name
        self._byte, self._line, self._offset = 0, first_line, 0
        self._parts: list[str] = []
        self._headings: list[tuple[str, int, int, int]] = []
        self._open_links: list[tuple[LinkKind, str, int, int]] = []
        self._heading_part = self._heading_start = self._html_part = 0
        self._nesting = 0
        self._citations_level = 0
        self._in_footnote = self._in_code = False

        wikilinks = pyromark.Options.ENABLE_WIKILINKS if conventions.wikilinks else OPTIONS
        self._walk(pyromark.events_with_range(text, options=OPTIONS | wikilinks, merge_text=True))
        self.prose = "".join(self._parts)
        self.sections = _nest(self._headings, len(text))
        self.anchors += (section.id.replace("-", "") for section in self.sections)

    def _walk(self, events: Iterable[tuple[Any, Any]]) -> None:
        add = self._parts.append
        for event, span in events:
            if isinstance(event, str):
                add("\n")
                continue
            kind, value = event.popitem()
            if kind == "Text" or kind == "Code":
                add(value)
                if ".md" in value or self._citations_level or self._in_footnote:
                    self._find_bare(value, span["start"], is_code=kind == "Code")
            elif kind == "Start" or kind == "End":
                tag, detail = (value, None) if isinstance(value, str) else value.popitem()
                if tag in _PLAIN_BLOCKS:
                    add("\n")
                elif kind == "Start":
                    self._start(tag, detail, span["start"])
                else:
                    self._end(tag, detail, span["end"])
            elif kind == "Html":
                add(value)
            elif kind == "InlineHtml":
                add(self._without_markup(value))
            elif kind == "FootnoteReference":
                self.footnotes.append((value, self._line_at(span["start"])))

    def _start(self, tag: str, detail: Any, start: int) -> None:
        if tag in ("Link", "Image"):
            kind: LinkKind = "link" if tag == "Link" else "image"
            if isinstance(detail["link_type"], dict):
                kind = "wikilink"
            written = "mailto:" * (detail["link_type"] == "Email") + detail["dest_url"]
            self._open_links.append((kind, written, self._line_at(start), len(self._parts)))
        elif tag == "Heading":
            self._heading_part = len(self._parts)
            self._line_at(self._data.rfind(b"\n", 0, start) + 1)
            self._heading_start = self._offset
        elif tag == "HtmlBlock":
            self._html_part = len(self._parts)
        elif tag in _CONTAINERS:
            self._nesting += 1
            self._parts.append("\n")
        elif tag == "CodeBlock":
            self._in_code = True
            self._parts.append("\n")
        elif tag == "FootnoteDefinition":
            self._in_footnote = True

    def _end(self, tag: str, detail: Any, end: int) -> None:
        if tag in ("Link", "Image"):
            kind, written, line, part = self._open_links.pop()
            text = "".join(self._parts[part : part + _MAX_LABEL])[:_MAX_LABEL]
            self._add_link(kind, text, written, line)
            return
        if tag == "Heading":
            self._end_heading(int(detail[1]), end)
        elif tag == "HtmlBlock":
            html = "".join(self._parts[self._html_part :])
            self._parts[self._html_part :] = [self._without_markup(html)]
        elif tag in _CONTAINERS:
            self._nesting -= 1
        elif tag == "CodeBlock":
            self._in_code = False
        elif tag == "FootnoteDefinition":
            self._in_footnote = False
        if tag not in _INLINE:
            self._parts.append("\n")

    def _end_heading(self, level: int, end: int) -> None:
        heading = " ".join("".join(self._parts[self._heading_part :]).split())[:_MAX_LABEL]
        self.anchors.append(anchor_key(heading))
        if heading.endswith("}"):
            self.anchors += map(anchor_key, _EXPLICIT_ANCHOR.findall(heading))
        if self._nesting:  # A heading inside a quotation or a list item does not divide the page.
            return
        self._line_at(end)
        self._headings.append((heading, level, self._heading_start, self._offset))
        if level <= self._citations_level:
            self._citations_level = 0
        if not self._citations_level and is_citations(heading):
            self._citations_level = level

    def _find_bare(self, text: str, start: int, is_code: bool) -> None:
        """Paths, source IDs and URLs that stand in the text with no link syntax."""
        if self._in_code:
            return
        listed = self._is_listed()
        if listed and "src_" in text:
            line = self._line_at(start)
            self.mentions += (SourceMention(id_, line) for id_ in SOURCE_ID.findall(text))
        if self._open_links or (is_code and not listed):
            return
        if listed and "://" in text:
            for url in _BARE_URL.findall(text):
                self._add_link("bare", url, url, self._line_at(start))
        for path in _BARE_PATH.findall(text) if ".md" in text else ():
            inside = path.lstrip("./").removeprefix(f"{self._root_name}/")
            if inside.startswith("references/") or (listed and "/" in path and ":" not in path):
                self._add_link("bare", path, path, self._line_at(start))

    def _add_link(self, kind: LinkKind, text: str, written: str, line: int) -> None:
        listed = self._is_listed() and kind != "image"
        self.links.append(self._maker.make(kind, text, written, line, listed))

    def _is_listed(self) -> bool:
        return self._in_footnote or self._citations_level > 0

    def _without_markup(self, html: str) -> str:
        self.anchors += map(anchor_key, _HTML_ANCHOR.findall(html))
        return _MARKUP.sub(" ", html)

    def _line_at(self, byte: int) -> int:
        """Move the cursor, which turns the parser's bytes into lines and code points."""
        if byte > self._byte:
            passed = self._data[self._byte : byte].decode()
            self._byte = byte
            self._line += passed.count("\n")
            self._offset += len(passed)
        return self._line


def _nest(headings: list[tuple[str, int, int, int]], length: int) -> tuple[Section, ...]:
    ends = [length] * len(headings)
    paths: list[tuple[str, ...]] = []
    ancestors: list[int] = []
    for number, (heading, level, start, _) in enumerate(headings):
        while ancestors and headings[ancestors[-1]][1] >= level:
            ends[ancestors.pop()] = start
        paths.append((*paths[ancestors[-1]], heading) if ancestors else (heading,))
        ancestors.append(number)

    sections = []
    taken: set[str] = set()
    repeats: dict[str, int] = {}
    for path, (_, level, start, text_start), end in zip(paths, headings, ends, strict=True):
        id_ = base = slug(" ".join(path)) or "section"
        while id_ in taken:
            repeats[base] = repeats.get(base, 1) + 1
            id_ = f"{base}-{repeats[base]}"
        taken.add(id_)
        sections.append(Section(id_, path, level, start, text_start, end))
    return tuple(sections)
