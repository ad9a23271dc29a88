"""Text for sources and ingests."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from okf_harness_cli.text import count, lines_of
from okf_harness_cli.text.history import changes

if TYPE_CHECKING:
    from okf_harness_core import (
        AbortedIngest,
        IngestPlan,
        IngestVerdict,
        Registration,
        Retraction,
        Source,
        SourceDiff,
    )

_VERBS = {"registered": "Registered", "reused": "Already have", "planned": "Would register"}


def registration(done: Registration) -> Iterator[str]:
    yield f"{_VERBS[done.action]} {done.source.original} as {done.source.id}"
    yield f"  {done.source.path}"
    if done.revises:
        yield f"  revises {done.revises}"


def registrations(results: list[Registration]) -> Iterator[str]:
    for done in results:
        revises = f"  (revises {done.revises})" if done.revises else ""
        yield f"{done.source.id}  {done.action:<10}  {_name(done.source)}{revises}"
    tally = Counter(done.action for done in results)
    yield " ".join(f"{_VERBS[action]} {count(n, 'source')}." for action, n in tally.items())


def sources(registered: list[Source], retracted: set[str]) -> Iterator[str]:
    for source in registered:
        mark = "  retracted" if source.id in retracted else ""
        yield f"{source.id}  {_name(source)}  ({source.path}){mark}"
    if not registered:
        yield "No source is registered."


def source_diff(found: SourceDiff) -> Iterator[str]:
    yield f"--- {found.prior.id}  {_name(found.prior)}"
    yield f"+++ {found.revision.id}  {_name(found.revision)}"
    if found.patch:
        yield from lines_of(found.patch.text or "The text is the same.")
    yield ""
    yield from _pages("Resting on either", found.affected_pages)


def retraction(done: Retraction) -> Iterator[str]:
    verbs = ("Retracted", "Would retract") if done.retracted else ("Reinstated", "Would reinstate")
    yield f"{verbs[done.dry_run]} {done.source.id} ({_name(done.source)})."
    yield from _pages("Resting on it", done.affected_pages)


def ingest_plan(plan: IngestPlan) -> Iterator[str]:
    yield f"Source:         {plan.source.original} ({plan.source.id})"
    yield f"Reference page: {plan.recommended_reference_path}"
    yield from (f"May belong in:  {page.path}" for page in plan.candidate_concepts)
    if plan.suggested_new_concept:
        yield f"Possible topic: {plan.suggested_new_concept.path}"
    yield ""
    yield from (f"{number}. {step}" for number, step in enumerate(plan.checklist, 1))


def ingest_verdict(verdict: IngestVerdict) -> Iterator[str]:
    if not verdict.accepted:
        yield f"Not accepted: {count(len(verdict.problems), 'problem')}."
        for problem in verdict.problems:
            line = f" (line {problem.line})" if problem.line else ""
            yield f"  {problem.code}  {problem.message}{line}"
        return
    yield from changes("Would accept" if verdict.dry_run else "Accepted", verdict.changes)
    if verdict.earlier_changes:
        yield from changes(
            "From before the ingest, the checkpoint also takes", verdict.earlier_changes
        )
    if verdict.completion:
        yield f"Recorded {verdict.completion.id}"


def aborted_ingest(done: AbortedIngest) -> Iterator[str]:
    yield from changes("Would discard" if done.dry_run else "Discarded", done.discarded)
    if done.backup:
        yield f"The discarded files are in {done.backup}"


def _name(source: Source) -> str:
    return f"{source.folder}/{source.original}" if source.folder else source.original


def _pages(label: str, pages: list[str]) -> Iterator[str]:
    yield f"{label}: {count(len(pages), 'page')}"
    yield from (f"  {path}" for path in pages)
