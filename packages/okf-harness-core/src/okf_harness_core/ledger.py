"""Which sources revise which, and which of those revisions the wiki has caught up with."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from okf_harness_core.config import Config
from okf_harness_core.documents.page import SOURCE_ID
from okf_harness_core.jsonl import read_rows
from okf_harness_core.manifest import Source
from okf_harness_core.records import Issue, Record

LEDGER_FILE = "reconciliation.jsonl"
STATEMENTS_FILE = "revisions.jsonl"


class Acknowledgement(Record, frozen=True, rename=None):
    """The wiki reflects this revision; the note says what changed."""

    prior_source_id: str
    revision_source_id: str
    note: str


class Statement(Acknowledgement, frozen=True):
    """A user's word on whether one source revises another, which overrules their names."""

    revises: bool


class Ledger(Record, frozen=True):
    """Rows by their (prior, revision) pair, the last row for a pair winning."""

    acknowledgements: dict[tuple[str, str], Acknowledgement]
    statements: dict[tuple[str, str], Statement]
    issues: list[Issue]


class Revision(Record, frozen=True):
    """`revision` replaces `prior`: because a user said so, or because they share a name."""

    prior: Source
    revision: Source
    stated: bool


Row = TypeVar("Row", bound=Acknowledgement)


def read_ledger(config: Config) -> Ledger:
    path = config.beside_manifest(LEDGER_FILE)
    if path.startswith((f"{config.raw_sources}/", f"{config.raw_inbox}/")):
        message = f"{path} lies among raw material; move paths.manifest out of that folder."
        return Ledger({}, {}, [Issue("RECONCILIATION_LEDGER_PATH_UNSAFE", "error", message, path)])
    issues: list[Issue] = []
    return Ledger(
        _read_pairs(config, LEDGER_FILE, Acknowledgement, issues),
        _read_pairs(config, STATEMENTS_FILE, Statement, issues),
        issues,
    )


def revisions(sources: Mapping[str, Source], ledger: Ledger) -> list[Revision]:
    """Every current revision, reconciled or not."""
    stated = [
        Revision(sources[prior], sources[revision], stated=True)
        for (prior, revision), statement in ledger.statements.items()
        if statement.revises and prior in sources and revision in sources
    ]
    explained = {edge.revision.id for edge in stated}
    namesakes: dict[str, list[Source]] = {}
    for source in sources.values():
        if source.kind == "file":
            namesakes.setdefault(source.original, []).append(source)
    return [
        *(edge for group in namesakes.values() for edge in _suspected(group, explained, ledger)),
        *stated,
    ]


def dangling_revisions(sources: Mapping[str, Source], ledger: Ledger) -> list[Revision]:
    """The revisions that nobody has reconciled yet."""
    return [
        edge
        for edge in revisions(sources, ledger)
        if (edge.prior.id, edge.revision.id) not in ledger.acknowledgements
    ]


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
    config: Config, name: str, shape: type[Row], issues: list[Issue]
) -> dict[tuple[str, str], Row]:
    path = config.beside_manifest(name)

    def report(message: str, line: int | None = None) -> None:
        issues.append(Issue("RECONCILIATION_LEDGER_INVALID", "error", message, path, line))

    try:
        data = (config.root / path).read_bytes()
    except FileNotFoundError:
        return {}
    except OSError as error:
        report(f"{path} cannot be read: {error.strerror}.")
        return {}
    rows = {}
    for line, row in read_rows(data, shape):
        if isinstance(row, str):
            report(f"{path}, line {line}: {row}.", line)
            continue
        pair = row.prior_source_id, row.revision_source_id
        if all(map(SOURCE_ID.fullmatch, pair)) and row.note.strip():
            rows[pair] = row
        else:
            report(f"{path}, line {line}: a row needs two source IDs and a note.", line)
    return rows
