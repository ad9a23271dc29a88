"""The one reading of a path that a model wrote, shared by claims, tools and confinement."""

import os
from pathlib import Path


def resolve_path(written: str, cwd: Path) -> Path:
    """The absolute path that `written` names. Symbolic links are not followed.

    Understands `~`, `file://` URLs and the `@` of a file mention. Raises `ValueError` for text
    that names no local path.
    """
    path = _without_mention(written, cwd)
    if path[:7].lower() == "file://":
        path = _from_url(path)
    if not path.strip():
        raise ValueError("The path is empty.")
    if "\0" in path:
        raise ValueError("The path holds a NUL character.")
    absolute = os.path.abspath(os.path.join(cwd, os.path.expanduser(path)))
    # POSIX lets exactly two leading slashes survive, though they name the same root as one.
    return Path(absolute[1:] if absolute.startswith("//") else absolute)


def _without_mention(written: str, cwd: Path) -> str:
    """`@notes.md` means `notes.md`, but `@types/node` is left alone where `@types` exists."""
    if written.startswith("@") and not os.path.lexists(cwd / written.partition("/")[0]):
        return written[1:]
    return written


def _from_url(url: str) -> str:
    from urllib.request import url2pathname

    host, slash, path = url[7:].partition("/")
    if host.lower() not in ("", "localhost"):
        raise ValueError(f"{url} names a file on another machine.")
    return url2pathname(slash + path.lstrip("/"))
