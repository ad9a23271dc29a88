"""The six `omk.run.v1` records, and the rules that each obeys on its own."""

from collections.abc import Iterable
from typing import Annotated, Final, Literal, Self, TypeAlias

from pydantic import Field, ValidationInfo, model_validator

from omk_protocol.conditions import Condition, check_depth
from omk_protocol.fields import (
    FROM_WIRE,
    Facts,
    Model,
    NestedError,
    Omissible,
    Ordinal,
    Text,
    Timestamp,
    reject_repeats,
)

SCHEMA_VERSION: Final = "omk.run.v1"

Requirement: TypeAlias = Literal["required", "advisory"]
ClaimResult: TypeAlias = Literal["satisfied", "violated", "inconclusive"]
ClaimReason: TypeAlias = Literal["claim.satisfied", "claim.violated", "claim.observation_missing"]
Verdict: TypeAlias = Literal["pass", "fail", "inconclusive"]
Action: TypeAlias = Literal["continue", "retry", "failover", "stop"]
DecisionReason: TypeAlias = Literal["evaluation.pass", "evaluation.fail", "evaluation.inconclusive"]

CLAIM_REASONS: Final[dict[ClaimResult, ClaimReason]] = {
    "satisfied": "claim.satisfied",
    "violated": "claim.violated",
    "inconclusive": "claim.observation_missing",
}


class Record(Model):
    """A value that is stored or sent on its own, and so states its version."""

    schema_version: Literal["omk.run.v1"] = SCHEMA_VERSION

    @model_validator(mode="after")
    def _check_version_is_stated(self, info: ValidationInfo) -> Self:
        if info.context == FROM_WIRE and "schema_version" not in self.model_fields_set:
            raise NestedError(("schemaVersion",), "is missing")
        return self


class Claim(Model):
    """One thing that should be true when the task is done."""

    claim_id: Text
    statement: Text
    requirement: Requirement
    condition: Condition

    @model_validator(mode="after")
    def _check_depth(self) -> Self:
        check_depth(self.condition, ("condition",))
        return self


class TaskSpec(Record):
    """A goal, and the claims that decide whether it is met."""

    task_id: Text
    goal: Text
    created_at: Timestamp
    claims: tuple[Claim, ...]

    @model_validator(mode="after")
    def _check_claim_ids(self) -> Self:
        reject_repeats((claim.claim_id for claim in self.claims), ("claims",), ("claimId",))
        return self


class Executor(Model):
    kind: Text
    provider: Omissible[Text] = None
    model: Omissible[Text] = None


class Completed(Model):
    kind: Literal["completed"] = "completed"


class Failed(Model):
    kind: Literal["failed"] = "failed"
    code: Text
    message: Omissible[Text] = None


class Cancelled(Model):
    kind: Literal["cancelled"] = "cancelled"
    code: Text


class ExecutionAttempt(Record):
    """One try at a task. Its outcome says how it ended, not whether the task is done."""

    attempt_id: Text
    task_id: Text
    sequence: Ordinal
    trigger: Literal["initial", "retry", "failover", "resume"]
    previous_attempt_id: Omissible[Text] = None
    started_at: Timestamp
    finished_at: Timestamp
    executor: Executor
    outcome: Annotated[Completed | Failed | Cancelled, Field(discriminator="kind")]

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        if self.finished_at < self.started_at:
            raise NestedError(("finishedAt",), "is before startedAt")
        return self


class Source(Model):
    kind: Text
    id: Text


class Observation(Record):
    """Facts seen during an attempt. It holds no verdict."""

    observation_id: Text
    task_id: Text
    attempt_id: Text
    observed_at: Timestamp
    kind: Text
    source: Source
    facts: Facts
    evidence_refs: tuple[Text, ...]


class WaiverScope(Model):
    task_id: Text
    claim_id: Text
    attempt_id: Omissible[Text] = None


class WaiverRecord(Record):
    """Someone's decision that a required claim need not hold."""

    waiver_id: Text
    scope: WaiverScope
    approved_by: Text
    approved_at: Timestamp
    expires_at: Omissible[Timestamp] = None
    rationale: Text
    evidence_refs: tuple[Text, ...]


class ClaimEvaluation(Model):
    claim_id: Text
    requirement: Requirement
    result: ClaimResult
    reason_code: ClaimReason
    observation_ids: tuple[Text, ...]
    waiver_id: Omissible[Text] = None

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        reject_repeats(self.observation_ids, ("observationIds",))
        if self.reason_code != CLAIM_REASONS[self.result]:
            raise NestedError(("reasonCode",), f"contradicts the result {self.result!r}")
        if self.waiver_id and (self.result == "satisfied" or self.requirement == "advisory"):
            raise NestedError(("waiverId",), "is only for a required claim that is not satisfied")
        return self


def reduce_verdict(claims: Iterable[ClaimEvaluation]) -> Verdict:
    required = [claim for claim in claims if claim.requirement == "required"]
    results = {claim.result for claim in required if claim.waiver_id is None}
    if "violated" in results:
        return "fail"
    return "inconclusive" if not required or "inconclusive" in results else "pass"


class EvaluationResult(Record):
    """Each claim's result for one attempt, and the verdict that follows from them."""

    evaluation_id: Text
    task_id: Text
    attempt_id: Text
    evaluated_at: Timestamp
    claims: tuple[ClaimEvaluation, ...]
    semantic_verdict: Verdict

    @model_validator(mode="after")
    def _check_verdict(self) -> Self:
        reject_repeats((claim.claim_id for claim in self.claims), ("claims",), ("claimId",))
        if self.semantic_verdict != (verdict := reduce_verdict(self.claims)):
            raise NestedError(
                ("semanticVerdict",), f"contradicts the claims, which give {verdict!r}"
            )
        return self


class RuntimePolicy(Model):
    """What to do after each verdict other than `pass`."""

    on_fail: Action
    on_inconclusive: Action


class RuntimeDecision(Record):
    """What the runtime does next, and the evaluation that led to it."""

    decision_id: Text
    task_id: Text
    attempt_id: Text
    evaluation_id: Text
    decided_at: Timestamp
    action: Action
    reason_code: DecisionReason
