"""The text of a registered source, from bytes that are still the registered ones."""

import hashlib
import posixpath
from pathlib import Path

from okf_harness_core.content.cache import recall, remember
from okf_harness_core.content.convert import MAX_BYTES, Converted, convert, format_of
from okf_harness_core.errors import OkfError
from okf_harness_core.manifest import Source


def text_of(root: Path, source: Source) -> Converted:
    """Raises for a copy that is missing or altered, and for a missing converter."""
    format = format_of(posixpath.splitext(source.path)[1])
    if source.is_pointer:
        return Converted(format, lack="is only an address; add it with --fetch to store the page")
    path = root / source.path
    if not path.is_file():
        raise _damaged("SOURCE_MISSING", source, "is gone")
    if path.stat().st_size > MAX_BYTES:
        return Converted(format, lack=f"is larger than {MAX_BYTES >> 20} MiB")
    data = path.read_bytes()
    if hashlib.sha256(data).hexdigest() != source.sha256:
        raise _damaged("SOURCE_HASH_DRIFT", source, "has changed since it was registered")
    name = hashlib.sha256(f"{source.sha256} {format} {source.mime}".encode()).hexdigest()
    if known := recall(root, name, Converted):
        return known
    converted = convert(data, format, source.mime)
    if converted.format not in ("text", "markdown"):
        remember(root, name, converted)
    return converted


def _damaged(code: str, source: Source, what: str) -> OkfError:
    return OkfError(
        code,
        f"{source.path}, the copy of {source.id}, {what}.",
        hint="Adding the true original again puts the copy back.",
    )
