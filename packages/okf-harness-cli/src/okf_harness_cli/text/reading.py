"""Text for the commands that ask a wiki."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from okf_harness_cli.text import count, lines_of

if TYPE_CHECKING:
    from okf_harness_core import (
        CheckReport,
        Evidence,
        EvidenceItem,
        GraphReport,
        Issue,
        ReadResult,
        SearchResult,
        Status,
    )


def status(root: Path, state: Status) -> Iterator[str]:
    if not state.initialized:
        yield f"{root} is not a workspace."
        return
    yield f"{state.name or root.name}: {state.check.status.replace('_', ' ')}"
    yield f"{count(state.concepts, 'concept')} in {count(state.wiki_files, 'wiki file')}, at {root}"


def check(report: CheckReport) -> Iterator[str]:
    yield f"Status: {report.status.replace('_', ' ')} (OKF {report.okf_version})"
    lint = report.harness_lint.findings
    for title, findings in (
        ("Conformance", report.okf_conformance.findings),
        ("High", lint.high),
        ("Medium", lint.medium),
        ("Low", lint.low),
    ):
        if findings:
            yield from ("", f"{title} ({len(findings)})")
            yield from (line for finding in findings for line in _finding(finding))
    for edge in report.currency.dangling:
        yield from ("", f"To reconcile: {edge.prior_source_id} -> {edge.revision_source_id}")
        yield from (f"  {page}" for page in edge.affected_pages)


def _finding(issue: Issue) -> Iterator[str]:
    place = f"{issue.path}:{issue.line}" if issue.line else issue.path or ""
    yield f"  {issue.code}  {place}".rstrip()
    yield f"    {issue.message}"


def search(result: SearchResult) -> Iterator[str]:
    for number, hit in enumerate(result.results, 1):
        withheld = ", withheld" if hit.sealed else ""
        yield f"{number}. {hit.title}  ({hit.concept_id}, {hit.type}{withheld})"
        if hit.description:
            yield f"   {' '.join(hit.description.split())}"
    if not result.results:
        yield "No page is found."
    elif result.truncated:
        yield f"Showing {len(result.results)} of {result.total_matches:,}; --limit shows more."


def read(result: ReadResult) -> Iterator[str]:
    yield f"{result.metadata.title}  ({result.target.path})"
    yield ""
    if result.withheld:
        yield "This page is withheld, because a source no longer supports it."
    else:
        yield from lines_of(result.content.text)


def evidence(result: Evidence) -> Iterator[str]:
    for item in result.evidence:
        yield from _item(item)
        yield ""
    if result.candidates:
        yield f"Also matching: {', '.join(page.concept_id for page in result.candidates)}"
    yield from (limit.message for limit in result.limits)
    for seal in result.seals:
        yield f"{count(len(seal.sealed), 'page')} withheld: {seal.basis}"


def _item(item: EvidenceItem) -> Iterator[str]:
    yield f"[{item.item}] {item.title}  ({item.path})"
    yield from lines_of(item.excerpt, "    | ")
    for source in item.provenance.sources:
        yield f"    Source: {source.original} ({source.id})"
    yield from (f"    Anchor: {span}" for span in item.provenance.anchors)
    if not item.provenance.sources and not item.provenance.anchors:
        yield "    No registered source."
    if item.warnings:
        yield "    May be out of date: see the warnings."
    yield from (f"    More: {cue.command}" for cue in item.continuation_cues)


def graph(result: GraphReport) -> Iterator[str]:
    stats = result.stats
    yield (
        f"{count(stats.nodes, 'page')}, {count(stats.concept_edges, 'link')}, "
        f"{count(stats.evidence_edges, 'citation')}, {stats.missing_targets:,} missing"
    )
    if result.dry_run:
        yield "Would write:"
    yield f"Report:    {result.report.html_path}"
    yield f"Backlinks: {result.report.backlinks_path}"
