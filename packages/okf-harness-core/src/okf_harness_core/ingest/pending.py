"""Telling an ingest's own changes from the records that `okfh source` keeps meanwhile."""

from okf_harness_core.config import Config
from okf_harness_core.ledger import (
    ARRIVALS_FILE,
    LEDGER_FILE,
    RETRACTIONS_FILE,
    STATEMENTS_FILE,
    read_ledger,
)
from okf_harness_core.manifest import read_manifest
from okf_harness_core.recovery.git import Git
from okf_harness_core.recovery.trees import Change, changes


def own_changes(
    git: Git, config: Config, trees: tuple[str, str], *, with_reconciliations: bool
) -> list[Change]:
    """All that differs between two trees, but for sound rows appended and sources registered."""
    names = [STATEMENTS_FILE, ARRIVALS_FILE, RETRACTIONS_FILE]
    names += [] if with_reconciliations else [LEDGER_FILE]
    found = changes(git, *trees)
    records = {config.manifest, *map(config.beside_manifest, names)}
    kept = {c.path for c in found if c.path in records and _is_appended(git, trees, c)}
    manifest = read_manifest(config)
    kept -= {issue.path for issue in (*manifest.issues, *read_ledger(config).issues)}
    copies = {source.path for source in manifest.sources.values()}
    if any(c.path == config.manifest and c.path not in kept for c in found):
        copies.clear()
    return [
        c
        for c in found
        if c.path not in kept
        and not (c.change == "added" and (c.path in copies or c.path.startswith(".okfh/backups/")))
    ]


def _is_appended(git: Git, trees: tuple[str, str], change: Change) -> bool:
    if change.change != "modified":
        return change.change == "added"
    before, after = (git.run("cat-file", "blob", f"{tree}:{change.path}") for tree in trees)
    return after.startswith(before)
