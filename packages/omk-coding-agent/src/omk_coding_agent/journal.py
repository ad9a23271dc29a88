"""An append-only file of JSON records, each bound to all before it by a hash.

A record is one line of canonical JSON with `seq` (from 0), `prevHash` and `hash`, the SHA-256 of
the line without its `hash` member. The chain reveals damage; it does not prove who wrote it.
"""

from hashlib import sha256
from pathlib import Path

from omk_agent_core.records import JsonObject, Record
from omk_coding_agent.storage import (
    LineFile,
    StorageError,
    WriteError,
    decode_object,
    encode_json,
    read_bytes,
    split_lines,
)

GENESIS = "0" * 64


class BrokenChainError(StorageError):
    def __init__(self, path: Path, line: int, problem: str) -> None:
        super().__init__(f"The journal {path} is damaged: line {line} {problem}.")
        self.path = path
        self.line = line


class Chain(Record, frozen=True):
    """A journal's verified content."""

    records: list[JsonObject] = []
    torn_tail: bytes = b""


def verify(data: bytes, path: Path) -> Chain:
    lines, torn_tail = split_lines(data)
    records: list[JsonObject] = []
    previous = GENESIS
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        record = decode_object(line)
        if record is None:
            raise BrokenChainError(path, number, "is not a JSON object")
        if record.get("seq") != len(records) or record.get("prevHash") != previous:
            raise BrokenChainError(path, number, "does not follow the line before it")
        # Cutting the member out is exact, where encoding again might spell a number differently.
        member = b'"hash":%b,' % encode_json(record.get("hash"))
        previous = sha256(line.removesuffix(b"\r").replace(member, b"", 1)).hexdigest()
        if record.get("hash") != previous:
            raise BrokenChainError(path, number, "does not match its hash")
        records.append(record)
    return Chain(records, torn_tail)


def read_chain(path: Path) -> Chain:
    """A missing file is an empty journal."""
    return verify(read_bytes(path), path) if path.exists() else Chain()


class Journal:
    """Goes on from `chain`, the file's content. The caller keeps other writers out.

    The file appears with its first record; a torn tail is set aside before the next one.
    """

    def __init__(self, path: Path, chain: Chain) -> None:
        self.path = path
        self._file = LineFile(path, chain.torn_tail)
        self._count = len(chain.records)
        self._last_hash: str = chain.records[-1]["hash"] if chain.records else GENESIS

    def append(self, fields: JsonObject) -> JsonObject:
        """The record as it is stored. After a `WriteError` it waits for the next write."""
        record = fields | {"seq": self._count, "prevHash": self._last_hash}
        record.pop("hash", None)
        self._last_hash = record["hash"] = sha256(encode_json(record, sort_keys=True)).hexdigest()
        self._count += 1
        self._file.append(encode_json(record, sort_keys=True))
        return record

    def sync(self) -> None:
        self._file.sync()

    def quarantine_tail(self, label: str | None = None) -> None:
        self._file.quarantine_tail(label)

    def discard(self) -> None:
        """Remove the file. The next record starts a new chain."""
        self.close()
        try:
            self.path.unlink(missing_ok=True)
        except OSError as error:
            raise WriteError(self.path, error) from error
        self._file, self._count, self._last_hash = LineFile(self.path), 0, GENESIS

    def close(self) -> None:
        self._file.close()
