"""The advisory judge."""

import copy
import json

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omk_coding_agent.best_of import Candidate, Criterion, choose_with_advisory_judge
from omk_coding_agent.redactor import Redactor

RUBRIC = [Criterion("right", "Is right.", 3), Criterion("small", "Is small.", 1)]
RESULTS = {
    "pass": ("satisfied", "claim.satisfied", ["o"]),
    "fail": ("violated", "claim.violated", ["o"]),
    "inconclusive": ("inconclusive", "claim.observation_missing", []),
}


def candidate(name, rank, verdict="pass", material=None, **changed):
    claim = dict(zip(("result", "reasonCode", "observationIds"), RESULTS[verdict], strict=True))
    evaluation = {
        "schemaVersion": "omk.run.v1",
        "evaluationId": "e",
        "taskId": "task",
        "attemptId": name,
        "evaluatedAt": "2026-01-01T00:00:00.000Z",
        "claims": [{"claimId": "c", "requirement": "required", **claim}],
        "semanticVerdict": verdict,
    }
    return Candidate(name, rank, material or f"work of {name}", evaluation | changed)


def scores(**marks):
    rows = [
        {
            "candidateId": name,
            "criteria": [
                {"criterionId": criterion.id, "score": score}
                for criterion, score in zip(RUBRIC, pair, strict=False)
            ],
        }
        for name, pair in marks.items()
    ]
    return json.dumps({"scores": rows})


def choose(candidates, reply, requests=None, **more):
    async def judge(request):
        (requests if requests is not None else []).append(request)
        if reply is None:
            await anyio.sleep_forever()
        if isinstance(reply, Exception):
            raise reply
        return reply

    arguments = {"task_goal": "goal", "judge_id": "j", "rubric": RUBRIC, "judge": judge} | more
    return anyio.run(lambda: choose_with_advisory_judge(candidates=candidates, **arguments))


TWO = [candidate("a", 1), candidate("b", 0), candidate("c", 2, "fail")]


@pytest.mark.parametrize(
    ("candidates", "reply", "expected"),
    [
        (TWO[2:], "", ("skipped", "no-eligible", "none", None)),
        (TWO[::2], "", ("skipped", "single-eligible", "deterministic", "a")),
        (TWO, OSError(), ("fallback", "judge-unavailable", "deterministic", "b")),
        (TWO, None, ("fallback", "judge-unavailable", "deterministic", "b")),
        (TWO, scores(a=(3, 0), b=(1, 4)), ("selected", "judge-ranked", "llm-judge", "a")),
        (TWO, scores(a=(2, 0), b=(1, 3)), ("selected", "judge-tied", "deterministic", "b")),
    ],
)
def test_each_case_has_its_status_reason_source_and_pick(candidates, reply, expected):
    choice = choose(candidates, reply, requests := [], timeout_ms=10)
    assert (choice.status, choice.reason, choice.source, choice.selected_candidate_id) == expected
    assert len(requests) == (choice.status != "skipped")


GOOD = scores(a=(4, 4), b=(0, 0))


@pytest.mark.parametrize(
    "reply",
    [
        "a is best",
        scores(a=(4, 4)),
        scores(a=(4,), b=(0,)),
        scores(a=(4, 4), b=(0, 0), c=(4, 4)),
        *(scores(a=(score, 4), b=(0, 0)) for score in (5, -1, 3.5, True, "4", None)),
        GOOD.replace('"small"', '"right"'),
        GOOD.replace('"score": 4', '"score": 0, "score": 4'),
        GOOD.replace('{"scores"', '{"verdict": "pass", "scores"'),
        GOOD + " " * 65_536,
        "[" * 60_000,
    ],
    ids=lambda reply: str(len(reply)),
)
def test_a_reply_that_is_not_exactly_right_decides_nothing(reply):
    choice = choose(TWO, reply)
    assert (choice.reason, choice.selected_candidate_id) == ("judge-response-invalid", "b")


@pytest.mark.parametrize(
    "candidates",
    [
        [],
        [candidate(f"n{rank}", rank) for rank in range(9)],
        [candidate("a", 0), candidate("a", 1)],
        [candidate("a", 0), candidate("b", 0)],
        [candidate("a", -1)],
        [candidate("a b", 0)],
        [candidate("a", 0), candidate("b", 1, taskId="another")],
        [candidate("a", 0, "fail", semanticVerdict="pass")],
    ],
)
def test_candidates_that_break_the_rules_are_refused(candidates):
    with pytest.raises(ValueError, match=r"\w"):
        choose(candidates, GOOD)


def test_text_is_redacted_before_it_is_cut():
    secret = "hunter2-hunter2-hunter2"
    long = candidate("a", 1, material="x " * 8185 + secret + " y" * 100)
    choose([long, TWO[1]], GOOD, seen := [], redactor=Redactor([secret]), task_goal="g " * 9999)
    assert "hunter2" not in json.dumps(seen)
    assert (len(seen[0]["candidates"][0]["material"]), len(seen[0]["taskGoal"])) == (16_384, 2048)


MARKS = st.tuples(st.integers(0, 4), st.integers(0, 4))


@given(
    rows=st.lists(st.tuples(st.sampled_from(list(RESULTS)), MARKS), min_size=1, max_size=8),
    style=st.sampled_from(["obeys", "scores everyone", "babbles"]),
    babble=st.text(),
)
def test_the_judge_never_changes_a_verdict(rows, style, babble):
    candidates = [candidate(f"n{rank}", rank, verdict) for rank, (verdict, _) in enumerate(rows)]
    passed = {f"n{rank}" for rank, (verdict, _) in enumerate(rows) if verdict == "pass"}
    marks = {f"n{rank}": pair for rank, (_, pair) in enumerate(rows)}
    scored = {name: marks[name] for name in (passed if style == "obeys" else marks)}
    before = copy.deepcopy(candidates)
    choice = choose(candidates, babble if style == "babbles" else scores(**scored), seen := [])
    assert choice.selected_candidate_id in (passed or {None})
    assert all({each["id"] for each in request["candidates"]} == passed for request in seen)
    assert candidates == before
