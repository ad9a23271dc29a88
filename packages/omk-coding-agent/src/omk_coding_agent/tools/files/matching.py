"""Where an edit's old text lies in a file, or why it cannot be placed. Pure."""

import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from difflib import get_close_matches
from functools import cached_property
from itertools import accumulate, islice

from omk_agent_core.records import Record
from omk_agent_core.tools import ToolError

_PLAIN = {"'": re.compile("[‘’‚‛]"), '"': re.compile("[“”„‟]"), "-": re.compile("[‐‑‒–—―−]")}
_BLANKS = " \t"
_MOST_PLACES = 10
_MOST_SHOWN_LINES = 20
_MOST_SHOWN_COLUMNS = 200
_MOST_COMPARED_LINES = 20_000


class Span(Record, frozen=True):
    start: int
    end: int
    tolerant: bool


class Document:
    """A text in which only LF ends a line. Lines are numbered from 0."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.lines = text.split("\n")
        self.starts = _line_starts(self.lines)

    def line_at(self, offset: int) -> int:
        return bisect_right(self.starts, offset) - 1

    def locate(self, old: str, name: str) -> Span:
        """The one place of `old`, whose line endings are LF. `name` is for the error."""
        view, places = self._exact, self._exact.search(re.escape(old))
        if not places and old.strip():
            view, places = self._loose, self._loose.search(_loose_pattern(old))
        if len(places) > 1:
            lines = ", ".join(str(view.line_at(start) + 1) for start, _ in places)
            more = ", and perhaps more" if len(places) == _MOST_PLACES else ""
            raise ToolError(
                f"{name} occurs more than once, at lines {lines}{more}. "
                "Include nearby text to make it unique."
            )
        start, end = map(view.real_offset, places[0]) if places else (None, None)
        if start is None or end is None:
            raise ToolError(f"{name} was not found. {self._nearest(old)}")
        return Span(start, end, tolerant=view.loose)

    @cached_property
    def _exact(self) -> "_View":
        return _View(self, loose=False)

    @cached_property
    def _loose(self) -> "_View":
        return _View(self, loose=True)

    def _nearest(self, old: str) -> str:
        wanted = old.strip("\n").split("\n")
        first = self._best_alignment([_squeeze(line) for line in wanted])
        if first is None:
            return "Nothing in the file resembles it; read the file again."
        real = [line.removesuffix("\r") for line in self.lines[first : first + len(wanted)]]
        pairs = list(zip(wanted, real, strict=False))
        differing = next((n for n, (a, b) in enumerate(pairs) if a.rstrip() not in b), 0)
        skip = max(0, differing - _MOST_SHOWN_LINES // 2)
        numbered = islice(enumerate(real, first + 1), skip, skip + _MOST_SHOWN_LINES)
        shown = "\n".join(f"{number}|{line[:_MOST_SHOWN_COLUMNS]}" for number, line in numbered)
        shown = shown.encode("utf-8", "surrogateescape").decode("utf-8", "replace")
        return f"{_difference(pairs)}The nearest lines, each after its number and a bar:\n{shown}"

    def _best_alignment(self, wanted: list[str]) -> int | None:
        """Each line that agrees but for whitespace votes for the start that it implies."""
        positions = {line: index for index, line in enumerate(wanted) if line}
        squeezed = _squeeze(self.text).split("\n")
        votes = Counter(n - positions[line] for n, line in enumerate(squeezed) if line in positions)
        if votes:
            return max(0, votes.most_common(1)[0][0])
        longest = max(wanted, key=len)
        short = [line[:_MOST_SHOWN_COLUMNS] for line in squeezed[:_MOST_COMPARED_LINES]]
        close = get_close_matches(longest[:_MOST_SHOWN_COLUMNS], set(short), 1) if longest else []
        return max(0, short.index(close[0]) - positions[longest]) if close else None


class _View:
    """The document as it is searched, line for line, and the way back to its real offsets."""

    def __init__(self, document: Document, *, loose: bool) -> None:
        self.loose = loose
        self._document = document
        self._text = document.text.replace("\r\n", "\n")
        if loose:
            self._text = "\n".join(line.rstrip(_BLANKS) for line in _fold(self._text).split("\n"))
        unchanged = self._text == document.text
        self._starts = document.starts if unchanged else _line_starts(self._text.split("\n"))

    def search(self, pattern: str) -> list[tuple[int, int]]:
        """The first few places, overlapping ones included."""
        regex = re.compile(pattern, re.MULTILINE)
        places: list[tuple[int, int]] = []
        match = regex.search(self._text)
        while match and len(places) < _MOST_PLACES:
            places.append(match.span())
            match = regex.search(self._text, match.start() + 1)
        return places

    def line_at(self, offset: int) -> int:
        return bisect_right(self._starts, offset) - 1

    def real_offset(self, offset: int) -> int | None:
        index = self.line_at(offset)
        column: int | None = offset - self._starts[index]
        if self.loose and column:
            column = _unfolded_column(self._document.lines[index], column)
        return None if column is None else self._document.starts[index] + column


def _unfolded_column(line: str, folded_column: int) -> int | None:
    """None in the middle of what one character folded to, such as the ligature ﬁ."""

    def folded_length(column: int) -> int:
        return len(unicodedata.normalize("NFKC", line[:column]))

    # The last such column, so that the marks which folded into a letter go with it.
    column = bisect_right(range(len(line) + 1), folded_column, key=folded_length) - 1
    return column if folded_length(column) == folded_column else None


def _line_starts(lines: list[str]) -> list[int]:
    return list(accumulate((len(line) + 1 for line in lines[:-1]), initial=0))


def _fold(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
        for plain, typographic in _PLAIN.items():
            text = typographic.sub(plain, text)
    return text


def _loose_pattern(old: str) -> str:
    *ended, last = map(_fold, old.split("\n"))
    body = last.rstrip(_BLANKS)
    pattern = re.escape("\n".join([*(line.rstrip(_BLANKS) for line in ended), body]))
    # Final blanks may be missing only where the line ends: `foo ` is not in `foobar`.
    return pattern if body == last else f"{pattern}(?:{re.escape(last[len(body) :])}|$)"


def _squeeze(text: str) -> str:
    return _fold(text).replace(" ", "").replace("\t", "").replace("\r", "")


def _difference(pairs: list[tuple[str, str]]) -> str:
    if any(_squeeze(wanted) != _squeeze(real) for wanted, real in pairs):
        return ""
    for wanted, real in pairs:
        if wanted.startswith(" ") and real.startswith("\t"):
            return "Only whitespace differs: the file indents with tabs, oldText with spaces. "
        if wanted.startswith("\t") and real.startswith(" "):
            return "Only whitespace differs: the file indents with spaces, oldText with tabs. "
    return "Only whitespace differs: check the indentation and the spacing. "
