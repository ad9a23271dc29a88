"""A goal's snapshot, its evidence and its checkpoint."""

import hashlib
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from omk_agent_core.records import Record
from omk_coding_agent.settings.files import ConfigError
from omk_coding_agent.storage import encode_json
from omk_protocol.timestamps import TIMESTAMP_PATTERN

Status: TypeAlias = Literal["active", "paused", "blocked", "completed", "cleared"]
Time: TypeAlias = Annotated[str, Meta(pattern=TIMESTAMP_PATTERN)]
ErrorCode: TypeAlias = Literal[
    "stale-ref",
    "illegal-transition",
    "invalid-input",
    "round-limit",
    "evidence-required",
    "invalid-store",
    "store-exists",
    "store-missing",
    "untrusted",
]

LIVE: tuple[Status, ...] = ("active", "paused", "blocked")


class GoalError(ConfigError):
    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(f"[{code}] {message}")
        self.code = code


class Ref(Record, frozen=True):
    id: str
    revision: int


class Evidence(Record, frozen=True):
    """A receipt of a check that passed."""

    id: str
    digest: str
    captured_at: Time
    goal_generation: str
    check: str | None = None
    fingerprint: str | None = None


class Checkpoint(Record, frozen=True):
    """Where the work stands, for whoever takes it up."""

    schema_version: Literal["omk.goal.checkpoint.v1"]
    goal_generation: str
    core: tuple[str, ...]
    verified_evidence_ids: tuple[str, ...]
    open: tuple[str, ...]
    next: str
    captured_at: Time
    digest: str

    @property
    def true_digest(self) -> str:
        names = zip(self.__struct_encode_fields__, self.__struct_fields__, strict=True)
        return digest_of({key: getattr(self, name) for key, name in names if key != "digest"})


class Goal(Record, frozen=True, kw_only=True):
    schema_version: Literal["omk.goal.v1"]
    ref: Ref
    objective: str
    status: Status
    max_rounds: Annotated[int, Meta(ge=1)]
    completed_rounds: Annotated[int, Meta(ge=0)]
    checks: tuple[str, ...] = ()
    evidence: tuple[Evidence, ...]
    created_at: Time
    generation_started_at: Time
    updated_at: Time
    checkpoint: Checkpoint | None = None
    blocked_reason: str | None = None
    terminal_at: Time | None = None

    @property
    def generation(self) -> str:
        """Changes with every round and every edit, and leaves earlier evidence stale."""
        rounds = (self.max_rounds, self.completed_rounds)
        started = self.generation_started_at
        return digest_of([self.ref.id, self.objective, *rounds, started, *self.checks])

    @property
    def fresh_evidence(self) -> list[Evidence]:
        generation = self.generation
        return [
            each
            for each in self.evidence
            if each.goal_generation == generation
            and self.generation_started_at <= each.captured_at <= self.updated_at
        ]

    @property
    def wants_a_round(self) -> bool:
        return self.status == "active" and self.completed_rounds < self.max_rounds

    @property
    def headline(self) -> str:
        rounds = f"{self.completed_rounds}/{self.max_rounds}"
        return f"goal {self.ref.id} r{self.ref.revision} {self.status} {rounds}"

    def describe(self) -> str:
        lines = [self.headline, f"Goal: {self.objective}", *(f"Check: {c}" for c in self.checks)]
        lines += [f"Blocked: {self.blocked_reason}"] if self.blocked_reason else []
        lines += (f"Evidence: {each.id} for {each.check}" for each in self.fresh_evidence)
        return "\n".join([*lines, *self.checkpoint_lines()])

    def checkpoint_lines(self) -> list[str]:
        if (checkpoint := self.checkpoint) is None:
            return []
        verified = ", ".join(checkpoint.verified_evidence_ids)
        if verified and checkpoint.goal_generation != self.generation:
            verified += " (from an earlier round: needs a re-check)"
        return [
            f"Core: {'; '.join(checkpoint.core) or 'none'}",
            f"Verified: {verified or 'none'}",
            f"Open: {'; '.join(checkpoint.open) or 'none'}",
            f"Next: {checkpoint.next}",
        ]


def digest_of(value: object) -> str:
    return hashlib.sha256(encode_json(value)).hexdigest()
