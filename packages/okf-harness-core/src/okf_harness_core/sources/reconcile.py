"""Vouching that the wiki reflects a revision, which takes a page that has changed since."""

from okf_harness_core.config import Config
from okf_harness_core.errors import OkfError
from okf_harness_core.ledger import LEDGER_FILE, Acknowledgement
from okf_harness_core.reading.results import Progress
from okf_harness_core.sources.arrivals import pages_since
from okf_harness_core.sources.resting import pages_resting_on
from okf_harness_core.sources.statements import append, read_pair, require_edge, require_sound

_NAMED_PAGES = 5


def reconcile(
    config: Config,
    pair: tuple[str, str],
    note: str,
    *,
    unchanged: bool,
    dry_run: bool,
    progress: Progress | None,
) -> Acknowledgement:
    """A pair already on record is returned as it is."""
    sources, ledger = read_pair(config, *pair, note)
    edge = require_edge(sources, ledger, *pair)
    require_sound(ledger)
    if recorded := ledger.acknowledgements.get(pair):
        return recorded
    (digests,) = pages_resting_on(config, [edge.versions], progress)
    changed = pages_since(config, edge, digests)
    untouched = [path for path, has_changed in changed.items() if not has_changed]
    if untouched and not any(changed.values()) and not unchanged:
        more = f" and {len(untouched) - _NAMED_PAGES} more" * (len(untouched) > _NAMED_PAGES)
        raise OkfError(
            "RECONCILIATION_PAGES_UNCHANGED",
            f"No affected page has changed since {edge.revision.id} came: "
            f"{', '.join(untouched[:_NAMED_PAGES])}{more}.",
            {"affectedPages": untouched},
            f"Bring them up to date; okfh source diff {' '.join(pair)} shows what changed. "
            "If they are right as they stand, add --unchanged.",
        )
    row = Acknowledgement(*pair, note.strip(), digests, untouched)
    append(config, LEDGER_FILE, row, dry_run)
    return row
