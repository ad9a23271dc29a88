"""Untrusted text as HTML. Every tag is written here; no markup in the text is passed on."""

import html
import re
from functools import cache
from typing import Any

import pygments
import pyromark
from pygments.formatters.html import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

_MAX_HIGHLIGHTED = 20_000
_MAX_HIGHLIGHTED_LINE = 500  # some lexers take quadratic time on a long line
_MAX_NESTING = 40
_OPTIONS = (
    pyromark.Options.ENABLE_TABLES
    | pyromark.Options.ENABLE_STRIKETHROUGH
    | pyromark.Options.ENABLE_TASKLISTS
)
_TAGS = {
    "Paragraph": "p",
    "BlockQuote": "blockquote",
    "Item": "li",
    "Emphasis": "em",
    "Strong": "strong",
    "Strikethrough": "del",
}
_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\))")
# Controls, lone surrogates, and the overrides that make text read in another order than it has.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\u202d\u202e]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", _TERMINAL_CODES.sub("", text))


def escape(text: str) -> str:
    return html.escape(printable(text))


def code_block(code: str, language: str = "") -> str:
    code = printable(code).removesuffix("\n")
    lexer = _lexer(language.lower()) if language and len(code) <= _MAX_HIGHLIGHTED else None
    if lexer is None or max(map(len, code.split("\n"))) > _MAX_HIGHLIGHTED_LINE:
        return f"<pre><code>{html.escape(code)}</code></pre>"
    return f"<pre><code>{pygments.highlight(code, lexer, _formatter())}</code></pre>"


def diff_block(diff: str) -> str:
    kinds = {"+": "added", "-": "removed", "@": "hunk"}
    lines = (
        f'<span class="{kinds.get(line[:1], "same")}">{line}\n</span>'
        for line in escape(diff).replace("\r\n", "\n").removesuffix("\n").split("\n")
    )
    return f'<pre class="diff">{"".join(lines)}</pre>'


def markdown(text: str) -> str:
    """HTML in the text is shown as text, and an image as a link to it."""
    renderer = _Markdown()
    for event in pyromark.events(printable(text), options=_OPTIONS):
        renderer.feed(*_variant(event))
    return f'<div class="markdown">{"".join(renderer.parts)}</div>'


class _Markdown:
    def __init__(self) -> None:
        self.parts: list[str] = []
        self._closers: list[str] = []
        self._code: list[str] | None = None
        self._language = ""
        self._alignments: tuple[str, ...] = ()
        self._column = 0
        self._cell = "td"

    def feed(self, kind: str, value: Any) -> None:
        match kind:
            case "Start":
                opening, closing = self._tags(*_variant(value))
                flat = len(self._closers) >= _MAX_NESTING
                self.parts.append("" if flat else opening)
                self._closers.append("" if flat else closing)
            case "End":
                if self._code is not None:
                    self.parts.append(code_block("".join(self._code), self._language))
                    self._code = None
                self.parts.append(self._closers.pop())
            case "Text" | "Html" if self._code is not None:
                self._code.append(value)
            case "Code":
                self.parts.append(f"<code>{escape(value)}</code>")
            case "TaskListMarker":
                self.parts.append("☑ " if value else "☐ ")
            case "SoftBreak" | "HardBreak":
                self.parts.append("<br>")
            case "Rule":
                self.parts.append("<hr>")
            case _:
                self.parts.append(escape(str(value)))

    def _tags(self, kind: str, value: Any) -> tuple[str, str]:
        match kind:
            case "Heading":
                level = min(int(value["level"][1]) + 1, 6)  # the page's title is the only h1
                return f"<h{level}>", f"</h{level}>"
            case "List":
                return ("<ul>", "</ul>") if value is None else (f'<ol start="{value:d}">', "</ol>")
            case "Link" | "Image":
                return _link(value["dest_url"], value["link_type"], is_image=kind == "Image")
            case "CodeBlock" | "HtmlBlock":
                info = value["Fenced"] if isinstance(value, dict) else ""
                self._code, self._language = [], next(iter(info.split()), "")
            case "Table":
                self._alignments = value
                return '<div class="table"><table>', "</table></div>"
            case "TableHead" | "TableRow":
                self._column, self._cell = 0, "th" if kind == "TableHead" else "td"
                return "<tr>", "</tr>"
            case "TableCell":
                alignment = self._alignments[self._column].lower()
                self._column += 1
                return f'<{self._cell} class="{alignment}">', f"</{self._cell}>"
        return (f"<{_TAGS[kind]}>", f"</{_TAGS[kind]}>") if kind in _TAGS else ("", "")


def _link(url: str, link_type: object, *, is_image: bool) -> tuple[str, str]:
    prefix = "image: " if is_image else ""
    url = f"mailto:{url}" if link_type == "Email" else url
    if re.match(r"(?i)https?://|mailto:", url):
        return f'<a href="{escape(url)}" rel="noreferrer nofollow">{prefix}', "</a>"
    return f'<span class="inert" title="{escape(url[:200])}">{prefix}', "</span>"


def _variant(value: Any) -> tuple[str, Any]:
    """pyromark spells an enum's variant as its name, or as `{name: content}`."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


@cache
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None


@cache
def _formatter() -> "HtmlFormatter[str]":
    return HtmlFormatter(nowrap=True)
