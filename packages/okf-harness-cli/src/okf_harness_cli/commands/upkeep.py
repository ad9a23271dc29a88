"""A workspace's life: init, adopt-runtime and doctor."""

from contextlib import suppress

import click

from okf_harness_cli.commands.base import dry_run_option, enveloped, in_workspace, workspace_option
from okf_harness_cli.envelope import Envelope, Outcome
from okf_harness_cli.text import writing as text
from okf_harness_core.errors import OkfError
from okf_harness_core.workspace import Workspace


@click.command()
@enveloped
@click.argument("folder")
@click.option("--name", required=True, help="What the wiki is called.")
@click.option(
    "--agents",
    default="",
    metavar="CLIENT",
    help="Whose guidance to install: claude, codex, opencode, pi, hermes, openclaw, omk, "
    "all or none.  [required]",
)
@dry_run_option
def init(envelope: Envelope, folder: str, name: str, agents: str, dry_run: bool) -> Outcome:
    """Create a workspace in a new or empty FOLDER."""
    workspace = Workspace(folder)
    envelope.workspace = workspace.root
    reply = workspace.init(name, agents=agents, dry_run=dry_run)
    hint = "In that folder, register a source: okfh source add <path-or-url>"
    hints = ["Run it again without --dry-run." if dry_run else hint]
    return Outcome(reply.data, text.scaffold(workspace.root, reply.data), hints, reply.warnings)


@click.command("adopt-runtime")
@in_workspace
@click.option("--upgrade", is_flag=True, help="Also move an older pin up to this version.")
@dry_run_option
def adopt_runtime(workspace: Workspace, upgrade: bool, dry_run: bool) -> Outcome:
    """Pin the workspace to this version, if it has no pin."""
    pin = workspace.adopt_runtime(upgrade=upgrade, dry_run=dry_run)
    return Outcome(pin, text.pin(pin))


@click.command()
@enveloped
@workspace_option
@click.option("--dev", is_flag=True, help="Also look for the tools that developing okfh needs.")
def doctor(envelope: Envelope, workspace: str | None, dev: bool) -> Outcome:
    """Examine this machine, the guidance and the workspace."""
    from okf_harness_core.doctor import diagnose

    root = None
    with suppress(OkfError):
        root = (Workspace.find() if workspace is None else Workspace(workspace)).root
    envelope.workspace = root
    reply = diagnose(root, dev=dev)
    ok = not reply.data.summary["fail"]
    hints = [] if ok else ["Mend what failed, then run okfh doctor again."]
    # The text shows each warning in its place already.
    warnings = reply.warnings if envelope.as_json else []
    return Outcome(reply.data, text.diagnosis(reply.data), hints, warnings, ok)


COMMANDS = (init, adopt_runtime, doctor)
