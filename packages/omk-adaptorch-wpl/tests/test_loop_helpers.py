import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

import omk_adaptorch_wpl as wpl
from wpl_samples import client_of, fixture, packet, request


@pytest.mark.parametrize(
    ("verdict", "code", "retries", "action"),
    [
        ("CONFIRMED", "ALL_CHECKS_PASSED", 0, "none"),
        ("CONTRADICTED", "SCOPE_VIOLATION", 0, "escalate"),
        ("CONTRADICTED", "SCHEMA_DRIFT", 0, "retry_same_topology"),
        ("CONTRADICTED", "SCHEMA_DRIFT", 1, "reroute"),
        ("CONTRADICTED", "CONTENT_CHECK_FAILED", 2, "reroute"),
        ("CONTRADICTED", "TRACE_ERROR_SPAN", 2, "retry_same_topology"),
        ("CORROBORATED-FAILURE", "FAILURE_REPORTED", 1, "retry_same_topology"),
        ("INDETERMINATE", "EVIDENCE_EMPTY", 0, "escalate"),
        ("VERIFIER-ERROR", "RUN_FETCH_FAILED", 0, "escalate"),
    ],
)
def test_a_verdict_is_projected_by_its_code_and_never_its_text(verdict, code, retries, action):
    result = wpl.Adjudication(verdict=verdict, reason_code=code, reason="SCOPE_VIOLATION")
    assert wpl.project_verdict_to_disposition(result, packet(retry_count=retries)).to_wire() == {
        "targetState": "CONFIRMED" if verdict == "CONFIRMED" else "DECLINED",
        "nextActionKind": action,
    }


@pytest.mark.parametrize(
    ("counters", "action", "state"),
    [
        ({"used": 2, "retry_count": 1}, "reroute", "RETRY_QUEUED"),
        ({"used": 3}, "reroute", "CLOSED"),
        ({"retry_count": 2}, "retry_same_topology", "CLOSED"),
        ({"used": 3}, "escalate", "ESCALATED"),
        ({"used": 3}, "none", "CONFIRMED"),
    ],
)
def test_the_budget_limits_retries_but_not_escalation_or_success(counters, action, state):
    target = "CONFIRMED" if action == "none" else "DECLINED"
    disposition = wpl.Disposition(target_state=target, next_action_kind=action)
    assert wpl.decide_next_transition(packet(3, **counters), disposition) == state


def test_a_failed_adjudication_is_tried_again_and_then_escalated():
    states = [wpl.handle_adjudication_failure(attempts, 2) for attempts in (1, 2)]
    assert states == ["UNDER_REVIEW", "ESCALATED"]


@pytest.mark.anyio
async def test_any_verdict_is_ok_and_only_an_error_or_a_timeout_is_not():
    async def outcome(run_id, timeout_ms=60_000, **rules):
        client, registry = client_of(r=fixture("FAILED")), {"k": wpl.Verifier(**rules)}
        return await wpl.run_adjudication_with_timeout(
            request(run_id), client, registry, timeout_ms
        )

    unknown = await outcome("unknown")
    assert (unknown.ok, unknown.result.verdict) == (True, "VERIFIER-ERROR")
    broken = await outcome("r", build_augmented_payload=lambda *_: 1 / 0)
    assert broken.to_wire() == {"ok": False, "error": "ZeroDivisionError: division by zero"}

    class Silent:
        async def call_tool(self, name, arguments):
            await anyio.sleep_forever()

    late = await wpl.run_adjudication_with_timeout(
        request("r"), wpl.AdaptOrchClient(Silent()), {}, 5
    )
    assert late.to_wire() == {"ok": False, "error": "no verdict within 5 ms"}


def test_backoff_has_fixed_values():
    assert [wpl.backoff_delay_ms("pkt-1", n) for n in (0, 1, 6, 10**9)] == [
        1186,
        2371,
        71135,
        71135,
    ]


@given(st.text(), st.integers(0, 20))
def test_backoff_never_shrinks_and_stays_within_half_of_its_base(packet_id, attempt):
    base, delay = min(120_000, 2000 * 2**attempt), wpl.backoff_delay_ms(packet_id, attempt)
    assert base / 2 <= delay <= base * 1.5
    assert delay <= wpl.backoff_delay_ms(packet_id, attempt + 1)
