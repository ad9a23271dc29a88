"""Copying a source into the workspace and recording it in the manifest.

The copy is staged and hashed in one pass, announced in a pending file, moved into place, and
only then recorded. Whoever next finds the pending file takes back a copy that has no row.
"""

import hashlib
import os
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec

from okf_harness_core.clock import backup_folder, timestamp
from okf_harness_core.config import Config
from okf_harness_core.errors import OkfError
from okf_harness_core.files import (
    PENDING_SOURCE,
    empty_staging,
    inside,
    move_into_place,
    write_atomic,
)
from okf_harness_core.jsonl import append_row
from okf_harness_core.manifest import Source, read_manifest, registered_sources
from okf_harness_core.records import Notice, Record, Reply
from okf_harness_core.sources.inputs import Input
from okf_harness_core.sources.marker import holding_marker
from okf_harness_core.sources.names import numbered, same_on_any_disk
from okf_harness_core.sources.reconcile import require_revisable, state_revision

MAX_SOURCES_A_DAY = 9999
_CHUNK = 1 << 20


class Registration(Record, frozen=True):
    action: Literal["registered", "reused", "planned"]
    dry_run: bool
    source: Source
    restored: bool = False
    """The source was known, but its stored copy was missing or altered and is put back."""
    revises: str | None = None


def register(
    config: Config, item: Input, revises: str | None, dry_run: bool
) -> Reply[Registration]:
    """Needs the write lock, unless it is a dry run."""
    if dry_run:
        return _register(config, item, revises, staged=None)
    if not (config.root / config.manifest).exists():
        registered_sources(config)  # Raises, before the marker looks for the manifest's folder.
    with holding_marker(config):
        staged = empty_staging(config.root) / "source"
        try:
            return _register(config, item, revises, staged)
        finally:
            staged.unlink(missing_ok=True)
            undo_unrecorded_copy(config)


def undo_unrecorded_copy(config: Config) -> None:
    """Take back the copy of a registration that ended before its row. Needs the write lock."""
    pending = config.root / PENDING_SOURCE
    if not pending.exists():
        return
    manifest = read_manifest(config)
    with suppress(msgspec.DecodeError):
        source = msgspec.json.decode(pending.read_bytes(), type=Source)
        copy = inside(config.root, source.path)
        if (
            not manifest.issues
            and all(other.path != source.path for other in manifest.sources.values())
            and copy.is_relative_to(inside(config.root, config.raw_sources))
            and _stored_digest(copy) == source.sha256
        ):
            copy.unlink()
    pending.unlink()


def _register(
    config: Config, item: Input, revises: str | None, staged: Path | None
) -> Reply[Registration]:
    sources = registered_sources(config)
    known = None if item.file else _find(sources, "url", "original", item.original)
    added_at = known.added_at if known else timestamp()
    with item.open(added_at) as content:
        digest = _digest(content, copy_to=staged)
    if item.file:
        known = _find(sources, "file", "sha256", digest)
    source = known or _new_source(config, sources, item, digest, added_at)
    if revises is not None:
        require_revisable(config, sources, revises, source.id)

    warnings = []
    if item.had_credentials:
        message = "The user name and password in the URL were not stored."
        warnings.append(Notice("URL_CREDENTIALS_REMOVED", message))
    stored = inside(config.root, source.path)
    restored = known is not None and _stored_digest(stored) != known.sha256 == digest
    if restored:
        warnings.append(_put_back(config, source, staged))
    elif staged and not known:
        manifest = inside(config.root, config.manifest)
        write_atomic(config.root / PENDING_SOURCE, msgspec.json.encode(source))
        move_into_place(staged, stored)
        append_row(manifest, source)
        (config.root / PENDING_SOURCE).unlink()
    if staged and revises is not None:
        state_revision(config, revises, source.id)
    registration = Registration(
        action="reused" if known else "registered" if staged else "planned",
        dry_run=staged is None,
        source=source,
        restored=restored,
        revises=revises,
    )
    return Reply(registration, warnings)


def _find(sources: Mapping[str, Source], kind: str, key: str, value: str) -> Source | None:
    matches = (s for s in sources.values() if s.kind == kind and getattr(s, key) == value)
    return next(matches, None)


def _new_source(
    config: Config, sources: Mapping[str, Source], item: Input, digest: str, added_at: str
) -> Source:
    year, month, day = added_at[:10].split("-")
    prefix = f"src_{year}{month}{day}_"
    number = 1 + max((int(known[-4:]) for known in sources if known.startswith(prefix)), default=0)
    if number > MAX_SOURCES_A_DAY:
        raise OkfError(
            "SOURCE_REGISTRATION_FAILED",
            f"Today's last source ID, {prefix}{MAX_SOURCES_A_DAY}, is taken.",
            hint="Numbering starts again at midnight UTC.",
        )
    folder = f"{config.raw_sources}/{year}/{month}"
    taken = {same_on_any_disk(source.path) for source in sources.values()}
    with suppress(FileNotFoundError):
        taken.update(same_on_any_disk(f"{folder}/{n}") for n in os.listdir(config.root / folder))
    paths = numbered(f"{folder}/{item.slug}", item.extension)
    return Source(
        id=f"{prefix}{number:04}",
        kind="file" if item.file else "url",
        original=item.original,
        path=next(path for path in paths if same_on_any_disk(path) not in taken),
        sha256=digest,
        added_at=added_at,
        mime=item.mime,
        title=item.title,
    )


def _put_back(config: Config, source: Source, staged: Path | None) -> Notice:
    stored = inside(config.root, source.path)
    message = f"The stored copy of {source.id} {'is' if staged else 'would be'} put back."
    if staged:
        if stored.exists():
            backup = f"{backup_folder('sources')}/{source.path}"
            move_into_place(stored, inside(config.root, backup))
            message += f" The altered file is now {backup}."
        move_into_place(staged, stored)
    return Notice("SOURCE_COPY_RESTORED", message, source.path)


def _stored_digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as content:
        return _digest(content, copy_to=None)


def _digest(content: BinaryIO, copy_to: Path | None) -> str:
    digest = hashlib.sha256()
    with copy_to.open("xb") if copy_to else nullcontext() as copy:
        while chunk := content.read(_CHUNK):
            digest.update(chunk)
            if copy:
                copy.write(chunk)
        if copy:
            copy.flush()
            os.fsync(copy.fileno())
    return digest.hexdigest()
