"""Compare what runs say of themselves with the evidence that they left."""

import inspect
import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

import anyio

from omk_adaptorch_wpl.client import AdaptOrchClient
from omk_adaptorch_wpl.replies import Artifact, reports_error
from omk_adaptorch_wpl.verdicts import (
    Adjudication,
    AdjudicationRequest,
    Checked,
    CheckResult,
    Finding,
    ProblemCode,
    ReasonCode,
    Registry,
    RunFinding,
    Verdict,
    Verifier,
    worst,
)
from omk_protocol import JsonObject

RUNNING = frozenset(
    "pending queued running in_progress in-progress scheduled dispatched starting initializing"
    " cancelling".split()
)
SUCCESS = frozenset("completed success succeeded done ok finished".split())
FAILURE = frozenset(
    "failed failure error errored cancelled canceled timeout timed_out aborted".split()
)
CONCURRENT_RUNS = 8

_MARKER_KEYS = ("action", "tool_call", "toolCall", "kind", "type")
_ACTION_WORD = re.compile("action|tool|write|edit|call", re.IGNORECASE)


@dataclass
class _Evidence:
    artifacts: Sequence[Artifact] = ()
    spans: Sequence[JsonObject] | None = None
    """`None` where the server does not show traces, which is not the same as a run having none."""


async def adjudicate(
    request: AdjudicationRequest, client: AdaptOrchClient, registry: Registry | None = None
) -> Adjudication:
    """Judge each run and report the worst. A fetch or check that fails is a verdict, not an error.

    It only reads: it calls `get_run`, `get_artifacts` and `get_traces`.
    """
    if not request.run_ids or not all(text.strip() for text in (request.kind, *request.run_ids)):
        reason = "a request needs a kind and at least one run id, none of them blank"
        return Adjudication(
            verdict="VERIFIER-ERROR", reason_code="MALFORMED_REQUEST", reason=reason
        )
    verifier = (registry or {}).get(request.kind, Verifier())
    evidence = {run_id: _Evidence() for run_id in request.run_ids}
    findings: dict[str, RunFinding] = {}
    limiter = anyio.CapacityLimiter(CONCURRENT_RUNS)

    async def judge(run_id: str) -> None:
        try:
            async with limiter:
                finding = await _judge_run(run_id, client, verifier, evidence[run_id])
        except Exception as error:  # The transport and the checks are the caller's code.
            finding = _found("VERIFIER-ERROR", "RUN_FETCH_FAILED", describe_error(error))
        references = tuple(filter(None, (a.reference for a in evidence[run_id].artifacts)))
        findings[run_id] = RunFinding(**dict(finding), run_id=run_id, evidence_refs=references)

    async with anyio.create_task_group() as tasks:
        for run_id in evidence:
            tasks.start_soon(judge, run_id)

    per_run = tuple(findings[run_id] for run_id in evidence)
    overall, payload = worst(per_run), None
    if overall.verdict != "CONFIRMED" and verifier.build_augmented_payload:
        payload = verifier.build_augmented_payload(
            overall.verdict,
            [artifact for seen in evidence.values() for artifact in seen.artifacts],
            [span for seen in evidence.values() for span in seen.spans or ()],
        )
    return Adjudication(
        verdict=overall.verdict,
        reason_code=overall.reason_code,
        reason=overall.reason,
        per_run=per_run,
        augmented_payload=payload,
    )


def describe_error(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _found(verdict: Verdict, code: ReasonCode, reason: str) -> Finding:
    return Finding(verdict=verdict, reason_code=code, reason=reason)


async def _judge_run(
    run_id: str, client: AdaptOrchClient, verifier: Verifier, evidence: _Evidence
) -> Finding:
    """Fill in `evidence` as it arrives, so that the caller keeps it if a later step raises."""
    reported = (await client.get_run(run_id)).status
    status = (reported or "").strip().lower()
    if status in RUNNING:
        return _found("INDETERMINATE", "RUN_NOT_TERMINAL", f"the run is still {status}")
    if status == "inconclusive":
        return _found("INDETERMINATE", "EVIDENCE_EMPTY", "the service calls the run inconclusive")
    if status not in SUCCESS | FAILURE:
        return _found("VERIFIER-ERROR", "RUN_STATUS_UNPARSEABLE", f"unknown status {reported!r}")

    evidence.artifacts = await client.get_artifacts(run_id)
    evidence.spans = await client.get_traces(run_id)
    # Hidden traces may hold evidence, unless this kind never relies on traces.
    known_bare = not evidence.artifacts and not evidence.spans
    known_bare &= evidence.spans is not None or verifier.allow_missing_traces
    if status in SUCCESS and known_bare and verifier.no_evidence_on_success_is_contradiction:
        return _found("CONTRADICTED", "NO_EVIDENCE_ON_SUCCESS", "success with nothing to show")
    if gap := _gap_in(evidence, verifier):
        return _found("INDETERMINATE", "EVIDENCE_EMPTY", gap)
    if status in FAILURE:
        return _found("CORROBORATED-FAILURE", "FAILURE_REPORTED", f"the run ended as {status}")
    problems = [_found("CONTRADICTED", *problem) async for problem in _problems(evidence, verifier)]
    return worst([*problems, _found("CONFIRMED", "ALL_CHECKS_PASSED", "every check passed")])


def _gap_in(evidence: _Evidence, verifier: Verifier) -> str | None:
    """Why the evidence is too thin to judge by, if it is."""
    if not evidence.artifacts and not (verifier.allow_zero_artifacts and evidence.spans):
        return "the run has no artifacts"
    needs_traces = verifier.trace_check or verifier.expected_min_actions
    if evidence.spans or (verifier.allow_missing_traces and not needs_traces):
        return None
    if evidence.spans is None:
        return "the server's tool profile hides traces, and this kind needs them"
    return "the run has no traces"


async def _problems(
    evidence: _Evidence, verifier: Verifier
) -> AsyncIterator[tuple[ProblemCode, str]]:
    for artifact in evidence.artifacts:
        label = f"artifact {artifact.name or artifact.reference!r}"
        if artifact.is_empty:
            yield "EMPTY_ARTIFACT_CONTENT", f"{label} is empty"
        if verifier.content_check and (failed := await _failure(verifier.content_check(artifact))):
            yield (
                failed.code or "CONTENT_CHECK_FAILED",
                failed.reason or f"{label} failed its check",
            )
    spans = evidence.spans or ()
    if verifier.trace_check and (failed := await _failure(verifier.trace_check(spans))):
        yield failed.code or "TRACE_CHECK_FAILED", failed.reason or "the traces failed their check"
    if any(map(reports_error, spans)):
        yield "TRACE_ERROR_SPAN", "a span reports an error"
    if (actions := _count_actions(spans)) < verifier.expected_min_actions:
        yield "MIN_ACTIONS_UNMET", f"{actions} of {verifier.expected_min_actions} expected actions"


async def _failure(checked: Checked) -> CheckResult | None:
    result = CheckResult.model_validate(await checked if inspect.isawaitable(checked) else checked)
    return None if result.ok else result


def _count_actions(spans: Sequence[JsonObject]) -> int:
    markers = [[str(span[key]) for key in _MARKER_KEYS if span.get(key)] for span in spans]
    if not any(markers):
        return len(spans)
    return sum(any(map(_ACTION_WORD.search, marked)) for marked in markers)
