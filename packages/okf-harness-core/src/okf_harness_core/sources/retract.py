"""Withdrawing a source. Its row and its copy stay, so nothing is lost and it can be undone."""

from okf_harness_core.clock import timestamp
from okf_harness_core.config import Config
from okf_harness_core.errors import OkfError
from okf_harness_core.ledger import RETRACTIONS_FILE, Withdrawal, read_ledger
from okf_harness_core.manifest import Source, find_source, registered_sources
from okf_harness_core.reading.results import Progress
from okf_harness_core.records import Record
from okf_harness_core.sources.resting import pages_resting_on
from okf_harness_core.sources.statements import append, require_sound


class Retraction(Record, frozen=True):
    """`affected_pages` are sealed for as long as they rest on a retracted source."""

    source: Source
    retracted: bool
    affected_pages: list[str]
    dry_run: bool


def retract(
    config: Config,
    name: str,
    note: str,
    *,
    undo: bool,
    confirmed: bool,
    dry_run: bool,
    progress: Progress | None,
) -> Retraction:
    source, ledger = find_source(registered_sources(config), name), read_ledger(config)
    require_sound(ledger)
    pages = list(pages_resting_on(config, [[source]], progress)[0])
    if (source.id in ledger.retractions) == undo and not dry_run:
        if pages and not (undo or confirmed):
            more = f" and {len(pages) - 20} more" if len(pages) > 20 else ""
            raise OkfError(
                "RETRACTION_UNCONFIRMED",
                f"Without {source.id} ({source.original}), these pages lose their support: "
                f"{', '.join(pages[:20])}{more}.",
                {"affectedPages": pages},
                "Nothing was written. To go ahead, run it again with --yes.",
            )
        row = Withdrawal(source.id, not undo, note.strip(), timestamp())
        append(config, RETRACTIONS_FILE, row, dry_run)
    return Retraction(source, not undo, pages, dry_run)
