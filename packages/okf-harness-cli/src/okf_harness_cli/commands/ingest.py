"""An ingest: planned, then finished or aborted as a whole."""

import click

from okf_harness_cli.commands.base import Actions, dry_run_option, in_workspace
from okf_harness_cli.envelope import Outcome
from okf_harness_cli.text import sources as text
from okf_harness_core.records import Notice, to_wire
from okf_harness_core.workspace import Workspace


@click.group(cls=Actions)
def ingest() -> None:
    """Plan the pages for a source, then accept or discard them as a whole."""


@ingest.command()
@in_workspace
@click.argument("source")
@dry_run_option
def plan(workspace: Workspace, source: str, dry_run: bool) -> Outcome:
    """Start an ingest, and say which pages SOURCE may belong in, going by its name.

    SOURCE is an ID, a raw path, or that path's last part.
    """
    found = workspace.plan_ingest(source, dry_run=dry_run)
    warnings = []
    if found.resumed:
        message = "This ingest was under way already, and counts from its first plan."
        warnings.append(Notice("INGEST_RESUMED", message))
    elif not (found.started or dry_run):
        message = (
            "The start could not be recorded, so this ingest cannot be aborted. "
            "That takes a workspace in which okfh checkpoint works."
        )
        warnings.append(Notice("INGEST_NOT_STARTED", message))
    data = to_wire(found) | {"dryRun": dry_run}
    return Outcome(data, text.ingest_plan(found), [found.next_step], warnings)


@ingest.command()
@in_workspace
@click.argument("source")
@click.option("--judgment", default="", help="For the checkpoint. Default: the source's name.")
@dry_run_option
def finish(workspace: Workspace, source: str, judgment: str, dry_run: bool) -> Outcome:
    """Checkpoint an ingest's changes, if they keep the rules.

    They must stay in the wiki, keep to the file ceiling, give SOURCE a reference page and add no
    finding.
    """
    reply = workspace.finish_ingest(source, judgment, dry_run=dry_run)
    verdict = reply.data
    hints = [] if verdict.accepted else ["Mend these and finish again, or: okfh ingest abort"]
    return Outcome(verdict, text.ingest_verdict(verdict), hints, reply.warnings, verdict.accepted)


@ingest.command()
@in_workspace
@click.argument("source", required=False)
@dry_run_option
def abort(workspace: Workspace, source: str | None, dry_run: bool) -> Outcome:
    """Go back to where an ingest started, keeping a copy of what is discarded.

    SOURCE defaults to that of the latest plan.
    """
    done = workspace.abort_ingest(source, dry_run=dry_run)
    return Outcome(done, text.aborted_ingest(done))


COMMANDS = (ingest,)
