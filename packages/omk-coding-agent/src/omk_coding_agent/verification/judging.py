"""From what was seen to a verdict. It runs nothing and reads no clock."""

from collections.abc import Iterator, Mapping, Sequence

import omk_protocol as protocol
from omk_agent_core.records import JsonObject, Record
from omk_coding_agent.runner.ports.verifier import Finding
from omk_coding_agent.verification.checks import CheckRun
from omk_coding_agent.verification.plan import PROTECTED, RECEIPT, Plan, subjects

_OUTPUT_CHARS = 16_000
_NAMED_FILES = 10


class Seen(Record, frozen=True):
    fingerprint: str
    """Of the workspace now."""
    runs: Mapping[str, CheckRun]
    """The last run of each command."""
    violations: Mapping[str, Sequence[str]]
    """For each protected glob, its files that changed."""
    rewritten: Sequence[str] = ()
    """What the checks did to files that are not ignored."""


class Judgement(Record, frozen=True):
    observations: list[protocol.Observation]
    evaluation: protocol.EvaluationResult
    decision: protocol.RuntimeDecision
    findings: tuple[Finding, ...]


def judge(
    plan: Plan, seen: Seen, attempt: protocol.ExecutionAttempt, number: int, *, may_retry: bool
) -> Judgement:
    """`number` counts the run's evaluations."""
    at = attempt.finished_at
    observations = list(_observations(seen, attempt))
    evaluation = protocol.evaluate_task(
        evaluation_id=f"evaluation-{number}",
        evaluated_at=at,
        task_spec=plan.task,
        attempt=attempt,
        observations=observations,
        waivers=plan.waivers(attempt.attempt_id, at),
        fingerprint=seen.fingerprint,
    )
    claims = plan.task.claims
    findings = tuple(map(_finding, claims, evaluation.claims, [seen] * len(claims)))
    mendable = [
        finding.result == "violated" or _can_be_mended(claim, seen)
        for claim, finding in zip(claims, findings, strict=True)
        if finding.blocks
    ]
    action: protocol.Action = "retry" if may_retry and mendable and all(mendable) else "stop"
    decision = protocol.reduce_runtime_decision(
        decision_id=f"decision-{number}",
        decided_at=at,
        evaluation=evaluation,
        policy=protocol.RuntimePolicy(on_fail=action, on_inconclusive=action),
    )
    return Judgement(observations, evaluation, decision, findings)


def _observations(seen: Seen, attempt: protocol.ExecutionAttempt) -> Iterator[protocol.Observation]:
    """A receipt about other files becomes no observation, so no condition can be met by one."""

    def observation(kind: str, source: str, name: str, facts: JsonObject) -> protocol.Observation:
        reference = f"{source.replace('_', '-')}:{name}"
        return protocol.Observation(
            observation_id=reference,
            task_id=attempt.task_id,
            attempt_id=attempt.attempt_id,
            observed_at=attempt.finished_at,
            kind=kind,
            source=protocol.Source(kind=source, id=name),
            facts=facts | {"fingerprint": seen.fingerprint},
            evidence_refs=(reference,),
        )

    for command, run in seen.runs.items():
        if (receipt := run.receipt).describes(seen.fingerprint):
            facts = {
                "claim": command,
                "command": command,
                "exitCode": receipt.exit_code,
                "timedOut": receipt.status == "timeout",
                "aborted": False,
                "durationMs": receipt.duration_ms,
                "executor": "internal",
            }
            yield observation(RECEIPT, "evidence_receipt", receipt.receipt_id, facts)
    for number, (glob, changes) in enumerate(seen.violations.items(), 1):
        facts = {"glob": glob, "changed": bool(changes), "count": len(changes)}
        yield observation(PROTECTED, "snapshot", f"{attempt.attempt_id}-{number}", facts)


def _finding(claim: protocol.Claim, judged: protocol.ClaimEvaluation, seen: Seen) -> Finding:
    runs = [seen.runs.get(command) for command in subjects(claim.condition, RECEIPT)]
    rewritten = ", ".join(_first_few(seen.rewritten))
    details = [run.describe(seen.fingerprint, rewritten) if run else "not run" for run in runs]
    for glob in subjects(claim.condition, PROTECTED):
        details += _first_few(seen.violations[glob])
    if not details and judged.result == "inconclusive":
        details = ["it names no `command` or `glob`, so omk has nothing to observe"]
    output = "\n".join(run.output for run in runs if run and judged.result != "satisfied")
    return Finding(
        claim_id=claim.claim_id,
        statement=claim.statement,
        requirement=claim.requirement,
        result=judged.result,
        waiver_id=judged.waiver_id,
        detail=", ".join(details),
        output=output if len(output) <= _OUTPUT_CHARS else f"…{output[-_OUTPUT_CHARS:]}",
    )


def _first_few(changes: Sequence[str]) -> list[str]:
    rest = len(changes) - _NAMED_FILES
    return [*changes[:_NAMED_FILES], *([f"{rest} more"] if rest > 0 else [])]


def _can_be_mended(claim: protocol.Claim, seen: Seen) -> bool:
    runs = (seen.runs.get(command) for command in subjects(claim.condition, RECEIPT))
    return any(
        run and not run.hopeless and not run.receipt.describes(seen.fingerprint) for run in runs
    )
