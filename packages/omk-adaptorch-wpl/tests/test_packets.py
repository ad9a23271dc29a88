import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import omk_adaptorch_wpl as wpl
from wpl_samples import NOW, packet

DISPATCH = wpl.DispatchRecord(
    attempt_n=1, cardinality_mode="single_call", run_ids=("r",), submitted_at=NOW, mode="polling"
)
CONFIG = wpl.LoopConfig(
    loop_instance_id="l",
    max_dispatch_attempts_per_packet=3,
    max_loop_duration_ms=1000,
    max_total_dispatch_calls=9,
    stagnation_repeat_threshold=2,
    capacity_governor_thresholds=wpl.CapacityThresholds(
        saturation_threshold=0.9, sustained_duration_ms=10, reduced_concurrency_ceiling=1
    ),
    pre_approved_batch=False,
    observed_cardinality_mode="single_call",
)


def reachable(start, avoiding=None):
    seen, frontier = {start}, [start]
    while frontier:
        fresh = set(wpl.TRANSITIONS[frontier.pop()]) - seen - {avoiding}
        seen |= fresh
        frontier += fresh
    return seen


def test_every_state_can_be_reached_and_can_reach_closed_which_alone_is_final():
    assert reachable("DRAFTED") == set(wpl.TRANSITIONS)
    assert all("CLOSED" in reachable(state) for state in wpl.TRANSITIONS)
    assert list(filter(wpl.is_terminal_state, wpl.TRANSITIONS)) == ["CLOSED"]


@pytest.mark.parametrize("step", ["ROUTED", "DISPATCHED", "RAW_TERMINAL", "UNDER_REVIEW"])
def test_no_way_to_confirmed_skips_a_step(step):
    assert "CONFIRMED" not in reachable("DRAFTED", avoiding=step)


def test_a_move_that_is_not_in_the_table_is_refused_with_those_that_are():
    for state, allowed in wpl.TRANSITIONS.items():
        for target in wpl.TRANSITIONS.keys() - set(allowed):
            assert not wpl.can_transition(state, target)
            with pytest.raises(wpl.TransitionError, match=f"allowed: {', '.join(allowed)}"):
                wpl.apply_transition(packet(state=state), target, "cause", NOW)


@given(st.data())
def test_any_walk_logs_each_step_changes_no_counter_and_survives_storage(data):
    start = current = packet()
    states = [start.state]
    while len(states) < 25 and not wpl.is_terminal_state(current.state):
        states.append(data.draw(st.sampled_from(wpl.TRANSITIONS[current.state])))
        current = wpl.apply_transition(current, states[-1], "cause", NOW)
    assert [entry.from_state for entry in current.transition_log] == states[:-1]
    assert [entry.to for entry in current.transition_log] == states[1:]
    assert current.model_copy(update={"state": "DRAFTED", "transition_log": ()}) == start
    assert wpl.WorkPacket.model_validate_json(json.dumps(current.to_wire())) == current


def test_the_wire_form_writes_nulls_but_leaves_out_unset_optional_keys():
    wire = wpl.record_dispatch(packet(state="ROUTED"), DISPATCH).to_wire()
    assert wire["transition_log"] == [
        {"from": "ROUTED", "to": "DISPATCHED", "at": NOW, "cause": "dispatch 1"}
    ]
    assert wire["topology_decision"] is None
    assert "terminal_status" not in wire["dispatch_records"][0]


@given(st.integers(1, 6), st.booleans())
def test_a_packet_that_always_fails_is_dispatched_exactly_as_often_as_its_budget(limit, counted):
    retry = wpl.Disposition(target_state="DECLINED", next_action_kind="retry_same_topology")
    current, dispatches = packet(limit), 0

    def move(*states):
        nonlocal current
        for state in states:
            current = wpl.apply_transition(current, state, "cause", NOW)

    while current.state != "CLOSED":
        move("ROUTED")
        if counted:
            current = wpl.record_dispatch(current, DISPATCH)
        else:
            move("DISPATCHED")
        dispatches += 1
        move("RAW_TERMINAL", "UNDER_REVIEW", "DECLINED")
        following = wpl.decide_next_transition(current, retry)
        if counted and following == "RETRY_QUEUED":
            current = wpl.queue_retry(current, "failed", NOW)
        else:
            move(following)
    assert dispatches == limit
    assert current.retry_count == (limit - 1 if counted else 0)


def test_a_dispatch_past_the_budget_is_refused():
    with pytest.raises(wpl.TransitionError, match="used all 2"):
        wpl.record_dispatch(packet(2, used=2, state="ROUTED"), DISPATCH)


@pytest.mark.parametrize(
    ("payload", "topology", "needed"),
    [
        ({"b": [2], "a": 1}, "parallel", False),
        ({"a": 1.0, "b": [2]}, None, False),
        ({"a": True, "b": [2]}, "parallel", True),
        ({"a": 1}, "parallel", True),
        ({"a": 1, "b": [2]}, "hybrid", True),
    ],
)
def test_approval_is_needed_for_a_real_change_and_not_for_key_order(payload, topology, needed):
    decision = wpl.TopologyDecision(classification="parallel", decided_at=NOW)
    approved = packet(last_human_approved_payload={"a": 1, "b": [2]}, topology_decision=decision)
    assert wpl.requires_human_approval(approved, payload, topology, CONFIG) is needed
    batch = CONFIG.model_copy(update={"pre_approved_batch": True})
    assert not wpl.requires_human_approval(approved, payload, topology, batch)


def test_what_was_never_approved_needs_approval_and_a_first_topology_does_not():
    assert wpl.requires_human_approval(packet(), None, None, CONFIG)
    assert not wpl.requires_human_approval(
        packet(last_human_approved_payload=1), 1, "hybrid", CONFIG
    )
