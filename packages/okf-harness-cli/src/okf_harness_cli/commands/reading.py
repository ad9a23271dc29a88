"""Asking a wiki: status, check, search, read, evidence and graph."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from okf_harness_cli.commands.base import dry_run_option, in_workspace, in_workspace_or_folder
from okf_harness_cli.envelope import Outcome
from okf_harness_cli.text import reading as text
from okf_harness_cli.text.keeping import repaired
from okf_harness_core.errors import OkfError
from okf_harness_core.records import to_wire
from okf_harness_core.workspace import Workspace

# Some openers return at once; others stay for as long as the browser does.
_OPENER_PATIENCE = 5

_include_sealed = click.option(
    "--include-sealed", is_flag=True, help="Show withheld pages too, in order to repair them."
)


@click.command()
@in_workspace
def status(workspace: Workspace) -> Outcome:
    """Count the pages and give the check's verdict."""
    from okf_harness_core.status import next_step

    state = workspace.status()
    ok = state.initialized and state.check.status != "blocked"
    hint = next_step(workspace.root, state)
    return Outcome(state, text.status(workspace.root, state), [hint], ok=ok)


@click.command()
@in_workspace_or_folder
@click.option("--fix", is_flag=True, help="First make the mechanical repairs, and mend indexes.")
@dry_run_option
def check(workspace: Workspace, fix: bool, dry_run: bool) -> Outcome:
    """Check the pages, links and sources."""
    from okf_harness_core.status import next_step, summarise

    repair = workspace.fix(dry_run=dry_run) if fix else None
    survey = workspace.survey()
    hint = next_step(workspace.root, summarise(workspace.root, survey))
    report = survey.check
    warnings = report.unverified_quotations
    ok = report.status != "blocked"
    if repair is None:
        return Outcome(report, text.check(report), [hint], warnings, ok)
    lines = [*repaired(repair), *text.check(report)]
    return Outcome(to_wire(report) | {"fix": repair}, lines, [hint], warnings, ok)


@click.command()
@in_workspace_or_folder
@click.argument("query", nargs=-1, required=True)
@click.option("--limit", default=10, metavar="N", help="How many pages, from 1 to 50. Default: 10.")
@_include_sealed
def search(workspace: Workspace, query: tuple[str, ...], **options: Any) -> Outcome:
    """List the pages that match QUERY.

    Narrow it with type:Topic, tag:ferry or path:topics/ among its words.
    """
    reply = workspace.search(" ".join(query), **options)
    hint = "Open a page: okfh read <concept-id>" if reply.data.results else "Try other words."
    return Outcome(reply.data, text.search(reply.data), [hint], reply.warnings)


@click.command()
@in_workspace_or_folder
@click.argument("target")
@click.option("--section", metavar="HEADING", help="One section, by its heading.")
@click.option("--section-id", metavar="ID", help="One section, by its ID in the outline.")
@click.option("--offset", type=int, metavar="N", help="Where to start, in UTF-16 code units.")
@click.option("--limit", type=int, metavar="N", help="How much to return. Default: 12000.")
@click.option("--full", is_flag=True, help="The whole page, up to 100000.")
@_include_sealed
def read(workspace: Workspace, target: str, **options: Any) -> Outcome:
    """Read a page, or a part of it.

    TARGET is a concept ID such as topics/ferry, the page's path, or index.
    """
    reply = workspace.read(target, **options)
    content = reply.data.content
    hints = []
    if content.truncated and not reply.data.withheld:
        hints.append(f"The page goes on: read it with --offset {content.end_offset}")
    return Outcome(reply.data, text.read(reply.data), hints, reply.warnings)


@click.command()
@in_workspace_or_folder
@click.argument("question", nargs=-1, required=True)
@click.option("--budget", default="standard", metavar="SIZE", help="compact, standard or large.")
@click.option("--max-chars", metavar="N", help="A budget of your own for the excerpts.")
def evidence(
    workspace: Workspace, question: tuple[str, ...], budget: Any, max_chars: str | None
) -> Outcome:
    """Gather the passages and sources that bear on QUESTION."""
    try:
        limit = None if max_chars is None else int(max_chars)
    except ValueError:
        message = f"--max-chars takes a whole number, not {max_chars}."
        raise OkfError("INVALID_EVIDENCE_BUDGET", message, {"maxChars": None}) from None
    reply = workspace.evidence(" ".join(question), budget=budget, max_chars=limit)
    if reply.data.evidence:
        hint = "Answer from these excerpts, and name their pages and sources."
    elif any(limit.code == "NO_MATCHES" for limit in reply.data.limits):
        hint = "Say that the wiki does not cover this, or ask in other words."
    else:
        hint = "Say what cannot be answered; okfh check shows what to mend."
    return Outcome(reply.data, text.evidence(reply.data), [hint], reply.warnings)


@click.command()
@in_workspace_or_folder
@click.option("--open", "show", is_flag=True, help="Open the report in a browser.")
@dry_run_option
def graph(workspace: Workspace, show: bool, dry_run: bool) -> Outcome:
    """Write the backlinks file and an HTML map of the wiki."""
    report = workspace.write_graph(dry_run=dry_run)
    if dry_run:
        return Outcome(report, text.graph(report), ["Run it again without --dry-run."])
    if show:
        _open(report.report.html_path)
    return Outcome(report, text.graph(report), [] if show else ["Open the report in a browser."])


def _open(path: Path) -> None:
    import subprocess

    details: dict[str, object] = {"nodePlatform": sys.platform, "htmlPath": path}
    try:
        if sys.platform == "win32":
            os.startfile(path)
            return
        opener = details["executable"] = "open" if sys.platform == "darwin" else "xdg-open"
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(
            [opener, path], stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
        )
        if process.wait(_OPENER_PATIENCE) == 0:
            return
        details["error"] = f"{opener} exited with status {process.returncode}"
    except subprocess.TimeoutExpired:
        return
    except OSError as error:
        details["error"] = str(error)
    message = f"The report was written, but could not be opened: {details['error']}"
    raise OkfError("GRAPH_OPEN_FAILED", message, details, f"Open {path} in a browser.")


COMMANDS = (status, check, search, read, evidence, graph)
