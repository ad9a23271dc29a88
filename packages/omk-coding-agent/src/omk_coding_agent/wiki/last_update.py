"""`.last-update.json`: whether the generation of a repository wiki finished."""

import hashlib
import os
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec

from omk_agent_core.records import Record
from omk_coding_agent.storage import encode_json
from omk_coding_agent.wiki import LAST_UPDATE
from omk_coding_agent.workspace.disk import replace_file

T = TypeVar("T")

MANUAL_REVIEW = ".manual-review.json"


class LastUpdate(Record, frozen=True):
    status: Literal["complete", "interrupted"]
    git_head: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{7,64}$")] | None = None
    command: Literal["build", "update"] | None = None


class _ManualReview(Record, frozen=True):
    corpus_digest: str


def read_last_update(root: Path) -> LastUpdate | None:
    return _read(root / LAST_UPDATE, LastUpdate)


def write_last_update(root: Path, record: LastUpdate) -> None:
    replace_file(root / LAST_UPDATE, encode_json(record) + b"\n")


def why_unfinished(root: Path) -> str | None:
    last = read_last_update(root)
    if last is None:
        return f"{root.name}/{LAST_UPDATE} is missing or not valid. Run omk wiki build."
    review = _read(root / MANUAL_REVIEW, _ManualReview)
    if last.status == "complete" or (review and review.corpus_digest == corpus_digest(root)):
        return None
    command = f"omk wiki {last.command or 'build'}"
    return f"{command} did not finish, so no page is trusted. Run it again."


def corpus_digest(root: Path) -> str:
    digest = hashlib.sha256()
    pages = (path for path in root.rglob("*.md") if path.is_file())
    for name, path in sorted((os.fsencode(p.relative_to(root.parent)), p) for p in pages):
        content = path.read_bytes().replace(b"\r\n", b"\n")
        digest.update(b"%d:%s%d:%s" % (len(name), name, len(content), content))
    return f"sha256:{digest.hexdigest()}"


def _read(path: Path, shape: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=shape)
    except (OSError, ValueError):
        return None
