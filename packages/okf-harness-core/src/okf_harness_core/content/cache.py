"""Results that are slow to work out. Losing one, or failing to store it, costs only time."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from okf_harness_core.errors import OkfError
from okf_harness_core.files import CACHE_DIR, inside, replace
from okf_harness_core.version import VERSION

T = TypeVar("T")

_FOLDER = f"{CACHE_DIR}/content/{VERSION}"


def recall(root: Path, name: str, shape: type[T]) -> T | None:
    try:
        return msgspec.msgpack.decode((root / _FOLDER / name).read_bytes(), type=shape)
    except (OSError, ValueError):
        return None


def remember(root: Path, name: str, value: object) -> None:
    """Readers call this without the write lock, so each has a temporary file of its own."""
    with suppress(OSError, OkfError):
        folder = inside(root, _FOLDER)
        folder.mkdir(parents=True, exist_ok=True)
        temporary = folder / f".{os.urandom(8).hex()}"
        try:
            temporary.write_bytes(msgspec.msgpack.encode(value))
            replace(temporary, folder / name)
        finally:
            temporary.unlink(missing_ok=True)
