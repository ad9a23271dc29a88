"""Cut text into words, identifiers and runs of unspaced script, with case and accents folded."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import Literal, TypeAlias, TypeVar

Key = TypeVar("Key", str, int)

TokenKind: TypeAlias = Literal["word", "compound", "ideographs", "letters"]
"""`ideographs` are unspaced characters that mean something alone; `letters` do not."""

MAX_WORD = 64
_MAX_REMEMBERED = 250_000
_PLAIN_LETTERS = {
    **dict(zip("øłđðħıё’ʼ‐‑یک", "olddhiе''--يك", strict=True)),
    "æ": "ae",
    "œ": "oe",
    "þ": "th",
    "ـ": "",
    **dict.fromkeys("\u00ad\u200c\u200d\u2060\ufe0e\ufe0f", ""),
}
_ACCENTED_SCRIPTS = ("LATIN", "GREEK", "ARABIC", "HEBREW")
_IDEOGRAPHIC_SCRIPTS = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HANGUL")
_UNSPACED_SCRIPTS = ("THAI", "LAO", "KHMER", "MYANMAR")
# Each character is replaced by its class, so no pattern has to spell out Unicode's ranges:
# a letter or digit, a mark, ideographic, unspaced, a joiner, and the suffix of C++ or C#.
_TOKEN = re.compile(r"a[am]*(?:j{1,2}a[am]*)*(?:s{1,2}(?!a))?|i[im]*|u[um]*")
_PART = re.compile(r"a[am]*")
# Translating costs by the character, and most text has long stretches of ASCII, which need none.
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f][^a-z]*")


class Memo(dict[Key, str]):
    """A function's results as a dictionary, which `map` and `str.translate` read at C speed."""

    def __init__(self, compute: Callable[[Key], str]) -> None:
        self._compute: Callable[[Key], str] = compute

    def __missing__(self, key: Key) -> str:
        value = self._compute(key)
        if len(value) <= 2 * MAX_WORD:  # Longer stretches of text do not come again.
            if len(self) >= _MAX_REMEMBERED:
                self.clear()
            self[key] = value
        return value


def _without_accent(code: int) -> str:
    """Marks go where writers leave them out at will, and stay where they spell the word."""
    character = chr(code)
    if character in _PLAIN_LETTERS:
        return _PLAIN_LETTERS[character]
    if character.isdecimal():
        return str(int(character))
    if 0x300 <= code <= 0x36F or unicodedata.name(character, "").startswith(_ACCENTED_SCRIPTS):
        parts = unicodedata.normalize("NFD", character)
        return "".join(_PLAIN_LETTERS.get(p, p) for p in parts if not unicodedata.combining(p))
    return character


def _class_of(code: int) -> str:
    character = chr(code)
    category = unicodedata.category(character)[0]
    if category == "M":
        return "m"
    if category in "LN":
        name = unicodedata.name(character, "")
        if name.startswith(_IDEOGRAPHIC_SCRIPTS):
            return "i"
        return "u" if name.startswith(_UNSPACED_SCRIPTS) else "a"
    return "j" if character in "-_./:@" else "s" if character in "+#" else " "


_FOLDED = Memo(_without_accent)
_CLASSES = Memo(_class_of)


def fold(text: str) -> str:
    """One spelling for all cases, accents, widths and Unicode normal forms of a text."""
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKC", text).casefold()
    return _BEYOND_ASCII.sub(lambda run: run[0].translate(_FOLDED), text)


def tokens(folded: str) -> Iterator[tuple[TokenKind, str]]:
    """The tokens of folded text. A compound such as `ops-2207` follows its own words."""
    classes = folded.translate(_CLASSES)
    for match in _TOKEN.finditer(classes):
        start, end = match.span()
        if classes[start] != "a":
            yield "ideographs" if classes[start] == "i" else "letters", folded[start:end]
            continue
        for part in _PART.finditer(classes, start, end):
            yield "word", folded[part.start() : part.end()][:MAX_WORD]
        if "j" in match[0] or "s" in match[0]:
            yield "compound", folded[start:end][:MAX_WORD]


def characters(run: str) -> list[str]:
    """A run's characters, each with the marks that belong to it."""
    classes = run.translate(_CLASSES)
    if "m" not in classes:
        return list(run)
    return [run[match.start() : match.end()] for match in re.finditer(".m*", classes)]
