"""`omk session doctor`: check or repair session files and their journals."""

import anyio
import click

from omk_agent_core.records import JsonObject, to_wire
from omk_coding_agent.foundations import load_configuration, session_store
from omk_coding_agent.frontends.stderr import StderrUi
from omk_coding_agent.sessions import SessionError, SessionStore
from omk_coding_agent.sessions.doctor import EXIT_CODES, Mode, diagnose
from omk_coding_agent.settings.files import ConfigError
from omk_coding_agent.settings.options import Options
from omk_coding_agent.storage import StorageError, encode_json


@click.command()
@click.option("--session", metavar="PATH|ID", help="The session to check. Default: all of them.")
@click.option("--session-dir", metavar="DIR", help="Look for sessions in this folder too.")
@click.option("--repair", is_flag=True, help="Mend what a crash left unfinished.")
@click.option("--dry-run", is_flag=True, help="With --repair: only list the repairs.")
def doctor(session: str | None, session_dir: str | None, repair: bool, dry_run: bool) -> None:
    """Check session files and their journals, and print the result as JSON.

    Exits with 0 if they are healthy or were repaired, 1 if repairs are due, and 2 if one is
    damaged in a way that has no safe repair.
    """
    if dry_run and not repair:
        raise click.UsageError("--dry-run needs --repair.")
    mode: Mode = "repair_dry_run" if dry_run else "repair" if repair else "inspect"
    try:
        store = _store(session_dir)
        if session is None:
            result = _diagnose_all(store, mode)
        else:
            result = to_wire(diagnose(store.find(session), mode))
    except (ConfigError, StorageError) as error:
        code = "session_not_found" if isinstance(error, SessionError) else "invalid_configuration"
        result = _envelope(mode, EXIT_CODES["refused"]) | {"errorCode": code, "error": str(error)}
    click.echo(encode_json(result))
    raise SystemExit(result["exitCode"])


def _store(session_dir: str | None) -> SessionStore:
    options = Options(settings={"sessionDir": session_dir} if session_dir else {})
    places, _, settings = anyio.run(load_configuration, options, StderrUi())
    return session_store(options, places, settings)


def _diagnose_all(store: SessionStore, mode: Mode) -> JsonObject:
    reports = [diagnose(path, mode) for path in store.all_files()]
    worst = max((report.exit_code for report in reports), default=0)
    sessions = [to_wire(report) for report in reports]
    return _envelope(mode, worst) | {
        "scope": "all",
        "sessionCount": len(reports),
        "sessions": sessions,
    }


def _envelope(mode: Mode, exit_code: int) -> JsonObject:
    status = next(status for status, code in EXIT_CODES.items() if code == exit_code)
    return {
        "schemaVersion": 1,
        "command": "session_doctor",
        "mode": mode,
        "status": status,
        "exitCode": exit_code,
    }
