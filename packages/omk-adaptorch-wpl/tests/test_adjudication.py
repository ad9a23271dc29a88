import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

import omk_protocol as omk
from omk_adaptorch_wpl import (
    OBSERVATION_KIND,
    CheckResult,
    Verifier,
    adjudicate,
    adjudication_to_observation,
)
from wpl_samples import NOW, client_of, fixture, request

pytestmark = pytest.mark.anyio

CONFIRMED = ("CONFIRMED", "ALL_CHECKS_PASSED")
THIN = ("INDETERMINATE", "EVIDENCE_EMPTY")
RUNNING = ("INDETERMINATE", "RUN_NOT_TERMINAL")
FAILED = ("CORROBORATED-FAILURE", "FAILURE_REPORTED")
UNREADABLE = ("VERIFIER-ERROR", "RUN_STATUS_UNPARSEABLE")
UNFETCHED = ("VERIFIER-ERROR", "RUN_FETCH_FAILED")
STRICT = {"no_evidence_on_success_is_contradiction": True}
NO_TRACES_OK = {"allow_missing_traces": True}


def contradicted(code):
    return "CONTRADICTED", code


def refuse(code=None):
    return lambda _: CheckResult(ok=False, code=code)


async def refuse_later(_):
    return CheckResult(ok=False)


CASES = [
    (fixture(), {}, CONFIRMED),
    (fixture(run={"state": " Done "}), {}, CONFIRMED),
    (fixture(artifacts=["/out/a.md", "gs://b/c"]), {}, CONFIRMED),
    (fixture(run={"status": "ok", "correctness_wall": {"verdict": "?"}}), {}, CONFIRMED),
    (
        fixture(traces=[{"status": "error", "spans": [{"type": "edit"}]}]),
        {},
        contradicted("TRACE_ERROR_SPAN"),
    ),
    (fixture("QUEUED", artifacts=None), {}, RUNNING),
    (fixture("CANCELLING"), {}, RUNNING),
    (fixture("inconclusive"), {}, THIN),
    (fixture("cancelled"), {}, FAILED),
    (fixture("FAILED", traces=[{"level": "error"}]), {}, FAILED),
    (fixture("FAILED", artifacts=[], traces=[]), STRICT, THIN),
    (fixture("MYSTERY"), {}, UNREADABLE),
    (fixture(200), {}, UNREADABLE),
    (fixture(run={}), {}, UNREADABLE),
    (fixture(run={"status": "ok", "run_id": "another"}), {}, UNFETCHED),
    (fixture(artifacts="text"), {}, UNFETCHED),
    (fixture(), {"content_check": lambda _: 1 / 0}, UNFETCHED),
    (fixture(), {"content_check": lambda _: None}, UNFETCHED),
    (fixture(artifacts={"run_id": "r", "artifacts": {}}), {}, THIN),
    (fixture(artifacts=[]), {"allow_zero_artifacts": True}, CONFIRMED),
    (fixture(traces=[]), {}, THIN),
    (fixture(traces={"run_id": "r", "traces": [{"spans": []}, {}]}), {}, THIN),
    (fixture(traces=None), {}, THIN),
    (fixture(traces=None), NO_TRACES_OK, CONFIRMED),
    (fixture(traces=None), {**NO_TRACES_OK, "expected_min_actions": 1}, THIN),
    (fixture(traces=None), {**NO_TRACES_OK, "trace_check": refuse()}, THIN),
    (fixture(artifacts=[], traces=None), {**NO_TRACES_OK, "allow_zero_artifacts": True}, THIN),
    (fixture(artifacts=[], traces=None), STRICT, THIN),
    (fixture(artifacts=[], traces=[]), STRICT, contradicted("NO_EVIDENCE_ON_SUCCESS")),
    (fixture(artifacts={"a": " "}), {}, contradicted("EMPTY_ARTIFACT_CONTENT")),
    (fixture(artifacts={"a": None}), {}, contradicted("EMPTY_ARTIFACT_CONTENT")),
    (
        fixture(artifacts=[{"path": "/a", "size_bytes": 0}]),
        {},
        contradicted("EMPTY_ARTIFACT_CONTENT"),
    ),
    (
        fixture(artifacts=[{"path": "/a", "content": "\n"}]),
        {},
        contradicted("EMPTY_ARTIFACT_CONTENT"),
    ),
    (fixture(), {"content_check": refuse_later}, contradicted("CONTENT_CHECK_FAILED")),
    (fixture(), {"trace_check": refuse()}, contradicted("TRACE_CHECK_FAILED")),
    (
        fixture(artifacts=[""]),
        {"content_check": refuse("SCHEMA_DRIFT"), "trace_check": refuse("SCOPE_VIOLATION")},
        contradicted("SCOPE_VIOLATION"),
    ),
    (fixture(traces=[{"severity": "ERROR"}]), {}, contradicted("TRACE_ERROR_SPAN")),
    (
        fixture(traces={"traces": [{"spans": [{"isError": True}]}]}),
        {},
        contradicted("TRACE_ERROR_SPAN"),
    ),
    (fixture(traces=[{"error": False}]), {}, CONFIRMED),
    (fixture(traces=[{"n": 1}, {"n": 2}]), {"expected_min_actions": 2}, CONFIRMED),
    (
        fixture(traces=[{"type": "file_write"}, {"type": "thought"}, {"n": 3}]),
        {"expected_min_actions": 2},
        contradicted("MIN_ACTIONS_UNMET"),
    ),
]


@pytest.mark.parametrize(("run", "rules", "expected"), CASES)
async def test_a_run_gets_the_verdict_that_its_evidence_supports(run, rules, expected):
    result = await adjudicate(request("r"), client_of(r=run), {"k": Verifier(**rules)})
    assert (result.verdict, result.reason_code) == expected


@pytest.mark.parametrize("malformed", [request(), request("r", kind=" "), request("r", "")])
async def test_a_request_needs_a_kind_and_runs(malformed):
    result = await adjudicate(malformed, client_of(r=fixture()))
    assert (result.verdict, result.reason_code) == ("VERIFIER-ERROR", "MALFORMED_REQUEST")


WORST_FIRST = [
    (fixture("MYSTERY"), UNREADABLE),
    (fixture(artifacts=None), UNFETCHED),
    (fixture(artifacts=[""]), contradicted("EMPTY_ARTIFACT_CONTENT")),
    (fixture(traces=[{"error": True}]), contradicted("TRACE_ERROR_SPAN")),
    (fixture("FAILED"), FAILED),
    (fixture("RUNNING"), RUNNING),
    (fixture(traces=[]), THIN),
    (fixture(), CONFIRMED),
]


@given(st.lists(st.integers(0, len(WORST_FIRST) - 1), min_size=1, max_size=12))
def test_over_several_runs_the_worst_wins_in_any_order(picks):
    runs = {f"r{n}": WORST_FIRST[pick][0] for n, pick in enumerate(picks)}
    result = anyio.run(adjudicate, request(*runs), client_of(**runs))
    assert (result.verdict, result.reason_code) == WORST_FIRST[min(picks)][1]
    assert [(run.run_id, (run.verdict, run.reason_code)) for run in result.per_run] == [
        (name, WORST_FIRST[pick][1]) for name, pick in zip(runs, picks, strict=True)
    ]


async def test_a_retry_payload_is_built_from_all_evidence_and_only_when_not_confirmed():
    def build(verdict, artifacts, spans):
        return [verdict, len(artifacts), len(spans)]

    client = client_of(good=fixture(), bad=fixture("FAILED"))
    registry = {"k": Verifier(build_augmented_payload=build)}
    assert (
        "augmented_payload" not in (await adjudicate(request("good"), client, registry)).to_wire()
    )
    result = await adjudicate(request("good", "bad"), client, registry)
    assert result.augmented_payload == ["CORROBORATED-FAILURE", 2, 2]


async def observe(status, observed_at=NOW):
    result = await adjudicate(request("r"), client_of(r=fixture(status)))
    return adjudication_to_observation(
        request("r"), result, task_id="t", attempt_id="a", observed_at=observed_at
    )


@pytest.mark.parametrize(
    ("status", "verdict"), [("SUCCEEDED", "pass"), ("FAILED", "fail"), ("RUNNING", "inconclusive")]
)
async def test_local_evaluation_decides_what_an_adjudication_is_worth(status, verdict):
    condition = omk.SelectCondition(
        observation_kind=OBSERVATION_KIND,
        scope="attempt",
        where={"settled": True},
        match="latest",
        facts={"adjudication": "CONFIRMED"},
    )
    claim = omk.Claim(claim_id="c", statement="s", requirement="required", condition=condition)
    result = omk.evaluate_task(
        evaluation_id="e",
        evaluated_at=NOW,
        task_spec=omk.TaskSpec(task_id="t", goal="g", created_at=NOW, claims=(claim,)),
        attempt=omk.ExecutionAttempt(
            attempt_id="a",
            task_id="t",
            sequence=1,
            trigger="initial",
            started_at=NOW,
            finished_at=NOW,
            executor=omk.Executor(kind="adaptorch"),
            outcome=omk.Completed(),
        ),
        observations=[await observe(status, "2026-03-01T09:00:00.000Z"), await observe(status)],
    )
    assert result.semantic_verdict == verdict


async def test_an_observation_cites_the_artifacts_and_is_of_the_runs_that_were_asked_about():
    assert (await observe("SUCCEEDED")).evidence_refs[1:] == ("s3://bucket/answer.md",)
    result = await adjudicate(request("r"), client_of(r=fixture()))
    with pytest.raises(ValueError, match="other runs"):
        adjudication_to_observation(
            request("x"), result, task_id="t", attempt_id="a", observed_at=NOW
        )
