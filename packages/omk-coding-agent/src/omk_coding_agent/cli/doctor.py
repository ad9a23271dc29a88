"""`omk doctor`."""

import anyio
import click

from omk_agent_core.records import to_wire
from omk_coding_agent.cli import doctor_resources
from omk_coding_agent.diagnostics.checks import Check
from omk_coding_agent.diagnostics.setup import check_setup
from omk_coding_agent.frontends.stderr import printable
from omk_coding_agent.runner.ui import Ui
from omk_coding_agent.sdk import open_extensions
from omk_coding_agent.settings.files import ConfigError
from omk_coding_agent.storage import StorageError, encode_json


class _Complaints(Ui):
    def __init__(self) -> None:
        self.checks: list[Check] = []

    def notify(self, message: str, kind: str = "info") -> None:
        self.checks.append(Check("start-up", "fail" if kind == "error" else "warn", message))


@click.group("doctor", invoke_without_command=True)
@click.option("--json", "as_json", is_flag=True, help="Print the checks as JSON.")
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """Check this machine and this configuration, offline. Exits with 1 if a check fails."""
    if context.invoked_subcommand:
        return
    checks = anyio.run(_run_checks)
    ok = all(check.status != "fail" for check in checks)
    if as_json:
        report = {"schemaVersion": 1, "command": "doctor", "ok": ok}
        click.echo(encode_json(report | {"checks": [to_wire(check) for check in checks]}))
    else:
        for check in checks:
            message = check.message.replace("\n", "\n" + " " * 16)
            click.echo(printable(f"{check.status:<5} {check.id:<9} {message}"))
    raise SystemExit(0 if ok else 1)


command.add_command(doctor_resources.command)


async def _run_checks() -> list[Check]:
    complaints = _Complaints()
    try:
        async with open_extensions(ui=complaints) as runtime:
            return [*check_setup(runtime), *complaints.checks]
    except (ConfigError, StorageError) as error:
        return [*complaints.checks, Check("settings", "fail", str(error))]
