"""Markdown as it streams. A line is drawn for good when it ends, from that line and a little
state, so the last line of a long reply costs what the first did."""

import re

import pyromark
from rich import box
from rich.table import Table
from rich.text import Text

from omk_coding_agent.frontends.tui.highlighting import Highlighter
from omk_coding_agent.frontends.tui.paint import Painter
from omk_coding_agent.frontends.tui.text import safe

_MAX_OPEN_CHARS = 1500
"""A line that goes on for longer is ended at a blank."""
_MAX_TABLE_ROWS = 40
"""A table is held back until its widths are known; a longer one is drawn in parts."""
_MAX_HELD_LINES = 4
"""Emphasis that is still open holds its lines back, up to this many."""
_BREAK = "\u2028"
"""Joins held lines. The parser takes it for a blank, and `safe` leaves none in a line."""
_OPENER = re.compile(r"(?<![^\s(])(?:\*{1,3}|_{1,3}|~~)[^\s*_~]")
_FENCE = re.compile(r"( *)(?:(?:[-*+]|\d{1,9}[.)]) +)?(`{3,}(?=[^`]*$)|~{3,}) *([\w+#.-]*)")
_QUOTE = re.compile(r"(?: {0,3}> ?){1,8}")
_HEADING = re.compile(r" {0,3}(#{1,6}) +(.*)")
_RULE = re.compile(r" {0,3}([-*_=])(?: *\1){2,} *")
_ITEM = re.compile(r"( *)(?:([-*+]|\d{1,9}[.)]) +(\[[ xX]\] +)?)?")
_ALIGNMENTS = re.compile(r" *\|? *:?-+:? *(?:\| *:?-+:? *)*\|? *")
_INLINE_STYLES = {"Emphasis": "italic", "Strong": "bold", "Strikethrough": "strike"}


class MarkdownStream:
    def __init__(self, painter: Painter) -> None:
        self._painter = painter
        self._open = ""
        self._fence = ""
        self._code = Highlighter("")
        self._table: list[str] = []
        self._held: list[str] = []
        self._started = False
        self._blank_due = False

    def feed(self, delta: str, width: int) -> list[str]:
        """The rows that this finishes."""
        *lines, rest = (self._open + delta).split("\n")
        start = 0
        while len(rest) - start > _MAX_OPEN_CHARS:
            limit = start + _MAX_OPEN_CHARS
            end = rest.rfind(" ", start + 1, limit) + 1 or limit
            lines.append(rest[start:end])
            start = end
        self._open = rest[start:]
        return [row for line in lines for row in self._finish(safe(line.removesuffix("\r")), width)]

    def close(self, width: int) -> list[str]:
        rows = self.feed("\n", width) if self._open else []
        return rows + self._release(width) + self._end_table(width)

    def preview(self, width: int) -> list[str]:
        """What is not finished yet."""
        line = safe(self._open.removesuffix("\r"))
        if self._fence:
            return self._painter.wrapped(self._code.line(line, finished=False), width)
        held = [self._painter.cropped(Text(row, "dim"), width) for row in self._table[-5:]]
        rows = held + (self._prose(_BREAK.join(self._held), width) if self._held else [])
        rows += self._prose(line, width) if line.strip() else []
        return [""] * bool(rows and self._blank_due) + rows

    def _finish(self, line: str, width: int) -> list[str]:
        if self._fence:
            if line.strip().startswith(self._fence) and not line.strip().strip(self._fence[0]):
                self._fence = ""
                return [self._painter.row(Text(line, "dim"))]
            return [self._painter.row(self._code.line(line))]
        rows = [] if self._held and _goes_on(line) else self._release(width)
        if line.lstrip().startswith("|"):
            self._table.append(line)
            is_full = len(self._table) > _MAX_TABLE_ROWS
            return rows + (self._end_table(width, goes_on=True) if is_full else [])
        rows += self._end_table(width)
        if not line.strip():
            self._blank_due = self._started
        elif fence := _FENCE.match(line):
            self._fence, self._code = fence[2], Highlighter(fence[3])
            rows += self._spaced([self._painter.row(Text(line, "dim"))])
        else:
            self._held.append(line.lstrip() if self._held else line)
            if len(self._held) == _MAX_HELD_LINES or not _is_open(_BREAK.join(self._held)):
                rows += self._release(width)
        return rows

    def _release(self, width: int) -> list[str]:
        lines, self._held = self._held, []
        return self._spaced(self._prose(_BREAK.join(lines), width)) if lines else []

    def _spaced(self, rows: list[str]) -> list[str]:
        blank, self._blank_due, self._started = self._blank_due, False, True
        return [""] * blank + rows

    def _prose(self, line: str, width: int) -> list[str]:
        bars = Text()
        if quote := _QUOTE.match(line):
            bars, line = Text("│ " * quote[0].count(">"), "dim"), line[quote.end() :]
        if _RULE.fullmatch(line):
            return [self._painter.row(Text("─" * min(width, 40), "dim"))]
        if heading := _HEADING.match(line):
            text = inline(heading[2], "bold blue" if len(heading[1]) < 3 else "bold")
            return self._painter.wrapped(text, width, bars, bars)
        item = _ITEM.match(line)
        assert item
        indent, marker = item[1][: width // 2], item[2] or ""
        if item[3]:
            marker = "☐" if item[3][1] == " " else "☑"
        marker = f"{'•' if marker in '-*+' else marker} " if marker else ""
        first = Text.assemble(bars, indent, (marker, "cyan"))
        rest = Text.assemble(bars, indent, " " * len(marker))
        return self._painter.wrapped(inline(line[item.end() :]), width, first, rest)

    def _end_table(self, width: int, *, goes_on: bool = False) -> list[str]:
        lines, self._table = self._table, []
        if len(lines) < 2 or not _ALIGNMENTS.fullmatch(lines[1]):
            rows = [row for line in lines for row in self._prose(line, width)]
            return self._spaced(rows) if rows else []
        self._table = lines[:2] if goes_on else []
        head, alignments, *body = map(_cells, lines)
        table = Table(box=box.ROUNDED, border_style="dim", header_style="bold")
        for place, alignment in enumerate(alignments):
            table.add_column(
                inline(head[place] if place < len(head) else ""),
                justify="left"
                if alignment[-1] != ":"
                else "center"
                if alignment[0] == ":"
                else "right",
                overflow="fold",
            )
        for cells in body:
            table.add_row(*map(inline, cells))
        return self._spaced(self._painter.block(table, width))


def _is_open(source: str) -> bool:
    is_possible = _OPENER.search(source) and not _HEADING.match(source)
    return bool(is_possible and _OPENER.search(inline(source).plain))


def _goes_on(line: str) -> bool:
    """Whether it continues the paragraph or the item above it."""
    item = _ITEM.match(line)
    starts_a_block = any(kind.match(line) for kind in (_FENCE, _QUOTE, _HEADING, _RULE))
    return not (starts_a_block or (item and item[2]) or line.lstrip()[:1] in ("", "|"))


def inline(source: str, style: str = "") -> Text:
    """Emphasis, code and links. A link shows where it leads, and HTML stays text."""
    if not re.search(r"[*_`~\[\\&]", source):
        return Text(source.replace(_BREAK, "\n"), style)
    text, starts = Text(style=style), list[tuple[int, object]]()
    # The letter in front keeps the line from being read as a block of any kind.
    for event in pyromark.events(f"x {source}", options=pyromark.Options.ENABLE_STRIKETHROUGH):
        match event:
            case {"Text": str(words)} | {"InlineHtml": str(words)}:
                lines = words.replace("\n", " ").split(_BREAK)
                text.append("\n".join(map(safe, lines)))  # an entity can spell a control
            case {"Code": str(code)}:
                text.append(code.replace(_BREAK, " "), "cyan")
            case {"Start": tag}:
                starts.append((len(text), tag))
            case {"End": _}:
                _end_span(text, *starts.pop())
    text = text[2:]
    text.style = style
    return text


def _end_span(text: Text, start: int, tag: object) -> None:
    match tag:
        case str() if tag in _INLINE_STYLES:
            text.stylize(_INLINE_STYLES[tag], start)
        case {"Link": {"dest_url": str(url)}} | {"Image": {"dest_url": str(url)}}:
            label = text.plain[start:]
            text.stylize("underline", start)
            text.append("" if label == url else f" ({safe(url)})", "dim")


def _cells(line: str) -> list[str]:
    inner = re.sub(r"^\||(?<!\\)\|$", "", line.strip())
    return [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", inner)]
