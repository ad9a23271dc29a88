"""What a user hands to `source add`: a local file, or a URL that is recorded but not fetched."""

import io
import os
import stat
from pathlib import Path
from typing import BinaryIO

from okf_harness_core.errors import OkfError
from okf_harness_core.records import Record
from okf_harness_core.sources.names import mime_type, slug, split_extension


class Input(Record, frozen=True):
    original: str
    title: str
    slug: str
    extension: str
    mime: str
    file: Path | None = None
    """None for a URL."""
    had_credentials: bool = False

    def open(self, added_at: str) -> BinaryIO:
        """The bytes to store."""
        if self.file:
            return self.file.open("rb")
        pointer = f"# URL Source\n\nURL: {self.original}\nRegistered at: {added_at}\n"
        return io.BytesIO(pointer.encode())


def identify(location: str | os.PathLike[str]) -> Input:
    if isinstance(location, str):
        if not location.strip():
            raise OkfError(
                "SOURCE_INPUT_REQUIRED",
                "Nothing to register was named.",
                hint="Give a file or a URL: okfh source add <path-or-url>",
            )
        if location.lstrip().lower().startswith(("http:", "https:")):
            return _url(location)
    return _file(Path(location))


def _url(text: str) -> Input:
    from ada_url import URL

    try:
        url = URL(text)
    except ValueError:
        # The text is not repeated, since it may hold a password.
        raise OkfError("SOURCE_INPUT_NOT_FOUND", "That is not a valid http(s) URL.") from None
    had_credentials = bool(url.username or url.password)
    url.username = url.password = ""
    parts = [url.hostname, *filter(None, url.pathname.split("/"))]
    return Input(
        url.href,
        parts[-1],
        slug("-".join(parts)),
        ".url.md",
        "text/markdown",
        None,
        had_credentials,
    )


def _file(path: Path) -> Input:
    try:
        mode = path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise OkfError(
            "SOURCE_INPUT_NOT_FOUND",
            f"There is no file at {os.path.abspath(path)}.",
            hint="Check the path. A URL must start with http:// or https://.",
        ) from None
    name = os.fsencode(path.name).decode(errors="replace")
    if not stat.S_ISREG(mode):
        raise OkfError("SOURCE_INPUT_UNSUPPORTED", f"{path} is not a regular file.")
    if not name.strip():
        raise OkfError("SOURCE_INPUT_UNSUPPORTED", "The file's name is blank; rename it first.")
    stem, extension = split_extension(name)
    return Input(name, stem, slug(stem), extension, mime_type(extension), path)
