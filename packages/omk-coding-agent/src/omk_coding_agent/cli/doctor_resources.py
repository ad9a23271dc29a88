"""`omk doctor resources`."""

import anyio
import click

from omk_agent_core.records import JsonObject
from omk_coding_agent.foundations import load_configuration
from omk_coding_agent.frontends.stderr import StderrUi, printable
from omk_coding_agent.resources.display import as_text, diagnose
from omk_coding_agent.resources.governor import Governor
from omk_coding_agent.resources.mode import SECTION
from omk_coding_agent.resources.observations import report
from omk_coding_agent.settings.options import Options
from omk_coding_agent.settings.places import Places
from omk_coding_agent.storage import encode_json


@click.command("resources")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--report", "past", is_flag=True, help="Count this folder's past decisions instead.")
def command(as_json: bool, past: bool) -> None:
    """Probe memory, disk and CPU, and show what the resource governor would allow."""
    found = report(Places.find()) if past else anyio.run(_probe)
    click.echo(encode_json(found) if as_json else printable(as_text(found)))


async def _probe() -> JsonObject:
    places, _, settings = await load_configuration(Options(), StderrUi())
    return await diagnose(Governor(settings.merged.get(SECTION, {}), places))
