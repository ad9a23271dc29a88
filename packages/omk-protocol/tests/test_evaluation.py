import pytest

from omk_protocol import (
    ProtocolInvariantError,
    ProtocolValidationError,
    RuntimePolicy,
    reduce_runtime_decision,
)
from protocol_samples import at, attempt, claim, evaluate, expects, observation, waiver

YES, NO, UNKNOWN = expects({"ok": True}), expects({"ok": False}), expects({}, kind="unseen")
SEEN = [observation("o", {"ok": True})]


def judged(condition, observations=SEEN, **changes):
    (result,) = evaluate([claim(condition)], observations, **changes).claims
    return result.result, list(result.observation_ids)


def select(match, **changes):
    return {**expects({"exitCode": 0}), "kind": "select", "match": match, **changes}


def run(name, exit_code, second=10, **facts):
    return observation(name, {"exitCode": exit_code, **facts}, observedAt=at(second))


@pytest.mark.parametrize(
    ("expected", "actual", "matches"),
    [
        ({"a": 1}, {"a": 1, "b": 2}, True),
        ({"a": 1, "b": 2}, {"a": 1}, False),
        ({"a": None}, {}, False),
        ({"a": None}, {"a": None}, True),
        ({}, {"a": 1}, True),
        ({}, [], False),
        ([{"a": 1}], [{"a": 1, "b": 2}], True),
        ([1], [1, 2], False),
        ([1, 2], [2, 1], False),
        (["a"], "a", False),
        (True, 1, False),
        (0, False, False),
        ([1], [True], False),
        (1, 1.0, True),
        ("1", 1, False),
        (None, False, False),
    ],
)
def test_facts_match_as_json_values(expected, actual, matches):
    result, _ = judged(expects({"x": expected}), [observation("o", {"x": actual})])
    assert result == ("satisfied" if matches else "violated")


@pytest.mark.parametrize(
    ("children", "of_all", "of_any"),
    [
        ([YES, YES], "satisfied", "satisfied"),
        ([YES, NO], "violated", "satisfied"),
        ([YES, UNKNOWN], "inconclusive", "satisfied"),
        ([NO, NO], "violated", "violated"),
        ([NO, UNKNOWN], "violated", "inconclusive"),
        ([UNKNOWN, UNKNOWN], "inconclusive", "inconclusive"),
    ],
)
def test_all_and_any_follow_three_valued_logic(children, of_all, of_any):
    assert judged({"kind": "all", "conditions": children})[0] == of_all
    assert judged({"kind": "any", "conditions": children})[0] == of_any


def test_not_swaps_results_but_makes_nothing_of_missing_evidence():
    results = [judged({"kind": "not", "condition": child}) for child in (YES, NO, UNKNOWN)]
    assert results == [("violated", ["o"]), ("satisfied", ["o"]), ("inconclusive", [])]


def test_only_task_scope_sees_other_attempts():
    earlier = [observation("o", {"ok": True}, attemptId="earlier")]
    assert judged(YES, earlier) == ("inconclusive", [])
    assert judged({**YES, "scope": "task"}, earlier) == ("satisfied", ["o"])


def test_a_claim_cites_its_matches_or_else_all_candidates_in_first_seen_order():
    runs = [run("a", 1), run("b", 0), run("c", 2)]
    passed, absent = expects({"exitCode": 0}), expects({"exitCode": 9})
    assert judged(passed, runs) == ("satisfied", ["b"])
    assert judged(absent, runs) == ("violated", ["a", "b", "c"])
    assert judged({"kind": "any", "conditions": [passed, absent]}, runs)[1] == ["b", "a", "c"]


@pytest.mark.parametrize(
    ("required", "waived", "verdict"),
    [
        ([], [], "inconclusive"),
        ([YES, UNKNOWN, NO], [], "fail"),
        ([YES, UNKNOWN], [], "inconclusive"),
        ([YES, YES], [], "pass"),
        ([NO, UNKNOWN], ["0"], "inconclusive"),
        ([NO, UNKNOWN], ["0", "1"], "pass"),
    ],
)
def test_the_verdict_comes_from_the_unwaived_required_claims(required, waived, verdict):
    claims = [claim(condition, str(n)) for n, condition in enumerate(required)]
    claims.append(claim(NO, "advice", "advisory"))
    assert evaluate(claims, SEEN, waivers=map(waiver, waived)).semantic_verdict == verdict


def test_a_waiver_keeps_the_result_and_marks_only_a_claim_that_needs_it():
    claims = [claim(NO, "no"), claim(YES, "yes"), claim(UNKNOWN, "unknown")]
    result = evaluate(claims, SEEN, waivers=[waiver("yes"), waiver("no", approvedAt=at(30))])
    assert [(c.claim_id, c.reason_code, c.waiver_id) for c in result.claims] == [
        ("no", "claim.violated", "w-no"),
        ("yes", "claim.satisfied", None),
        ("unknown", "claim.observation_missing", None),
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"attempt": attempt(taskId="x")}, "attempt 'a' is for task 'x'"),
        ({"observations": [observation("o", {}, taskId="x")]}, "observation 'o' is for task 'x'"),
        ({"waivers": [waiver(scope={"taskId": "x", "claimId": "c"})]}, "is for task 'x'"),
        ({"waivers": [waiver("other")]}, "unknown claim 'other'"),
        ({"waivers": [waiver("advice")]}, "advisory claim 'advice'"),
        (
            {"waivers": [waiver(scope={"taskId": "t", "claimId": "c", "attemptId": "x"})]},
            "is for attempt 'x'",
        ),
        ({"waivers": [waiver(approvedAt=at(31))]}, "after the evaluation"),
        ({"waivers": [waiver(expiresAt=at(30))]}, "expired"),
        ({"waivers": [waiver(), waiver(waiverId="again")]}, "second for claim 'c'"),
    ],
)
def test_records_that_do_not_belong_together_are_refused(changes, message):
    with pytest.raises(ProtocolInvariantError, match=message):
        evaluate([claim(YES), claim(YES, "advice", "advisory")], **changes)


@pytest.mark.parametrize(
    ("changes", "path"),
    [
        ({"evaluated_at": "today"}, "evaluateTask.evaluatedAt"),
        ({"evaluation_id": " "}, "evaluateTask.evaluationId"),
        ({"fingerprint": ""}, "evaluateTask.fingerprint"),
        ({"observations": SEEN * 2}, "observations[1].observationId"),
        ({"observations": SEEN[0]}, "observations"),
        ({"waivers": [waiver(expiresat=at(9))]}, "waivers[0].expiresat"),
    ],
)
def test_every_input_is_parsed_before_any_is_compared(changes, path):
    with pytest.raises(ProtocolValidationError) as caught:
        evaluate([claim(YES)], attempt=attempt(taskId="other"), **changes)
    assert caught.value.path == path


def test_an_old_pass_outlives_a_later_failure_unless_the_claim_selects():
    runs = [run("later", 1, second=12), run("earlier", 0, second=11)]
    assert judged(expects({"exitCode": 0}), runs) == ("satisfied", ["earlier"])
    assert judged(select("latest"), runs) == ("violated", ["later"])
    assert judged(select("every"), runs) == ("violated", ["later", "earlier"])


def test_latest_accepts_a_repair_but_not_a_tie_with_a_failure():
    assert judged(select("latest"), [run("a", 1, 11), run("b", 0, 12)]) == ("satisfied", ["b"])
    assert judged(select("latest"), [run("a", 1), run("b", 0)]) == ("violated", ["a", "b"])


def test_another_command_is_no_evidence_against_a_selecting_claim():
    runs = [run("ls", 0, claim="ls")]
    assert judged(expects({"claim": "pytest", "exitCode": 0}), runs)[0] == "violated"
    for match in ("some", "latest", "every"):
        assert judged(select(match, where={"claim": "pytest"}), runs) == ("inconclusive", [])


def test_a_fresh_claim_counts_only_what_was_seen_in_the_present_state():
    condition = select("some", fresh=True)
    runs = [run("before", 0, fingerprint="old"), run("unbound", 0)]
    assert judged(condition, runs, fingerprint="old") == ("satisfied", ["before"])
    assert judged(condition, runs, fingerprint="new") == ("inconclusive", [])
    with pytest.raises(ProtocolInvariantError, match="needs the current fingerprint"):
        judged(condition, runs)


@pytest.mark.parametrize(
    ("condition", "action", "verdict"),
    [(YES, "stop", "pass"), (NO, "retry", "fail"), (UNKNOWN, "continue", "inconclusive")],
)
def test_the_decision_stops_on_a_pass_and_otherwise_follows_the_policy(condition, action, verdict):
    decision = reduce_runtime_decision(
        decision_id="d",
        decided_at=at(31),
        evaluation=evaluate([claim(condition)], SEEN),
        policy=RuntimePolicy(on_fail="retry", on_inconclusive="continue"),
    )
    assert decision.to_wire() == {
        "schemaVersion": "omk.run.v1",
        "decisionId": "d",
        "taskId": "t",
        "attemptId": "a",
        "evaluationId": "e",
        "decidedAt": at(31),
        "action": action,
        "reasonCode": f"evaluation.{verdict}",
    }


def test_no_decision_is_made_from_an_edited_verdict():
    edited = evaluate([claim(NO)], SEEN).to_wire() | {"semanticVerdict": "pass"}
    policy = {"onFail": "retry", "onInconclusive": "stop"}
    with pytest.raises(ProtocolValidationError, match="contradicts the claims"):
        reduce_runtime_decision(
            decision_id="d", decided_at=at(31), evaluation=edited, policy=policy
        )
