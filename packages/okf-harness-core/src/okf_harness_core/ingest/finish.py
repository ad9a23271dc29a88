"""Accepting an ingest: four conditions, then a checkpoint."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from okf_harness_core.config import Config, ConfigError
from okf_harness_core.ingest.pending import own_changes
from okf_harness_core.ingest.start import (
    Verdicts,
    forget,
    identity,
    judge,
    large_copies,
    no_history,
    read_starts,
)
from okf_harness_core.ledger import read_ledger
from okf_harness_core.manifest import Source
from okf_harness_core.reading.results import Progress
from okf_harness_core.records import Issue, Notice, Record, Reply
from okf_harness_core.recovery.commits import checkpoint
from okf_harness_core.recovery.git import Git
from okf_harness_core.recovery.history import Completion
from okf_harness_core.recovery.trees import Change, aside, export, snapshot


class IngestVerdict(Record, frozen=True):
    """Unless it is `accepted`, nothing was written: mend the `problems` and finish again."""

    source: Source
    accepted: bool
    dry_run: bool
    changes: list[Change]
    problems: list[Issue]
    earlier_changes: list[Change]
    """There before the ingest. They are not judged, and the checkpoint takes them in too."""
    completion: Completion | None = None


def finish(
    git: Git,
    config: Config,
    source: Source,
    judgment: str,
    dry_run: bool,
    progress: Progress | None,
) -> Reply[IngestVerdict]:
    """An ingest that was never planned is taken to have started at the last commit."""
    if (head := git.head()) is None:
        raise no_history()
    current, ended = read_starts(git)
    start = next((start for start in current if start.source_id == source.id), None)
    base = start.commit if start else head
    with aside(git) as private:
        now = snapshot(private, start.left_out if start else large_copies(config))
        changed = own_changes(private, config, (base, now), with_reconciliations=False)
        known = start.findings if start else _findings_at(private, head)
    verdicts = judge(config.root, progress)
    problems = [*_broken_rules(config, source, changed, verdicts), *_added(verdicts, known)]
    earlier = own_changes(git, config, (head, base), with_reconciliations=False)
    done = None
    if not problems and not dry_run:
        judgment = judgment.strip() or f"Ingested {source.original} ({source.id})."
        done = checkpoint(git, judgment, config)
        forget(git, [*ended, *(start.source_id for start in current)])
    paths = {change.path for change in changed}
    warnings = [notice for notice in verdicts.unverified if notice.path in paths]
    if not start:
        message = "No ingest plan marked a start, so all changes since the last checkpoint count."
        warnings.append(Notice("INGEST_NOT_STARTED", message))
    verdict = IngestVerdict(source, not problems, dry_run, changed, problems, earlier, done)
    return Reply(verdict, warnings)


def _broken_rules(
    config: Config, source: Source, changed: list[Change], verdicts: Verdicts
) -> Iterator[Issue]:
    outside = [c for c in changed if not c.path.startswith(f"{config.wiki_root}/")]
    for change in outside:
        message = f"{change.path} was {change.change}, and is outside {config.wiki_root}/."
        yield Issue("INGEST_OUTSIDE_WIKI", "error", message, change.path)
    if (count := len(changed) - len(outside)) > (most := config.max_files_changed_per_ingest):
        message = f"{count} wiki files changed; safety.max_files_changed_per_ingest is {most}."
        yield Issue("INGEST_TOO_MANY_FILES", "error", message)
    if source.id not in verdicts.reference_pages:
        message = f"No page under {config.wiki_root}/references/ has okfh.source_id: {source.id}."
        yield Issue("INGEST_REFERENCE_MISSING", "error", message)
    if source.id in read_ledger(config).retractions:
        yield Issue("INGEST_SOURCE_RETRACTED", "error", f"{source.id} is retracted.", source.path)


def _added(verdicts: Verdicts, known: list[str]) -> Iterator[Issue]:
    allowance = Counter(known)
    for issue in verdicts.findings:
        allowance[key := identity(issue)] -= 1
        if allowance[key] < 0:
            yield issue


def _findings_at(git: Git, commit: str) -> list[str]:
    with tempfile.TemporaryDirectory(prefix="okfh-") as folder:
        export(git, commit, Path(folder))
        try:
            return [*map(identity, judge(Path(folder), None).findings)]
        except ConfigError:
            return []
