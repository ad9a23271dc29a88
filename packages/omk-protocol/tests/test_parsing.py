import copy
import json
import pickle
from datetime import UTC, datetime, timedelta, timezone
from functools import reduce
from operator import getitem

import jsonschema_rs
import pytest

import omk_protocol as protocol
from omk_protocol import ProtocolValidationError
from protocol_samples import VERSION, at, attempt, claim, expects, observation, task, waiver

LEAF = expects({"exitCode": 0})
SELECT = {**LEAF, "kind": "select", "where": {"name": "x"}, "fresh": True, "match": "latest"}
TREE = {"kind": "all", "conditions": [LEAF, {"kind": "not", "condition": SELECT}]}
RESULT = {
    "claimId": "c",
    "requirement": "required",
    "result": "violated",
    "reasonCode": "claim.violated",
    "observationIds": ["o1", "o2"],
}
IDS = {**VERSION, "taskId": "t", "attemptId": "a", "evaluationId": "e"}
SAMPLES = {
    "taskSpec": task(claim(TREE), claim({"kind": "any", "conditions": [LEAF]}, "d", "advisory")),
    "executionAttempt": attempt(
        previousAttemptId="p",
        executor={"kind": "agent", "provider": "p", "model": "m"},
        outcome={"kind": "failed", "code": "x", "message": "m"},
    ),
    "observation": observation("o", {"a": [1, None], "b": None}, evidenceRefs=["r"]),
    "waiverRecord": waiver(
        expiresAt=at(50), scope={"taskId": "t", "claimId": "c", "attemptId": "a"}
    ),
    "evaluationResult": {
        **IDS,
        "evaluatedAt": at(30),
        "claims": [RESULT, {**RESULT, "claimId": "d", "waiverId": "w"}],
        "semanticVerdict": "fail",
    },
    "runtimeDecision": {
        **IDS,
        "decisionId": "d",
        "decidedAt": at(31),
        "action": "retry",
        "reasonCode": "evaluation.fail",
    },
}
PARSERS = {
    "taskSpec": protocol.parse_task_spec,
    "executionAttempt": protocol.parse_execution_attempt,
    "observation": protocol.parse_observation,
    "waiverRecord": protocol.parse_waiver_record,
    "evaluationResult": protocol.parse_evaluation_result,
    "runtimeDecision": protocol.parse_runtime_decision,
}
OPTIONAL = {"previousAttemptId", "provider", "model", "message", "expiresAt", "waiverId"}
GONE = object()


def changed(name, steps, value):
    record = json.loads(json.dumps(SAMPLES[name]))
    parent = reduce(getitem, steps[:-1], record)
    if value is GONE:
        del parent[steps[-1]]
    else:
        parent[steps[-1]] = value
    return record


def places(value, steps=()):
    """The steps to each field of a record. Facts are free in form, so they count as one."""
    if steps:
        yield steps, value
    if isinstance(value, dict | list) and steps[-1:] not in (("facts",), ("where",)):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(child, (*steps, step))


def spell(name, steps):
    return name + "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in steps)


def refusal(name, record):
    with pytest.raises(ProtocolValidationError) as caught:
        PARSERS[name](record)
    return caught.value


def validator(name):
    schema = protocol.json_schema(type(PARSERS[name](SAMPLES[name])))
    jsonschema_rs.meta.validate(schema)
    return jsonschema_rs.validator_for(schema, validate_formats=True)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_record_is_written_as_it_was_read_and_fits_its_schema(name):
    assert PARSERS[name](SAMPLES[name]).to_wire() == SAMPLES[name]
    validator(name).validate(SAMPLES[name])


@pytest.mark.parametrize("name", SAMPLES)
def test_a_wrong_value_in_any_field_is_refused_at_its_path_and_by_the_schema(name):
    schema = validator(name)
    for steps, good in places(SAMPLES[name]):
        for bad in (
            None,
            "",
            " \n",
            -1,
            1.5,
            *(v for v in (True, []) if type(v) is not type(good)),
        ):
            record = changed(name, steps, bad)
            assert refusal(name, record).path == spell(name, steps)
            assert not schema.is_valid(record), (steps, bad)


@pytest.mark.parametrize("name", SAMPLES)
def test_an_unknown_key_at_any_level_is_refused(name):
    schema = validator(name)
    for steps, value in [((), SAMPLES[name]), *places(SAMPLES[name])]:
        if isinstance(value, dict) and steps[-1:] not in (("facts",), ("where",)):
            for key in ("expiresat", "task_id", "schema_version"):
                record = changed(name, (*steps, key), "x")
                assert (
                    str(refusal(name, record)) == f"{spell(name, steps)}.{key}: is not a known key"
                )
                assert not schema.is_valid(record)


@pytest.mark.parametrize("name", SAMPLES)
def test_parser_and_schema_agree_on_which_keys_may_be_left_out(name):
    schema = validator(name)
    for steps, _ in places(SAMPLES[name]):
        if isinstance(steps[-1], int):
            continue
        record = changed(name, steps, GONE)
        optional = steps[-1] in OPTIONAL | {"where", "fresh"} or steps == ("scope", "attemptId")
        if optional and steps != ("waiverId",):
            PARSERS[name](record)
            assert schema.is_valid(record)
        else:
            assert str(refusal(name, record)) == f"{spell(name, steps)}: is missing"
            assert not schema.is_valid(record)


@pytest.mark.parametrize(
    ("name", "steps", "value", "problem"),
    [
        ("taskSpec", ("schemaVersion",), "omk.run.v2", "must be 'omk.run.v1'"),
        ("taskSpec", ("claims", 0, "condition", "kind"), "xor", "must be one of"),
        ("taskSpec", ("claims", 0, "requirement"), "optional", "must be 'required' or"),
        ("taskSpec", ("claims", 1, "claimId"), "c", "repeats 'c'"),
        ("taskSpec", ("claims", 0, "condition", "conditions"), [], "must not be empty"),
        ("taskSpec", ("createdAt",), "2026-03-01T10:00:00Z", "must be a UTC time"),
        ("taskSpec", ("createdAt",), "2026-03-01T10:00:00.000+00:00", "must be a UTC time"),
        ("taskSpec", ("createdAt",), at(0) + "\n", "must be a UTC time"),
        ("taskSpec", ("createdAt",), "٢٠٢٦-03-01T10:00:00.000Z", "must be a UTC time"),
        ("taskSpec", ("createdAt",), "2026-02-30T10:00:00.000Z", "day"),
        ("executionAttempt", ("finishedAt",), at(0), "is before startedAt"),
        ("executionAttempt", ("sequence",), 0, "must be at least 1"),
        ("executionAttempt", ("sequence",), "1", "must be an integer"),
        ("observation", ("facts", "a", 0), float("nan"), "must be a finite number"),
        ("observation", ("facts", "b"), float("inf"), "must be a finite number"),
        ("observation", ("facts", "b"), b"bytes", "must be a JSON value"),
        ("observation", ("facts", "b"), {1: 2}, "must have only strings as keys"),
        ("evaluationResult", ("semanticVerdict",), "pass", "the claims, which give 'fail'"),
        ("evaluationResult", ("claims", 1, "claimId"), "c", "repeats 'c'"),
        ("evaluationResult", ("claims", 0, "observationIds", 1), "o1", "repeats 'o1'"),
        ("evaluationResult", ("claims", 0, "reasonCode"), "claim.satisfied", "contradicts"),
    ],
)
def test_a_broken_rule_is_named_with_its_path(name, steps, value, problem):
    error = refusal(name, changed(name, steps, value))
    assert error.path == spell(name, steps)
    assert problem in error.problem


def test_a_waiver_id_is_refused_on_a_claim_that_cannot_be_waived():
    record = changed("evaluationResult", ("claims", 1, "requirement"), "advisory")
    assert refusal("evaluationResult", record).path == "evaluationResult.claims[1].waiverId"


@pytest.mark.parametrize("value", [None, "{}", [], 3])
def test_a_record_must_be_an_object(value):
    assert str(refusal("taskSpec", value)) == "taskSpec: must be an object"


def test_observations_used_together_must_differ_in_their_ids():
    with pytest.raises(ProtocolValidationError, match=r"observations\[2\].observationId: repeats"):
        protocol.parse_observations([observation(name, {}) for name in "aba"])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda child: {"kind": "not", "condition": child},
        lambda child: {"kind": "any", "conditions": [child]},
    ],
)
def test_conditions_nest_to_depth_32_and_no_further(wrap):
    def nested(depth):
        return task(claim(reduce(lambda child, _: wrap(child), range(depth), LEAF)))

    assert protocol.parse_task_spec(nested(32)).to_wire() == nested(32)
    for depth in (33, 5000):
        assert refusal("taskSpec", nested(depth)).problem == "is nested deeper than 32 levels"


def test_facts_nest_to_depth_32_and_no_further():
    def nested(depth):
        return observation("o", reduce(lambda child, _: {"a": child}, range(depth), 1))

    protocol.parse_observation(nested(32))
    for depth in (33, 5000):
        assert refusal("observation", nested(depth)).path == "observation.facts" + ".a" * 33


def test_an_odd_key_is_quoted_in_a_path():
    error = refusal("observation", observation("o", {"a.b\x1b": float("nan")}))
    assert error.path == 'observation.facts["a.b\\u001b"]'


def test_text_from_any_file_name_or_output_survives():
    record = observation("名\udcff", {"\udc80": "\ud800 é"})
    assert protocol.parse_observation(record).to_wire() == record


def test_a_whole_number_may_be_written_with_a_fraction():
    assert protocol.parse_execution_attempt(attempt(sequence=2.0)).sequence == 2


def test_a_record_shares_nothing_with_its_input_or_its_output():
    source = observation("o", {"list": [1]})
    before = copy.deepcopy(source)
    record = protocol.parse_observation(source)
    source["facts"]["list"].append(2)
    record.to_wire()["facts"]["list"].append(3)
    assert record.to_wire() == before
    with pytest.raises(ValueError, match="frozen"):
        record.kind = "other"


def test_python_callers_use_snake_case_and_may_pass_none():
    scope = protocol.WaiverScope(task_id="t", claim_id="c", attempt_id=None)
    assert scope.to_wire() == {"taskId": "t", "claimId": "c"}


def test_an_instance_that_skipped_validation_is_checked_again():
    honest = protocol.parse_evaluation_result(SAMPLES["evaluationResult"])
    edited = honest.model_copy(update={"semantic_verdict": "pass"})
    assert refusal("evaluationResult", edited).path == "evaluationResult.semanticVerdict"


def test_an_error_crosses_a_process_boundary():
    error = pickle.loads(pickle.dumps(refusal("taskSpec", 3)))
    assert (error.path, error.problem) == ("taskSpec", "must be an object")


def test_a_time_is_written_in_utc_to_the_millisecond():
    seoul = timezone(timedelta(hours=9))
    assert protocol.timestamp(datetime(2026, 3, 1, 19, 0, 5, 999, seoul)) == at(5)
    assert protocol.timestamp(datetime(2026, 3, 1, 10, tzinfo=UTC)) == at(0)
    with pytest.raises(ValueError, match="needs a zone"):
        protocol.timestamp(datetime(2026, 3, 1))
