"""Bringing material in: source and ingest."""

import click

from okf_harness_cli.commands.base import Actions, dry_run_option, in_workspace
from okf_harness_cli.envelope import Outcome
from okf_harness_cli.text import writing as text
from okf_harness_core.workspace import Workspace

_prior = click.argument("prior", default="", metavar="PRIOR")
_revision = click.argument("revision", default="", metavar="REVISION")


@click.group(cls=Actions)
def source() -> None:
    """Register and list sources, and settle their revisions."""


@source.command()
@in_workspace
@click.argument("location", default="", metavar="PATH_OR_URL")
@click.option("--revises", metavar="ID", help="The earlier source that this is a new version of.")
@dry_run_option
def add(workspace: Workspace, location: str, revises: str | None, dry_run: bool) -> Outcome:
    """Copy a file into the workspace, or record a URL without fetching it."""
    reply = workspace.add_source(location, revises=revises, dry_run=dry_run)
    done = reply.data
    hint = f"Plan its pages: okfh ingest plan {done.source.id}"
    hints = ["Run it again without --dry-run." if dry_run else hint]
    return Outcome(done, text.registration(done), hints, reply.warnings)


@source.command("list")
@in_workspace
def list_sources(workspace: Workspace) -> Outcome:
    """List the registered sources, oldest first."""
    sources = workspace.sources()
    return Outcome({"sources": sources}, text.sources(sources))


@source.command()
@in_workspace
@_prior
@_revision
@click.option("--note", default="", metavar="TEXT", help="What changed. Required.")
@dry_run_option
def reconcile(workspace: Workspace, prior: str, revision: str, note: str, dry_run: bool) -> Outcome:
    """Record that the wiki now says what REVISION says, in place of PRIOR."""
    row = workspace.reconcile(prior, revision, note, dry_run=dry_run)
    line = f"{'Would record' if dry_run else 'Recorded'} that the wiki reflects {revision}."
    data = {"acknowledgement": row, "dryRun": dry_run}
    return Outcome(data, [line], ["Confirm it with okfh check."])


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


@click.group(cls=Actions)
def ingest() -> None:
    """Plan the pages for a source."""


@ingest.command()
@in_workspace
@click.argument("source")
def plan(workspace: Workspace, source: str) -> Outcome:
    """Say which pages SOURCE may belong in, going by its name.

    SOURCE is an ID, a raw path, or that path's last part.
    """
    found = workspace.plan_ingest(source)
    return Outcome(found, text.ingest_plan(found), [found.next_step])


COMMANDS = (source, ingest)
