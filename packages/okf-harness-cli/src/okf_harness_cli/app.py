"""The command tree, and what becomes of an invocation that goes wrong."""

import itertools

import click

from okf_harness_cli.commands import (
    agents,
    anchors,
    history,
    ingest,
    keeping,
    launch,
    reading,
    sources,
    upkeep,
)
from okf_harness_cli.envelope import Envelope
from okf_harness_core.errors import OkfError
from okf_harness_core.version import VERSION

INTERRUPTED = 130


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(VERSION, "-V", "--version", message="%(version)s")
def okfh() -> None:
    """Keep a Markdown wiki, and serve evidence that its sources still support.

    Every command takes --json, and finds the workspace from the current folder.
    """


for _module in (agents, anchors, history, ingest, keeping, launch, reading, sources, upkeep):
    for _command in _module.COMMANDS:
        okfh.add_command(_command)


def run(arguments: list[str]) -> int:
    as_json = "--json" in itertools.takewhile(lambda word: word != "--", arguments)
    try:
        status: int = okfh.main(arguments or ["--help"], "okfh", standalone_mode=False)
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else _path_named_by(arguments)
        problem = OkfError(_usage_code(error), error.format_message(), hint=f"See {path} --help")
        command = path.removeprefix("okfh").strip() or arguments[0]
        return Envelope(command, as_json).fail(problem)
    except click.Abort:
        return INTERRUPTED
    except Exception as error:
        # An agent reads envelopes, so even a fault of ours has to be one.
        problem = OkfError("UNKNOWN", f"{type(error).__name__}: {error}")
        return Envelope("unknown", as_json).fail(problem)
    return status


def _usage_code(error: click.UsageError) -> str:
    """The codes are those of commander.js, which agents' instructions already know."""
    if isinstance(error, click.NoSuchOption):
        return "commander.unknownOption"
    if isinstance(error, click.BadOptionUsage):
        return "commander.optionMissingArgument"
    if isinstance(error, click.MissingParameter):
        if isinstance(error.param, click.Option):
            return "commander.missingMandatoryOptionValue"
        return "commander.missingArgument"
    if isinstance(error, click.BadParameter):
        return "commander.invalidArgument"
    context = error.ctx
    if context is None or not isinstance(context.command, click.Group):
        return "commander.excessArguments"
    if context.parent is None:
        return "commander.unknownCommand"
    return f"INVALID_{context.info_name}_ACTION".upper()


def _path_named_by(arguments: list[str]) -> str:
    """For the errors that click raises before it has a context."""
    command = okfh.commands.get(arguments[0])
    actions = command.commands if isinstance(command, click.Group) else {}
    action = [word for word in arguments[1:] if word in actions][:1]
    return " ".join(["okfh", arguments[0], *action]) if command else "okfh"
