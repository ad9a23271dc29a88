"""Giving agents their guidance: in a workspace (agent) and for a whole machine (bootstrap)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from okf_harness_cli.commands.base import Actions, dry_run_option, enveloped, in_workspace
from okf_harness_cli.envelope import Envelope, Outcome
from okf_harness_cli.text import writing as text
from okf_harness_core.errors import OkfError
from okf_harness_core.records import Notice
from okf_harness_core.workspace import Workspace

if TYPE_CHECKING:
    from okf_harness_core.guidance.bootstrap import HostSkill

_CLIENTS = "claude, codex, opencode, pi, hermes, openclaw, omk or all"
_ALWAYS_LISTED = ("codex", "claude")


@click.group(cls=Actions)
def agent() -> None:
    """Install an agent's guidance in the workspace."""


@agent.command(
    help=f"Write or update the root file's block and the skill.\n\nCLIENT is {_CLIENTS}."
)
@in_workspace
@click.argument("client")
@click.option("--force", is_flag=True, help="Replace skill files of other origin, with a backup.")
@dry_run_option
def install(workspace: Workspace, client: str, force: bool, dry_run: bool) -> Outcome:
    done = workspace.install_guidance(client, force=force, dry_run=dry_run)
    hint = "Settle the conflicts, then run it again." if done.conflicts else "Run okfh status."
    return Outcome(done, text.installation(done), [hint], ok=not done.conflicts)


@click.group(cls=Actions)
def bootstrap() -> None:
    """Install the skill for an agent in all its projects."""


def _bootstrap_action(action: str, summary: str) -> None:
    @bootstrap.command(action, help=summary)
    @enveloped
    @click.option("--agents", required=True, metavar="CLIENT", help=f"{_CLIENTS}.")
    @dry_run_option
    def command(_: Envelope, agents: str, dry_run: bool) -> Outcome:
        from okf_harness_core.guidance.bootstrap import HostSkill

        if agents == "all":
            return _for_all(action, dry_run)
        return _for_one(HostSkill(agents), action, dry_run)


_bootstrap_action("install", "Install the host skill, or bring it up to date.")
_bootstrap_action("repair", "The same as install.")
_bootstrap_action("status", "Say whether the host skill is installed and current.")
_bootstrap_action("uninstall", "Remove the files that install wrote.")


def _for_one(skill: HostSkill, action: str, dry_run: bool) -> Outcome:
    try:
        if action == "status":
            status = skill.status()
            ok = status.state == "installed"
            data = {"agent": status.agent, "status": status}
            message = f"The host skill for {status.detection.label} is not installed and current."
            warnings = [] if ok else [Notice("BOOTSTRAP_STATUS", message)]
            return Outcome(data, text.host_status(status), status.next, warnings, ok)
        change = (skill.uninstall if action == "uninstall" else skill.install)(dry_run=dry_run)
    except OSError as error:
        raise OkfError("BOOTSTRAP_AGENT_FAILED", str(error)) from error
    hints = change.status.next if change.conflicts or action != "uninstall" else []
    return Outcome(change, text.host_change(change), hints, ok=not change.conflicts)


def _for_all(action: str, dry_run: bool) -> Outcome:
    from okf_harness_core.guidance.bootstrap import HostSkill
    from okf_harness_core.guidance.clients import CLIENTS

    entries: list[dict[str, object]] = []
    lines: list[str] = []
    hints: list[str] = []
    warnings = []
    ok = True
    for name in dict.fromkeys([*_ALWAYS_LISTED, *CLIENTS]):
        skill = HostSkill(name)
        found = skill.detect()
        if not found.detected and name not in _ALWAYS_LISTED:
            continue
        entry: dict[str, object] = {
            "agent": name,
            "detected": found.detected,
            "skipped": not found.detected,
            "detection": found,
        }
        entries.append(entry)
        if not found.detected:
            entry["reason"] = "not-detected"
            warnings.append(Notice("BOOTSTRAP_AGENT_NOT_DETECTED", f"{found.label} was not found."))
            continue
        try:
            outcome = _for_one(skill, action, dry_run)
        except OkfError as error:
            outcome = Outcome(None, [error.message], ok=False)
            entry["reason"] = error.message
        else:
            entry |= {"status": skill.status()} if action == "status" else {"result": outcome.data}
        lines += outcome.text
        hints += outcome.next
        if not outcome.ok:
            ok = False
            warnings.append(Notice("BOOTSTRAP_AGENT_FAILED", f"{found.label} needs attention."))
    return Outcome({"agents": entries, "dryRun": dry_run}, lines, hints, warnings, ok)


COMMANDS = (agent, bootstrap)
