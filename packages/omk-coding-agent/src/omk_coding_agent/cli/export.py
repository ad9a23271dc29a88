"""`omk --export SESSION [OUT.html]`."""

import os
from pathlib import Path

import anyio
import click

from omk_coding_agent.export import export_html
from omk_coding_agent.foundations import load_configuration, session_store
from omk_coding_agent.frontends.stderr import StderrUi, printable
from omk_coding_agent.redactor import Redactor, secret_values
from omk_coding_agent.sessions.parsing import read_session
from omk_coding_agent.settings.models import Models
from omk_coding_agent.settings.options import Options


def export(options: Options, session: str, targets: list[str]) -> None:
    if len(targets) > 1:
        raise click.UsageError("--export takes a session and at most one output file.")
    places, _, settings = anyio.run(load_configuration, options, StderrUi())
    redactor = Redactor(secret_values(os.environ))
    Models(places.agent_dir, redactor)  # which tells the redactor the stored keys
    tree = read_session(session_store(options, places, settings).find(session))
    target = Path(targets[0]) if targets else places.cwd
    click.echo(printable(str(export_html(tree, target, redactor))))
