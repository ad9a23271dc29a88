import anyio
import pytest

from omk_agent_core.providers import Fail, call

pytestmark = pytest.mark.anyio
QUOTA = {"status": 429, "body": {"error": {"code": "insufficient_quota", "message": "no credit"}}}


async def test_a_transient_failure_is_retried_and_success_resets_the_count(rig):
    rig.settings(retry={"baseDelayMs": 1, "maxRetries": 1})
    busy = Fail("busy", "overloaded")
    async with rig.open([busy, [call("ls")], busy, "done"]) as omk:
        result = await omk.prompt("go")
        assert all(getattr(m, "stop_reason", "") != "error" for m in omk.conversation.messages)
    assert (result.outcome, result.text) == ("completed", "done")
    assert [event.will_retry for event in rig.emitted("agent_end")] == [True, True, False]
    assert [(e.success, e.attempt) for e in rig.emitted("auto_retry_end")] == [(True, 1)] * 2
    assert len(rig.emitted("session_termination")) == 3
    assert rig.emitted("prompt_settled") == rig.events[-1:]
    assert rig.sessions()[0].read_text().count('"stopReason":"error"') == 2


async def test_retries_are_bounded(rig):
    async with rig.open([Fail("down", "network")] * 9) as omk:
        result = await omk.prompt("go")
    assert (result.exit_code, len(rig.model.requests)) == (1, 4)
    assert [(e.success, e.final_error) for e in rig.emitted("auto_retry_end")] == [(False, "down")]
    assert [event.outcome for event in rig.emitted("prompt_settled")] == ["failed"]


@pytest.mark.parametrize("kind", ["refusal", "auth", "invalid_request", "quota"])
async def test_a_lasting_failure_is_reported_without_a_retry(rig, kind):
    async with rig.open([Fail("no", kind), "unreached"]) as omk:
        result = await omk.prompt("go")
    assert (result.outcome, result.error, len(rig.model.requests)) == ("failed", "no", 1)


async def test_the_wait_is_at_least_retry_after_and_an_abort_ends_it(rig):
    server = rig.serve([{"status": 429, "headers": {"Retry-After": 50}}])
    async with rig.open() as omk:
        omk.subscribe(lambda event: event.type == "auto_retry_start" and omk.abort())
        with anyio.fail_after(20):
            result = await omk.prompt("go")
    assert rig.emitted("auto_retry_start")[0].delay_ms == 50_000
    assert (result.outcome, len(server.requests)) == ("aborted", 1)


async def test_a_longer_wait_than_the_cap_fails_at_once(rig):
    rig.serve([{"status": 429, "headers": {"Retry-After": 600}}])
    async with rig.open() as omk:
        result = await omk.prompt("go")
    assert result.termination.retry_after_ms == 600_000
    assert rig.emitted("auto_retry_start") == []


async def test_a_gateway_failure_moves_to_a_route_of_the_same_family(rig):
    rig.serve([{"status": 502}], family="big")
    stranger = rig.serve([], name="stranger", family="small")
    rig.serve([{"text": "from the sibling"}], name="sibling", family="big")
    async with rig.open() as omk:
        assert (await omk.prompt("go")).text == "from the sibling"
    assert rig.emitted("auto_retry_start")[0].error_message.endswith("→ route sibling/scripted")
    assert stranger.requests == []


@pytest.mark.parametrize(
    ("listed", "pinned", "answer"),
    [(True, None, "spare"), (False, None, ""), (True, "scripted", "")],
)
async def test_failover_goes_only_to_listed_models_and_saves_nothing(rig, listed, pinned, answer):
    rig.serve([QUOTA])
    rig.serve([{"text": "spare"}], name="spare")
    candidates = [{"provider": "spare", "id": "scripted"}] * listed
    rig.settings(providerResilience={"failoverCandidates": candidates})
    before = (rig.agent_dir / "settings.json").read_bytes()
    async with rig.open(model=pinned) as omk:
        assert (await omk.prompt("go")).text == answer
    assert (rig.agent_dir / "settings.json").read_bytes() == before
