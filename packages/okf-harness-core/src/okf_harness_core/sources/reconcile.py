"""Recording a user's word on revisions: stated, dismissed or reconciled."""

from collections.abc import Mapping

from okf_harness_core.config import Config
from okf_harness_core.errors import OkfError
from okf_harness_core.files import inside
from okf_harness_core.jsonl import append_row
from okf_harness_core.ledger import (
    LEDGER_FILE,
    STATEMENTS_FILE,
    Acknowledgement,
    Ledger,
    Statement,
    read_ledger,
    revisions,
)
from okf_harness_core.manifest import Source, not_registered, registered_sources


def reconcile(
    config: Config, prior: str, revision: str, note: str, dry_run: bool
) -> Acknowledgement:
    """Record that the wiki reflects a revision. A pair already on record is returned as it is."""
    sources, ledger = _read_pair(config, prior, revision, note)
    _require_edge(sources, ledger, prior, revision)
    _require_sound(ledger)
    if recorded := ledger.acknowledgements.get((prior, revision)):
        return recorded
    return _append(config, LEDGER_FILE, Acknowledgement(prior, revision, note.strip()), dry_run)


def dismiss(config: Config, prior: str, revision: str, note: str, dry_run: bool) -> Acknowledgement:
    """Record that one source does not revise the other."""
    sources, ledger = _read_pair(config, prior, revision, note)
    recorded = ledger.statements.get((prior, revision))
    if recorded and not recorded.revises:
        return recorded
    _require_edge(sources, ledger, prior, revision)
    _require_sound(ledger)
    statement = Statement(prior, revision, note.strip(), revises=False)
    return _append(config, STATEMENTS_FILE, statement, dry_run)


def require_revisable(
    config: Config, sources: Mapping[str, Source], prior: str, revision: str
) -> None:
    """Refuse a statement before anything is written. `revision` may not be registered yet."""
    if prior not in sources:
        raise not_registered(prior)
    _require_sound(read_ledger(config))
    order = [*sources, revision]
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
        _append(config, STATEMENTS_FILE, statement, dry_run=False)


def _read_pair(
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


def _require_edge(sources: Mapping[str, Source], ledger: Ledger, prior: str, revision: str) -> None:
    if all((e.prior.id, e.revision.id) != (prior, revision) for e in revisions(sources, ledger)):
        raise OkfError(
            "RECONCILIATION_EDGE_UNKNOWN",
            f"{revision} is not a current revision of {prior}.",
            hint="okfh check lists the open pairs, the older source first. "
            "To state a new one: okfh source add <file> --revises <prior>",
        )


def _require_sound(ledger: Ledger) -> None:
    if ledger.issues:
        first = ledger.issues[0]
        raise OkfError(first.code, first.message, {"issues": ledger.issues})


def _append(config: Config, name: str, row: Acknowledgement, dry_run: bool) -> Acknowledgement:
    path = inside(config.root, config.beside_manifest(name))
    if any(
        path.is_relative_to((config.root / raw).resolve())
        for raw in (config.raw_sources, config.raw_inbox)
    ):
        raise OkfError("RECONCILIATION_LEDGER_PATH_UNSAFE", f"{name} leads into raw material.")
    if not dry_run:
        append_row(path, row)
    return row
