"""`omk evidence`."""

from collections.abc import Iterator

import anyio
import click

from omk_agent_core.records import to_wire
from omk_coding_agent.frontends.stderr import printable
from omk_coding_agent.settings.files import ConfigError
from omk_coding_agent.settings.places import Places
from omk_coding_agent.storage import encode_json
from omk_coding_agent.verification.audit import Audit, Auditor
from omk_coding_agent.verification.ledger import run_ids
from omk_coding_agent.workspace.snapshots import SnapshotError

_STATUS = {
    "current": "The record is intact, and the files are those that were checked.",
    "workspace-changed": "The record is intact, but the files have changed since it was made.",
    "record-edited": "The record has been edited or damaged, and proves nothing.",
    "unfinished": "The record is intact, but the run has not reached a verdict.",
}
_LISTED_FILES = 20


@click.command("evidence")
@click.argument("run", required=False, default="")
@click.option("--list", "as_list", is_flag=True, help="List this folder's runs, newest first.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(run: str, as_list: bool, as_json: bool) -> None:
    """Show the verdict, claims and receipts of this folder's last verified run, or of RUN (the
    start of its id), and check them again. No check is run.

    \b
    Exit codes: 0 it passed on the files as they are now,
    3 it did not, 1 the record was edited or there is none.
    """
    places = Places.find()
    matching = [run_id for run_id in run_ids(places) if run_id.startswith(run)]
    if not matching and not as_list:
        named = f"run {run}" if run else "verified run: start one with --verify COMMAND"
        raise ConfigError(f"This folder has no {named}.")
    if run and len(matching) > 1 and not as_list:
        raise click.UsageError(f"{len(matching)} runs start with {run}. See omk evidence --list.")
    try:
        audits = anyio.run(_audit, places, matching if as_list else matching[:1])
    except SnapshotError as error:
        raise ConfigError(str(error)) from None
    if as_json:
        click.echo(encode_json(list(map(to_wire, audits)) if as_list else to_wire(audits[0])))
    else:
        for line in map(_row, audits) if as_list else _report(audits[0]):
            click.echo(printable(line))
    raise SystemExit(0 if as_list else audits[0].exit_code)


async def _audit(places: Places, runs: list[str]) -> list[Audit]:
    auditor = Auditor(places)
    return [await auditor.audit(run_id) for run_id in runs]


def _row(audit: Audit) -> str:
    verdict = audit.verdict.verdict if audit.verdict else "-"
    goal = " ".join(audit.task_spec["goal"].split())[:60] if audit.task_spec else ""
    return f"{audit.run_id}  {verdict:12}  {audit.status:17}  {goal}"


def _report(audit: Audit) -> Iterator[str]:
    yield f"Run {audit.run_id}" + (f": {audit.task_spec['goal']}" if audit.task_spec else "")
    if audit.verdict:
        yield audit.verdict.describe()
    if audit.receipts:
        yield "Receipts:"
    for receipt in audit.receipts:
        files = f"{receipt.workspace_before[:8]} to {(receipt.workspace_after or '-')[:8]:8}"
        yield f"  {receipt.receipt_id}  {receipt.status:7}  files {files}  {receipt.command}"
    yield _STATUS[audit.status]
    if audit.problem:
        yield f"  {audit.problem}"
    yield from (f"  {change}" for change in audit.changed_files[:_LISTED_FILES])
    if len(audit.changed_files) > _LISTED_FILES:
        yield f"  and {len(audit.changed_files) - _LISTED_FILES} more"
