"""What a user hands to `source add`: files, folders, and URLs to record or to fetch."""

import io
import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from okf_harness_core.config import Config
from okf_harness_core.errors import OkfError
from okf_harness_core.records import Notice, Record
from okf_harness_core.sources.credentials import without_credentials
from okf_harness_core.sources.folders import files_in
from okf_harness_core.sources.names import mime_type, slug, split_extension


class FetchLimits(Record, frozen=True):
    """For one URL with its redirects. `bytes` counts the body once it is decompressed."""

    bytes: int = 100 << 20
    seconds: float = 60
    redirects: int = 10


class Input(Record, frozen=True):
    original: str
    title: str
    slug: str
    extension: str
    mime: str
    file: Path | None = None
    """None for a URL that is not fetched."""
    size: int = 0
    fetched_from: str | None = None
    folder: str | None = None
    """Where it lies in a folder that was added: "" at the top, and None if it was named."""
    request: str = ""
    """A URL as it is sent, with the tokens that `original` leaves out."""

    def open(self, added_at: str) -> BinaryIO:
        """The bytes to store."""
        if self.file:
            return self.file.open("rb")
        pointer = f"# URL Source\n\nURL: {self.original}\nRegistered at: {added_at}\n"
        return io.BytesIO(pointer.encode())


def identify(
    config: Config,
    locations: Sequence[str | os.PathLike[str]],
    warnings: list[Notice],
    *,
    folders: bool,
) -> list[Input]:
    """Every location is looked at before anything is fetched or stored."""
    if not locations or any(isinstance(text, str) and not text.strip() for text in locations):
        raise OkfError(
            "SOURCE_INPUT_REQUIRED",
            "Nothing to register was named.",
            hint="Give files, folders or URLs: okfh source add <path-or-url>...",
        )
    items = []
    for location in locations:
        if isinstance(location, str) and location.lstrip().lower().startswith(("http:", "https:")):
            items.append(_url(location, warnings))
        elif folders and os.path.isdir(location):
            for path in files_in(config, Path(location), warnings):
                within = _printable("/".join(path.relative_to(location).parts[:-1]))
                items.append(replace(_file(path), folder=within))
        else:
            items.append(_file(Path(location)))
    return items


def _url(text: str, warnings: list[Notice]) -> Input:
    from ada_url import URL

    try:
        url = URL(text)
    except ValueError:
        # The text is not repeated, since it may hold a password.
        raise OkfError("SOURCE_INPUT_NOT_FOUND", "That is not a valid http(s) URL.") from None
    if url.username or url.password:
        message = "The user name and password in the URL were neither stored nor sent."
        warnings.append(Notice("URL_CREDENTIALS_REMOVED", message))
    url.username = url.password = ""
    stored = URL(without_credentials(url.href, warnings))
    parts = [stored.hostname, *filter(None, stored.pathname.split("/"))]
    name = slug("-".join(parts))
    return Input(stored.href, parts[-1], name, ".url.md", "text/markdown", request=url.href)


def _file(path: Path) -> Input:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise OkfError(
            "SOURCE_INPUT_NOT_FOUND",
            f"There is no file at {os.path.abspath(path)}.",
            hint="Check the path. A URL must start with http:// or https://.",
        ) from None
    name = _printable(path.name)
    if not stat.S_ISREG(status.st_mode):
        raise OkfError("SOURCE_INPUT_UNSUPPORTED", f"{path} is not a regular file.")
    if not name.strip():
        raise OkfError("SOURCE_INPUT_UNSUPPORTED", "The file's name is blank; rename it first.")
    stem, extension = split_extension(name)
    return Input(name, stem, slug(stem), extension, mime_type(extension), path, status.st_size)


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")
