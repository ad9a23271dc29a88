"""Whether a text holds a quotation: the same words in the same order, however they are set."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pyromark

from okf_harness_core.content.convert import PAGE_MARK, Converted

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff"
_MARKS = "\u0300-\u036f\u0900-\u0963\u0970-\u0dff"
_WORD = re.compile(
    rf"(?:(?<![\w.,)%-])-)?\d+(?:[.,:]\d+)*|[%$€£¥{_UNSPACED}]"
    rf"|(?:[^\W\d_{_UNSPACED}]|[{_MARKS}])+"
)
_SPELLING = str.maketrans({"\u2212": "-", **dict.fromkeys("\u00ad\u200b\u200c\u200d\u2060")})
# An apostrophe is inside a word: "we can" is not a quotation from "we can't".
_APOSTROPHE = re.compile(r"(?<=[^\W\d]n)['’](?=t\b)")
_GAP = re.compile(r"\.(?: ?\.){2,}|…|(?:\b[A-Za-z]+)?\[[^\[\]]*\][A-Za-z]*")


class Wording:
    """The words of a source, ready to be searched."""

    def __init__(self, converted: Converted) -> None:
        self._converted = converted

    def holds(self, blocks: Sequence[str]) -> bool:
        """Each block may leave words out with an ellipsis, or put its own in square brackets."""
        parts = [words for block in blocks for part in _GAP.split(block) if (words := _words(part))]
        if _holds_in_order(self._written, parts):
            return True
        if self._converted.format == "pdf":
            return _holds_in_order(self._without_running_heads, parts)
        return self._converted.format == "markdown" and _holds_in_order(self._rendered, parts)

    @cached_property
    def _written(self) -> tuple[str, str]:
        return _searchable(PAGE_MARK.sub("", self._converted.text))

    @cached_property
    def _without_running_heads(self) -> tuple[str, str]:
        """A sentence that goes on to the next page is broken by page numbers and headers."""
        pages = [page.strip().split("\n") for page in PAGE_MARK.split(self._converted.text)]
        edges = Counter(key for page in pages for key in {*map(_unnumbered, page[:2] + page[-2:])})
        kept = (
            line
            for page in pages
            for number, line in enumerate(page)
            if 2 <= number < len(page) - 2 or (edges[key := _unnumbered(line)] == 1 and key)
        )
        return _searchable("\n".join(kept))

    @cached_property
    def _rendered(self) -> tuple[str, str]:
        """Without the addresses of links, and with entities resolved."""
        events: Any = pyromark.events(self._converted.text)
        shown = (e.get("Text") or e.get("Code") or "" for e in events if isinstance(e, dict))
        return _searchable("\n".join(shown))


def _unnumbered(line: str) -> str:
    return re.sub(r"[\W\d]+", "", line)


def _words(text: str) -> list[str]:
    folded = unicodedata.normalize("NFKC", text).casefold().translate(_SPELLING)
    return _WORD.findall(_APOSTROPHE.sub("", folded))


def _searchable(text: str) -> tuple[str, str]:
    """The words with a space on each side, and run together."""
    spaced = " ".join(filter(None, (" ".join(_words(line)) for line in text.split("\n"))))
    return f" {spaced} ", spaced.replace(" ", "")


def _holds_in_order(text: tuple[str, str], parts: list[list[str]]) -> bool:
    spaced, joined = text
    if not all("".join(words) in joined for words in parts):
        return False
    position = 0
    for words in parts:
        position = _end_of(words, spaced, position)
        if position < 0:
            break
    return position >= 0


def _end_of(words: list[str], spaced: str, start: int) -> int:
    phrase = f" {' '.join(words)} "
    if (found := spaced.find(phrase, start)) >= 0:
        return found + len(phrase) - 1
    # Layout breaks words and runs them together, but a space between digits is never layout.
    pieces = re.findall(r"\d(?:[\d.,: ]*\d)?|\S", phrase)
    match = re.compile(f" {' ?'.join(map(re.escape, pieces))}(?= )").search(spaced, start)
    return match.end() if match else -1
