"""A workspace's past: checkpoint, history, diff and restore."""

import click

from okf_harness_cli.commands.base import dry_run_option, in_workspace, limit_option, offset_option
from okf_harness_cli.envelope import Outcome
from okf_harness_cli.text import history as text
from okf_harness_core.workspace import Workspace


@click.command()
@in_workspace
@click.option("--judgment", default="", help="What was done, and why it is sound.  [required]")
@dry_run_option
def checkpoint(workspace: Workspace, judgment: str, dry_run: bool) -> Outcome:
    """Record the workspace as it is now."""
    if dry_run:
        changes = workspace.preview_checkpoint(judgment)
        return Outcome({"dryRun": True, "changes": changes}, text.changes("Would record", changes))
    done = workspace.checkpoint(judgment)
    return Outcome({"completion": done, "dryRun": False}, [f"Recorded {done.id}"])


@click.command()
@in_workspace
@click.option("--limit", type=click.IntRange(1), help="List only this many.")
def history(workspace: Workspace, limit: int | None) -> Outcome:
    """List the checkpoints with their dates and changed pages, newest first."""
    completions = workspace.history(limit=limit)
    return Outcome({"completions": completions}, text.history(completions))


@click.command()
@in_workspace
@click.argument("before", required=False)
@click.argument("after", required=False)
@click.option("--path", "paths", multiple=True, help="Only this file or folder of the workspace.")
@offset_option
@limit_option
def diff(
    workspace: Workspace,
    before: str | None,
    after: str | None,
    paths: tuple[str, ...],
    offset: int,
    limit: int | None,
) -> Outcome:
    """Compare two completions.

    AFTER defaults to the workspace as it is now, and BEFORE to the last checkpoint or restore.
    """
    found = workspace.diff(before, after, paths=paths, offset=offset, limit=limit)
    return Outcome(found, text.difference(found), text.read_on(found.patch))


@click.command()
@in_workspace
@click.argument("completion_id")
@dry_run_option
def restore(workspace: Workspace, completion_id: str, dry_run: bool) -> Outcome:
    """Go back to a checkpoint. Later ones stay in the history."""
    if dry_run:
        changes = workspace.preview_restore(completion_id)
        return Outcome({"dryRun": True, "changes": changes}, text.changes("Would make", changes))
    done = workspace.restore(completion_id)
    return Outcome({"completion": done, "dryRun": False}, ["Restored:", *text.history([done])])


COMMANDS = (checkpoint, history, diff, restore)
