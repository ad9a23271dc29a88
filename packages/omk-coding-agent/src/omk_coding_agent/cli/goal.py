"""`omk goal`."""

import os

import anyio
import click

from omk_agent_core.records import to_wire
from omk_coding_agent.cli.flags import options_from
from omk_coding_agent.cli.run import run as run_command
from omk_coding_agent.frontends.headless import run_headless
from omk_coding_agent.frontends.prompts import Prompt
from omk_coding_agent.frontends.stderr import StderrUi, printable, say
from omk_coding_agent.goals import transitions
from omk_coding_agent.goals.actions import Goals
from omk_coding_agent.redactor import Redactor, secret_values
from omk_coding_agent.runner.conversation import StoppedError
from omk_coding_agent.runner.events import Stop
from omk_coding_agent.runner.ports.verifier import Verifier
from omk_coding_agent.sdk import open_extensions
from omk_coding_agent.settings.places import Places
from omk_coding_agent.storage import encode_json

_json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group("goal", invoke_without_command=True)
@_json_flag
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """Keep a goal that outlives a session. Without a command, show it.

    While it is active, each prompt in this folder is a round of it, and omk starts the next one
    itself until its checks pass or its rounds are used.
    """
    if context.invoked_subcommand is None:
        _print(as_json)


@command.command("set")
@click.argument("objective", required=False)
@click.option("--verify", metavar="COMMAND", multiple=True, help="A check. Repeatable.")
@click.option("--max-rounds", metavar="N", type=int, help="Default: 8.")
@_json_flag
def set_goal(
    objective: str | None, verify: tuple[str, ...], max_rounds: int | None, as_json: bool
) -> None:
    """Create the goal, or edit the live one."""
    _goals().set(transitions.Edit(objective, max_rounds, verify or None))
    _print(as_json)


@command.command(options_metavar="", context_settings={"ignore_unknown_options": True})
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
def run(options: tuple[str, ...]) -> None:
    """Work on the goal from the round that it is in. It takes the OPTIONS of omk -p."""
    parsed = run_command.make_context("omk goal run", list(options))
    flags, words = parsed.params, parsed.obj
    if words.files or any(type(word) is str for word in words.messages):
        raise click.UsageError("The goal is the prompt. To add a message, use omk -p MESSAGE.")
    if flags["mode"] == "rpc" or flags["resume"]:
        raise click.UsageError("--mode rpc and --resume need omk itself: send it /goal run.")
    raise SystemExit(
        run_headless(
            options_from(flags, words.extension_flags),
            lambda _: [Prompt("/goal run")],
            as_json=flags["mode"] == "json",
            deltas=flags["deltas"],
            verbose=flags["verbose"],
        )
    )


@command.command()
@_json_flag
def pause(as_json: bool) -> None:
    """Start no further round."""
    _goals().change(transitions.Pause())
    _print(as_json)


@command.command()
@click.argument("reason")
@_json_flag
def block(reason: str, as_json: bool) -> None:
    """Pause it, and note what is in the way."""
    _goals().block(reason)
    _print(as_json)


@command.command()
@_json_flag
def resume(as_json: bool) -> None:
    """Make a paused or blocked goal active."""
    _goals().change(transitions.Resume())
    _print(as_json)


@command.command()
@click.argument("text", metavar="JSON")
@_json_flag
def checkpoint(text: str, as_json: bool) -> None:
    """Note where the work stands: {"core": [], "verified": [], "open": [], "next": ""}."""
    _goals().checkpoint(text)
    _print(as_json)


@command.command()
@_json_flag
def verify(as_json: bool) -> None:
    """Run its checks and attach the evidence. Exit 3 unless they pass."""
    _prove(as_json, complete=False)


@command.command()
@_json_flag
def complete(as_json: bool) -> None:
    """Run its checks, and complete it if they pass. Else exit 3."""
    _prove(as_json, complete=True)


@command.command()
@_json_flag
def clear(as_json: bool) -> None:
    """Give it up. Its history is kept."""
    said = _goals().clear()
    _print(as_json, said)


@command.command()
@_json_flag
def trust(as_json: bool) -> None:
    """Accept a goal that came with the repository, and with it its checks."""
    _goals().store.trust()
    _print(as_json)


@command.command()
@_json_flag
def history(as_json: bool) -> None:
    """List the goals before this one."""
    goals = _goals()
    click.echo(encode_json(goals.store.archived()) if as_json else printable(goals.history()))


def _goals() -> Goals:
    return Goals(Places.find(), Redactor(secret_values(os.environ)))


def _print(as_json: bool, text: str | None = None) -> None:
    goals = _goals()
    if as_json:
        goal = goals.store.find()
        trusted = goal is not None and goals.store.is_trusted(goal)
        click.echo(encode_json({"goal": goal and to_wire(goal), "trusted": trusted}))
    else:
        click.echo(printable(text or goals.show()))


def _prove(as_json: bool, *, complete: bool) -> None:
    async def prove() -> Stop | None:
        async with open_extensions(ui=StderrUi()) as runtime:
            verifier = runtime.ports.get(Verifier)
            assert verifier
            goals = Goals(runtime.services.places, runtime.services.redactor)
            try:
                _, verdict = await goals.prove(verifier, complete=complete)
            except StoppedError as error:
                return error.stop
        return verdict.stop

    stop = anyio.run(prove)
    _print(as_json)
    if stop:
        say(f"omk: {stop.message}")
        raise SystemExit(3)
