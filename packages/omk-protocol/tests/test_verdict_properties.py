import json

from hypothesis import given
from hypothesis import strategies as st

from omk_protocol import parse_evaluation_result
from protocol_samples import at, claim, evaluate, expects, observation, waiver

RANK = {"fail": 0, "inconclusive": 1, "pass": 2}

# A small vocabulary, so that conditions and observations often meet.
facts = st.dictionaries(st.sampled_from("xy"), st.sampled_from([0, 1, True, None]), max_size=2)
kinds = st.sampled_from(["check", "review"])
plain = st.builds(expects, facts, kinds, st.sampled_from(["attempt", "task"]))
selecting = st.builds(
    lambda leaf, where, match: {**leaf, "kind": "select", "where": where, "match": match},
    plain,
    facts,
    st.sampled_from(["some", "latest", "every"]),
)


def negated(condition):
    return {"kind": "not", "condition": condition}


def joined(kind, conditions):
    return {"kind": kind, "conditions": conditions}


conditions = st.recursive(
    plain | selecting,
    lambda child: (
        child.map(negated)
        | st.builds(
            joined, st.sampled_from(["all", "any"]), st.lists(child, min_size=1, max_size=3)
        )
    ),
    max_leaves=4,
)
claims = st.lists(st.tuples(conditions, st.sampled_from(["required", "advisory"])), max_size=4).map(
    lambda rows: [claim(condition, f"c{n}", need) for n, (condition, need) in enumerate(rows)]
)
observations = st.lists(
    st.tuples(facts, kinds, st.sampled_from(["a", "earlier"]), st.integers(10, 12)), max_size=6
).map(
    lambda rows: [
        observation(f"o{n}", seen, kind=kind, attemptId=attempt, observedAt=at(second))
        for n, (seen, kind, attempt, second) in enumerate(rows)
    ]
)


def rank(claims, observations, **changes):
    return RANK[evaluate(claims, observations, **changes).semantic_verdict]


def results(claims, observations):
    return [result.result for result in evaluate(claims, observations).claims]


@given(claims, observations, st.lists(st.booleans(), min_size=4, max_size=4))
def test_more_violations_never_improve_a_verdict(claims, seen, flips):
    seen = [*seen, observation("failure", {"ok": False}, kind="sure")]
    violated = expects({"ok": True}, kind="sure")
    worse = [{**c, "condition": violated} if f else c for c, f in zip(claims, flips, strict=False)]
    assert rank(worse, seen) <= rank(claims, seen)
    assert rank([*claims, claim(violated, "added")], seen) == RANK["fail"]


@given(claims, observations)
def test_advisory_claims_never_change_a_verdict(claims, seen):
    required = [c for c in claims if c["requirement"] == "required"]
    assert rank(claims, seen) == rank(required, seen)


@given(claims, observations)
def test_a_waiver_never_worsens_a_verdict_or_changes_a_result(claims, seen):
    waivers = [waiver(c["claimId"]) for c in claims if c["requirement"] == "required"]
    ranks = [rank(claims, seen, waivers=waivers[:n]) for n in range(len(waivers) + 1)]
    assert ranks == sorted(ranks)
    waived = evaluate(claims, seen, waivers=waivers)
    assert [result.result for result in waived.claims] == results(claims, seen)


@given(claims)
def test_nothing_passes_or_fails_without_observations(claims):
    assert rank(claims, []) == RANK["inconclusive"]


@given(claims, observations, st.data())
def test_the_order_of_observations_decides_nothing(claims, seen, data):
    assert results(claims, data.draw(st.permutations(seen))) == results(claims, seen)


@given(st.lists(conditions, min_size=1, max_size=3), observations)
def test_not_all_is_any_not(children, seen):
    left, right = negated(joined("all", children)), joined("any", list(map(negated, children)))
    assert evaluate([claim(left)], seen) == evaluate([claim(right)], seen)


@given(plain, observations)
def test_the_remedies_leave_a_plain_condition_as_it_is(condition, seen):
    expected = evaluate([claim(condition)], seen)
    assert evaluate([claim(condition)], seen, fingerprint="f") == expected
    assert evaluate([claim({**condition, "kind": "select", "match": "some"})], seen) == expected


@given(claims, observations)
def test_every_result_survives_being_stored(claims, seen):
    result = evaluate(claims, seen)
    assert parse_evaluation_result(json.loads(json.dumps(result.to_wire()))) == result
