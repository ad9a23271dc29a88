"""`omk undo`."""

import anyio
import click

from omk_agent_core.records import to_wire
from omk_coding_agent.frontends.stderr import printable, say
from omk_coding_agent.settings.places import Places
from omk_coding_agent.storage import encode_json
from omk_coding_agent.undo.history import Undo
from omk_coding_agent.undo.report import UndoError


@click.command("undo")
@click.option("--redo", is_flag=True, help="Bring back what the last undo reversed.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def command(redo: bool, as_json: bool) -> None:
    """Reverse the file changes of the last prompt in this folder. Repeat it to go further back.

    A file that has changed since is reported and left alone; the exit code is then 1.
    """
    places = Places.find()
    history = Undo(places.cwd, places.agent_dir, warn=say)
    try:
        report = anyio.run(history.redo if redo else history.undo)
    except UndoError as error:
        say(f"omk: {error}")
        raise SystemExit(1) from None
    click.echo(encode_json(to_wire(report)) if as_json else printable(report.describe()))
    raise SystemExit(0 if report.complete else 1)
