"""The goal's state machine: a snapshot and a command give the next snapshot. No I/O, no clock."""

from datetime import datetime, timedelta
from typing import TypeAlias

from msgspec.structs import replace

from omk_agent_core.records import Record
from omk_coding_agent.goals.records import (
    LIVE,
    Checkpoint,
    Evidence,
    Goal,
    GoalError,
    Ref,
    Status,
)
from omk_protocol import timestamp

DEFAULT_MAX_ROUNDS = 8
MAX_ROUNDS = 1000
MAX_TEXT_CHARS = 16_384


class Edit(Record, frozen=True, tag="edit"):
    objective: str | None = None
    max_rounds: int | None = None
    checks: tuple[str, ...] | None = None


class Pause(Record, frozen=True, tag="pause"):
    pass


class Block(Record, frozen=True, tag="block"):
    reason: str


class Resume(Record, frozen=True, tag="resume"):
    pass


class AdvanceRound(Record, frozen=True, tag="advance-round"):
    pass


class AttachEvidence(Record, frozen=True, tag="attach-evidence"):
    evidence: tuple[Evidence, ...]


class RecordCheckpoint(Record, frozen=True, tag="record-checkpoint"):
    checkpoint: Checkpoint


class Complete(Record, frozen=True, tag="complete"):
    fingerprint: str
    """Of the workspace now."""


class Clear(Record, frozen=True, tag="clear"):
    pass


Command: TypeAlias = (
    Edit
    | Pause
    | Block
    | Resume
    | AdvanceRound
    | AttachEvidence
    | RecordCheckpoint
    | Complete
    | Clear
)

ALLOWED_FROM: dict[type[Command], tuple[Status, ...]] = {
    Edit: LIVE,
    Pause: ("active",),
    Block: ("active",),
    Resume: ("paused", "blocked"),
    AdvanceRound: ("active",),
    AttachEvidence: LIVE,
    RecordCheckpoint: LIVE,
    Complete: ("active", "blocked"),
    Clear: (*LIVE, "completed"),
}


def create(edit: Edit, now: str) -> Goal:
    blank = Goal(
        schema_version="omk.goal.v1",
        ref=Ref("session", 1),
        objective="",
        status="active",
        max_rounds=DEFAULT_MAX_ROUNDS,
        completed_rounds=0,
        evidence=(),
        created_at=now,
        generation_started_at=now,
        updated_at=now,
    )
    return _edited(blank, edit)


def apply(goal: Goal, ref: Ref, command: Command, now: str) -> Goal:
    """`ref` is the revision that the caller saw."""
    if ref != goal.ref:
        raise GoalError("stale-ref", "The goal has been changed meanwhile. Look at it again.")
    require_allowed(goal, type(command))
    following = Ref(goal.ref.id, goal.ref.revision + 1)
    return _effect(replace(goal, ref=following, updated_at=max(now, goal.updated_at)), command)


def require_allowed(goal: Goal, kind: type[Command]) -> None:
    if goal.status not in ALLOWED_FROM[kind]:
        name = kind.__struct_config__.tag
        raise GoalError("illegal-transition", f"A goal that is {goal.status} cannot take {name}.")


def _effect(goal: Goal, command: Command) -> Goal:
    match command:
        case Edit():
            edited = _edited(goal, command)
            return goal if edited == goal else _new_generation(replace(edited, checkpoint=None))
        case Pause():
            return replace(goal, status="paused")
        case Block(reason):
            return replace(goal, status="blocked", blocked_reason=_text(reason, "reason"))
        case Resume():
            return replace(goal, status="active", blocked_reason=None)
        case AdvanceRound():
            if goal.completed_rounds >= goal.max_rounds:
                raise GoalError("round-limit", f"All {goal.max_rounds} rounds have been used.")
            return _new_generation(replace(goal, completed_rounds=goal.completed_rounds + 1))
        case AttachEvidence(evidence):
            _require_fresh(goal, *evidence)
            return replace(goal, evidence=(*goal.evidence, *evidence))
        case RecordCheckpoint(checkpoint):
            _require_fresh(goal, checkpoint)
            fresh = {each.id for each in goal.fresh_evidence}
            if others := [name for name in checkpoint.verified_evidence_ids if name not in fresh]:
                raise GoalError("invalid-input", f"{others[0]} is not fresh evidence of this goal.")
            return replace(goal, checkpoint=checkpoint)
        case Complete(fingerprint):
            _require_proof(goal, fingerprint)
            ended = goal.updated_at
            return replace(goal, status="completed", blocked_reason=None, terminal_at=ended)
        case Clear():
            return replace(goal, status="cleared", blocked_reason=None, terminal_at=goal.updated_at)


def _edited(goal: Goal, edit: Edit) -> Goal:
    max_rounds = goal.max_rounds if edit.max_rounds is None else edit.max_rounds
    fewest = max(goal.completed_rounds, 1)
    if not fewest <= max_rounds <= MAX_ROUNDS:
        raise GoalError("invalid-input", f"The rounds must be from {fewest} to {MAX_ROUNDS}.")
    checks = goal.checks if edit.checks is None else edit.checks
    return replace(
        goal,
        objective=_text(goal.objective if edit.objective is None else edit.objective, "objective"),
        max_rounds=max_rounds,
        checks=tuple(dict.fromkeys(_text(check, "check") for check in checks)),
    )


def _new_generation(goal: Goal) -> Goal:
    """Its evidence stays in the earlier revisions."""
    after = datetime.fromisoformat(goal.generation_started_at) + timedelta(milliseconds=1)
    started = max(goal.updated_at, timestamp(after))
    return replace(goal, generation_started_at=started, updated_at=started, evidence=())


def _require_fresh(goal: Goal, *captured: Evidence | Checkpoint) -> None:
    for each in captured:
        in_time = goal.generation_started_at <= each.captured_at <= goal.updated_at
        if each.goal_generation != goal.generation or not in_time:
            raise GoalError("invalid-input", "This was captured for another round or objective.")


def _require_proof(goal: Goal, fingerprint: str) -> None:
    proved = {each.check for each in goal.fresh_evidence if each.fingerprint == fingerprint}
    if not goal.checks or not proved.issuperset(goal.checks):
        problem = "Every check of the goal must pass on the files as they are now."
        raise GoalError("evidence-required", problem)


def _text(text: str, name: str) -> str:
    if not 0 < len(text := text.strip()) <= MAX_TEXT_CHARS:
        raise GoalError("invalid-input", f"The {name} needs 1 to {MAX_TEXT_CHARS:,} characters.")
    if "\0" in text or text.encode(errors="replace").decode() != text:
        raise GoalError("invalid-input", f"The {name} holds a NUL, or bytes that are not UTF-8.")
    return text
