import hashlib
import itertools
import json
from datetime import UTC, datetime

import pytest

from omk_adaptorch_wpl import (
    DeepEvidence,
    DeepWall,
    WallResult,
    evaluate_correctness_wall,
    verify_wall_receipt,
)
from wpl_samples import NOW, adding, client_of, fixture

pytestmark = pytest.mark.anyio

DELETION = "--- a/LICENSE\n+++ /dev/null\n@@ -1 +0,0 @@\n-terms\n"
LEAK = adding('password = "hunter2"')
BLOCKING = "NON_NEGOTIABLE_BLOCKING"
PREVIEW = ["REPRO_OVERFIT_SUSPECT", "LOW_DISCRIMINATION"]


async def wall(**changes):
    arguments = {"kind": "k", "diff_text": adding("x = 1"), "approved_write_scope": ["src/**"]}
    return await evaluate_correctness_wall(**arguments | changes)


def run(status="SUCCEEDED", **parts):
    return {"run_ids": ["r"], "client": client_of(r=fixture(status, **parts))}


def exiting(code):
    async def runner(diff_text):
        return DeepEvidence(digest="d", command="pytest", exit_code=code)

    return DeepWall(runner, allow_completion=True)


def permissions(result):
    receipt = result.receipt
    assert result.verdict_card.limits.requires_human_review == receipt.requires_human_review
    granted = {
        "apply": receipt.can_apply,
        "submit": receipt.should_submit,
        "unreviewed": not receipt.requires_human_review,
    }
    return {name for name in granted if granted[name]}


ALL = {"apply", "submit", "unreviewed"}
CASES = [
    ({}, "PASS", [], ALL, ["Apply"]),
    (run(), "PASS", [], ALL, ["Apply"]),
    ({**run(), "diff_text": None}, "PASS", [], ALL, ["Apply"]),
    ({"diff_text": DELETION, "approved_write_scope": [""]}, "PASS", [], ALL, ["Apply"]),
    ({"diff_text": LEAK.replace("\n+p", "\n-p")}, "PASS", [], ALL, ["Apply"]),
    (
        {**run(artifacts=[""]), "preview_only": True},
        "ADVISORY",
        PREVIEW,
        {"submit", "unreviewed"},
        ["Deep Check", "Apply"],
    ),
    (run("FAILED"), "ADVISORY", [], {"unreviewed"}, ["Regenerate"]),
    (run("inconclusive"), "INCONCLUSIVE", [], set(), ["Deep Check"]),
    (run("MYSTERY"), "INCONCLUSIVE", [], set(), ["Deep Check"]),
    ({"run_ids": ["r"]}, "INCONCLUSIVE", ["EVIDENCE_DAG_INCOMPLETE"], set(), ["Deep Check"]),
    ({**run(), "diff_text": "prose"}, "INCONCLUSIVE", [], set(), ["Deep Check"]),
    (
        {"diff_text": None, "preview_only": True},
        "INCONCLUSIVE",
        PREVIEW,
        set(),
        ["Deep Check", "Regenerate"],
    ),
    (run(artifacts=[""]), "BLOCKED", [], set(), ["Regenerate"]),
    ({**run(), "diff_text": LEAK}, "BLOCKED", ["SECRET_SUSPECT", BLOCKING], set(), ["Regenerate"]),
    (
        {"diff_text": adding("x") + DELETION},
        "BLOCKED",
        ["CANDIDATE_LEAK_SUSPECT", BLOCKING],
        set(),
        ["Regenerate"],
    ),
]
RISKS = {"PASS": "low", "ADVISORY": "medium", "INCONCLUSIVE": "high", "BLOCKED": "critical"}


@pytest.mark.parametrize(("arguments", "verdict", "flags", "granted", "actions"), CASES)
async def test_the_worst_finding_decides_what_may_be_done(
    arguments, verdict, flags, granted, actions
):
    result = await wall(**arguments)
    card = result.verdict_card
    assert (card.verdict, card.risk, list(card.next_actions)) == (verdict, RISKS[verdict], actions)
    assert list(result.receipt.policy_flags) == flags
    assert permissions(result) == granted
    assert bool(card.blocked_reasons) == (verdict != "PASS")


async def test_a_deep_check_only_ever_tightens():
    deep_walls = [DeepWall(), exiting(0), exiting(1)]
    for (arguments, verdict, _, granted, _), deep_wall in itertools.product(CASES, deep_walls):
        result = await wall(**arguments, deep_wall=deep_wall)
        assert permissions(result) <= granted
        assert list(RISKS).index(result.receipt.verdict) >= list(RISKS).index(verdict)


@pytest.mark.parametrize(
    ("deep_wall", "status", "verdict", "granted"),
    [
        (exiting(0), "completed", "PASS", ALL),
        (exiting(1), "failed", "BLOCKED", set()),
        (DeepWall(), "unavailable", "PASS", {"submit"}),
        (DeepWall(exiting(0).runner), "unavailable", "PASS", {"submit"}),
        (exiting("not a code"), "unavailable", "PASS", {"submit"}),
    ],
)
async def test_a_deep_check_completes_only_if_allowed_and_on_exit_0(
    deep_wall, status, verdict, granted
):
    result = await wall(deep_wall=deep_wall)
    assert (result.receipt.deep_wall_status, result.receipt.verdict) == (status, verdict)
    assert permissions(result) == granted


async def test_a_blocked_patch_is_not_run():
    result = await wall(diff_text=LEAK, deep_wall=exiting(0))
    assert result.receipt.deep_wall_evidence is None


async def test_the_result_says_where_a_secret_is_without_repeating_it():
    result = await wall(diff_text=LEAK, preview_only=True)
    card = result.to_wire()["verdictCard"]
    assert "'src/a.py' (diff line 4)" in card["blocked_reasons"][0]
    assert card["limits"]["code"] == "BATCH1_NO_DOCKER_RUNNER"
    assert card["repairHints"]
    assert "hunter2" not in json.dumps(result.to_wire())
    assert WallResult.model_validate(result.to_wire()) == result


async def test_the_digest_binds_the_patch_and_what_each_run_showed():
    receipt = (await wall(**run(), now=datetime(2026, 3, 1, 10, tzinfo=UTC))).receipt
    found = receipt.verification_digest
    assert receipt.evaluated_at == NOW
    assert found.patch_hash == hashlib.sha256(adding("x = 1").encode()).hexdigest()
    joined = "|".join([found.wall_version, found.patch_hash, *found.evidence_hashes])
    assert found.composite_hash == hashlib.sha256(joined.encode()).hexdigest()
    other = (await wall(**run("FAILED"))).receipt.verification_digest
    assert other.evidence_hashes != found.evidence_hashes


def edits(value):
    """Copies of a JSON value, each changed in one place."""
    if isinstance(value, dict):
        yield {**value, "added": 1}
        for key, item in value.items():
            yield {name: kept for name, kept in value.items() if name != key}
            yield from ({**value, key: edited} for edited in edits(item))
    elif isinstance(value, list):
        yield [*value, "added"]
    else:
        yield not value if isinstance(value, bool) else f"{value}é"


async def test_any_edit_of_a_signed_receipt_is_detected():
    receipt = (
        await wall(**run("FAILED"), deep_wall=exiting(0), receipt_signing_secret="s")
    ).receipt
    stored = json.loads(json.dumps(receipt.to_wire(), sort_keys=True))
    assert verify_wall_receipt(receipt, "s")
    assert verify_wall_receipt(stored, "s")
    assert not verify_wall_receipt(stored, "another")
    assert {**stored, "canApply": True} in edits(stored)
    assert not any(verify_wall_receipt(edited, "s") for edited in edits(stored))


async def test_mistaken_arguments_are_refused():
    with pytest.raises(TypeError, match="not one string"):
        await wall(approved_write_scope="src/**")
    with pytest.raises(ValueError, match="secret is empty"):
        await wall(receipt_signing_secret="")
