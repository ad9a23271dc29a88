"""`omk compare`."""

import hashlib
import json
import sys
from datetime import UTC, datetime
from pathlib import Path

import click
from msgspec.structs import replace

from omk_coding_agent.comparison.manifest import Manifest, read_manifest
from omk_coding_agent.comparison.markdown import summary, to_markdown
from omk_coding_agent.frontends.process import Process
from omk_coding_agent.frontends.stderr import StderrUi, printable, say
from omk_coding_agent.frontends.stdout import Stdout
from omk_coding_agent.storage import read_bytes, write_atomic


class _WarningsOnly(StderrUi):
    def notify(self, message: str, kind: str = "info") -> None:
        if kind != "info":
            say(f"  {message}")


@click.command("compare")
@click.argument(
    "path", metavar="MANIFEST", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option("--seed", type=int, help="Shuffle with this, in place of the manifest's.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the report. Default: the manifest's.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def command(path: Path, seed: int | None, out: Path | None, as_json: bool) -> None:
    """Run each task of a manifest under two configurations, and report which passes more.

    Every run makes real requests, in a copy of the task's workspace. The report is written as
    Markdown and as JSON after each task.
    """
    manifest = read_manifest(path)
    manifest = manifest if seed is None else replace(manifest, seed=seed)
    sys.exit(Process().run(lambda: _compare(manifest, path, out or path.parent, as_json)))


async def _compare(manifest: Manifest, path: Path, folder: Path, as_json: bool) -> int:
    from omk_coding_agent.comparison.report import build_report
    from omk_coding_agent.comparison.trials import Runner, schedule

    stdout, runner, pairs = Stdout(), Runner(manifest, _WarningsOnly()), []
    started, digest = datetime.now(UTC), hashlib.sha256(read_bytes(path)).hexdigest()
    stem = folder / f"{manifest.name}-{started:%Y-%m-%d-%H%M%S}"
    folder.mkdir(parents=True, exist_ok=True)
    for number, (task, order) in enumerate(schedule(manifest), 1):
        say(f"{number} of {len(manifest.tasks)}: {task.id}")
        pairs.append(pair := await runner.pair(task, order))
        say("  " + ", ".join(f"{name}: {trial.outcome}" for name, trial in pair.trials.items()))
        if pair.unequal:
            say(f"  Not comparable: the two sides differ in {', '.join(pair.unequal)}.")
        report = build_report(manifest, pairs, started, digest)
        as_text = json.dumps(report, indent=2) + "\n"
        write_atomic(Path(f"{stem}.json"), as_text.encode())
        write_atomic(Path(f"{stem}.md"), to_markdown(report).encode(errors="replace"))
    stdout.write((as_text if as_json else f"{printable(summary(report))}\n").encode())
    say(f"The report is in {stem}.md and .json.")
    return 0
