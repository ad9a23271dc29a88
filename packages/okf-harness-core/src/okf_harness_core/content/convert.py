"""From a file's bytes to text. PDF, Word and HTML need the `convert` extra."""

import codecs
import io
import re
import threading
from collections.abc import Callable
from email.message import Message
from typing import Literal, TypeAlias

from okf_harness_core.errors import OkfError
from okf_harness_core.records import Record

Format: TypeAlias = Literal["pdf", "word", "html", "markdown", "text"]

MAX_BYTES = 128 << 20
"""The largest file, and the most markup inside a Word file, that is turned into text."""
PAGE_MARK = re.compile(r"^<!-- page \d+ -->$", re.MULTILINE)

_BY_EXTENSION: dict[str, Format] = {
    ".pdf": "pdf",
    ".docx": "word",
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".md", ".markdown"), "markdown"),
}
_PDFIUM = threading.Lock()  # PDFium must not be entered by two threads at once.


class Converted(Record, frozen=True):
    """A file's text or, in `lack`, why it has none: words that follow the file's name."""

    format: Format
    text: str = ""
    lack: str | None = None
    blank_pages: tuple[int, ...] = ()


def format_of(extension: str) -> Format:
    return _BY_EXTENSION.get(extension.lower(), "text")


def convert(data: bytes, format: Format, mime: str | None) -> Converted:
    """`mime` may give a character set. Raises `CONVERTER_MISSING`, but never for bad content."""
    if data.startswith(b"%PDF-"):
        format = "pdf"
    converters: dict[Format, Callable[[], Converted]] = {
        "pdf": lambda: _pdf(data),
        "word": lambda: Converted("word", _markdown(_word_as_html(data))),
        "html": lambda: Converted("html", _markdown(_decoded_html(data, mime))),
    }
    try:
        found = converters[format]() if format in converters else _plain(data, format, mime)
    except ImportError as error:
        raise OkfError(
            "CONVERTER_MISSING",
            f"Reading PDF, Word and HTML needs {error.name}, which is not installed.",
            hint="Install okfh again with its convert extra, as its README says.",
        ) from None
    except Exception as error:  # Each parser has errors of its own for a damaged or locked file.
        return Converted(format, lack=f"cannot be read as {format}: {str(error).rstrip('.')}")
    return found if found.lack or found.text.strip() else Converted(format, lack="holds no text")


def _plain(data: bytes, format: Format, mime: str | None) -> Converted:
    header = Message()
    header["Content-Type"] = mime or ""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_wide else header.get_content_charset("utf-8"))
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        return Converted(format, lack="is not a PDF, a .docx file, HTML or Unicode text")
    return Converted(format, _with_newlines(text.removeprefix("\ufeff")))


def _pdf(data: bytes) -> Converted:
    import pypdfium2  # type: ignore[import-untyped]

    texts = []
    with _PDFIUM, pypdfium2.PdfDocument(data) as document:
        for page in document:
            # U+0002 stands for a hyphen that broke a word at the end of a line.
            texts.append(page.get_textpage().get_text_bounded().replace("\x02", "").strip())
            page.close()
    if not any(texts):
        return Converted("pdf", lack="has no text layer, so it is probably a scan")
    text = "\n\n".join(f"<!-- page {n} -->\n{text}" for n, text in enumerate(texts, 1))
    blank = tuple(number for number, text in enumerate(texts, 1) if not text)
    return Converted("pdf", _with_newlines(text) + "\n", blank_pages=blank)


def _word_as_html(data: bytes) -> str:
    import zipfile

    import mammoth  # type: ignore[import-untyped]

    members = zipfile.ZipFile(io.BytesIO(data)).infolist()
    if sum(m.file_size for m in members if "/media/" not in m.filename) > MAX_BYTES:
        raise ValueError(f"it unpacks to more than {MAX_BYTES >> 20} MiB")
    return str(mammoth.convert_to_html(io.BytesIO(data), convert_image=lambda _: []).value)


def _decoded_html(data: bytes, mime: str | None) -> str:
    from w3lib.encoding import html_to_unicode

    return html_to_unicode(mime, data)[1]


def _markdown(html: str) -> str:
    """All that a reader sees, without addresses: they often differ from one visit to the next."""
    import html_to_markdown

    options = html_to_markdown.ConversionOptions(
        extract_metadata=False,
        skip_images=True,
        strip_tags=["a"],
        compact_tables=True,
        sup_symbol="^",
        expand_abbreviations=False,
        include_blockquote_citations=False,
        preprocessing=html_to_markdown.PreprocessingOptions(enabled=False),
    )
    result = html_to_markdown.convert(html, options)
    if any(w.kind == html_to_markdown.WarningKind.DEPTH_LIMIT_EXCEEDED for w in result.warnings):
        raise ValueError("its elements are nested too deeply")
    return result.content or ""


def _with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
