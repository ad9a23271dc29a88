"""Checking a stored run again: are its records as written, and are the files as they were?"""

from typing import Literal

import msgspec

from omk_agent_core.records import JsonObject, Record
from omk_coding_agent.runner.ports.verifier import Receipt, Verdict
from omk_coding_agent.settings.places import Places
from omk_coding_agent.verification.ledger import EditedError, read_records
from omk_coding_agent.verification.watch import describe
from omk_coding_agent.workspace.snapshots import Snapshot, SnapshotError, Snapshots


class Audit(Record, frozen=True, kw_only=True):
    run_id: str
    status: Literal["current", "workspace-changed", "record-edited", "unfinished"]
    problem: str | None = None
    """How the record is damaged. Nothing else is then told of it."""
    changed_files: tuple[str, ...] = ()
    """Since the verdict; empty too once its snapshot has been pruned."""
    session_id: str | None = None
    task_spec: JsonObject | None = None
    waivers: tuple[JsonObject, ...] = ()
    verdict: Verdict | None = None
    """The last one, with its attempt, observations and decision."""
    attempt: JsonObject | None = None
    observations: tuple[JsonObject, ...] = ()
    decision: JsonObject | None = None
    receipts: tuple[Receipt, ...] = ()
    """Of all rounds."""

    @property
    def exit_code(self) -> int:
        if self.status == "record-edited":
            return 1
        passed = self.verdict is not None and self.verdict.verdict == "pass"
        return 0 if passed and self.status == "current" else 3


class Auditor:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._snapshots = Snapshots(places.cwd, places.agent_dir, to_restore=False)
        self._now: Snapshot | None = None

    async def audit(self, run_id: str) -> Audit:
        try:
            records = read_records(self._places, run_id)
        except EditedError as error:
            return Audit(run_id=run_id, status="record-edited", problem=str(error))
        task, last = records[0], records[-1]
        receipts = [record["receipt"] for record in records if record["type"] == "receipt"]
        found = task | {"runId": run_id, "receipts": receipts, "status": "unfinished"}
        if last["type"] == "verdict":
            changed = await self._changes_since(msgspec.convert(last["snapshot"], Snapshot))
            status = "current" if changed is None else "workspace-changed"
            found |= last | {"status": status, "changedFiles": changed or ()}
        return msgspec.convert(found, Audit)

    async def _changes_since(self, then: Snapshot) -> list[str] | None:
        if self._now is None:
            taken = await self._snapshots.take()
            self._now = Snapshot(taken.tree, taken.large)
        if self._now.fingerprint == then.fingerprint:
            return None
        try:
            return list(map(describe, await self._snapshots.changes(then, self._now)))
        except SnapshotError:  # it has been pruned
            return []
