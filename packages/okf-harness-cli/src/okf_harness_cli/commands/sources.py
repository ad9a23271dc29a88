"""Bringing material in, reading it, and keeping up with its revisions."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import click

from okf_harness_cli.commands.base import (
    Actions,
    dry_run_option,
    in_workspace,
    limit_option,
    offset_option,
)
from okf_harness_cli.envelope import Outcome
from okf_harness_cli.terminal import ProgressLine
from okf_harness_cli.text import count, lines_of
from okf_harness_cli.text import sources as text
from okf_harness_cli.text.history import read_on
from okf_harness_core.records import Notice
from okf_harness_core.workspace import Workspace

if TYPE_CHECKING:
    from okf_harness_core import Registration

_prior = click.argument("prior", default="", metavar="PRIOR")
_revision = click.argument("revision", default="", metavar="REVISION")


@click.group(cls=Actions)
def source() -> None:
    """Register and read sources, and settle their revisions."""


@source.command()
@in_workspace
@click.argument("locations", nargs=-1, metavar="PATH_OR_URL...")
@click.option("--fetch", is_flag=True, help="Store the body of each URL, not only its address.")
@click.option("--max-bytes", type=click.IntRange(1), help="The largest body. Default: 100 MiB.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86_400, min_open=True),
    metavar="SECONDS",
    help="The longest that one URL may take. Default: 60.",
)
@click.option("--revises", metavar="ID", help="The earlier source that this is a new version of.")
@dry_run_option
def add(
    workspace: Workspace,
    locations: tuple[str, ...],
    fetch: bool,
    max_bytes: int | None,
    timeout: float | None,
    revises: str | None,
    dry_run: bool,
) -> Outcome:
    """Copy files and folders into the workspace, and record or fetch URLs."""
    from okf_harness_core.sources.inputs import FetchLimits

    usual = FetchLimits()
    limits = fetch and FetchLimits(max_bytes or usual.bytes, timeout or usual.seconds)
    with ProgressLine("Adding sources") as progress:
        if len(locations) == 1 and not os.path.isdir(locations[0]):
            one = workspace.add_source(
                locations[0], fetch=limits, revises=revises, dry_run=dry_run, progress=progress
            )
            return Outcome(one.data, text.registration(one.data), [_next(one.data)], one.warnings)
        if locations and revises is not None:
            raise click.BadParameter("It goes with one file or URL.", param_hint="--revises")
        many = workspace.add_sources(locations, fetch=limits, dry_run=dry_run, progress=progress)
    first = next((done for done in many.data if done.action != "reused"), many.data[0])
    data = {"dryRun": dry_run, "registrations": many.data}
    return Outcome(data, text.registrations(many.data), [_next(first)], many.warnings)


def _next(done: Registration) -> str:
    if done.dry_run:
        return "Run it again without --dry-run."
    if done.revises:
        return f"See what changed: okfh source diff {done.revises} {done.source.id}"
    return f"Plan its pages: okfh ingest plan {done.source.id}"


@source.command("list")
@in_workspace
def list_sources(workspace: Workspace) -> Outcome:
    """List the registered sources, oldest first."""
    sources, retractions = workspace.sources(), workspace.retractions()
    data = {"sources": sources, "retractions": retractions}
    return Outcome(data, text.sources(sources, {row.source_id for row in retractions}))


@source.command("text")
@in_workspace
@click.argument("source")
@offset_option
@limit_option
def source_text(workspace: Workspace, source: str, offset: int, limit: int | None) -> Outcome:
    """Give a part of the text of a PDF, Word, HTML or text source."""
    reply = workspace.source_text(source, offset=offset, limit=limit)
    content = reply.data.content
    return Outcome(reply.data, lines_of(content.text), read_on(content), reply.warnings)


@source.command()
@in_workspace
@click.argument("prior")
@click.argument("revision", required=False)
@offset_option
@limit_option
def diff(
    workspace: Workspace, prior: str, revision: str | None, offset: int, limit: int | None
) -> Outcome:
    """Show what a revision changed, and which pages rest on either version.

    Given one source, compare it with the version before it or, if there is none, after it.
    """
    reply = workspace.source_diff(prior, revision, offset=offset, limit=limit)
    found = reply.data
    return Outcome(found, text.source_diff(found), read_on(found.patch), reply.warnings)


@source.command()
@in_workspace
@_prior
@_revision
@click.option("--note", default="", metavar="TEXT", help="What changed. Required.")
@click.option("--unchanged", is_flag=True, help="The affected pages are right as they stand.")
@dry_run_option
def reconcile(
    workspace: Workspace, prior: str, revision: str, note: str, unchanged: bool, dry_run: bool
) -> Outcome:
    """Record that the wiki now says what REVISION says, in place of PRIOR."""
    row = workspace.reconcile(prior, revision, note, unchanged=unchanged, dry_run=dry_run)
    line = f"{'Would record' if dry_run else 'Recorded'} that the wiki reflects {revision}"
    warnings = [
        Notice("PAGE_UNCHANGED", f"{path} is as it was before {revision} came.", path)
        for path in (() if unchanged else row.unchanged_pages)
    ]
    lines = [f"{line}, in {count(len(row.page_digests), 'page')}."]
    data = {"acknowledgement": row, "dryRun": dry_run}
    return Outcome(data, lines, ["Confirm it with okfh check."], warnings)


@source.command()
@in_workspace
@_prior
@_revision
@click.option("--note", default="", metavar="TEXT", help="Why they are unrelated. Required.")
@dry_run_option
def dismiss(workspace: Workspace, prior: str, revision: str, note: str, dry_run: bool) -> Outcome:
    """Record that REVISION is not a version of PRIOR after all."""
    row = workspace.dismiss(prior, revision, note, dry_run=dry_run)
    line = f"{'Would record' if dry_run else 'Recorded'} that {revision} does not revise {prior}."
    return Outcome({"dismissal": row, "dryRun": dry_run}, [line], ["Confirm it with okfh check."])


@source.command()
@in_workspace
@click.argument("source")
@click.option("--note", default="", metavar="TEXT", help="Why it is withdrawn.")
@click.option("--yes", is_flag=True, help="Go ahead although pages lose their support.")
@click.option("--undo", is_flag=True, help="Take a retraction back.")
@dry_run_option
def retract(
    workspace: Workspace, source: str, note: str, yes: bool, undo: bool, dry_run: bool
) -> Outcome:
    """Withdraw SOURCE, which seals the pages that rest on it.

    If there are such pages, they are listed and nothing is written until --yes is given.
    """
    done = workspace.retract(source, note, confirmed=yes, undo=undo, dry_run=dry_run)
    hints = []
    if done.affected_pages and done.retracted:
        repair = "Rewrite or delete those pages; okfh read --include-sealed shows them."
        hints = ["To go ahead, give --yes in place of --dry-run." if dry_run else repair]
    return Outcome(done, text.retraction(done), hints)


COMMANDS = (source,)
