"""`omk --list-models [SEARCH]`."""

import anyio
import click

from omk_agent_core.models import Model
from omk_agent_core.providers import context_window, output_limit, prices_of
from omk_coding_agent.frontends.stderr import StderrUi, printable, say
from omk_coding_agent.sdk import open_extensions
from omk_coding_agent.settings.models import NoModelError, reference
from omk_coding_agent.settings.options import Options

_HEADINGS = ("model", "context", "max output", "thinking", "images", "$/Mtok in, out")


def list_models(options: Options, search: str) -> None:
    models = [
        model
        for model in anyio.run(_available, options)
        if all(
            word in f"{reference(model)} {model.name or ''}".lower()
            for word in search.lower().split()
        )
    ]
    if not models:
        return say(f"No usable model matches {search!r}.")
    rows = [_HEADINGS, *map(_row, models)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo(printable("  ".join(map(str.ljust, row, widths)).rstrip()))
    return None


async def _available(options: Options) -> list[Model]:
    async with open_extensions(options, ui=StderrUi()) as runtime:  # they may add providers
        if models := runtime.services.models.available():
            return models
        raise NoModelError(runtime.services.places.agent_dir / "models.json")


def _row(model: Model) -> tuple[str, ...]:
    prices = prices_of(model)
    return (
        reference(model),
        f"{context_window(model):,}",
        f"{output_limit(model):,}",
        "yes" if model.reasoning else "no",
        "yes" if "image" in model.input else "no",
        f"{prices.input:g}, {prices.output:g}" if prices else "unknown",
    )
