"""Binding a page to code: anchor."""

from typing import Any

import click

from okf_harness_cli.commands.base import dry_run_option, in_workspace_or_folder
from okf_harness_cli.envelope import Outcome
from okf_harness_core.workspace import Workspace


@click.command()
@in_workspace_or_folder
@click.argument("page")
@click.argument("spans", nargs=-1, metavar="[SPAN]...")
@click.option("--remove", multiple=True, metavar="SPAN", help="Drop this anchor.")
@click.option("--accept", is_flag=True, help="The page still holds for changed symbols and files.")
@dry_run_option
def anchor(workspace: Workspace, page: str, spans: tuple[str, ...], **options: Any) -> Outcome:
    """Bind PAGE to code, or refresh its anchors.

    A SPAN is PATH::SYMBOL, PATH:FIRST-LAST or PATH, from the repository's root. The page is
    sealed when a span changes or vanishes, but not when it moves.
    """
    done = workspace.anchor(page, spans, **options)
    lines = [f"Broken: {span.problem}" if span.code else f"Holds:  {span}" for span in done.spans]
    broken = any(span.code for span in done.spans)
    hint = "Correct the page. Then use --accept, or --remove an anchor and name its new span."
    return Outcome(done, lines or ["No anchors."], [hint] if broken else [], ok=not broken)


COMMANDS = (anchor,)
