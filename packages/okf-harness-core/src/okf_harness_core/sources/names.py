"""File names for registered copies that are legible in any script and legal on any disk."""

import itertools
import posixpath
import re
import unicodedata
from collections.abc import Iterator

MAX_SLUG_CHARACTERS = 80
# File systems allow 255 bytes a name; the rest is for a counter and an extension.
MAX_SLUG_BYTES = 200

_MIME_TYPES = {
    ".md": "text/markdown",
    ".markdown": "text/markdown",
    ".txt": "text/plain",
    ".pdf": "application/pdf",
    ".html": "text/html",
    ".htm": "text/html",
    ".json": "application/json",
}
_FETCHED = {
    "application/xhtml+xml": ".html",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": ".docx",
}
_EXTENSION = re.compile(r"\.[\w+~#$@-]{1,10}")
_LATIN_ACCENTS = re.compile(r"(?<=[a-zæøſ])[\u0300-\u036f]+")
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|com[0-9]|lpt[0-9]")


def slug(text: str) -> str:
    """Lower-case words joined by hyphens. Latin loses its accents; other scripts keep marks."""
    folded = _LATIN_ACCENTS.sub("", unicodedata.normalize("NFKD", text).lower())
    kept = ["-"]
    for character in folded:
        kind = unicodedata.category(character)[0]
        if kind in "LN" or (kind == "M" and kept[-1] != "-"):
            kept.append(character)
        elif kept[-1] != "-":
            kept.append("-")
    words = unicodedata.normalize("NFC", "".join(kept[1:]))[:MAX_SLUG_CHARACTERS]
    words = words.encode()[:MAX_SLUG_BYTES].decode(errors="ignore").rstrip("-")
    return f"{words}-source" if _WINDOWS_DEVICE.fullmatch(words) else words or "source"


def split_extension(name: str) -> tuple[str, str]:
    """The name's stem and its lower-case extension. `Rev. 2: final` has no extension."""
    stem, extension = posixpath.splitext(name)
    if stem.strip() and _EXTENSION.fullmatch(extension):
        return stem, extension.lower()
    return name, ""


def mime_type(extension: str) -> str:
    return _MIME_TYPES.get(extension, "application/octet-stream")


def extension_for(mime: str, name: str) -> str:
    """The extension of a fetched body: by its type or, if that says nothing, by its name."""
    import mimetypes

    kind = mime.partition(";")[0]
    named = split_extension(name)[1]
    if kind in ("", "application/octet-stream") or (kind, named) == ("text/plain", ".md"):
        return named
    own = (extension for extension, known in _MIME_TYPES.items() if known == kind)
    return _FETCHED.get(kind) or next(own, None) or mimetypes.guess_extension(kind) or named


def numbered(stem: str, extension: str) -> Iterator[str]:
    yield stem + extension
    for number in itertools.count(2):
        yield f"{stem}-{number}{extension}"


def same_on_any_disk(path: str) -> str:
    """A key that is equal for paths which some file system would take for one file."""
    return unicodedata.normalize("NFC", path).casefold()
