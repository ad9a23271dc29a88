"""The quotations on a page, each with what the page attributes it to."""

import re
from collections.abc import Iterator
from typing import Any, Literal

import pyromark
from msgspec.structs import replace

from okf_harness_core.documents.links import LinkMaker
from okf_harness_core.documents.page import Conventions, Link, LinkKind, Page, Quotation

MIN_INLINE_WORDS = 4
"""Fewer words in quotation marks are usually a name or a term. Two ideographs count as one."""

_OPTIONS = pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_OLD_FOOTNOTES
_OPENING_MARKS = '"“„«「『'
_QUOTED_LINE = re.compile(r"\n[ \t*+\d.)-]*>")
_QUOTED = re.compile(
    r'(?<![^\s(\[:,—–-])"(\S[^"]*)"|„([^„“”]+)[“”]|“([^“”]+)”|«([^«»]+)»|「([^「」]+)」|『([^『』]+)』'
)
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{1,2}|\w[^\s\u3000-\u9fff]*")
_SOURCE_ID = re.compile(r"src_[0-9]{8}_[0-9]{4}")
# These stand in the text for what is not prose. A link's text lies between the first two.
_OPEN, _CLOSE, _MARK = "\ufdd0", "\ufdd1", "\ufdd2"
_LINK = f"{_OPEN}[^{_OPEN}{_CLOSE}]*{_CLOSE}"
_CITATION = f"(?:{_LINK}|{_MARK}|{_SOURCE_ID.pattern})"
_SIGNATURE = re.compile(r"(?:\A|\n|(?<=[.!?\"”»]) )(?:—|―|–|--|(?i:source):).{1,200}\Z")
_LAST_CITATIONS = re.compile(rf"(?:(?:\([^()]*{_CITATION}[^()]*\)|{_CITATION})[\s.,;]*){{1,8}}\Z")
_ASIDE = re.compile(r"\[!\w+\]|(?i:note|warning|tip|caution|important|todo|tl;dr|summary):")
_WITHIN_BLOCK = frozenset(("Emphasis", "Strong", "Image", "Link", "TableCell"))


class _Block:
    """A paragraph, list item or table row. `quote` numbers the block quotation around it."""

    def __init__(self, line: int, quote: int) -> None:
        self.line, self.quote = line, quote
        self.pieces: list[str] = []
        self.links: list[Link] = []
        self.footnotes: list[str] = []

    @property
    def text(self) -> str:
        return "".join(self.pieces).strip()


def quotations(path: str, page: Page, conventions: Conventions) -> list[Quotation]:
    cites = page.source_id or page.mentions or page.links or "src_" in page.body
    if not (cites and _may_quote(page.body)):
        return []
    return list(_Reader(path, page, conventions).quotations())


def _may_quote(body: str) -> bool:
    """Every page is asked this, and one pattern for it all would be tried at each character."""
    has_mark = any(mark in body for mark in (*_OPENING_MARKS, "&quot;", "&ldquo;"))
    return has_mark or bool(_QUOTED_LINE.search(f"\n{body}"))


class _Reader:
    def __init__(self, path: str, page: Page, conventions: Conventions) -> None:
        self._page = page
        self._maker = LinkMaker(path, conventions.root_name)
        self._blocks: list[_Block] = []
        self._notes: dict[str, list[_Block]] = {}
        wikilinks = pyromark.Options.ENABLE_WIKILINKS if conventions.wikilinks else _OPTIONS
        self._walk(pyromark.events_with_range(page.body, options=_OPTIONS | wikilinks))

    def _walk(self, events: Any) -> None:
        data, byte, line = self._page.body.encode(), 0, self._page.body_line + 1
        into, depth, count, in_code = self._blocks, 0, 0, False
        block: _Block | None = None
        for event, span in events:
            value: Any
            detail: Any
            kind, value = (event, None) if isinstance(event, str) else event.popitem()
            tag, detail = value.popitem() if isinstance(value, dict) else (value, None)
            if kind in ("Start", "End") and tag not in _WITHIN_BLOCK:
                block, starts = None, kind == "Start"
                if tag == "BlockQuote":
                    count += starts and not depth
                    depth += 1 if starts else -1
                elif tag == "FootnoteDefinition":
                    into = self._notes.setdefault(detail.casefold(), []) if starts else self._blocks
                in_code = starts and tag in ("CodeBlock", "HtmlBlock", "Heading")
            elif not in_code:
                if block is None:
                    line += data.count(b"\n", byte, span["start"])
                    byte = max(byte, span["start"])
                    into.append(block := _Block(line, count if depth else 0))
                block.pieces.append(self._piece(block, kind, tag, detail))

    def _piece(self, block: _Block, kind: str, value: str, detail: Any) -> str:
        if kind == "Text":
            return value
        if kind == "Code":
            return value.replace('"', "'")
        if kind == "FootnoteReference":
            block.footnotes.append(value.casefold())
            return _MARK
        if (kind, value) == ("Start", "Link"):
            style: LinkKind = "wikilink" if isinstance(detail["link_type"], dict) else "link"
            block.links.append(self._maker.make(style, "", detail["dest_url"], block.line, False))
            return _OPEN
        if kind == "InlineHtml":
            return " "
        if kind in ("SoftBreak", "HardBreak"):
            return "\n"
        return {"Link": _CLOSE, "TableCell": " "}.get(value, "")

    def quotations(self) -> Iterator[Quotation]:
        blocks, start = self._blocks, 0
        for end, block in enumerate(blocks, 1):
            if not block.quote:
                yield from self._inline(block)
            elif end < len(blocks) and blocks[end].quote == block.quote:
                continue
            else:
                yield from self._set_off(blocks[start:end], blocks[start - 1 : start], end)
            start = end

    def _inline(self, block: _Block) -> Iterator[Quotation]:
        if not _QUOTED.search(text := block.text):
            return
        # What is quoted inside a link's text is the title of what it leads to.
        masked = re.sub(_LINK, lambda link: " " * len(link[0]), text)
        line, passed = block.line, 0
        for attributed in self._attributed(line, [], [block], "own"):
            for match in _QUOTED.finditer(masked):
                line, passed = line + text.count("\n", passed, match.start()), match.start()
                words = _plain(text[match.start() + 1 : match.end() - 1])
                if len(_WORD.findall(words)) >= MIN_INLINE_WORDS:
                    yield replace(attributed, line=line, blocks=[words])

    def _set_off(self, inside: list[_Block], before: list[_Block], end: int) -> Iterator[Quotation]:
        texts = [block.text for block in inside]
        if _ASIDE.match(texts[0]):
            for block in inside:
                yield from self._inline(block)
            return
        around = [block for block in before if not block.quote and _introduces(block.text)]
        signatures = [b for b in self._blocks[end : end + 1] if not b.quote and _signs(b.text)]
        texts[-1], signed = _SIGNATURE.subn("", texts[-1])
        texts = [text for text in map(_without_citations, texts) if text]
        if texts:
            is_marked = texts[0][0] in _OPENING_MARKS and texts[-1].rstrip(".")[-1:] in '"”“»」』'
            yield from self._attributed(
                inside[0].line,
                texts,
                [*inside, *around, *signatures],
                "nothing" if signed or signatures else "all" if is_marked else "own",
            )

    def _attributed(
        self,
        line: int,
        texts: list[str],
        blocks: list[_Block],
        default: Literal["nothing", "own", "all"],
    ) -> Iterator[Quotation]:
        """`default` says which of the page's sources it is from, if the blocks cite nothing."""
        page = self._page
        labels = {label for block in blocks for label in block.footnotes}
        blocks = blocks + [note for label in labels for note in self._notes.get(label, ())]
        named = [e.resource for e in page.attributions if (e.id or "").casefold() in labels]
        ids = _SOURCE_ID.findall(" ".join([*named, *(block.text for block in blocks)]))
        links = [link for block in blocks for link in block.links]
        links += (self._maker.make("field", "sources", name, line, True) for name in named)
        implied = [page.source_id] if page.source_id and default != "nothing" else []
        implied_links = []
        if default == "all":
            implied += (mention.id for mention in page.mentions)
            implied_links = [link for link in page.links if link.listed]
        if ids or links or implied or implied_links:
            yield Quotation(line, texts, ids, links, implied, implied_links)


def _introduces(text: str) -> bool:
    return text.rstrip(_MARK).endswith((":", "："))


def _signs(text: str) -> bool:
    """Whether a paragraph says nothing but where the quotation above it is from."""
    return len(text) < 400 and bool(_SIGNATURE.match(text) or _LAST_CITATIONS.match(text))


def _without_citations(text: str) -> str:
    """A link that closes a quotation is its citation; left out, it can only make it shorter."""
    return _plain(text[:-400] + _LAST_CITATIONS.sub("", text[-400:]))


def _plain(text: str) -> str:
    return " ".join(re.sub(f"[{_OPEN}{_CLOSE}{_MARK}]|{_SOURCE_ID.pattern}", "", text).split())
