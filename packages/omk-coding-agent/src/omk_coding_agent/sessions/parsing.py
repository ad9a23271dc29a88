"""From the bytes of a session file to its tree, keeping whatever is intact."""

import re
from functools import cache
from pathlib import Path
from typing import Literal, get_args

import msgspec

from omk_agent_core.messages import Cost, StopReason, Usage
from omk_agent_core.records import JsonObject, Record, to_wire
from omk_coding_agent.sessions.entries import (
    VERSION,
    Entry,
    Header,
    KnownEntry,
    SessionError,
    UnknownEntry,
)
from omk_coding_agent.sessions.tree import SessionTree
from omk_coding_agent.storage import decode_object, encode_json, read_bytes, split_lines

_BLOCK_TYPES = {
    "user": ("text", "image"),
    "toolResult": ("text", "image"),
    "custom": ("text", "image"),
    "assistant": ("text", "thinking", "toolCall"),
}
_REQUIRED: dict[str, JsonObject] = {
    "user": {"content": ""},
    "toolResult": {"content": [], "toolName": "", "isError": False},
    "assistant": {"content": [], "api": "", "provider": "", "model": ""},
}


class HeaderError(SessionError):
    def __init__(self, message: str, code: Literal["invalid_header", "unsupported_version"]):
        super().__init__(message)
        self.code = code


class Damage(Record, frozen=True):
    code: Literal["invalid_jsonl", "invalid_entry", "duplicate_id", "missing_parent", "cycle"]
    line: int
    id: str | None = None

    def __str__(self) -> str:
        what = {
            "invalid_jsonl": "is damaged and was skipped",
            "invalid_entry": "is a message that cannot be read, and is not sent to the model",
            "duplicate_id": f"repeats the id {self.id} and was skipped",
            "missing_parent": "has lost its parent and now follows an earlier entry",
            "cycle": "names a parent that does not precede it and now follows an earlier entry",
        }
        return f"line {self.line} {what[self.code]}"


class ParsedFile(Record, frozen=True):
    tree: SessionTree
    damage: list[Damage]
    torn_tail: bytes
    migrated: bytes | None
    """The whole file in the current version, if it is in an older one."""


def parse_header(line: bytes, path: Path) -> Header:
    data = decode_object(line) or {}
    version = data.get("version")
    if data.get("type") == "session" and isinstance(version, int) and version > VERSION:
        raise HeaderError(
            f"{path} is a version {version} session; this omk reads versions 1 to {VERSION}.",
            "unsupported_version",
        )
    try:
        if data.get("type") == "session":
            return msgspec.convert(data, Header)
    except msgspec.ValidationError:
        pass
    raise HeaderError(
        f"{path} is not a session file: its first line is not a session header.", "invalid_header"
    )


def parse_file(data: bytes, path: Path) -> ParsedFile:
    lines, torn_tail = split_lines(data)
    header = parse_header(lines[0] if lines else b"", path)
    migrated = None
    if header.version < VERSION:
        lines = _migrate(lines, header.version)
        migrated = b"\n".join([*lines, torn_tail])
        header = msgspec.structs.replace(header, version=VERSION)
    tree = SessionTree(header, path)
    return ParsedFile(tree, _grow(tree, lines), torn_tail, migrated)


def read_session(path: Path) -> SessionTree:
    """The session as it is now, without taking its lock or changing its file."""
    return parse_file(read_bytes(path), path).tree


@cache
def _decoder() -> msgspec.json.Decoder[Entry]:
    return msgspec.json.Decoder(KnownEntry)


def _grow(tree: SessionTree, lines: list[bytes]) -> list[Damage]:
    """Add each line's entry. A parent always precedes its child, so the result has no cycle."""
    decode, entries = _decoder().decode, tree.entries
    damage: list[Damage] = []
    lost_parents: dict[str, str | None] = {}
    orphans: list[tuple[int, str, str]] = []
    for number, line in enumerate(lines[1:], 2):
        entry: Entry | None
        try:
            entry = decode(line)
        except (ValueError, RecursionError):
            if not line.strip():
                continue
            entry = _decode_leniently(line)
            if isinstance(entry, UnknownEntry) and _role(entry.data) in _REQUIRED:
                damage.append(Damage("invalid_entry", number, entry.id))
        if entry is None or not entry.id:
            damage.append(Damage("invalid_jsonl", number))
            lost_parents.update(_salvage_link(line))
        elif entry.id in entries:
            damage.append(Damage("duplicate_id", number, entry.id))
        elif entry.parent_id is None or entry.parent_id in entries:
            tree.add(entry, line)
        else:
            orphans.append((number, entry.id, entry.parent_id))
            tree.successors.setdefault(entry.parent_id, entry.id)
            parent_id = lost_parents.get(entry.parent_id, "")
            if parent_id is not None and parent_id not in entries:
                parent_id = tree.leaf_id
            line = encode_json((decode_object(line) or {}) | {"parentId": parent_id})
            tree.add(msgspec.structs.replace(entry, parent_id=parent_id), line)
    for number, entry_id, parent in orphans:
        damage.append(Damage("cycle" if parent in entries else "missing_parent", number, entry_id))
    return sorted(damage, key=lambda found: found.line)


def _salvage_link(line: bytes) -> dict[str, str | None]:
    """The place in the tree of a damaged line, if that part of it is still legible."""
    link = re.search(rb'"id": ?"([\w-]+)", ?"parentId": ?(?:null|"([\w-]+)")', line)
    return {link[1].decode(): link[2].decode() if link[2] else None} if link else {}


def _decode_leniently(line: bytes) -> Entry | None:
    data = decode_object(line)
    if data is None or not isinstance(data.get("id"), str):
        return None
    known = {key: value for key, value in data.items() if value is not None}
    if _role(data) in _BLOCK_TYPES:
        known["message"] = _understood_part(data["message"])
    try:
        entry: Entry = msgspec.convert(known, KnownEntry, strict=False)
    except msgspec.ValidationError:
        parent_id = data.get("parentId")
        return UnknownEntry(
            id=data["id"],
            parent_id=None if parent_id is None else str(parent_id),
            timestamp=str(data.get("timestamp", "")),
            data=data,
        )
    return entry


def _role(data: JsonObject) -> str | None:
    message = data.get("message")
    is_message = data.get("type") == "message" and isinstance(message, dict)
    return str(data["message"].get("role")) if is_message else None


def _understood_part(stored: JsonObject) -> JsonObject:
    """A message without the blocks that we do not know, and with what it lacks filled in."""
    role = stored["role"]
    message = _REQUIRED.get(role, {}) | _without_nulls(stored)
    content = message.get("content")
    if isinstance(content, list):
        message["content"] = [
            _without_nulls(block)
            for block in content
            if isinstance(block, dict) and block.get("type") in _BLOCK_TYPES[role]
        ]
    elif role in ("assistant", "toolResult"):
        message["content"] = [{"type": "text", "text": content}]
    if role == "assistant":
        message["usage"] = _understood_usage(message.get("usage"))
        if message.get("stopReason") not in get_args(StopReason):
            message["stopReason"] = "stop"
    if not isinstance(message.get("timestamp"), int):
        message["timestamp"] = 0
    return message


def _understood_usage(stored: object) -> JsonObject:
    """A reply is worth keeping even if its figures are not."""
    try:
        return to_wire(msgspec.convert(stored, Usage, strict=False))
    except msgspec.ValidationError:
        return to_wire(Usage(cost=Cost(unknown=True), unknown=True))


def _without_nulls(data: JsonObject) -> JsonObject:
    return {key: value for key, value in data.items() if value is not None}


def _migrate(lines: list[bytes], version: int) -> list[bytes]:
    """Version 1 was a list with no ids; version 2 called the `custom` role `hookMessage`."""
    migrated = []
    position, parent_id = 0, None
    for line in lines:
        data = decode_object(line)
        if data is None:
            migrated.append(line)
            continue
        if position == 0:
            data["version"] = VERSION
        elif version < 2:
            data["id"], data["parentId"] = f"{position:08x}", parent_id
            parent_id = data["id"]
            if isinstance(data.get("firstKeptEntryIndex"), int):
                data["firstKeptEntryId"] = f"{data.pop('firstKeptEntryIndex'):08x}"
        if _role(data) == "hookMessage":
            data["message"]["role"] = "custom"
        migrated.append(encode_json(data))
        position += 1
    return migrated
