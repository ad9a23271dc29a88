"""`omk context`."""

import anyio
import click

from omk_coding_agent.frontends.stderr import StderrUi, printable
from omk_coding_agent.runner.ports.context_report import ContextReport, ContextReporter
from omk_coding_agent.sdk import open_runtime
from omk_coding_agent.settings.options import Options
from omk_coding_agent.storage import encode_json


@click.command("context")
@click.argument("prompt", nargs=-1)
@click.option("--continue", "-c", "latest", is_flag=True, help="Include the latest session.")
@click.option("--session", metavar="PATH|ID", help="Include this session.")
@click.option("--model", help="Plan for this model.")
@click.option("--json", "as_json", is_flag=True, help="Print the report and the plan as JSON.")
def command(
    prompt: tuple[str, ...], latest: bool, session: str | None, model: str | None, as_json: bool
) -> None:
    """Show what would go into a request for PROMPT, in which form, and why. Nothing is sent."""
    options = Options(continue_latest=latest, session=session, model=model, no_session=True)
    report = anyio.run(_report, options, " ".join(prompt))
    click.echo(encode_json(report) if as_json else printable(report.describe()))


async def _report(options: Options, prompt: str) -> ContextReport:
    async with open_runtime(options, ui=StderrUi()) as runtime:
        reporter = runtime.ports.get(ContextReporter)
        assert reporter
        return reporter(prompt)
