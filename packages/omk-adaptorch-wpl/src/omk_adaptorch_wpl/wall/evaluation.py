"""Run the Wall's checks on a patch, and say what may be done with it."""

import hashlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from omk_adaptorch_wpl.adjudication import adjudicate
from omk_adaptorch_wpl.client import AdaptOrchClient
from omk_adaptorch_wpl.replies import WallVerdict
from omk_adaptorch_wpl.verdicts import Adjudication, AdjudicationRequest, Registry
from omk_adaptorch_wpl.wall import checks
from omk_adaptorch_wpl.wall.checks import Check
from omk_adaptorch_wpl.wall.diff import read_patch
from omk_adaptorch_wpl.wall.records import (
    WALL_VERSION,
    DeepEvidence,
    DeepWallStatus,
    Limits,
    NextAction,
    PolicyFlag,
    Risk,
    VerdictCard,
    VerificationDigest,
    WallReceipt,
    WallResult,
    sign_receipt,
)
from omk_protocol import digest, timestamp

DISCLAIMER = "The Correctness Wall screens a patch. It does not prove that the patch is correct."

_RISKS_WORST_FIRST: dict[WallVerdict, Risk] = {
    "BLOCKED": "critical",
    "INCONCLUSIVE": "high",
    "ADVISORY": "medium",
    "PASS": "low",
}


@dataclass(frozen=True)
class DeepWall:
    """Asks for a check that runs the patch. The package ships no runner."""

    runner: Callable[[str], Awaitable[DeepEvidence]] | None = None
    """Is given the diff, unless the other checks have already blocked it."""
    allow_completion: bool = False


class _DeepOutcome(NamedTuple):
    status: DeepWallStatus | None = None
    evidence: DeepEvidence | None = None
    flags: tuple[PolicyFlag, ...] = ()


async def evaluate_correctness_wall(
    *,
    kind: str,
    diff_text: str | None = None,
    approved_write_scope: Sequence[str] = (),
    preview_only: bool = False,
    run_ids: Sequence[str] = (),
    client: AdaptOrchClient | None = None,
    registry: Registry | None = None,
    packet_id: str | None = None,
    dispatch_record_id: str | None = None,
    deep_wall: DeepWall | None = None,
    receipt_signing_secret: str | None = None,
    now: datetime | None = None,
) -> WallResult:
    """Screen a unified diff. Runs are adjudicated only with `run_ids`, a client and no preview."""
    if isinstance(approved_write_scope, str) or isinstance(run_ids, str):
        raise TypeError("approved_write_scope and run_ids are lists of strings, not one string")
    patch = read_patch(diff_text or "")
    scope = [entry.strip() for entry in approved_write_scope if entry.strip()]
    found = [checks.check_scope(patch, scope)] if scope and patch.paths else []
    if diff_text:
        found.append(checks.check_secrets(patch))

    result = None
    if preview_only:
        found.append(checks.PREVIEW)
    elif run_ids and client is None:
        found.append(checks.NOT_ADJUDICATED)
    elif run_ids and client is not None:
        request = AdjudicationRequest(
            dispatch_record_id=dispatch_record_id or "wall", kind=kind, run_ids=tuple(run_ids)
        )
        result = await adjudicate(request, client, registry)
        found.append(checks.check_adjudication(result))
    # Runs can stand in for a diff that is absent, but not for one that could not be read.
    if not patch.paths and (result is None or (diff_text or "").strip()):
        found.append(checks.NO_PATHS)

    deep = await _run_deep_check(deep_wall, diff_text or "", found) if deep_wall else _DeepOutcome()
    if deep.evidence:
        found.append(checks.check_deep_evidence(deep.evidence))

    found.sort(key=lambda check: list(_RISKS_WORST_FIRST).index(check.verdict))
    verdict = found[0].verdict
    runs_failed = result is not None and result.verdict == "CORROBORATED-FAILURE"
    undecided = verdict in ("BLOCKED", "INCONCLUSIVE")
    review = undecided or deep.status == "unavailable"
    card = VerdictCard(
        verdict=verdict,
        risk=_RISKS_WORST_FIRST[verdict],
        limits=Limits(
            requires_human_review=review,
            preview_only=preview_only,
            code="BATCH1_NO_DOCKER_RUNNER" if preview_only else None,
        ),
        passed_checks=tuple(check.summary for check in found if check.verdict == "PASS"),
        blocked_reasons=tuple(check.summary for check in found if check.verdict != "PASS"),
        next_actions=_next_actions(verdict, preview_only, runs_failed, review),
        repair_hints=tuple(check.repair_hint for check in found if check.repair_hint) or None,
        packet_id=packet_id,
        kind=kind,
    )
    receipt = WallReceipt(
        evaluated_at=timestamp(now or datetime.now(UTC)),
        kind=kind,
        packet_id=packet_id,
        dispatch_record_id=dispatch_record_id,
        run_ids=tuple(run_ids),
        preview_only=preview_only,
        verdict=verdict,
        can_apply=verdict == "PASS" and not review,
        should_submit=not (undecided or runs_failed),
        requires_human_review=review,
        policy_flags=(*dict.fromkeys(f for check in found for f in check.flags), *deep.flags),
        adjudication_verdict=result.verdict if result else None,
        adjudication_reason_code=result.reason_code if result else None,
        diff_paths=patch.paths,
        disclaimer=DISCLAIMER,
        verification_digest=_verification_digest(diff_text, run_ids, result),
        deep_wall_status=deep.status,
        deep_wall_evidence=deep.evidence,
    )
    if receipt_signing_secret is not None:
        receipt = sign_receipt(receipt, receipt_signing_secret)
    return WallResult(verdict_card=card, receipt=receipt)


async def _run_deep_check(deep: DeepWall, diff_text: str, found: Sequence[Check]) -> _DeepOutcome:
    if deep.runner is None or not deep.allow_completion:
        return _DeepOutcome("unavailable", flags=("DEEP_WALL_UNAVAILABLE", "DEEP_RUNNER_NOT_WIRED"))
    no_answer = _DeepOutcome("unavailable", flags=("DEEP_WALL_UNAVAILABLE",))
    if any(check.verdict == "BLOCKED" for check in found):
        return no_answer  # Nothing could clear the block, so do not run what it distrusts.
    try:
        evidence = DeepEvidence.model_validate(await deep.runner(diff_text))
    except Exception:  # The runner is the caller's code. Without its answer, a person reviews.
        return no_answer
    return _DeepOutcome("completed" if evidence.exit_code == 0 else "failed", evidence)


def _next_actions(
    verdict: WallVerdict, preview: bool, runs_failed: bool, review: bool
) -> tuple[NextAction, ...]:
    if verdict == "BLOCKED" or runs_failed:
        return ("Regenerate",)
    if review:
        regenerate = preview and verdict == "INCONCLUSIVE"
        return ("Deep Check", "Regenerate") if regenerate else ("Deep Check",)
    return ("Deep Check", "Apply") if preview else ("Apply",)


def _verification_digest(
    diff_text: str | None, run_ids: Sequence[str], result: Adjudication | None
) -> VerificationDigest:
    findings = {run.run_id: run.to_wire() for run in result.per_run} if result else {}
    patch_hash = _sha256(diff_text) if diff_text else None
    evidence = tuple(digest(findings.get(run_id, {"run_id": run_id})) for run_id in run_ids)
    composite = _sha256("|".join([WALL_VERSION, patch_hash or "", *evidence]))
    return VerificationDigest(
        patch_hash=patch_hash, evidence_hashes=evidence, composite_hash=composite
    )


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()
