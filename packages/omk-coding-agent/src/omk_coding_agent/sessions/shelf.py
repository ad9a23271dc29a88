"""A mapping whose bulky values can wait on disk."""

import os
import pickle
import weakref
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from tempfile import TemporaryFile
from typing import Generic, TypeVar

V = TypeVar("V")
_SIZE_BITS = 40


class Shelf(MutableMapping[str, V], Generic[V]):
    """Its file has no name, so nobody else can write what is unpickled, and nothing is left."""

    def __init__(self, values: MutableMapping[str, V], folder: Path | None) -> None:
        self._values: dict[str, V | int] = dict(values)
        """A number holds the offset and the size of a value that was put away."""
        self._file = TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._end = 0

    def put_away(self, key: str) -> None:
        """A value that cannot be written stays in memory."""
        try:
            data = pickle.dumps(self[key])
            written = os.pwrite(self._file.fileno(), data, self._end)
        except Exception:  # a full disk, or a tool's details, which may hold anything
            return
        if written == len(data):
            self._values[key] = self._end << _SIZE_BITS | written
            self._end += written

    def __getitem__(self, key: str) -> V:
        value = self._values[key]
        if not isinstance(value, int):
            return value
        offset, size = divmod(value, 1 << _SIZE_BITS)
        loaded: V = pickle.loads(os.pread(self._file.fileno(), size, offset))
        return loaded

    def __setitem__(self, key: str, value: V) -> None:
        self._values[key] = value

    def __delitem__(self, key: str) -> None:
        del self._values[key]

    def __contains__(self, key: object) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)
