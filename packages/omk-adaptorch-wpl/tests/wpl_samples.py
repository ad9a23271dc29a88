"""Valid values for tests to vary."""

from omk_adaptorch_wpl import (
    AdaptOrchClient,
    AdjudicationRequest,
    AttemptBudget,
    FixtureTransport,
    WorkPacket,
)

NOW = "2026-03-01T10:00:00.000Z"


def packet(max_dispatches=3, used=0, **changes):
    budget = AttemptBudget(max_dispatch_attempts=max_dispatches, dispatch_attempts_used=used)
    fields = {"packet_id": "p", "kind": "k", "created_at": NOW, "payload": {"a": 1}}
    return WorkPacket(**fields | changes, attempt_budget=budget)


def fixture(status="SUCCEEDED", **parts):
    """A run with one artifact and one span. A part given as `None` is left out."""
    whole = {
        "run": {"status": status},
        "artifacts": {"answer": "s3://bucket/answer.md"},
        "traces": [{"kind": "tool_call"}],
    }
    return {name: part for name, part in (whole | parts).items() if part is not None}


def client_of(**fixtures):
    return AdaptOrchClient(FixtureTransport(fixtures))


def request(*run_ids, kind="k"):
    return AdjudicationRequest(dispatch_record_id="d", kind=kind, run_ids=run_ids)


def adding(text, path="src/a.py"):
    return f"--- a/{path}\n+++ b/{path}\n@@ -0,0 +1 @@\n+{text}\n"
