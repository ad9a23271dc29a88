"""From receipts to verdicts, with no process involved."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import omk_protocol as protocol
from omk_coding_agent import ConfigError
from omk_coding_agent.runner.ports.verifier import Receipt, Requirements
from omk_coding_agent.verification.checks import CheckRun
from omk_coding_agent.verification.judging import Seen, judge
from omk_coding_agent.verification.plan import Part, Plan, TaskFile, read_part

NOON = "2026-01-01T12:00:00.000Z"
RECORD = {"schemaVersion": "omk.run.v1"}
RANK = {"fail": 0, "inconclusive": 1, "pass": 2}
STATES = {
    "passed": ("passed", 0, "now", "now"),
    "failed": ("failed", 1, "now", "now"),
    "timeout": ("timeout", None, "now", "now"),
    "stale": ("passed", 0, "old", "old"),
    "unstable": ("passed", 0, "old", "now"),
    "refused": ("refused", None, "now", None),
}
states = st.lists(st.sampled_from(list(STATES)), min_size=1, max_size=4)


def passes(command):
    facts = {"command": command, "exitCode": 0}
    kind = {"kind": "observation", "observationKind": "evidence_receipt.v3"}
    return kind | {"scope": "task", "facts": facts}


def claim(name, condition, requirement="required"):
    return {"claimId": name, "statement": name, "requirement": requirement, "condition": condition}


def task(*claims):
    return RECORD | {"taskId": "task", "goal": "g", "createdAt": NOON, "claims": list(claims)}


def waiver(name, **more):
    scope = {"taskId": "task", "claimId": name}
    who = {"approvedBy": "owner", "approvedAt": "2025-01-01T00:00:00.000Z", "rationale": "flaky"}
    return RECORD | who | {"waiverId": "w1", "scope": scope, "evidenceRefs": [], **more}


def part(*claims):
    return Part(Requirements(), TaskFile(Path("t"), protocol.parse_task_spec(task(*claims)), ()))


def judged(parts, results, violations=None):
    runs = {}
    for command, state in results.items():
        status, exit_code, before, after = STATES[state]
        times = {"started_at": NOON, "finished_at": NOON, "duration_ms": 0}
        output = {"output_sha256": "", "output_bytes": 0}
        files = {"workspace_before": before, "workspace_after": after}
        ending = {"receipt_id": command, "command": command, "status": status}
        runs[command] = CheckRun(Receipt(**ending, exit_code=exit_code, **times, **files, **output))
    attempt = protocol.ExecutionAttempt(
        attempt_id="round-1",
        task_id="task",
        sequence=1,
        trigger="initial",
        started_at=NOON,
        finished_at=NOON,
        executor=protocol.Executor(kind="omk"),
        outcome=protocol.Completed(),
    )
    plan = Plan(parts, "go", Path("/project"))
    return judge(plan, Seen("now", runs, violations or {}), attempt, 1, may_retry=True)


def verdict(results, changed=(), parts=()):
    checks = tuple(name for name in results if name.startswith("c"))
    parts = [*parts, Part(Requirements(checks=checks, protect=("tests",)))]
    return judged(parts, results, {"tests": list(changed)}).evaluation.semantic_verdict


@given(states, st.booleans())
def test_a_pass_needs_every_check_to_have_passed_on_the_present_files(states, changed):
    results = {f"c{n}": state for n, state in enumerate(states)}
    proved = set(states) == {"passed"} and not changed
    assert (verdict(results, ["added tests/x"] * changed) == "pass") == proved


@given(states, st.integers(0, 4), st.booleans())
def test_more_violations_never_improve_a_verdict(states, broken, changed):
    results = {f"c{n}": state for n, state in enumerate(states)}
    worse = verdict(results | {f"c{broken}": "failed"}), verdict(results, ["added tests/x"])
    assert max(map(RANK.get, worse)) <= RANK[verdict(results, ["added tests/y"] * changed)]


@given(states, states)
def test_advisory_claims_never_change_a_verdict(states, advisory_states):
    results = {f"c{n}": state for n, state in enumerate(states)}
    advice = {f"a{n}": state for n, state in enumerate(advisory_states)}
    advisory = part(*(claim(name, passes(name), "advisory") for name in advice))
    assert verdict(results | advice, parts=[advisory]) == verdict(results)


@pytest.mark.parametrize("condition", [passes("a"), {"kind": "not", "condition": passes("a")}])
def test_another_commands_receipt_neither_violates_nor_satisfies_a_claim(condition):
    judgement = judged([part(claim("x", condition))], {"a": "stale", "b": "passed"})
    assert judgement.evaluation.semantic_verdict == "inconclusive"


def test_a_claim_that_nothing_observes_is_not_sent_back_to_the_model():
    unobserved = claim("review", passes("a") | {"observationKind": "review"})
    judgement = judged([part(unobserved, claim("x", passes("a")))], {"a": "failed"})
    assert (judgement.decision.action, judgement.decision.reason_code) == (
        "stop",
        "evaluation.fail",
    )
    assert "nothing to observe" in judgement.findings[0].detail


def read(tmp_path, *waivers):
    data = task(claim("x", passes("a"))) | {"waivers": list(waivers)}
    (tmp_path / "task.json").write_text(json.dumps(data))
    return read_part(Requirements(task="task.json"), tmp_path)


@pytest.mark.parametrize(
    ("more", "expected"), [({}, "pass"), ({"expiresAt": "2025-06-01T00:00:00.000Z"}, "fail")]
)
def test_a_waiver_holds_until_it_expires(tmp_path, more, expected):
    judgement = judged([read(tmp_path, waiver("x", **more))], {"a": "failed"})
    assert judgement.evaluation.semantic_verdict == expected


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        (waiver("x", expiresat=NOON), "expiresat: is not a known key"),
        (waiver("y"), "unknown claim"),
    ],
)
def test_a_faulty_waiver_is_refused_when_the_file_is_read(tmp_path, given, complaint):
    with pytest.raises(ConfigError, match=complaint):
        read(tmp_path, given)
