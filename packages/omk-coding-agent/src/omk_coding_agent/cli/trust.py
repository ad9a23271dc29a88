"""`omk trust`."""

import os

import click

from omk_coding_agent.frontends.stderr import printable
from omk_coding_agent.settings.places import Places
from omk_coding_agent.settings.trust import ProjectTrust


@click.command("trust")
@click.option(
    "--show", "action", flag_value="show", help="Only say what would load, and if it does."
)
@click.option("--revoke", "action", flag_value="revoke", help="Never load them, and do not ask.")
@click.option(
    "--subfolders", "action", flag_value="subfolders", help="Trust all projects below this folder."
)
def command(action: str | None) -> None:
    """Let this folder's settings, extensions, skills and MCP servers load.

    They can run code as you, outside the sandbox. Trust holds until one of them changes.
    The memories that the folder holds now are trusted too.
    """
    places = Places.find()
    trust = ProjectTrust(places)
    if action == "subfolders":
        trust.record_subfolders()
        click.echo(printable(f"Projects in and below {places.cwd} are trusted until they change."))
        return
    if action != "show":
        trust.record(action != "revoke")
    click.echo(printable(f"{places.cwd}: {trust.state().replace('-', ' ')}"))
    for path in trust.resources():
        click.echo(printable(f"  {os.path.relpath(path, places.cwd)}"))
    if action != "show" and (places.project_dir / "memory").is_dir():
        from omk_coding_agent.cli.memory import set_trust

        click.echo(set_trust(places, trusted=action != "revoke"))
