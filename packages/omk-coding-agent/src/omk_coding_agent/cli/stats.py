"""`omk stats`."""

from collections.abc import Iterator
from pathlib import Path

import click

from omk_coding_agent.frontends.stderr import printable
from omk_coding_agent.metrics.log import log_files, metrics_folder
from omk_coding_agent.metrics.summary import Summary, Times, summarize
from omk_coding_agent.settings.places import Places
from omk_coding_agent.storage import encode_json


@click.command("stats")
@click.option(
    "--dir",
    "given",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Another working folder, or a folder that holds turns.jsonl.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
def command(given: Path | None, as_json: bool) -> None:
    """Sum up the turns that omk has run in this folder: time, tokens, cost and tool calls."""
    if given and any(map(Path.exists, log_files(given))):
        folder = given
    else:
        folder = metrics_folder(Places.find(given))
    summary = summarize(folder)
    if as_json:
        click.echo(encode_json(summary))
    elif summary.turns or summary.malformed_lines:
        click.echo(printable("\n".join([*_overview(summary), *_tool_table(summary)])))
    else:
        click.echo(printable(f"No turns are recorded in {folder}."))


def _overview(summary: Summary) -> Iterator[str]:
    unpriced = summary.unpriced_turns
    tokens = "{input:,} in, {output:,} out, {cacheRead:,} cache read, {cacheWrite:,} cache write"
    rows = {
        "Turns": f"{summary.turns:,} in {summary.sessions:,} session(s)",
        "Besides": summary.asides and f"{summary.asides:,} request(s) for summaries or a judge",
        "Models": ", ".join(f"{name} ({turns:,})" for name, turns in summary.models.items()),
        "Turn time": _percentiles(summary.duration_ms),
        "First chunk": _percentiles(summary.time_to_first_chunk_ms),
        "Tokens": tokens.format(**summary.tokens),
        "Cache reads": _share(summary.cache_read_share, "of the tokens sent"),
        "Cost": f"${summary.cost_usd:,.4f}"
        + (f", and {unpriced:,} request(s) of unknown cost" if unpriced else ""),
        "Compactions": str(summary.compactions),
        "Failovers": str(summary.failovers),
        "Plan cache": _share(summary.plan_hit_rate, "hits"),
        "Malformed": summary.malformed_lines and f"{summary.malformed_lines:,} line(s)",
        "Not written": summary.failed_writes and f"{summary.failed_writes:,} turn(s)",
    }
    return (f"{label:<13}{value}" for label, value in rows.items() if value)


def _tool_table(summary: Summary) -> Iterator[str]:
    width = max([4, *(len(tool.name) for tool in summary.tools)])
    row = f"{{:<{width}}} {{:>7}} {{:>7}} {{:>9}} {{:>9}} {{:>10}}  {{}}"
    if summary.tools:
        yield "\n" + row.format("Tool", "Calls", "Failed", "p50", "p95", "Total", "").rstrip()
    for tool in summary.tools:
        assert tool.duration_ms
        times = map(_duration, (tool.duration_ms.p50, tool.duration_ms.p95, tool.duration_ms.total))
        errors = ", ".join(f"{count} {name}" for name, count in tool.error_classes.items())
        yield row.format(tool.name, tool.calls, tool.failures, *times, errors).rstrip()


def _percentiles(times: Times | None) -> str:
    return f"p50 {_duration(times.p50)}, p95 {_duration(times.p95)}" if times else ""


def _share(share: float | None, of: str) -> str:
    return "" if share is None else f"{share:.1%} {of}"


def _duration(milliseconds: int) -> str:
    return f"{milliseconds} ms" if milliseconds < 1000 else f"{milliseconds / 1000:,.1f} s"
