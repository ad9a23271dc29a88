import pytest

from omk_agent_core.messages import UserMessage
from omk_agent_core.providers import call
from omk_coding_agent.runner.conversation import StoppedError
from omk_coding_agent.sessions import session_stats
from omk_rig import calls

pytestmark = pytest.mark.anyio
# $0.25 at the rig's prices, of which $0.05 is for cached tokens.
USAGE = {
    "prompt_tokens": 600_000,
    "completion_tokens": 50_000,
    "prompt_tokens_details": {"cached_tokens": 500_000},
}


async def test_a_model_that_repeats_itself_is_warned_and_then_stopped(rig):
    async with rig.open([[call("ls")] for _ in range(20)]) as omk:
        result = await omk.prompt("go")
    assert (result.exit_code, len(rig.model.requests)) == (4, 5)
    assert "same results" in result.error
    warned = ["same results" in request.messages[-1].text for request in rig.model.requests]
    assert warned == [False, False, False, True, False]


async def test_a_cycle_of_several_turns_is_stopped_too(rig):
    cycle = [[call("ls", limit=1 + n % 3)] for n in range(40)]
    async with rig.open(cycle) as omk:
        assert (await omk.prompt("go")).exit_code == 4
    assert len(rig.model.requests) == 15


async def test_repeated_calls_whose_results_change_go_on(rig):
    def poll(request):
        (rig.project / f"file{len(request.messages)}").touch()
        return [call("ls")]

    async with rig.open([poll] * 12 + ["done"]) as omk:
        assert (await omk.prompt("go")).exit_code == 0


async def test_the_cost_limit_counts_cached_tokens_and_requests_on_the_side(rig):
    turns = [calls(("ls", {"limit": n + 1})) | {"usage": USAGE} for n in range(9)]
    server = rig.serve([{"text": "summary", "usage": USAGE}, *turns], contextWindow=10**7)
    async with rig.open(settings={"limits": {"maxCost": 0.75}}) as omk:
        await omk.conversation.complete("Sum up.", [UserMessage("this")])
        result = await omk.prompt("go")
        assert (result.exit_code, len(server.requests)) == (4, 3)
        assert (await omk.prompt("more")).exit_code == 4
        with pytest.raises(StoppedError):
            await omk.conversation.complete("Sum up.", [UserMessage("this")])
        assert session_stats(omk.conversation.session).cost == pytest.approx(0.75)
    assert len(server.requests) == 3


async def test_an_unpriced_model_is_not_taken_for_free(rig):
    server = rig.serve([calls(("ls", {})), {"text": "done"}], cost=None)
    async with rig.open(settings={"limits": {"maxCost": 100}}) as omk:
        result = await omk.prompt("go")
        assert session_stats(omk.conversation.session).cost_unknown
    assert (result.exit_code, len(server.requests)) == (4, 1)
    assert "unknown" in result.error


async def test_a_run_that_finishes_on_its_last_turn_succeeds(rig):
    async with rig.open([[call("ls")], "done"], settings={"limits": {"maxTurns": 2}}) as omk:
        assert (await omk.prompt("go")).exit_code == 0
