"""`omk provider doctor`."""

import anyio
import click

from omk_coding_agent.diagnostics.provider import ProviderProbe, diagnose_provider
from omk_coding_agent.frontends.stderr import StderrUi
from omk_coding_agent.sdk import open_extensions
from omk_coding_agent.storage import encode_json

command = click.Group("provider", help="Check a provider.")


@command.command()
@click.argument("provider")
@click.option("--level", type=click.IntRange(0, 1), default=0, help="0: offline. 1: also GETs.")
@click.option("--model", help="Check this model's settings.")
@click.option("--timeout", type=click.IntRange(1), default=10_000, help="Per request, in ms.")
@click.option("--probe-model", help="Send this model a one-token request, which may cost money.")
@click.option("--json", is_flag=True, expose_value=False, hidden=True)
def doctor(
    provider: str, level: int, model: str | None, timeout: int, probe_model: str | None
) -> None:
    """Check a provider's settings, key and server, and print the result as JSON, with no secrets.

    Exits with 0 if every check passed, and otherwise with 1.
    """

    async def diagnose() -> bool:
        async with open_extensions(ui=StderrUi()) as runtime:
            probe = ProviderProbe(provider, level, timeout, model, probe_model)
            report = await diagnose_provider(runtime.services, probe)
        click.echo(encode_json(report))
        return bool(report["ok"])

    raise SystemExit(0 if anyio.run(diagnose) else 1)
