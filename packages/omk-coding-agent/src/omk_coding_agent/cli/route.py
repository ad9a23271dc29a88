"""`omk route`."""

import codecs
import sys
from collections.abc import Iterator
from typing import get_args

import click
import msgspec

from omk_agent_core.records import JsonObject, to_wire
from omk_coding_agent.frontends.stderr import printable, say
from omk_coding_agent.routing.bias import Snapshot, cell_of
from omk_coding_agent.routing.classifier import CLASSES, Signals, classify
from omk_coding_agent.routing.learning import Learning
from omk_coding_agent.routing.resolver import Hint, resolve
from omk_coding_agent.runner.task_kinds import Lane, TaskClass
from omk_coding_agent.settings.loading import load_settings
from omk_coding_agent.settings.places import Places
from omk_coding_agent.storage import StorageError, decode_object, encode_json


class _Question(Signals, frozen=True, kw_only=True):
    prompt: str
    hint: Hint | None = None


@click.command("route")
@click.option("--after", type=click.Choice(CLASSES), help="The class of the task in hand.")
@click.option("--lane", type=click.Choice(get_args(Lane)), help="The role that is asked.")
@click.option("--compile-bias", is_flag=True, help="Turn this repository's feedback into biases.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.argument("words", nargs=-1, metavar="[PROMPT]")
def command(
    after: TaskClass | None,
    lane: Lane | None,
    compile_bias: bool,
    as_json: bool,
    words: tuple[str, ...],
) -> None:
    """Show the task class and thinking level that the router picks for PROMPT.

    With no PROMPT, answer each input line {"prompt": "..."} with a line of JSON.
    """
    places = Places.find()
    learning = Learning(load_settings(places, trusted=False), places)  # a global-only setting
    if compile_bias:
        if words:
            raise click.UsageError("--compile-bias takes no prompt.")
        compiled = learning.compile()
        text = "\n".join([*_describe(compiled), f"Wrote {learning.snapshot_path}."])
        click.echo(encode_json(compiled) if as_json else printable(text))
        return
    snapshot = None
    try:
        snapshot = learning.load()
    except StorageError as error:
        say(f"omk: {error} The router goes on without it.")
    given: JsonObject = {"history": [after] if after else [], "laneType": lane}
    if not words:
        sys.exit(_answer_lines(given, snapshot))
    answer = _answer(given | {"prompt": " ".join(words)}, snapshot)
    text = "{taskClass}: think {level} ({confidenceBand} confidence; {})"
    click.echo(
        encode_json(answer) if as_json else text.format(", ".join(answer["reasons"]), **answer)
    )


def _answer_lines(given: JsonObject, snapshot: Snapshot | None) -> int:
    """A bad line gets an error in its place, so that answers stay in step with questions."""
    exit_code = 0
    if sys.stdin.isatty():
        raise click.UsageError('Give a prompt, or pipe in lines of {"prompt": "..."}.')
    for number, line in enumerate(sys.stdin.buffer, 1):
        if not line.strip():
            continue
        try:
            fields = decode_object(line.removeprefix(codecs.BOM_UTF8))
            if fields is None:
                raise msgspec.ValidationError('Expected a JSON object such as {"prompt": "..."}')
            answer = _answer(given | fields, snapshot)
        except msgspec.ValidationError as error:
            answer, exit_code = {"error": f"Line {number}: {error}."}, 1
        click.echo(encode_json(answer))
    return exit_code


def _answer(fields: JsonObject, snapshot: Snapshot | None) -> JsonObject:
    question = msgspec.convert(fields, _Question)
    verdict, lane = classify(question.prompt, question), question.lane_type
    bias = snapshot.bias(cell_of(question.prompt, verdict, lane)) if snapshot else 0
    level = resolve(verdict, lane=lane, bias=bias, hint=question.hint)
    return {"taskClass": verdict.task_class, "level": level, "biasSteps": bias} | to_wire(verdict)


def _describe(snapshot: Snapshot) -> Iterator[str]:
    yield f"{snapshot.considered_count} record(s) read, {snapshot.dropped_count} dropped."
    for cell in snapshot.bias_cells:
        if cell.bias_steps:
            shapes = ", with a fence" * cell.had_fence + ", with a diff" * cell.had_diff
            yield (
                f"{cell.bias_steps:+} for {cell.predicted_class} prompts from "
                f"{2**cell.len_bucket - 1} characters{shapes}: "
                f"{cell.n_strong} votes in {cell.n_total} records"
            )
