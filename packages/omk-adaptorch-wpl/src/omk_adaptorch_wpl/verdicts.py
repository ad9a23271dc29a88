"""What an adjudication is asked, what it may be told to check, and what it answers."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from pydantic import JsonValue, StrictBool

from omk_adaptorch_wpl.model import Model, Omissible
from omk_adaptorch_wpl.replies import Artifact
from omk_protocol import JsonObject

# Verdicts and codes are each listed worst first.
Verdict: TypeAlias = Literal[
    "VERIFIER-ERROR", "CONTRADICTED", "CORROBORATED-FAILURE", "INDETERMINATE", "CONFIRMED"
]
ProblemCode: TypeAlias = Literal[
    "SCOPE_VIOLATION",
    "SCHEMA_DRIFT",
    "CONTENT_CHECK_FAILED",
    "NO_EVIDENCE_ON_SUCCESS",
    "EMPTY_ARTIFACT_CONTENT",
    "TRACE_CHECK_FAILED",
    "TRACE_ERROR_SPAN",
    "MIN_ACTIONS_UNMET",
]
ReasonCode: TypeAlias = Literal[
    ProblemCode,
    "RUN_STATUS_UNPARSEABLE",
    "RUN_FETCH_FAILED",
    "MALFORMED_REQUEST",
    "RUN_NOT_TERMINAL",
    "EVIDENCE_EMPTY",
    "FAILURE_REPORTED",
    "ALL_CHECKS_PASSED",
]


class AdjudicationRequest(Model):
    dispatch_record_id: str
    kind: str
    run_ids: tuple[str, ...]


class CheckResult(Model):
    ok: StrictBool
    reason: Omissible[str] = None
    code: Omissible[ProblemCode] = None


Checked: TypeAlias = CheckResult | Awaitable[CheckResult]


@dataclass(frozen=True, kw_only=True)
class Verifier:
    """What counts as evidence for one kind of packet. A check may be `async`."""

    allow_zero_artifacts: bool = False
    allow_missing_traces: bool = False
    """Let artifacts alone confirm a run, unless a rule below needs traces."""
    expected_min_actions: int = 0
    no_evidence_on_success_is_contradiction: bool = False
    content_check: Callable[[Artifact], Checked] | None = None
    trace_check: Callable[[Sequence[JsonObject]], Checked] | None = None
    build_augmented_payload: (
        Callable[[Verdict, Sequence[Artifact], Sequence[JsonObject]], JsonValue] | None
    ) = None
    """Makes the payload for a retry, from all the runs' evidence, when they are not confirmed."""


Registry: TypeAlias = Mapping[str, Verifier]


class Finding(Model):
    """Logic branches on `reason_code`; `reason` is for people."""

    verdict: Verdict
    reason_code: ReasonCode
    reason: str


class RunFinding(Finding):
    run_id: str
    evidence_refs: tuple[str, ...] = ()


class Adjudication(Finding):
    per_run: tuple[RunFinding, ...] = ()
    augmented_payload: Omissible[JsonValue] = None


def worst(findings: Iterable[Finding]) -> Finding:
    verdicts, codes = get_args(Verdict), get_args(ReasonCode)
    return min(findings, key=lambda f: (verdicts.index(f.verdict), codes.index(f.reason_code)))
