"""A sharded command's journal: its plan, then each change of a shard's state, synced to disk."""

import time
from hashlib import sha256
from pathlib import Path
from typing import Literal, TypeAlias

import msgspec

from omk_agent_core.records import JsonObject, Record, to_wire
from omk_coding_agent.journal import BrokenChainError, Journal, read_chain
from omk_coding_agent.storage import encode_json

State: TypeAlias = Literal["pending", "running", "passed", "failed", "aborted", "interrupted"]

WORKSPACE_CHANGED = "workspace.changed"
_NEXT: dict[State, tuple[State, ...]] = {
    "pending": ("running",),
    "running": ("passed", "failed", "aborted", "interrupted"),
    "passed": (),
    "failed": ("pending",),
    "aborted": ("pending",),
    "interrupted": ("pending",),
}


class CorruptJournalError(Exception):
    """Its text is the reason code."""


class Plan(Record, frozen=True):
    plan_id: str
    """Covers the shards' command lines, the tools' variables and the workspace's fingerprint."""
    command_digest: str
    strategy: str
    shards: tuple[str, ...]
    """Their command lines, redacted."""


class Shard(Record, frozen=True):
    shard_id: int
    """From 1."""
    state: State
    attempt: int
    at_ms: int | None = None
    reason_code: str | None = None
    collection: str | None = None
    """A digest of all the tests that it chose its own from, if the tool gives one."""


def digest(*parts: object) -> str:
    return sha256(encode_json(parts)).hexdigest()


class Ledger:
    """Raises `CorruptJournalError` and leaves the file in place, so that it goes on blocking."""

    def __init__(self, path: Path) -> None:
        self.plan: Plan | None = None
        self.shards: dict[int, Shard] = {}
        try:
            chain = read_chain(path)
            for record in chain.records:
                self._apply(record)
        except BrokenChainError:
            raise CorruptJournalError("journal.chain") from None
        except (KeyError, msgspec.ValidationError):
            raise CorruptJournalError("journal.parse") from None
        # A write cut short by a crash is the start of a record; anything else is damage.
        if chain.torn_tail[:1] not in (b"", b"{", b"\0"):
            raise CorruptJournalError("journal.parse")
        self._journal = Journal(path, chain)

    def begin(self, plan: Plan) -> None:
        """Forget the earlier plan and its results."""
        self._journal.discard()
        self.plan = None
        self._append({"kind": "plan", "plan": to_wire(plan)})

    def move(
        self, shard_id: int, state: State, reason: str | None = None, collection: str | None = None
    ) -> None:
        attempt = self.shards[shard_id].attempt + (state == "running")
        shard = Shard(shard_id, state, attempt, time.time_ns() // 1_000_000, reason, collection)
        self._append({"kind": "transition", "record": to_wire(shard)})

    def close(self) -> None:
        self._journal.close()

    def _append(self, record: JsonObject) -> None:
        self._apply(record)
        self._journal.append(record)
        self._journal.sync()

    def _apply(self, record: JsonObject) -> None:
        if (record["kind"] == "plan") != (self.plan is None):
            raise CorruptJournalError("journal.plan")
        if self.plan is None:
            self.plan = msgspec.convert(record["plan"], Plan)
            self.shards = {n: Shard(n, "pending", 0) for n in range(1, len(self.plan.shards) + 1)}
            return
        new = msgspec.convert(record["record"], Shard)
        old = self.shards[new.shard_id]
        if new.state not in _NEXT[old.state] or new.attempt != old.attempt + (
            new.state == "running"
        ):
            raise CorruptJournalError("journal.transition")
        self.shards[new.shard_id] = new
