"""What the Wall answers: a card for people, and a receipt that can be signed."""

import hmac
from collections.abc import Mapping
from typing import Final, Literal, TypeAlias

from pydantic import Field, StrictInt

from omk_adaptorch_wpl.model import CamelModel, Omissible
from omk_adaptorch_wpl.replies import WallVerdict
from omk_adaptorch_wpl.verdicts import ReasonCode, Verdict
from omk_protocol import Timestamp, canonical_json

WALL_VERSION: Final = "2026-07-08.batch2"

Risk: TypeAlias = Literal["low", "medium", "high", "critical"]
NextAction: TypeAlias = Literal["Apply", "Deep Check", "Regenerate"]
DeepWallStatus: TypeAlias = Literal["unavailable", "completed", "failed"]
PolicyFlag: TypeAlias = Literal[
    "CANDIDATE_LEAK_SUSPECT",
    "SECRET_SUSPECT",
    "NON_NEGOTIABLE_BLOCKING",
    "EVIDENCE_DAG_INCOMPLETE",
    "REPRO_OVERFIT_SUSPECT",
    "LOW_DISCRIMINATION",
    "DEEP_WALL_UNAVAILABLE",
    "DEEP_RUNNER_NOT_WIRED",
    "DEEP_CHECK_FAILED",
]


class Limits(CamelModel):
    requires_human_review: bool
    preview_only: bool
    code: Omissible[str] = None


class VerdictCard(CamelModel):
    schema_version: Literal[1] = 1
    verdict: WallVerdict
    risk: Risk
    limits: Limits
    passed_checks: tuple[str, ...] = Field(alias="passed_checks")
    blocked_reasons: tuple[str, ...] = Field(alias="blocked_reasons")
    """Every reason that the verdict is not `PASS`, worst first."""
    next_actions: tuple[NextAction, ...] = Field(alias="next_actions")
    repair_hints: Omissible[tuple[str, ...]] = None
    packet_id: Omissible[str] = None
    kind: str


class DeepEvidence(CamelModel):
    """What a deep check ran, a digest of what it saw, and how it ended."""

    digest: str = Field(min_length=1)
    command: str = Field(min_length=1)
    exit_code: StrictInt


class VerificationDigest(CamelModel):
    algorithm: Literal["sha256-hex"] = "sha256-hex"
    patch_hash: str | None
    evidence_hashes: tuple[str, ...]
    composite_hash: str
    wall_version: str = WALL_VERSION


class SignedReceipt(CamelModel):
    algorithm: Literal["hmac-sha256-hex"] = "hmac-sha256-hex"
    digest_composite_hash: str
    wall_version: str = WALL_VERSION
    signature: str
    signed_at: Timestamp


class WallReceipt(CamelModel):
    """The record of one evaluation. It holds no text of the diff but its paths."""

    schema_version: Literal[1] = 1
    evaluated_at: Timestamp
    kind: str
    packet_id: Omissible[str] = None
    dispatch_record_id: Omissible[str] = None
    run_ids: tuple[str, ...]
    preview_only: bool
    verdict: WallVerdict
    can_apply: bool
    should_submit: bool
    requires_human_review: bool
    policy_flags: tuple[PolicyFlag, ...]
    adjudication_verdict: Omissible[Verdict] = None
    adjudication_reason_code: Omissible[ReasonCode] = None
    diff_paths: tuple[str, ...]
    disclaimer: Omissible[str] = None
    verification_digest: VerificationDigest
    wall_version: str = WALL_VERSION
    deep_wall_status: Omissible[DeepWallStatus] = None
    deep_wall_evidence: Omissible[DeepEvidence] = None
    signed_receipt: Omissible[SignedReceipt] = None


class WallResult(CamelModel):
    verdict_card: VerdictCard
    receipt: WallReceipt


def sign_receipt(receipt: WallReceipt, secret: str) -> WallReceipt:
    def with_signature(signature: str) -> WallReceipt:
        signed = SignedReceipt(
            digest_composite_hash=receipt.verification_digest.composite_hash,
            signature=signature,
            signed_at=receipt.evaluated_at,
        )
        return receipt.model_copy(update={"signed_receipt": signed})

    return with_signature(_mac(with_signature("").to_wire(), secret))


def verify_wall_receipt(receipt: WallReceipt | Mapping[str, object], secret: str) -> bool:
    """Whether the receipt is, in every key, one that a holder of `secret` signed."""
    wire = receipt.to_wire() if isinstance(receipt, WallReceipt) else receipt
    signed = wire.get("signedReceipt")
    if not isinstance(signed, Mapping):
        return False
    expected = _mac({**wire, "signedReceipt": {**signed, "signature": ""}}, secret)
    return hmac.compare_digest(canonical_json(signed.get("signature")), canonical_json(expected))


def _mac(wire: Mapping[str, object], secret: str) -> str:
    if not secret:
        raise ValueError("the signing secret is empty")
    return hmac.new(secret.encode(), canonical_json(wire), "sha256").hexdigest()
