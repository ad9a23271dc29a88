"""Choosing between a run and a subcommand, and turning errors into messages and exit codes."""

import os
import sys
from importlib import import_module

import click

from omk_coding_agent.cli.run import run
from omk_coding_agent.cli.subcommands import SUBCOMMANDS
from omk_coding_agent.frontends.stderr import say
from omk_coding_agent.settings.files import ConfigError, UsageError
from omk_coding_agent.storage import StorageError

_PACKAGE_COMMANDS = ("install", "uninstall", "remove", "update", "list", "config")
"""OMK and pi have these. Taken for prompts, each word would start a run."""


def dispatch(arguments: list[str]) -> None:
    command: click.Command = run
    name = "omk"
    if "_OMK_COMPLETE" in os.environ:
        typed = os.environ.get("COMP_WORDS", "").split()
        commands = {
            name: _load(name) if name in typed else click.Command(name, help=summary)
            for name, summary in SUBCOMMANDS.items()
        }
        command = click.Group("omk", commands, params=run.params)
    elif arguments and arguments[0] in SUBCOMMANDS:
        command, name, arguments = _load(arguments[0]), f"omk {arguments[0]}", arguments[1:]
    try:
        if command is run and arguments and arguments[0] in _PACKAGE_COMMANDS:
            raise UsageError(
                f"There is no omk {arguments[0]}: extensions are Python files or installed "
                "packages. To send that word as a prompt, put -p first."
            )
        command.main(arguments, name, help_option_names=["-h", "--help"], max_content_width=100)
    except (ConfigError, StorageError) as error:
        say(f"omk: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        say(f"omk: {error}")
        sys.exit(1)
    except SystemExit as end:
        if command is run and isinstance(end.__context__, click.Abort):
            sys.exit(130)  # click gives 1 for Ctrl-C
        raise


def _load(name: str) -> click.Command:
    command: click.Command = import_module(f"omk_coding_agent.cli.{name}").command
    return command
