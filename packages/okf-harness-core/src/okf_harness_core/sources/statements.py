"""Recording a user's word on sources: that one revises another, or does not."""

from collections.abc import Iterable, Mapping

from okf_harness_core.config import Config
from okf_harness_core.errors import OkfError
from okf_harness_core.files import inside
from okf_harness_core.jsonl import append_rows
from okf_harness_core.ledger import (
    STATEMENTS_FILE,
    Ledger,
    Revision,
    Statement,
    read_ledger,
    revisions,
    with_earlier,
)
from okf_harness_core.manifest import Source, not_registered, registered_sources
from okf_harness_core.records import Notice, Record


def dismiss(config: Config, prior: str, revision: str, note: str, dry_run: bool) -> Statement:
    """Record that one source does not revise the other."""
    sources, ledger = read_pair(config, prior, revision, note)
    recorded = ledger.statements.get((prior, revision))
    if recorded and not recorded.revises:
        return recorded
    require_edge(sources, ledger, prior, revision)
    require_sound(ledger)
    statement = Statement(prior, revision, note.strip(), revises=False)
    append(config, STATEMENTS_FILE, statement, dry_run)
    return statement


def require_revisable(
    sources: Mapping[str, Source], ledger: Ledger, prior: str, revision: str
) -> None:
    """Refuse a statement before anything is written."""
    if prior not in sources:
        raise not_registered(prior)
    require_sound(ledger)
    order = list(sources)
    # Revisions only point forward, so they can never form a loop.
    if order.index(revision) <= order.index(prior):
        raise OkfError(
            "RECONCILIATION_EDGE_UNKNOWN",
            f"This is already {revision}, which can only revise a source registered before it.",
        )


def state_revision(config: Config, prior: str, revision: str) -> None:
    recorded = read_ledger(config).statements.get((prior, revision))
    if not (recorded and recorded.revises):
        statement = Statement(prior, revision, "Stated at registration.", revises=True)
        append(config, STATEMENTS_FILE, statement, dry_run=False)


def read_pair(
    config: Config, prior: str, revision: str, note: str
) -> tuple[dict[str, Source], Ledger]:
    sources = registered_sources(config)
    for source_id in (prior, revision):
        if source_id not in sources:
            raise not_registered(source_id)
    if not note.strip():
        raise OkfError(
            "RECONCILIATION_NOTE_REQUIRED",
            "A note is needed, so that later readers know what was decided.",
            hint='Add --note "<what changed, or why the two are unrelated>".',
        )
    return sources, read_ledger(config)


def require_edge(
    sources: Mapping[str, Source], ledger: Ledger, prior: str, revision: str
) -> Revision:
    edges = [edge for edge in revisions(sources, ledger) if edge.ids == (prior, revision)]
    if not edges:
        raise OkfError(
            "RECONCILIATION_EDGE_UNKNOWN",
            f"{revision} is not a current revision of {prior}.",
            hint="okfh check lists the open pairs, the older source first. "
            "To state a new one: okfh source add <file> --revises <prior>",
        )
    return with_earlier(edges, sources, ledger)[0]


def require_sound(ledger: Ledger) -> None:
    if ledger.issues:
        first = ledger.issues[0]
        raise OkfError(first.code, first.message, {"issues": ledger.issues})


def append(config: Config, name: str, row: Record, dry_run: bool) -> None:
    path = inside(config.root, config.beside_manifest(name))
    if any(
        path.is_relative_to((config.root / raw).resolve())
        for raw in (config.raw_sources, config.raw_inbox)
    ):
        raise OkfError("RECONCILIATION_LEDGER_PATH_UNSAFE", f"{name} leads into raw material.")
    if not dry_run:
        append_rows(path, [row])


def retraction_notices(ledger: Ledger, sources: Iterable[Source]) -> list[Notice]:
    return [
        Notice(
            "SOURCE_RETRACTED",
            f"{source.id} is retracted, so no page can rest on it. "
            f"okfh source retract {source.id} --undo brings it back.",
            source.path,
        )
        for source in sources
        if source.id in ledger.retractions
    ]
