"""Copying sources into the workspace and recording them in the manifest: all of them, or none.

The copies are staged and hashed in one pass, announced in a pending file, moved into place, and
only then recorded. Whoever next finds the pending file takes back each copy that has no row.
"""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec

from okf_harness_core.clock import backup_folder, timestamp
from okf_harness_core.config import Config
from okf_harness_core.files import (
    PENDING_SOURCE,
    empty_staging,
    inside,
    move_into_place,
    write_atomic,
)
from okf_harness_core.jsonl import append_rows
from okf_harness_core.ledger import Revision, dangling_revisions, with_earlier
from okf_harness_core.manifest import Source, read_manifest, registered_sources
from okf_harness_core.records import Notice, Record, Reply
from okf_harness_core.sources.catalogue import Catalogue
from okf_harness_core.sources.inputs import Input
from okf_harness_core.sources.marker import holding_marker
from okf_harness_core.sources.reverts import revert_notices
from okf_harness_core.sources.statements import (
    require_revisable,
    retraction_notices,
    state_revision,
)

_CHUNK = 1 << 20


class Registration(Record, frozen=True):
    action: Literal["registered", "reused", "planned"]
    dry_run: bool
    source: Source
    restored: bool = False
    """The source was known, but its stored copy was missing or altered and is put back."""
    revises: str | None = None
    """The source of which this is a new version, as stated or as the names suggest."""


def register(
    config: Config,
    items: Sequence[Input],
    revises: str | None,
    dry_run: bool,
    progress: Callable[[int, int], None] | None,
) -> Reply[list[Registration]]:
    """Needs the write lock, unless it is a dry run. `progress` counts bytes."""
    if dry_run:
        return _Batch(config, None).run(items, revises, progress)
    if not (config.root / config.manifest).exists():
        registered_sources(config)  # Raises, before the marker looks for the manifest's folder.
    with holding_marker(config):
        try:
            return _Batch(config, empty_staging(config.root)).run(items, revises, progress)
        finally:
            empty_staging(config.root)
            undo_unrecorded_copies(config)


def undo_unrecorded_copies(config: Config) -> None:
    """Take back the copies of a registration that ended before its rows. Needs the write lock."""
    pending = config.root / PENDING_SOURCE
    if not pending.exists():
        return
    manifest = read_manifest(config)
    recorded = {source.path for source in manifest.sources.values()}
    with suppress(msgspec.DecodeError):
        for source in msgspec.json.decode(pending.read_bytes(), type=list[Source]):
            copy = inside(config.root, source.path)
            if (
                not manifest.issues
                and source.path not in recorded
                and copy.is_relative_to(inside(config.root, config.raw_sources))
                and _stored_digest(copy) == source.sha256
            ):
                copy.unlink()
    pending.unlink()


class _Batch:
    """One call's registrations. Without a staging folder, nothing is written."""

    def __init__(self, config: Config, staging: Path | None) -> None:
        self._config = config
        self._staging = staging
        self._catalogue = Catalogue(config, timestamp())
        self._new: dict[Source, Path | None] = {}
        self._damaged: dict[Source, Path | None] = {}

    def run(
        self,
        items: Sequence[Input],
        revises: str | None,
        progress: Callable[[int, int], None] | None,
    ) -> Reply[list[Registration]]:
        config, catalogue = self._config, self._catalogue
        done, total = 0, sum(item.size for item in items)

        def advance(size: int) -> None:
            nonlocal done
            done += size
            if progress:
                progress(min(done, total), total)

        results = [self._stage(item, str(number), advance) for number, item in enumerate(items)]
        if revises is not None:
            require_revisable(catalogue.sources, catalogue.ledger, revises, results[0].source.id)
        edges = self._new_revisions(revises)
        added = [result.source for result in results]
        warnings = retraction_notices(catalogue.ledger, added)
        warnings += revert_notices(catalogue.sources, catalogue.ledger, added)
        warnings += (_put_back(config, source, copy) for source, copy in self._damaged.items())
        if self._staging:
            self._record(edges)
            if revises is not None:
                state_revision(config, revises, results[0].source.id)
        priors = {e.revision.id: e.prior.id for e in sorted(edges, key=lambda edge: edge.ids)}
        replace = msgspec.structs.replace
        return Reply(
            [replace(r, revises=revises or priors.get(r.source.id)) for r in results], warnings
        )

    def _stage(self, item: Input, name: str, advance: Callable[[int], None]) -> Registration:
        catalogue, dry_run = self._catalogue, self._staging is None
        staged = self._staging / name if self._staging else None
        known = None if item.file else catalogue.by_address(item.original)
        with item.open(known.added_at if known else catalogue.now) as content:
            digest = _digest(content, staged, advance)
        if item.file:
            known = catalogue.by_content(item, digest)
        if known is None:
            source = catalogue.add(item, digest)
            self._new[source] = staged
            return Registration("planned" if dry_run else "registered", dry_run, source)
        restored = (
            known.sha256 == digest
            and known not in self._new
            and known not in self._damaged
            and _stored_digest(inside(self._config.root, known.path)) != digest
        )
        if restored:
            self._damaged[known] = staged
        elif staged:
            staged.unlink()
        return Registration("reused", dry_run, known, restored)

    def _new_revisions(self, revises: str | None) -> list[Revision]:
        sources, ledger = self._catalogue.sources, self._catalogue.ledger
        if revises is None:
            return [e for e in dangling_revisions(sources, ledger) if e.revision in self._new]
        stated = [Revision(sources[revises], source, stated=True) for source in self._new]
        return with_earlier(stated, sources, ledger)

    def _record(self, edges: list[Revision]) -> None:
        config, root = self._config, self._config.root
        moves = [(copy, inside(root, source.path)) for source, copy in self._new.items() if copy]
        if not moves:
            return
        manifest = inside(root, config.manifest)
        if edges and not self._catalogue.ledger.issues:
            from okf_harness_core.sources.arrivals import record_arrivals

            record_arrivals(config, edges)
        write_atomic(root / PENDING_SOURCE, msgspec.json.encode(list(self._new)))
        for copy, stored in moves:
            _store(copy, stored)
        append_rows(manifest, self._new)
        (root / PENDING_SOURCE).unlink()


def _put_back(config: Config, source: Source, staged: Path | None) -> Notice:
    stored = inside(config.root, source.path)
    message = f"The stored copy of {source.id} {'is' if staged else 'would be'} put back."
    if staged:
        if stored.exists():
            backup = f"{backup_folder('sources')}/{source.path}"
            move_into_place(stored, inside(config.root, backup))
            message += f" The altered file is now {backup}."
        _store(staged, stored)
    return Notice("SOURCE_COPY_RESTORED", message, source.path)


def _store(staged: Path, stored: Path) -> None:
    with staged.open("r+b") as file:
        os.fsync(file.fileno())
    move_into_place(staged, stored)


def _stored_digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _digest(content: BinaryIO, copy_to: Path | None, advance: Callable[[int], None]) -> str:
    digest = hashlib.sha256()
    with copy_to.open("xb") if copy_to else nullcontext() as copy:
        while chunk := content.read(_CHUNK):
            digest.update(chunk)
            if copy:
                copy.write(chunk)
            advance(len(chunk))
    return digest.hexdigest()
