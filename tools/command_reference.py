"""Write docs/commands.md from the commands' own help. A test fails when it is out of date."""

from importlib import import_module
from pathlib import Path

import click

from okf_harness_cli.app import okfh
from omk_coding_agent.cli.run import run
from omk_coding_agent.cli.subcommands import SUBCOMMANDS

PAGE = Path(__file__).resolve().parent.parent / "docs" / "commands.md"


def sections(command, name, parent=None):
    settings = {"help_option_names": ["-h", "--help"], "terminal_width": 100}
    context = click.Context(command, parent, name, **settings)
    level = "###" if " " in context.command_path else "##"
    yield f"{level} {context.command_path.partition(' [')[0]}\n\n```text\n{context.get_help()}\n```"
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            if not (subcommand := command.get_command(context, child)).hidden:
                yield from sections(subcommand, child, context)


def render():
    parts = ["# Command reference", "Made from `--help` by `tools/command_reference.py`."]
    parts += sections(run, "omk")
    for name in SUBCOMMANDS:
        parts += sections(import_module(f"omk_coding_agent.cli.{name}").command, f"omk {name}")
    parts += sections(okfh, "okfh")
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
