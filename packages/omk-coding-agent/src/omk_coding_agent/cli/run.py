"""`omk [options] [@file ...] [message ...]`."""

import os
import sys
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from omk_coding_agent import __version__
from omk_coding_agent.cli.flags import GROUPS, options_from
from omk_coding_agent.cli.subcommands import SUBCOMMANDS
from omk_coding_agent.cli.words import Words
from omk_coding_agent.settings.options import Options

if TYPE_CHECKING:
    from omk_coding_agent.frontends.prompts import Prompt
    from omk_coding_agent.runner.services import Services

_HELP = """A coding agent that runs tool calls in parallel, in a sandbox.

Messages run one after another. Files and piped input join the first.

\b
Exit codes: 0 done, 1 failed, 2 bad usage, 3 not verified, 4 stopped at a limit.
"""


class _RunCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.obj = Words(args, self.get_params(ctx))
        return super().parse_args(ctx, ctx.obj.options)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        grouped = [option for options in GROUPS.values() for option in options]
        general = [option for option in self.get_params(ctx) if option not in grouped]
        groups: dict[str, Sequence[click.Parameter]] = {**GROUPS, "General": general}
        for title, options in groups.items():
            with formatter.section(title):
                formatter.write_dl([row for each in options if (row := each.get_help_record(ctx))])
        with formatter.section("Commands"):
            formatter.write_dl(list(SUBCOMMANDS.items()))


@click.command(
    cls=_RunCommand,
    params=[option for options in GROUPS.values() for option in options],
    help=_HELP,
    options_metavar="[OPTIONS] [@FILE ...] [MESSAGE ...]",
)
@click.version_option(__version__, "-v", "--version", message="%(version)s")
@click.pass_obj
def run(words: Words, /, **flags: Any) -> None:
    options = options_from(flags, words.extension_flags)
    is_interactive = not (flags["print_mode"] or flags["mode"]) and os.isatty(0) and os.isatty(1)
    if flags["best_of"] and flags["mode"] == "rpc":
        raise click.UsageError("--best-of does not work in rpc mode.")
    if flags["resume"] and not is_interactive:
        raise click.UsageError("--resume needs a terminal; use --continue or --session.")
    if flags["export"]:
        from omk_coding_agent.cli.export import export

        export(options, flags["export"], words.messages)
    elif flags["list_models"]:
        from omk_coding_agent.cli.list_models import list_models

        list_models(options, " ".join(words.messages))
    elif flags["mode"] == "rpc":
        from omk_coding_agent.frontends.rpc import run_rpc

        if words.messages or words.files:
            raise click.UsageError("In rpc mode, prompts come as commands on stdin.")
        sys.exit(run_rpc(options, deltas=flags["deltas"]))
    elif is_interactive:
        from omk_coding_agent.frontends.tui import run_interactive

        prompts = partial(_typed_prompts, words)
        sys.exit(run_interactive(options, prompts, pick_session=flags["resume"]))
    else:
        sys.exit(_run_headless(options, words, flags))


def _typed_prompts(words: Words, services: "Services") -> list["Prompt"]:
    from omk_coding_agent.cli.first_prompt import build_prompts  # after the editor is up

    return build_prompts(words, "", services)


def _run_headless(options: Options, words: Words, flags: dict[str, Any]) -> int:
    from omk_coding_agent.cli.first_prompt import build_prompts, read_piped
    from omk_coding_agent.frontends.headless import NO_PROMPT, run_headless

    piped = read_piped(words, has_task=bool(flags["task"]))
    if not (words.messages or words.files or piped.strip() or flags["task"]):
        raise click.UsageError(NO_PROMPT)
    return run_headless(
        options,
        partial(build_prompts, words, piped),
        as_json=flags["mode"] == "json",
        deltas=flags["deltas"],
        verbose=flags["verbose"],
    )
