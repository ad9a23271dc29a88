"""Timeouts, aborts, and work that outlives its call."""

import math
import threading
import time

import anyio
import pytest

from omk_agent_core import Execution, ListenerError, ToolResult, Wait, tool, untimed
from omk_agent_core.execution import batch
from omk_agent_core.providers import call
from omk_agent_core.scheduling import SCHEDULERS
from scripted_agent import ScriptedAgent, Stubborn, fake, hang, logging_to, ticks, until

pytestmark = pytest.mark.anyio


def settlements(agent):
    return [(e.disposition, e.outcome) for e in agent.events_of("tool_execution_late_settlement")]


@pytest.mark.parametrize(
    ("own", "by_name", "overall", "expected"),
    [
        (1, {"t": 2}, 3, 1),
        (None, {"*": 4, "t": 2}, 3, 2),
        (None, {"t*": 4}, 3, 4),
        (None, {"other": 2}, 3, 3),
        (lambda args: args["ms"], {}, 3, 7),
        (lambda args: None, {}, 3, 3),
        (None, {"t": 0}, 3, None),
        *[(none, {}, 3, None) for none in (0, -1, math.inf, math.nan)],
    ],
)
def test_the_first_timeout_that_is_set_decides(own, by_name, overall, expected):
    options = Execution(tool_timeouts=by_name, tool_timeout_ms=overall)
    assert options.timeout_ms(fake("t", timeout_ms=own), {"ms": 7}) == expected


async def test_a_timeout_keeps_the_output_so_far_and_the_model_reads_it():
    async def slow(args, context):
        context.update(ToolResult.of("so far"))
        try:
            await anyio.sleep_forever()
        finally:
            context.update(ToolResult.of("too late"))
            raise RuntimeError("raised on cancel")

    reviewed = []
    agent = ScriptedAgent(
        [[call("slow"), call("next")], "done"],
        *[fake("slow", slow, timeout_ms=5), fake("next")],
        hooks={"after_tool_call": lambda finished: reviewed.append(finished.tool_call.name)},
    )
    assert (await agent.prompt("go")).text == "done"
    assert agent.results[0].text == "so far\nThe call timed out after 0.005 s and was cancelled."
    assert agent.dispositions == ["timeout", "completed"]
    assert agent.results[0].details["omk"]["timeoutMs"] == 5
    assert reviewed == ["next"]
    assert settlements(agent) == [("timeout", "rejected")]
    late = agent.types.index("tool_execution_late_settlement")
    assert agent.types[late - 1 : late + 2 : 2] == ["message_end", "turn_end"]


@pytest.mark.parametrize("scheduler", SCHEDULERS)
async def test_work_that_outlives_the_window_stops_the_run_under_every_scheduler(scheduler):
    stubborn, turns = Stubborn(), []
    agent = ScriptedAgent(
        [[call("bash"), call("write", path="a")], "unused"],
        *[fake("bash", stubborn, timeout_ms=5), fake("write")],
        execution={"scheduler": scheduler},
        hooks={"prepare_next_turn": turns.append},
    )
    async with agent:
        agent.follow_up("later")
        result = await agent.prompt("go")
        assert (result.outcome, agent.dispositions) == ("tool_timeout", ["timeout", "skipped"])
        assert (len(agent.requests), len(agent.follow_ups), turns) == (1, 1, [])
        assert agent.unsettled == (agent.results[0].tool_call_id,)
        before = list(agent.messages)
        stubborn.release.set()
    assert agent.types[-3:] == ["turn_end", "agent_end", "tool_execution_late_settlement"]
    assert settlements(agent) == [("timeout", "resolved")]
    assert (agent.messages, agent.unsettled) == (before, ())


async def test_a_thread_has_not_ended_just_because_its_task_was_cancelled():
    started, release = threading.Event(), threading.Event()

    @tool
    def blocking():
        started.set()
        release.wait()

    async with ScriptedAgent([call("blocking")], blocking) as agent:
        async with anyio.create_task_group() as group:
            group.start_soon(agent.prompt, "go")
            await until(started.is_set)
            agent.abort()
        await anyio.sleep(0.02)
        assert agent.unsettled
        assert settlements(agent) == []
        release.set()
    assert settlements(agent) == [("aborted", "resolved")]


@pytest.mark.parametrize("in_thread", [False, True])
async def test_the_timer_stands_still_while_a_tool_waits_for_a_person(in_thread):
    def ask():
        with untimed():
            time.sleep(0.4)

    async def act(args, context):
        if in_thread:
            await anyio.to_thread.run_sync(ask)
        else:
            with untimed(), untimed():
                await anyio.sleep(0.4)
        context.update(ToolResult.of("approved"))
        await anyio.sleep_forever()

    agent = ScriptedAgent([call("t"), "done"], fake("t", act, timeout_ms=300))
    await agent.prompt("go")
    assert agent.results[0].text.startswith("approved\nThe call timed out")


async def test_a_call_aborted_while_it_asks_says_that_it_went_no_further():
    async def ask(args, context):
        with untimed():
            await anyio.sleep(0.01)
            agent.abort()
            await anyio.sleep_forever()

    agent = ScriptedAgent([call("t")], fake("t", ask))
    await agent.prompt("go")
    assert agent.dispositions == ["aborted"]
    assert "waited for the user" in agent.results[0].text


async def test_late_settlement_can_be_ignored():
    tool = fake("t", hang, timeout_ms=1)
    agent = ScriptedAgent([call("t"), "done"], tool, execution={"late_settlement": "ignore"})
    await agent.prompt("go")
    assert (agent.dispositions, settlements(agent)) == (["timeout"], [])


async def abort_once_started(agent, stubborn):
    async with anyio.create_task_group() as group:
        group.start_soon(agent.prompt, "go")
        await stubborn.started.wait()
        agent.abort()


async def test_aborted_work_keeps_its_claims_into_the_next_run():
    stubborn, log = Stubborn(), []
    again = [call("read", id="a", path="a"), call("read", id="b", path="b")]
    tools = [fake("write", stubborn), fake("read", logging_to(log), side_effect_free=True)]
    async with ScriptedAgent([call("write", path="a"), again, "done"], *tools) as agent:
        await abort_once_started(agent, stubborn)
        async with anyio.create_task_group() as group:
            group.start_soon(agent.prompt, "again")
            await until(lambda: "-b" in log)
            assert log == ["+b", "-b"]
            assert list(agent.waiting.values()) == [Wait("unsettled", agent.unsettled)]
            stubborn.release.set()
    assert agent.dispositions == ["aborted", "completed", "completed"]


async def test_a_call_gives_up_on_work_that_never_ends_and_says_so(monkeypatch):
    monkeypatch.setattr(batch, "PATIENCE_SECONDS", 0.01)
    stubborn = Stubborn()
    turns = [call("bash"), call("write", path="a"), "done"]
    async with ScriptedAgent(turns, fake("bash", stubborn), fake("write")) as agent:
        await abort_once_started(agent, stubborn)
        assert (await agent.prompt("again")).text == "done"
        stubborn.release.set()
    assert agent.dispositions == ["aborted", "skipped"]
    assert "still running" in agent.results[1].text


async def test_a_listener_that_fails_on_a_late_settlement_is_reported_on_closing():
    stubborn = Stubborn()
    agent = await ScriptedAgent([call("t")], fake("t", stubborn)).__aenter__()
    agent.on("tool_execution_late_settlement", lambda: 1 / 0)
    await abort_once_started(agent, stubborn)
    stubborn.release.set()
    with pytest.raises(ListenerError):
        await agent.aclose()


@pytest.mark.parametrize(
    ("hook", "started"), [("before_tool_call", False), ("after_tool_call", True)]
)
async def test_an_abort_interrupts_a_waiting_tool_hook(hook, started):
    async def wait(_):
        agent.abort()
        await anyio.sleep_forever()

    async def secret(args, context):
        return "secret"

    agent = ScriptedAgent([call("t")], fake("t", secret), hooks={hook: wait})
    assert (await agent.prompt("go")).outcome == "aborted"
    assert [(e.disposition, e.execution_started) for e in agent.envelopes] == [("aborted", started)]
    assert "secret" not in agent.results[0].text


@pytest.mark.parametrize("entered", [True, False])
async def test_an_abort_at_any_moment_leaves_a_whole_transcript_and_paired_events(entered):
    turns = [["text", call("read", id=0, path="a"), *[call("write", id=1, path="a")] * 2], "done"]
    outcome, moment = "aborted", 0
    while outcome == "aborted":
        log, moment = [], moment + 1
        tools = [
            fake("read", logging_to(log), side_effect_free=True),
            fake("write", logging_to(log)),
        ]
        hooks = dict.fromkeys(
            ["before_tool_call", "after_tool_call", "finalize_message", "prepare_next_turn"],
            lambda _: ticks(1),
        )
        hooks["needs_authorization"] = lambda made, _: made.name == "write"
        agent = ScriptedAgent(turns, *tools, hooks=hooks)
        agent.subscribe(lambda _: ticks(1))
        if entered:
            await agent.__aenter__()
        async with anyio.create_task_group() as group:
            group.start_soon(agent.prompt, "go")
            await ticks(moment + 1)
            agent.abort()
        await agent.aclose()
        outcome = "aborted" if agent.error_message else "completed"
        for kind in ("agent", "turn", "message"):
            assert agent.types.count(f"{kind}_start") == agent.types.count(f"{kind}_end")
        assert len(agent.events_of("tool_execution_end")) == len(agent.results)
        assert log.count("+1") <= sum(e.execution_started for e in agent.envelopes[1:])
    assert moment > 50
