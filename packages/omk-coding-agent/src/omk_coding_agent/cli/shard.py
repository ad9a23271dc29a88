"""`omk shard -- COMMAND`."""

import os
import signal
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio
import click

from omk_agent_core.records import to_wire
from omk_coding_agent.bounds import Bounds
from omk_coding_agent.foundations import load_configuration
from omk_coding_agent.frontends.stderr import StderrUi, printable, say
from omk_coding_agent.permissions import Permissions
from omk_coding_agent.redactor import Redactor, secret_values
from omk_coding_agent.resources.mode import ENFORCING, SECTION, read_mode
from omk_coding_agent.settings.options import Options
from omk_coding_agent.settings.places import Places
from omk_coding_agent.shards.sharder import (
    Finished,
    Sharder,
    ShardResult,
    journal_folder,
    journal_path,
)
from omk_coding_agent.shards.strategies import MAX_SHARDS, UnsupportedError
from omk_coding_agent.storage import FileLock, encode_json
from omk_coding_agent.tools.shell import Shell


@click.command("shard", context_settings={"allow_interspersed_args": False})
@click.option(
    "-n",
    "--shards",
    "count",
    type=click.IntRange(2, MAX_SHARDS),
    help="How many parts (default: one for each processor).",
)
@click.option("-j", "--jobs", type=click.IntRange(1), help="How many of them run at once.")
@click.option("--retry-failed", is_flag=True, help="Run failed parts again on unchanged files.")
@click.option("--clear", is_flag=True, help="Forget earlier results: COMMAND's, or else all.")
@click.option(
    "--json", "as_json", is_flag=True, help="Print JSON; the tests' output goes to stderr."
)
@click.argument("words", nargs=-1, metavar="-- COMMAND")
def command(
    count: int | None,
    jobs: int | None,
    retry_failed: bool,
    clear: bool,
    as_json: bool,
    words: tuple[str, ...],
) -> None:
    """Run pytest, vitest, jest, npm test --workspaces or go test ./... in parallel parts.

    Run it again to resume: a finished part is skipped while no file has changed.

    \b
    Exit codes: 0 all passed, 1 failed or blocked, 2 the command cannot be split.
    """
    if not (words or clear):
        raise click.UsageError("Give a test command, as in: omk shard -- pytest -q")
    if clear:
        _clear(Places.find(), words)
    if not words:
        return
    try:
        result = anyio.run(partial(_run, words, count, jobs, retry_failed, as_json))
    except UnsupportedError as reason:
        if as_json:
            click.echo(encode_json({"verdict": "unsupported", "reason": str(reason)}))
        say(f"omk: The command did not run. It is unsupported, because {reason}.")
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        raise SystemExit(128 + signal.SIGINT) from None
    click.echo(encode_json(to_wire(result)) if as_json else result.describe())
    if any(each.state == "failed" and each.shard_id in result.skipped for each in result.shards):
        say("omk: To run a failed shard again on the same files, add --retry-failed.")
    raise SystemExit(0 if result.verdict == "passed" else 1)


def _clear(places: Places, words: tuple[str, ...]) -> None:
    for path in [journal_path(places, words)] if words else journal_folder(places).glob("*.jsonl"):
        with FileLock(path.with_suffix(".lock"), timeout=0):
            path.unlink(missing_ok=True)


async def _run(
    words: tuple[str, ...], count: int | None, jobs: int | None, retry_failed: bool, as_json: bool
) -> ShardResult:
    def show(number: int, count: int, finished: Finished) -> None:
        text = printable(finished.whole_text()).rstrip()
        click.echo(f"--- shard {number} of {count} ---\n{text}\n", err=as_json)

    places, _, settings = await load_configuration(Options(), StderrUi())
    section, governor = settings.merged.get(SECTION, {}), None
    with TemporaryDirectory(prefix="omk-") as temp_dir:
        # The user typed the command, so it has their rights and variables, as it would run whole.
        # The shell's supervisor still ends it if omk is killed.
        bounds = Bounds(places.cwd, places.agent_dir, Path(temp_dir), Permissions())
        shell = Shell(bounds, state_dir=places.state_dir, mode="off", default_timeout=None)
        if read_mode(section)[0] in ENFORCING:
            from omk_coding_agent.resources.governor import Governor

            governor = Governor(section, places)
            shell.admission = governor.admit
        sharder = Sharder(
            places=places,
            bash=shell.tools()[0],
            redactor=Redactor(secret_values(os.environ)),
            permits=governor,
            on_finished=show,
        )
        try:
            return await sharder.run(words, count=count, jobs=jobs, retry_failed=retry_failed)
        finally:
            await shell.aclose()
