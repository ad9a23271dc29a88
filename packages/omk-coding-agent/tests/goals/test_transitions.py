"""The goal's state machine."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from omk_coding_agent.goals import transitions as t
from omk_coding_agent.goals.checkpoints import parse_checkpoint
from omk_coding_agent.goals.records import Evidence, GoalError, Ref
from omk_coding_agent.redactor import Redactor

NOON = "2026-01-01T12:00:00.000Z"
NEW = t.create(t.Edit("Ship it", 2, ("a", "b")), NOON)


def step(goal, *commands, now=NOON):
    for command in commands:
        goal = t.apply(goal, goal.ref, command, now)
    return goal


def proof(goal, checks="ab", fingerprint="now"):
    at, generation = goal.updated_at, goal.generation
    return t.AttachEvidence(tuple(Evidence(c, "d", at, generation, c, fingerprint) for c in checks))


def checkpoint(goal, **fields):
    text = json.dumps({"core": [], "verified": [], "open": [], "next": "go on"} | fields)
    return t.RecordCheckpoint(parse_checkpoint(text, goal, NOON, Redactor(["hunter2-hunter2"])))


@pytest.mark.parametrize(
    ("command", "allowed", "becomes"),
    [
        (t.Edit("Other"), "active paused blocked", None),
        (t.Pause(), "active", "paused"),
        (t.Block("why"), "active", "blocked"),
        (t.Resume(), "paused blocked", "active"),
        (t.AdvanceRound(), "active", None),
        (proof(NEW), "active paused blocked", None),
        (checkpoint(NEW), "active paused blocked", None),
        (t.Complete("now"), "active blocked", "completed"),
        (t.Clear(), "active paused blocked completed", "cleared"),
    ],
)
def test_each_command_is_allowed_from_exactly_its_states(command, allowed, becomes):
    for status in ("active", "paused", "blocked", "completed", "cleared"):
        goal = replace(step(NEW, proof(NEW)), status=status)
        if status in allowed.split():
            assert step(goal, command).status == (becomes or status)
        else:
            with pytest.raises(GoalError, match="illegal-transition"):
                step(goal, command)


@pytest.mark.parametrize(
    ("commands", "code"),
    [
        ([t.Complete("now")], "evidence-required"),
        ([proof(NEW, "a"), t.Complete("now")], "evidence-required"),
        ([proof(NEW, fingerprint="old"), t.Complete("now")], "evidence-required"),
        ([proof(NEW), t.AdvanceRound(), t.Complete("now")], "evidence-required"),
        ([proof(NEW), t.Edit(checks=("a",)), t.Complete("now")], "evidence-required"),
        ([t.AdvanceRound(), proof(NEW)], "invalid-input"),
        ([t.AdvanceRound()] * 3, "round-limit"),
        ([t.AdvanceRound(), t.AdvanceRound(), t.Edit(max_rounds=1)], "invalid-input"),
        ([t.Edit(" ")], "invalid-input"),
        ([checkpoint(NEW, verified=["a"])], "invalid-input"),
    ],
)
def test_what_is_refused_says_why(commands, code):
    goal = step(NEW, *commands[:-1])
    with pytest.raises(GoalError, match=code):
        step(goal, commands[-1])


def test_a_command_needs_the_current_revision():
    with pytest.raises(GoalError, match="stale-ref"):
        t.apply(step(NEW, t.Pause()), Ref("session", 1), t.Resume(), NOON)


def test_a_round_keeps_the_checkpoint_and_a_real_edit_drops_it():
    goal = step(NEW, proof(NEW), checkpoint(NEW, verified=["a"], core=[" key hunter2-hunter2 "]))
    assert "hunter2" not in goal.describe()
    assert "Verified: a\n" in step(goal, t.Edit("Ship it")).describe()
    assert "a (from an earlier round: needs a re-check)" in step(goal, t.AdvanceRound()).describe()
    assert step(goal, t.Edit("Other")).checkpoint is None


@pytest.mark.parametrize(
    "fields",
    [{"more": 1}, {"next": " "}, {"open": ["a", "a "]}, {"core": list("abcdefghijklm")}],
)
def test_a_checkpoint_has_exactly_its_shape(fields):
    with pytest.raises(GoalError, match="invalid-input"):
        checkpoint(NEW, **fields)


COMMANDS = [t.Edit("x"), t.Edit("y", 9), t.Pause(), t.Resume(), t.AdvanceRound(), t.Complete("now")]


@given(st.lists(st.tuples(st.sampled_from([*COMMANDS, None]), st.integers(10, 14))))
def test_time_never_goes_back_and_no_generation_returns(steps):
    goal, generations = NEW, [NEW.generation]
    for command, hour in steps:
        with suppress(GoalError):
            after = step(goal, command or proof(goal), now=f"2026-01-01T{hour}:00:00.000Z")
            assert after.ref.revision == goal.ref.revision + 1
            assert after.updated_at >= goal.updated_at
            if after.generation != goal.generation:
                assert after.generation_started_at > goal.generation_started_at
                assert after.generation not in generations
                assert not after.fresh_evidence
                generations.append(after.generation)
            goal = after
    assert goal.status != "completed" or len(goal.fresh_evidence) >= 2
