"""Where in a page's bytes each link is spelled, so that nothing else need be touched."""

import html
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyromark

from okf_harness_core.documents.links import LinkMaker
from okf_harness_core.documents.markdown import OPTIONS
from okf_harness_core.documents.page import Conventions, Link, LinkKind, Page

_HEAD = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:---[ \t]*\r?\n(?P<keys>.*?)^---[ \t]*\r?(?:\n|\Z))?", re.S | re.M
)
_LONE_RETURN = re.compile(rb"\r(?!\n)")
_GAP = re.compile(rb"[ \t]*(?:\r?\n[ \t>]*)?")
_ANGLED = re.compile(rb"<((?:\\.|[^\\<>\n])*)>")
_PLAIN_PIECE = re.compile(rb"\\[!-~]|[^\x00- ]")
_DEFINED_LABEL = re.compile(rb"\[(?:\\.|[^\\\]])*\]:", re.S)
_WIKILINK = re.compile(rb"(!?)\[\[([^|\n]*?)(?:\\?\|([^\n]*))?\]\]")
_HTML_TAG = re.compile(rb"<!--.*?(?:-->|\Z)|<[A-Za-z][^<>]*>", re.S)
_HTML_TARGET = re.compile(rb"""\s(?:src|href)=(["'])(.*?)\1""", re.I)


class Wikilink(NamedTuple):
    start: int
    end: int
    embeds: bool
    label: str | None


class Span(NamedTuple):
    """A link, and the bytes that spell its destination."""

    link: Link
    start: int
    end: int
    angled: bool = False
    wikilink: Wikilink | None = None


class Splice(NamedTuple):
    start: int
    end: int
    text: str


def spliced(data: bytes, splices: Iterable[Splice]) -> bytes:
    parts: list[bytes] = []
    done = 0
    for start, end, text in sorted(splices):
        if start >= done:
            parts += data[done:start], text.encode()
            done = end
    return b"".join([*parts, data[done:]])


def head_of(data: bytes) -> re.Match[bytes]:
    """The byte-order mark and the frontmatter, whose lines are the group `keys`."""
    head = _HEAD.match(_LONE_RETURN.sub(b"\n", data))
    assert head  # Every part of the pattern is optional.
    return head


def newline_of(data: bytes) -> str:
    found = re.search(rb"\r\n?|\n", data)
    return found[0].decode() if found else "\n"


def find_spans(path: str, data: bytes, page: Page, conventions: Conventions) -> list[Span]:
    """Every pointer to a file in a UTF-8 page, in order: also unused definitions and HTML."""
    finder = _Finder(path, data, page, conventions)
    spans = [*finder.in_fields(), *finder.in_body(), *finder.in_definitions()]
    return sorted((span for span in spans if span.link.candidates), key=lambda span: span.start)


class _Finder:
    def __init__(self, path: str, data: bytes, page: Page, conventions: Conventions) -> None:
        self._head = head_of(data)
        self._data = self._head.string
        self._shift = self._head.end()
        self._body = self._data[self._shift :].decode()
        self._page = page
        self._maker = LinkMaker(path, conventions.root_name)
        wikilinks = pyromark.Options.ENABLE_WIKILINKS if conventions.wikilinks else OPTIONS
        self._options = OPTIONS | wikilinks
        self._counted = 0, 1
        self._bare: dict[int, dict[str, Link]] = {}
        for link in page.links:
            if link.kind == "bare":
                self._bare.setdefault(link.line, {})[link.written] = link

    def in_body(self) -> Iterator[Span]:
        reached = 0
        opened: list[tuple[str, Any]] = []
        events: Iterable[tuple[Any, Any]] = pyromark.events_with_range(
            self._body, options=self._options, merge_text=True
        )
        for event, span in events:
            start, end = span["start"] + self._shift, span["end"] + self._shift
            kind, value = (event, None) if isinstance(event, str) else event.popitem()
            tag, detail = value.popitem() if isinstance(value, dict) else (value, None)
            if kind == "Start" and tag in ("Link", "Image", "CodeBlock"):
                opened.append((tag, detail))
            elif kind == "End" and tag in ("Link", "Image", "CodeBlock"):
                yield from self._closed(*opened.pop(), start, reached, end)
            elif kind == "InlineHtml" or (kind == "Start" and tag == "HtmlBlock"):
                yield from self._in_html(start, end)
            elif kind in ("Text", "Code") and self._bare and not opened:
                yield from self._in_text(start, end)
            reached = start if kind == "Start" else end

    def _closed(
        self, tag: str, detail: Any, start: int, label_end: int, end: int
    ) -> Iterator[Span]:
        if tag == "CodeBlock":
            return
        if detail["link_type"] == "Inline":
            at = self._data.index(b"](", label_end) + 2
            yield self._destination("link" if tag == "Link" else "image", detail["dest_url"], at)
        elif isinstance(detail["link_type"], dict):
            found = _WIKILINK.fullmatch(self._data, start, end)
            if found and found[2].strip():
                label = found[3].decode() if found[3] else None
                whole = Wikilink(start, end, bool(found[1]), label)
                link = self._link("wikilink", found[2].decode(), start)
                yield Span(link, *found.span(2), wikilink=whole)

    def in_definitions(self) -> Iterator[Span]:
        if "]:" not in self._body:
            return
        for found in pyromark.reference_definitions(self._body, options=self._options).values():
            if label := _DEFINED_LABEL.match(self._data, found["span"]["start"] + self._shift):
                yield self._destination("link", found["dest"], label.end())

    def _destination(self, kind: LinkKind, written: str, at: int) -> Span:
        gap = _GAP.match(self._data, at)
        start = end = gap.end() if gap else at
        link = self._link(kind, written, start)
        if angled := _ANGLED.match(self._data, start):
            return Span(link, *angled.span(1), angled=True)
        depth = 0
        while piece := _PLAIN_PIECE.match(self._data, end):
            depth += (piece[0] == b"(") - (piece[0] == b")")
            if depth < 0:
                break
            end = piece.end()
        return Span(link, start, end)

    def _in_html(self, start: int, end: int) -> Iterator[Span]:
        for tag in _HTML_TAG.finditer(self._data, start, end):
            if not tag[0].startswith(b"<!"):
                for found in _HTML_TARGET.finditer(self._data, *tag.span()):
                    link = self._link("image", html.unescape(found[2].decode()), found.start(2))
                    yield Span(link, *found.span(2))

    def _in_text(self, start: int, end: int) -> Iterator[Span]:
        for written, link in self._bare.get(self._line(start), {}).items():
            # \x22 is a straight quotation mark, and \x9c ends a curly one.
            alone = rb"(?<![^\s(`\[\x22\x9c])%s(?![\w/#]|\.\w)" % re.escape(written.encode())
            for found in re.finditer(alone, self._data[start:end]):
                yield Span(link, start + found.start(), start + found.end())

    def in_fields(self) -> Iterator[Span]:
        fields = {(link.text, link.written): link for link in self._page.links}
        if not any(link.kind == "field" and link.candidates for link in fields.values()):
            return
        import yaml

        def scalars(node: yaml.Node) -> Iterator[yaml.Node]:
            if isinstance(node, yaml.MappingNode):
                yield from (value for key, value in node.value if key.value == "resource")
            elif isinstance(node, yaml.SequenceNode):
                yield from (scalar for item in node.value for scalar in scalars(item))
            else:
                yield node

        text = self._head["keys"].decode()
        # The parser in C is the one that accepted this text. Its marks count characters too.
        mapping = yaml.compose(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        for key, value in mapping.value if mapping else ():
            for node in scalars(value):
                link = fields.get((key.value, str(node.value).strip()))
                if not link or link.kind != "field":
                    continue
                at = text.rfind(link.written, node.start_mark.index, node.end_mark.index)
                if at >= 0:
                    start = self._head.start("keys") + len(text[:at].encode())
                    yield Span(link, start, start + len(link.written.encode()))

    def _link(self, kind: LinkKind, written: str, at: int) -> Link:
        return self._maker.make(kind, "", written, self._line(at), listed=False)

    def _line(self, at: int) -> int:
        last, line = self._counted
        line += self._data.count(b"\n", last, at) - self._data.count(b"\n", at, last)
        self._counted = at, line
        return line
