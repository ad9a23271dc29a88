"""Text for the commands that keep a workspace."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from okf_harness_cli.text import count

if TYPE_CHECKING:
    from okf_harness_core import (
        Diagnosis,
        HostChange,
        HostStatus,
        Installation,
        Pin,
        Scaffold,
    )


def scaffold(root: Path, made: Scaffold) -> Iterator[str]:
    if made.dry_run:
        yield f"Would create {made.name} at {root}, with:"
        yield from (f"  {path}" for path in made.planned_files)
        return
    yield f"Created {made.name} at {root} ({count(len(made.files), 'file')})."
    if made.refresh:
        yield made.refresh.message


def pin(done: Pin) -> Iterator[str]:
    verb = {"recorded": "Pinned", "would-record": "Would pin", "already-pinned": "Already pinned"}
    before = f" (from {done.previous})" if done.previous else ""
    yield f"{verb[done.state]} to {done.runtime.version}{before}."


def installation(done: Installation) -> Iterator[str]:
    if done.conflicts:
        yield "Nothing was written."
        yield from (f"  {conflict.path}: {conflict.reason}" for conflict in done.conflicts)
        return
    verb = "Would write" if done.dry_run else "Wrote"
    yield from (f"{verb} {path}" for path in done.planned_files)
    yield from (f"Backup: {path}" for path in done.backup_directories)
    if not done.planned_files:
        yield "The guidance is current."
    elif done.refresh:
        yield done.refresh.message


def host_status(status: HostStatus) -> Iterator[str]:
    yield f"{status.detection.label}: {status.state} ({status.skill_directory})"
    if status.reason:
        yield f"  {status.reason}"


def host_change(change: HostChange) -> Iterator[str]:
    wrote, removed = ("Would write", "Would remove") if change.dry_run else ("Wrote", "Removed")
    yield from host_status(change.status)
    yield from (f"  {wrote} {path}" for path in change.planned_writes)
    yield from (f"  {removed} {path}" for path in change.planned_removals)


def diagnosis(found: Diagnosis) -> Iterator[str]:
    for group in found.groups.values():
        if shown := [probe for probe in group.checks if probe.status != "skip"]:
            yield group.label
            yield from (f"  {probe.status}  {probe.label:<22}  {probe.message}" for probe in shown)
    yield ", ".join(f"{number} {outcome}" for outcome, number in found.summary.items())
