"""The two reducers: from observations to a verdict, and from a verdict to an action."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from pydantic import JsonValue

from omk_protocol.conditions import (
    AllCondition,
    AnyCondition,
    Condition,
    NotCondition,
    ObservationCondition,
    SelectCondition,
)
from omk_protocol.errors import ProtocolInvariantError
from omk_protocol.fields import Model, Omissible, Text, Timestamp
from omk_protocol.parsing import (
    parse,
    parse_each,
    parse_evaluation_result,
    parse_execution_attempt,
    parse_observations,
    parse_runtime_decision,
    parse_task_spec,
)
from omk_protocol.records import (
    CLAIM_REASONS,
    SCHEMA_VERSION,
    ClaimEvaluation,
    ClaimResult,
    EvaluationResult,
    ExecutionAttempt,
    Observation,
    RuntimeDecision,
    RuntimePolicy,
    TaskSpec,
    WaiverRecord,
    reduce_verdict,
)

Wire: TypeAlias = Mapping[str, object]

_OPPOSITE: dict[ClaimResult, ClaimResult] = {
    "satisfied": "violated",
    "violated": "satisfied",
    "inconclusive": "inconclusive",
}


class _Request(Model):
    evaluation_id: Text
    evaluated_at: Timestamp
    fingerprint: Omissible[Text] = None


def evaluate_task(
    *,
    evaluation_id: str,
    evaluated_at: str,
    task_spec: TaskSpec | Wire,
    attempt: ExecutionAttempt | Wire,
    observations: Iterable[Observation | Wire],
    waivers: Iterable[WaiverRecord | Wire] = (),
    fingerprint: str | None = None,
) -> EvaluationResult:
    """Judge each claim of a task by the observations, and reduce the results to a verdict.

    `fingerprint` identifies the present state of whatever was observed. Only `select`
    conditions marked `fresh` read it. Raises `ProtocolValidationError` for a malformed input
    and `ProtocolInvariantError` for inputs that do not belong together.
    """
    request = {"evaluationId": evaluation_id, "evaluatedAt": evaluated_at}
    if fingerprint is not None:
        request["fingerprint"] = fingerprint
    parse(_Request, request, "evaluateTask")
    task = parse_task_spec(task_spec)
    attempt = parse_execution_attempt(attempt)
    seen = parse_observations(observations)
    granted = parse_each(WaiverRecord, waivers, "waivers")

    _check_task(task, f"attempt {attempt.attempt_id!r}", attempt.task_id)
    for observation in seen:
        _check_task(task, f"observation {observation.observation_id!r}", observation.task_id)
    waiver_ids = _waiver_ids_by_claim(granted, task, attempt.attempt_id, evaluated_at)

    evidence = _Evidence(seen, attempt.attempt_id, fingerprint)
    claims = []
    for claim in task.claims:
        result, observation_ids = evidence.judge(claim.condition)
        claims.append(
            ClaimEvaluation(
                claim_id=claim.claim_id,
                requirement=claim.requirement,
                result=result,
                reason_code=CLAIM_REASONS[result],
                observation_ids=observation_ids,
                waiver_id=None if result == "satisfied" else waiver_ids.get(claim.claim_id),
            )
        )
    return EvaluationResult(
        evaluation_id=evaluation_id,
        task_id=task.task_id,
        attempt_id=attempt.attempt_id,
        evaluated_at=evaluated_at,
        claims=tuple(claims),
        semantic_verdict=reduce_verdict(claims),
    )


def reduce_runtime_decision(
    *,
    decision_id: str,
    decided_at: str,
    evaluation: EvaluationResult | Wire,
    policy: RuntimePolicy | Wire,
) -> RuntimeDecision:
    """Stop on `pass`; otherwise do what the policy says for the verdict."""
    evaluation = parse_evaluation_result(evaluation)
    policy = parse(RuntimePolicy, policy, "policy")
    actions = {"pass": "stop", "fail": policy.on_fail, "inconclusive": policy.on_inconclusive}
    return parse_runtime_decision(
        {
            "schemaVersion": SCHEMA_VERSION,
            "decisionId": decision_id,
            "taskId": evaluation.task_id,
            "attemptId": evaluation.attempt_id,
            "evaluationId": evaluation.evaluation_id,
            "decidedAt": decided_at,
            "action": actions[evaluation.semantic_verdict],
            "reasonCode": f"evaluation.{evaluation.semantic_verdict}",
        }
    )


def _check_task(task: TaskSpec, subject: str, task_id: str) -> None:
    if task_id != task.task_id:
        raise ProtocolInvariantError(f"{subject} is for task {task_id!r}, not {task.task_id!r}")


def _waiver_ids_by_claim(
    waivers: Iterable[WaiverRecord], task: TaskSpec, attempt_id: str, now: str
) -> dict[str, str]:
    requirements = {claim.claim_id: claim.requirement for claim in task.claims}
    waiver_ids: dict[str, str] = {}
    for waiver in waivers:
        subject, claim_id = f"waiver {waiver.waiver_id!r}", waiver.scope.claim_id
        _check_task(task, subject, waiver.scope.task_id)
        if requirements.get(claim_id) != "required":
            problem = f"names the {requirements.get(claim_id, 'unknown')} claim {claim_id!r}"
        elif waiver.scope.attempt_id not in (None, attempt_id):
            problem = f"is for attempt {waiver.scope.attempt_id!r}, not {attempt_id!r}"
        elif waiver.approved_at > now:
            problem = f"was approved at {waiver.approved_at}, after the evaluation"
        elif waiver.expires_at is not None and waiver.expires_at <= now:
            problem = f"expired at {waiver.expires_at}"
        elif claim_id in waiver_ids:
            problem = f"is the second for claim {claim_id!r}"
        else:
            waiver_ids[claim_id] = waiver.waiver_id
            continue
        raise ProtocolInvariantError(f"{subject} {problem}")
    return waiver_ids


class _Judgement(NamedTuple):
    result: ClaimResult
    observation_ids: tuple[str, ...]


class _Evidence:
    """The observations of one evaluation, ready to answer conditions."""

    def __init__(
        self, observations: Iterable[Observation], attempt_id: str, fingerprint: str | None
    ) -> None:
        self._fingerprint = fingerprint
        self._by_scope_and_kind: defaultdict[tuple[str, str], list[Observation]] = defaultdict(list)
        for observation in observations:
            self._by_scope_and_kind["task", observation.kind].append(observation)
            if observation.attempt_id == attempt_id:
                self._by_scope_and_kind["attempt", observation.kind].append(observation)

    def judge(self, condition: Condition) -> _Judgement:
        match condition:
            case ObservationCondition():
                return _judge_facts(condition.facts, self._in_scope(condition), every=False)
            case SelectCondition():
                every = condition.match != "some"
                return _judge_facts(condition.facts, self._select(condition), every=every)
            case AllCondition():
                return self._combine(condition.conditions, decisive="violated")
            case AnyCondition():
                return self._combine(condition.conditions, decisive="satisfied")
            case NotCondition():
                result, observation_ids = self.judge(condition.condition)
                return _Judgement(_OPPOSITE[result], observation_ids)

    def _in_scope(self, condition: ObservationCondition | SelectCondition) -> list[Observation]:
        return self._by_scope_and_kind[condition.scope, condition.observation_kind]

    def _select(self, condition: SelectCondition) -> list[Observation]:
        picked = [seen for seen in self._in_scope(condition) if _has(seen.facts, condition.where)]
        if condition.fresh:
            if self._fingerprint is None:
                raise ProtocolInvariantError("a fresh condition needs the current fingerprint")
            picked = [seen for seen in picked if seen.facts.get("fingerprint") == self._fingerprint]
        if condition.match == "latest" and picked:
            # All that share the last time are kept, so the order of the list decides nothing.
            last = max(seen.observed_at for seen in picked)
            picked = [seen for seen in picked if seen.observed_at == last]
        return picked

    def _combine(self, conditions: Iterable[Condition], decisive: ClaimResult) -> _Judgement:
        """One `decisive` child settles the whole; the opposite result takes all of them."""
        children = [self.judge(condition) for condition in conditions]
        results = {child.result for child in children}
        ids = tuple(dict.fromkeys(name for child in children for name in child.observation_ids))
        if decisive in results:
            return _Judgement(decisive, ids)
        return _Judgement("inconclusive" if "inconclusive" in results else _OPPOSITE[decisive], ids)


def _judge_facts(facts: JsonValue, candidates: list[Observation], *, every: bool) -> _Judgement:
    if not candidates:
        return _Judgement("inconclusive", ())
    matches = tuple(seen.observation_id for seen in candidates if _has(seen.facts, facts))
    if len(matches) >= (len(candidates) if every else 1):
        return _Judgement("satisfied", matches)
    return _Judgement("violated", tuple(seen.observation_id for seen in candidates))


def _has(actual: JsonValue, expected: JsonValue) -> bool:
    """Whether `actual` matches: objects as subsets, arrays by position, scalars exactly."""
    if isinstance(expected, dict):
        return isinstance(actual, dict) and all(
            key in actual and _has(actual[key], value) for key, value in expected.items()
        )
    if isinstance(expected, list):
        return (
            isinstance(actual, list)
            and len(actual) == len(expected)
            and all(map(_has, actual, expected))
        )
    # JSON has one type of number, so 1 matches 1.0; but Python also counts True as 1.
    return actual == expected and isinstance(actual, bool) == isinstance(expected, bool)
