"""Colours code one line at a time, at a cost that does not grow with the lines before."""

from functools import lru_cache

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String, _TokenType
from pygments.util import ClassNotFound
from rich.text import Text

_STYLES = {
    Comment: "dim",
    Keyword: "magenta",
    Operator.Word: "magenta",
    String: "green",
    Number: "cyan",
    Name.Builtin: "cyan",
    Name.Function: "blue",
    Name.Class: "blue",
    Name.Decorator: "blue",
    Name.Tag: "blue",
    Generic.Inserted: "green",
    Generic.Deleted: "red",
    Generic.Subheading: "cyan",
}
_MAX_LINE = 500  # some lexers take quadratic time on a long line
_MAX_CONTEXT = 2000


class Highlighter:
    def __init__(self, language: str) -> None:
        self._lexer = _lexer(language.lower()) if language else None
        self._context = ""
        """The lines that opened a string or a comment which is still open."""

    def line(self, line: str, *, finished: bool = True) -> Text:
        if self._lexer is None or len(line) > _MAX_LINE:
            return Text(line)
        source, start = f"{self._context}{line}\n", len(self._context)
        text, place, kinds = Text(line), -start, []
        for kind, value in self._lexer.get_tokens(source):
            if place + len(value) > 0:
                kinds.append(kind)
                text.stylize(_style(kind), max(0, place), place + len(value))
            place += len(value)
        if finished:
            inside = [_is_a(kind, String) or _is_a(kind, Comment.Multiline) for kind in kinds]
            if not (inside and inside[-1]) or len(source) > _MAX_CONTEXT:
                self._context = ""
            elif not (self._context and all(inside)):
                self._context = source
        return text


@lru_cache(maxsize=64)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None


@lru_cache(maxsize=512)
def _style(kind: _TokenType) -> str:
    return next((style for family, style in _STYLES.items() if _is_a(kind, family)), "")


def _is_a(kind: _TokenType, family: _TokenType) -> bool:
    return kind[: len(family)] == family
