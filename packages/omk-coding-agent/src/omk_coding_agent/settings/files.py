"""Reading configuration files, with errors that name the file and the key."""

import json
import re
from pathlib import Path
from typing import TypeVar

import msgspec

from omk_agent_core.records import JsonObject
from omk_coding_agent.storage import FileLock, write_atomic

T = TypeVar("T")

MAX_FILE_BYTES = 16 * 2**20
_STRING = r'("(?:\\.|[^"\\])*")'


class ConfigError(Exception):
    """The user can mend this; the message says what and where."""


class UsageError(ConfigError):
    """The mistake is in the options given, not in a file."""


def read_text(path: Path) -> str | None:
    """The text of a file that a person edits, or None if there is no such file."""
    try:
        if not path.is_file():
            return None
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ConfigError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MiB.")
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from None
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None


def read_json(path: Path) -> JsonObject:
    """A missing or blank file is an empty object. `//` comments and trailing commas are allowed."""
    text = read_text(path)
    if not text or text.isspace():
        return {}
    for extra in (r"//[^\n]*", r",(?=\s*[}\]])"):
        text = re.sub(f"{_STRING}|{extra}", r"\1", text)
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise ConfigError(f"{path} must hold a JSON object.")
    return value


def convert(value: object, shape: type[T], source: object) -> T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{source}: {str(error).replace('$.', '')}.") from None


def merge(base: JsonObject, over: JsonObject) -> JsonObject:
    """Objects merge at every depth; lists and scalars replace."""
    merged = dict(base)
    for key, value in over.items():
        below = merged.get(key)
        both_objects = isinstance(below, dict) and isinstance(value, dict)
        merged[key] = merge(merged[key], value) if both_objects else value
    return merged


def update_json(path: Path, change: JsonObject) -> None:
    """Merge `change` into the file; None removes a top-level key. Other keys stay, also those
    that another process has just written."""
    with FileLock(path.with_name(f"{path.name}.lock")):
        merged = merge(read_json(path), change)
        updated = {key: value for key, value in merged.items() if change.get(key, "") is not None}
        write_atomic(path, json.dumps(updated, indent=2).encode() + b"\n")
