"""`omk memory`."""

import os
from collections.abc import Sequence
from typing import get_args

import anyio
import click

from omk_coding_agent.bounds import Bounds
from omk_coding_agent.features import wants_memory
from omk_coding_agent.foundations import load_configuration
from omk_coding_agent.frontends.stderr import StderrUi, printable, say
from omk_coding_agent.memory import admission
from omk_coding_agent.memory.record import Draft, Kind, Memory, MemorySettings
from omk_coding_agent.memory.store import Store
from omk_coding_agent.permissions import Permissions
from omk_coding_agent.redactor import Redactor, secret_values
from omk_coding_agent.settings.files import ConfigError, UsageError
from omk_coding_agent.settings.options import Options
from omk_coding_agent.settings.places import Places
from omk_coding_agent.storage import encode_json

_json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group("memory")
def command() -> None:
    """Keep notes that are recalled only while the code that they rest on is unchanged.

    Runs use them if memory.enabled is set, or OMK_MEMORY=1.
    """


@command.command()
@click.argument("text")
@click.option(
    "--source",
    "spans",
    metavar="SPAN",
    multiple=True,
    required=True,
    help="PATH:FIRST-LAST, PATH::SYMBOL or PATH. Repeatable.",
)
@click.option("--kind", type=click.Choice(get_args(Kind)), default="semantic")
@click.option("--days", type=click.IntRange(1, 3650), help="Until it expires. Default: 90.")
@_json_flag
def add(text: str, spans: tuple[str, ...], kind: Kind, days: int | None, as_json: bool) -> None:
    """Store TEXT, bound to its sources, and print its id."""
    places, _, settings = anyio.run(load_configuration, Options(), StderrUi())
    days = days or settings.section("memory", MemorySettings).expire_after_days
    try:
        permissions = Permissions(settings.permissions.allow, settings.permissions.deny)
    except ValueError as error:
        raise ConfigError(str(error)) from None
    bounds = Bounds(places.cwd, places.agent_dir, places.cwd, permissions)
    try:
        statement = admission.clean_statement(text, Redactor(secret_values(os.environ)), places.cwd)
        sources = admission.bind_sources(spans, bounds)
    except admission.RefusedError as error:
        raise UsageError(f"Not stored. {error}") from None
    store = Store(places)
    rivals = admission.rivals(statement, sources, store.memories())
    anchors = [source.anchor for source in sources]
    alike = [memory for memory in rivals if [span.anchor for span in memory.spans] == anchors]
    same = admission.repeated(statement, alike)
    id_ = same.id if same else store.add(Draft(statement, anchors, kind, "by-user", days))
    click.echo(encode_json(store.memories([id_])[0]) if as_json else id_)
    if others := [memory.id for memory in rivals if memory is not same]:
        say(f"It may conflict with {', '.join(others)}. See omk memory show.")
    if not wants_memory(settings):
        say("Runs do not use memory yet: set memory.enabled, or OMK_MEMORY=1.")


@command.command("list")
@_json_flag
def list_memories(as_json: bool) -> None:
    """List every memory with its state. Only a fresh one is recalled."""
    memories = Store(Places.find()).memories()
    click.echo(encode_json(memories) if as_json else _listing(memories) or "No memories.")


@command.command()
@click.argument("name", metavar="ID")
@_json_flag
def show(name: str, as_json: bool) -> None:
    """Show a memory with its sources and its evidence."""
    memory = Store(Places.find()).find(name)
    rows = [("State", f"{memory.state}. {memory.why}" if memory.why else memory.state)]
    rows += [("Source", str(span)) for span in memory.spans]
    if origin := memory.origin:
        rows += [("Kind", origin.kind), ("Admitted", f"{origin.admitted}, {origin.created}")]
        rows += [("Expires", memory.expires or ""), *(("Evidence", e) for e in origin.evidence)]
    lines = [f"{memory.id}: {memory.statement}", *(f"  {key:9}{value}" for key, value in rows)]
    click.echo(encode_json(memory) if as_json else printable("\n".join(lines)))


@command.command()
@click.argument("names", metavar="[ID]...", nargs=-1)
@click.option("--stale", is_flag=True, help="Also every stale or expired one.")
def forget(names: tuple[str, ...], stale: bool) -> None:
    """Delete memories."""
    if not (names or stale):
        raise click.UsageError("Give an ID, or --stale.")
    store = Store(Places.find())
    memories = [store.find(name) for name in names]
    memories += [m for m in store.memories() if stale and m.state in ("stale", "expired")]
    store.forget(memories)
    ids = dict.fromkeys(memory.id for memory in memories)
    click.echo(printable(f"Forgot {', '.join(ids) or 'nothing'}."))


@command.command()
@click.argument("names", metavar="[ID]...", nargs=-1)
@click.option("--revoke", is_flag=True, help="Take back all such trust. Your own memories stay.")
def trust(names: tuple[str, ...], revoke: bool) -> None:
    """Let memories that were written elsewhere be recalled, as they are now. Default: all."""
    if revoke and names:
        raise click.UsageError("--revoke takes no ID.")
    click.echo(set_trust(Places.find(), names, trusted=not revoke))


def set_trust(places: Places, names: Sequence[str] = (), *, trusted: bool) -> str:
    store = Store(places)
    if not trusted:
        store.revoke()
        return "Only the memories that were made here are trusted."
    memories = [store.find(name) for name in names] or store.memories()
    store.trust(memories)
    news = [memory.id for memory in memories if memory.state == "untrusted"]
    return f"Now trusted:\n{_listing(store.memories(news))}" if news else "No memory was waiting."


def _listing(memories: Sequence[Memory]) -> str:
    lines = (f"{m.id}  {m.state:9}  {m.sources}\n    {m.statement}" for m in memories)
    return printable("\n".join(lines))
