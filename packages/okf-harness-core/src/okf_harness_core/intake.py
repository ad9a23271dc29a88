"""The operations of a `Workspace` that bring sources in, look after them and ingest them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from okf_harness_core.config import load_config
from okf_harness_core.errors import OkfError
from okf_harness_core.handle import Handle, StrPath, reporting

if TYPE_CHECKING:
    from okf_harness_core.ingest.abort import AbortedIngest
    from okf_harness_core.ingest.finish import IngestVerdict
    from okf_harness_core.ingest.plan import IngestPlan
    from okf_harness_core.ledger import Acknowledgement, Revision, Statement, Withdrawal
    from okf_harness_core.manifest import Source
    from okf_harness_core.reading.results import Progress
    from okf_harness_core.records import Notice, Reply
    from okf_harness_core.sources.inputs import FetchLimits
    from okf_harness_core.sources.reader import SourceDiff, SourceText
    from okf_harness_core.sources.register import Registration
    from okf_harness_core.sources.retract import Retraction


class Intake(Handle):
    """A parameter called `source` takes an ID, a raw path, or that path's last part."""

    def sources(self) -> list[Source]:
        from okf_harness_core.manifest import registered_sources

        return list(registered_sources(load_config(self._settled())).values())

    def add_source(
        self,
        location: StrPath,
        *,
        fetch: bool | FetchLimits = False,
        revises: str | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> Reply[Registration]:
        """Register a file, or a URL: its address, or with `fetch` its body.

        `revises` is an earlier source's ID. `progress` is called with bytes done and to do.
        """
        from okf_harness_core.records import Reply

        reply = self._add([location], False, fetch, revises, dry_run, progress)
        return Reply(reply.data[0], reply.warnings)

    def add_sources(
        self,
        locations: Sequence[StrPath],
        *,
        fetch: bool | FetchLimits = False,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> Reply[list[Registration]]:
        """As `add_source`, for any number of files, folders and URLs: all of them, or none."""
        if isinstance(locations, str):
            locations = [locations]
        return self._add(locations, True, fetch, None, dry_run, progress)

    def _add(
        self,
        locations: Sequence[StrPath],
        folders: bool,
        fetch: bool | FetchLimits,
        revises: str | None,
        dry_run: bool,
        progress: Progress | None,
    ) -> Reply[list[Registration]]:
        from okf_harness_core.sources.inputs import FetchLimits, identify
        from okf_harness_core.sources.register import register

        warnings: list[Notice] = []
        with reporting("SOURCE_REGISTRATION_FAILED"), ExitStack() as stack:
            items = identify(self.config(), locations, warnings, folders=folders)
            if fetch is not False:  # Before the lock: a slow server must not hold up other writers.
                from tempfile import TemporaryDirectory

                from okf_harness_core.sources.fetch import fetched

                limits = FetchLimits() if fetch is True else fetch
                folder = Path(stack.enter_context(TemporaryDirectory(prefix="okfh-")))
                items = [
                    item if item.file else fetched(item, folder / str(number), limits)
                    for number, item in enumerate(items)
                ]
            with self._writing("SOURCE_REGISTRATION_FAILED", dry_run, "SOURCE_ADD_BUSY"):
                reply = register(self.config(), items, revises, dry_run, progress)
        return msgspec.structs.replace(reply, warnings=warnings + reply.warnings)

    def source_text(
        self, source: str, *, offset: int = 0, limit: int | None = None
    ) -> Reply[SourceText]:
        """A part of a source's text. Raises `SOURCE_HAS_NO_TEXT` for a scan and the like."""
        from okf_harness_core.sources.reader import source_text

        with reporting("WORKSPACE_READ_FAILED"):
            return source_text(load_config(self._settled()), source, offset, limit)

    def source_diff(
        self, source: str, revision: str | None = None, *, offset: int = 0, limit: int | None = None
    ) -> Reply[SourceDiff]:
        """What changed between two sources or, given one, between it and its other version."""
        from okf_harness_core.sources.reader import source_diff

        with reporting("WORKSPACE_READ_FAILED"):
            config = load_config(self._settled())
            return source_diff(config, (source, revision), offset, limit, self._progress)

    def open_revisions(self) -> list[Revision]:
        """The revisions that are neither reconciled nor dismissed."""
        from okf_harness_core.ledger import dangling_revisions, read_ledger

        sources = {source.id: source for source in self.sources()}
        return dangling_revisions(sources, read_ledger(self.config()))

    def reconcile(
        self,
        prior: str,
        revision: str,
        note: str,
        *,
        unchanged: bool = False,
        dry_run: bool = False,
    ) -> Acknowledgement:
        """Record that the wiki now reflects a revision. With `unchanged`, that it always did."""
        from okf_harness_core.sources.reconcile import reconcile

        with self._writing("WORKSPACE_WRITE_FAILED", dry_run):
            return reconcile(
                self.config(),
                (prior, revision),
                note,
                unchanged=unchanged,
                dry_run=dry_run,
                progress=self._progress,
            )

    def dismiss(self, prior: str, revision: str, note: str, *, dry_run: bool = False) -> Statement:
        """Record that two sources are not versions of one another."""
        from okf_harness_core.sources.statements import dismiss

        with self._writing("WORKSPACE_WRITE_FAILED", dry_run):
            return dismiss(self.config(), prior, revision, note, dry_run)

    def retract(
        self,
        source: str,
        note: str = "",
        *,
        confirmed: bool = False,
        undo: bool = False,
        dry_run: bool = False,
    ) -> Retraction:
        """Withdraw a source. If pages would be sealed, it must be `confirmed`."""
        from okf_harness_core.sources.retract import retract

        with self._writing("WORKSPACE_WRITE_FAILED", dry_run):
            return retract(
                self.config(),
                source,
                note,
                undo=undo,
                confirmed=confirmed,
                dry_run=dry_run,
                progress=self._progress,
            )

    def retractions(self) -> list[Withdrawal]:
        from okf_harness_core.ledger import read_ledger

        return list(read_ledger(load_config(self._settled())).retractions.values())

    def plan_ingest(self, source: str, *, dry_run: bool = False) -> IngestPlan:
        """Say where a source's content should go, and mark the start of its ingest.

        Where no start can be kept, as on a read-only disk, the plan is not `started`.
        """
        from okf_harness_core.ingest.plan import plan_ingest
        from okf_harness_core.ingest.start import begin
        from okf_harness_core.reading.graph import concepts

        found, config = self._source(source), self.config()
        plan = plan_ingest(config, found, concepts(self.root, progress=self._progress))
        if not dry_run:
            with suppress(OkfError), self._recording() as git:
                is_new = begin(git, config, found, self._progress)
                return msgspec.structs.replace(plan, started=True, resumed=not is_new)
        return plan

    def finish_ingest(
        self, source: str, judgment: str = "", *, dry_run: bool = False
    ) -> Reply[IngestVerdict]:
        """Checkpoint the ingest's changes if they keep its rules; else say which they break."""
        from okf_harness_core.ingest.finish import finish

        found = self._source(source)
        with self._recording(dry_run) as git:
            return finish(git, self.config(), found, judgment, dry_run, self._progress)

    def abort_ingest(self, source: str | None = None, *, dry_run: bool = False) -> AbortedIngest:
        """Go back to the start of an ingest, by default the latest. Sources stay registered."""
        from okf_harness_core.ingest.abort import abort

        with self._recording(dry_run) as git:
            return abort(git, source, dry_run)

    def _source(self, name: str) -> Source:
        from okf_harness_core.manifest import find_source

        return find_source({source.id: source for source in self.sources()}, name)
