"""Which sources revise which, which revisions are reconciled, and which sources are retracted."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

from msgspec.structs import replace

from okf_harness_core.config import Config
from okf_harness_core.documents.page import SOURCE_ID
from okf_harness_core.jsonl import read_rows
from okf_harness_core.manifest import Source
from okf_harness_core.records import Issue, Record

LEDGER_FILE = "reconciliation.jsonl"
STATEMENTS_FILE = "revisions.jsonl"
ARRIVALS_FILE = "arrivals.jsonl"
RETRACTIONS_FILE = "retractions.jsonl"
RETRACTIONS_INVALID = "RETRACTIONS_INVALID"


class Pair(Record, frozen=True, rename=None):
    prior_source_id: str
    revision_source_id: str
    note: str


class Acknowledgement(Pair, frozen=True):
    """The wiki reflects this revision; the note says what changed."""

    page_digests: dict[str, str] = {}
    """The SHA-256 of each affected page, as it was vouched for."""
    unchanged_pages: list[str] = []
    """The affected pages that were still as they had been when the revision came."""


class Statement(Pair, frozen=True):
    """A user's word on whether one source revises another, which overrules their names."""

    revises: bool


class Withdrawal(Record, frozen=True, rename=None):
    """A source is retracted or, by a later row, is no longer."""

    source_id: str
    retracted: bool
    note: str
    at: str


class Ledger(Record, frozen=True):
    """Rows by their (prior, revision) pair or their source, the last row for each winning."""

    acknowledgements: dict[tuple[str, str], Acknowledgement]
    statements: dict[tuple[str, str], Statement]
    retractions: dict[str, Withdrawal]
    issues: list[Issue]


class Revision(Record, frozen=True):
    """`revision` replaces `prior`. Unless it is `stated`, that is a guess from their name."""

    prior: Source
    revision: Source
    stated: bool
    earlier: tuple[Source, ...] = ()
    """The versions that were reconciled to `prior`. A page may still name one of them."""

    @property
    def ids(self) -> tuple[str, str]:
        return self.prior.id, self.revision.id

    @property
    def versions(self) -> tuple[Source, ...]:
        return (*self.earlier, self.prior, self.revision)


Row = TypeVar("Row", bound=Record)
PairRow = TypeVar("PairRow", bound=Pair)


def read_ledger(config: Config) -> Ledger:
    path = config.beside_manifest(LEDGER_FILE)
    if path.startswith((f"{config.raw_sources}/", f"{config.raw_inbox}/")):
        message = f"{path} lies among raw material; move paths.manifest out of that folder."
        unsafe = Issue("RECONCILIATION_LEDGER_PATH_UNSAFE", "error", message, path)
        return Ledger({}, {}, {}, [unsafe])
    issues: list[Issue] = []
    withdrawals = _read(config, RETRACTIONS_FILE, Withdrawal, RETRACTIONS_INVALID, issues)
    latest = {row.source_id: row for row in withdrawals}
    return Ledger(
        _read_pairs(config, LEDGER_FILE, Acknowledgement, issues),
        _read_pairs(config, STATEMENTS_FILE, Statement, issues),
        {id_: row for id_, row in latest.items() if row.retracted},
        issues,
    )


def revisions(sources: Mapping[str, Source], ledger: Ledger) -> list[Revision]:
    """Every current revision, reconciled or not. A retracted source is part of none."""
    stated = list(_stated(sources, ledger))
    explained = {edge.revision.id for edge in stated}
    namesakes: dict[str, list[Source]] = {}
    fetches: dict[str, list[Source]] = {}
    for source in sources.values():
        if not source.is_pointer and source.id not in ledger.retractions:
            groups = namesakes if source.kind == "file" else fetches
            groups.setdefault(source.original, []).append(source)
    suspected = [
        edge
        for group in namesakes.values()
        if len(group) > 1
        for versions in _by_folder(group)
        for edge in _suspected(versions, explained, ledger)
    ]
    refetched = [
        Revision(prior, later, stated=True)
        for group in fetches.values()
        for prior, later in itertools.pairwise(group)
        if prior.sha256 != later.sha256 and (prior.id, later.id) not in ledger.statements
    ]
    return list({edge.ids: edge for edge in (*suspected, *refetched, *stated)}.values())


def dangling_revisions(sources: Mapping[str, Source], ledger: Ledger) -> list[Revision]:
    """The revisions that nobody has reconciled yet."""
    edges = [e for e in revisions(sources, ledger) if e.ids not in ledger.acknowledgements]
    return with_earlier(edges, sources, ledger)


def with_earlier(
    edges: list[Revision], sources: Mapping[str, Source], ledger: Ledger
) -> list[Revision]:
    priors: dict[str, list[str]] = {}
    for prior, revision in ledger.acknowledgements if edges else ():
        said = ledger.statements.get((prior, revision))
        if prior in sources and prior not in ledger.retractions and (not said or said.revises):
            priors.setdefault(revision, []).append(prior)

    def earlier(source: Source) -> tuple[Source, ...]:
        found: set[str] = set()
        pending = list(priors.get(source.id, ()))
        while pending:
            if (id_ := pending.pop()) not in found:
                found.add(id_)
                pending += priors.get(id_, ())
        return tuple(sources[id_] for id_ in sorted(found))

    return [replace(edge, earlier=earlier(edge.prior)) for edge in edges]


def _stated(sources: Mapping[str, Source], ledger: Ledger) -> Iterator[Revision]:
    """Where a version in between is retracted, the next one revises the one before it."""
    priors: dict[str, list[str]] = {}
    for (prior, revision), statement in ledger.statements.items():
        if statement.revises and prior in sources and revision in sources:
            priors.setdefault(revision, []).append(prior)
    for revision, direct in priors.items():
        found = [] if revision in ledger.retractions else list(direct)
        for prior in found:
            said = ledger.statements.get((prior, revision))
            if prior in ledger.retractions:
                found += [id_ for id_ in priors.get(prior, ()) if id_ not in found]
            elif not said or said.revises:
                yield Revision(sources[prior], sources[revision], stated=True)


def _by_folder(group: list[Source]) -> Iterable[list[Source]]:
    """A name that came from several folders at once, as README.md does, means several files."""
    if len({(s.added_at, s.folder) for s in group}) == len({s.added_at for s in group}):
        return [group]
    folders: dict[str | None, list[Source]] = {}
    for source in group:
        folders.setdefault(source.folder, []).append(source)
    return folders.values()


def _suspected(group: list[Source], explained: set[str], ledger: Ledger) -> Iterable[Revision]:
    """Pair each source with its newest namesake about which the user has said nothing."""
    newest_first = [pair for pair in enumerate(group) if pair[1].id not in explained][::-1]
    for position, prior in enumerate(group[:-1]):
        for later_position, later in newest_first:
            if later_position <= position:
                break
            if (prior.id, later.id) not in ledger.statements:
                if later.sha256 != prior.sha256:
                    yield Revision(prior, later, stated=False)
                break


def _read_pairs(
    config: Config, name: str, shape: type[PairRow], issues: list[Issue]
) -> dict[tuple[str, str], PairRow]:
    rows = _read(config, name, shape, "RECONCILIATION_LEDGER_INVALID", issues)
    return {(row.prior_source_id, row.revision_source_id): row for row in rows}


def _read(
    config: Config, name: str, shape: type[Row], code: str, issues: list[Issue]
) -> Iterator[Row]:
    path = config.beside_manifest(name)
    try:
        data = (config.root / path).read_bytes()
    except FileNotFoundError:
        return
    except OSError as error:
        issues.append(Issue(code, "error", f"{path} cannot be read: {error.strerror}.", path))
        return
    for line, row in read_rows(data, shape):
        if problem := row if isinstance(row, str) else _problem(row):
            issues.append(Issue(code, "error", f"{path}, line {line}: {problem}.", path, line))
        elif not isinstance(row, str):
            yield row


def _problem(row: Record) -> str | None:
    if isinstance(row, Withdrawal) and not SOURCE_ID.fullmatch(row.source_id):
        return "a row needs a source ID"
    if isinstance(row, Pair):
        pair = row.prior_source_id, row.revision_source_id
        if not (all(map(SOURCE_ID.fullmatch, pair)) and row.note.strip()):
            return "a row needs two source IDs and a note"
    return None
