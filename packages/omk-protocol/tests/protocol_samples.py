"""Valid records in wire form, for tests to vary."""

from omk_protocol import evaluate_task

VERSION = {"schemaVersion": "omk.run.v1"}


def at(second):
    return f"2026-03-01T10:00:{second:02}.000Z"


def expects(facts, kind="check", scope="attempt"):
    return {"kind": "observation", "observationKind": kind, "scope": scope, "facts": facts}


def claim(condition, name="c", requirement="required"):
    return {"claimId": name, "statement": "s", "requirement": requirement, "condition": condition}


def task(*claims):
    return {**VERSION, "taskId": "t", "goal": "g", "createdAt": at(0), "claims": list(claims)}


def attempt(**changes):
    return {
        **VERSION,
        "attemptId": "a",
        "taskId": "t",
        "sequence": 1,
        "trigger": "initial",
        "startedAt": at(1),
        "finishedAt": at(20),
        "executor": {"kind": "agent"},
        "outcome": {"kind": "completed"},
        **changes,
    }


def observation(name, facts, **changes):
    return {
        **VERSION,
        "observationId": name,
        "taskId": "t",
        "attemptId": "a",
        "observedAt": at(10),
        "kind": "check",
        "source": {"kind": "shell", "id": "1"},
        "facts": facts,
        "evidenceRefs": [],
        **changes,
    }


def waiver(claim_id="c", **changes):
    return {
        **VERSION,
        "waiverId": f"w-{claim_id}",
        "scope": {"taskId": "t", "claimId": claim_id},
        "approvedBy": "owner",
        "approvedAt": at(5),
        "rationale": "r",
        "evidenceRefs": [],
        **changes,
    }


def evaluate(claims, observations=(), **changes):
    arguments = {
        "evaluation_id": "e",
        "evaluated_at": at(30),
        "task_spec": task(*claims),
        "attempt": attempt(),
        "observations": observations,
    }
    return evaluate_task(**arguments | changes)
