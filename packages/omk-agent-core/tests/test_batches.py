"""The order in which a reply's calls run, and what each is told."""

import asyncio
import math

import anyio
import pytest

from omk_agent_core import (
    Block,
    Envelope,
    Execution,
    ResultChange,
    Text,
    ToolError,
    ToolResult,
    Wait,
)
from omk_agent_core.providers import Fail, Pause, Reply, call
from omk_agent_core.scheduling import SCHEDULERS
from scripted_agent import ScriptedAgent, fake, hang, logging_to, ticks, until

pytestmark = pytest.mark.anyio
every_scheduler = pytest.mark.parametrize("scheduler", SCHEDULERS)
PATH = {"type": "object", "properties": {"path": {"type": "string"}}}


async def order_of(calls, hooks=None, **execution):
    log = []
    tools = [fake(name, logging_to(log)) for name in ("read", "write", "grep", "bash")]
    agent = ScriptedAgent([calls, "done"], *tools, hooks=hooks, execution=execution)
    await agent.prompt("go")
    return " ".join(log), agent


async def test_eager_starts_a_call_when_its_own_predecessors_end_and_dag_v2_waits_for_the_level():
    calls = [
        call("write", id=0, path="x"),
        call("write", id=1, path="x"),
        call("write", id=2, path="y", ticks=60),
    ]
    order, agent = await order_of(calls)
    assert order == "+0 +2 -0 +1 -1 -2"
    assert [r.tool_call_id for r in agent.results] == [c.id for c in agent.messages[1].tool_calls]
    assert (await order_of(calls, scheduler="dag-v2"))[0] == "+0 +2 -0 -2 +1 -1"


@every_scheduler
@pytest.mark.parametrize(
    "calls",
    [
        [call("write", id=0, path="@a.txt"), call("read", id=1, path="a.txt")],
        [call("write", id=0, path="file:///a.txt"), call("read", id=1, path="/a.txt")],
        [call("write", id=0, path="src/a"), call("grep", id=1)],
    ],
)
async def test_a_read_waits_for_a_write_however_either_is_spelt(scheduler, calls):
    assert (await order_of(calls, scheduler=scheduler))[0] == "+0 -0 +1 -1"


@every_scheduler
async def test_a_call_that_a_hook_moves_waits_for_every_earlier_call_there(scheduler):
    calls = [call("write", id=n, path=path) for n, path in enumerate("xxy")]
    hooks = {"before_tool_call": lambda pending: pending.args | {"path": "x"}}
    order, agent = await order_of(calls, hooks, scheduler=scheduler)
    assert order == "+0 -0 +1 -1 +2 -2"
    assert [event.args["path"] for event in agent.events_of("tool_execution_start")] == ["x"] * 3
    assert agent.messages[1].tool_calls[2].arguments["path"] == "y"


async def test_a_call_moved_onto_what_a_later_call_has_touched_fails_and_says_why():
    calls = [call("write", id=n, path=path) for n, path in enumerate("xxy")]

    def move(pending):
        if pending.args["id"] == 1:
            pending.args["path"] = "y"

    order, agent = await order_of(calls, {"before_tool_call": move})
    assert "+1" not in order
    assert agent.dispositions == ["completed", "failed", "completed"]
    assert "out of order" in agent.results[1].text
    assert agent.results[2].tool_call_id in agent.results[1].text


async def test_paths_are_resolved_again_after_a_command_that_may_have_made_links(tmp_path):
    log = []

    async def link(args, context):
        (tmp_path / "b").symlink_to("a")

    calls = [call("write", id=0, path="b"), call("write", id=1, path="b")]
    agent = ScriptedAgent(
        [[call("bash"), *calls, call("read", id=2, path="a")], "done"],
        *[fake("bash", link), fake("write", logging_to(log)), fake("read", logging_to(log))],
        cwd=tmp_path,
    )
    await agent.prompt("go")
    assert log == ["+0", "-0", "+1", "-1", "+2", "-2"]


@pytest.mark.parametrize("scheduler", ["eager", "dag-v2", "waves-v1"])
async def test_the_cap_is_a_semaphore_and_not_a_barrier(scheduler):
    calls = [call("read", id=n, path=str(n), ticks=80 if n == 0 else 3) for n in range(4)]
    order, _ = await order_of(calls, scheduler=scheduler, max_concurrency=2)
    assert order == "+0 +1 -1 +2 -2 +3 -3 -0"


async def test_an_unknown_tool_fails_alone_and_does_not_hold_up_the_rest():
    calls = [call("read", id=0, path="a"), call("raed"), call("read", id=2, path="b")]
    order, agent = await order_of(calls)
    assert order == "+0 +2 -0 -2"
    assert "no tool named 'raed'. The tools are: read, write" in agent.results[1].text


async def test_a_call_is_authorized_after_its_predecessors_and_holds_its_claims_through_hooks():
    log = []

    def hook(name):
        async def run(pending):
            await ticks(5)
            log.append(f"{name}{pending.args['id']}")

        return run

    agent = ScriptedAgent(
        [[call("write", id=n, path="x") for n in range(2)], "done"],
        fake("write", logging_to(log)),
        hooks={"before_tool_call": hook("before"), "after_tool_call": hook("after")},
    )
    await agent.prompt("go")
    assert " ".join(log) == "before0 +0 -0 after0 before1 +1 -1 after1"


async def test_before_hooks_run_one_at_a_time_in_source_order():
    log = []
    calls = [call("read", id=n, path="a", ticks=9 - n) for n in range(3)]
    await order_of(calls, {"before_tool_call": lambda pending: logging_to(log)(pending.args, None)})
    assert " ".join(log) == "+0 -0 +1 -1 +2 -2"


async def test_arguments_that_a_hook_changed_are_validated_again():
    hooks = {"before_tool_call": lambda pending: {"path": 5}}
    tool = fake("read", parameters=PATH)
    agent = ScriptedAgent([call("read", path="a"), "done"], tool, hooks=hooks)
    await agent.prompt("go")
    assert 'path: 5 is not of type "string"' in agent.results[0].text
    assert not agent.events_of("tool_execution_start")


async def test_starts_and_ends_are_heard_as_they_happen_and_before_anything_that_depends_on_them():
    log = []

    async def journal(event):
        if event.type.startswith("tool_execution"):
            await ticks(5)
            log.append(event.type.removeprefix("tool_execution_"))

    agent = ScriptedAgent(
        [[call("write", id=0, path="a"), call("bash", id=1)], "done"],
        *[fake(name, logging_to(log)) for name in ("write", "bash")],
    )
    agent.subscribe(journal)
    await agent.prompt("go")
    assert " ".join(log) == "start +0 -0 end start +1 -1 end"
    recorded = [event.to_message() for event in agent.events_of("tool_execution_end")]
    assert [(m.content, m.details) for m in recorded] == [
        (m.content, m.details) for m in agent.results
    ]


def returning(value):
    async def action(args, context):
        if isinstance(value, BaseException):
            raise value
        return value

    return action


async def withdrawn(_):
    question = asyncio.Future()
    question.cancel()
    await question


def fail(_):
    raise RuntimeError("hook broke")


@pytest.mark.parametrize(
    ("value", "hooks", "envelope", "text"),
    [
        ("fine", {}, ("completed", False, True), "fine"),
        (ToolError("no such file"), {}, ("failed", False, True), "no such file"),
        (KeyError("k"), {}, ("failed", False, True), "KeyError: 'k'"),
        (ExceptionGroup("", [ToolError("inner")]), {}, ("failed", False, True), "inner"),
        (asyncio.CancelledError(), {}, ("failed", False, True), "cancelled"),
        ("fine", {"before_tool_call": withdrawn}, ("failed", True, False), "cancelled"),
        (SystemExit(2), {}, ("failed", False, True), "SystemExit: 2"),
        (42, {}, ("failed", True, True), "not a ToolResult"),
        (ToolResult("text"), {}, ("failed", True, True), "not text and image blocks"),
        (ToolResult((Text(None),)), {}, ("failed", True, True), "not text and image blocks"),
        ("fine", {"after_tool_call": fail}, ("failed", True, True), "hook broke"),
        ("fine", {"before_tool_call": fail}, ("failed", True, False), "hook broke"),
        ("fine", {"before_tool_call": lambda _: Block("no")}, ("blocked", True, False), "no"),
        ("fine", {"before_tool_call": lambda _: False}, ("failed", True, False), "object"),
        (
            "fine",
            {"after_tool_call": lambda _: ResultChange(is_error=True)},
            ("failed", False, True),
            "fine",
        ),
        (
            ToolError("bad"),
            {"after_tool_call": lambda _: ResultChange((Text("mended"),), is_error=False)},
            ("completed", False, True),
            "mended",
        ),
    ],
)
async def test_each_way_of_ending_has_its_envelope(value, hooks, envelope, text):
    agent = ScriptedAgent([call("t"), "done"], fake("t", returning(value)), hooks=hooks)
    assert (await agent.prompt("go")).text == "done"
    [result], [found] = agent.results, agent.envelopes
    assert (found.disposition, found.synthetic, found.execution_started) == envelope
    assert text in result.text
    assert result.is_error == (found.disposition != "completed")
    assert len(agent.events_of("tool_execution_start")) == found.execution_started
    assert len(agent.events_of("tool_execution_end")) == 1


@pytest.mark.parametrize(
    ("details", "kept"),
    [(None, {}), ({"a": 1, "omk": "forged"}, {"a": 1}), ([1], {"originalDetails": [1]})],
)
async def test_the_envelope_joins_the_tools_own_details(details, kept):
    agent = ScriptedAgent([call("t"), "done"], fake("t", returning(ToolResult.of("ok", details))))
    await agent.prompt("go")
    envelope = {
        "schema": "tool-result/v2",
        "synthetic": False,
        "disposition": "completed",
        "executionStarted": True,
    }
    assert agent.results[0].details == kept | {"omk": envelope}
    assert Envelope.of(details) is None


@every_scheduler
async def test_only_a_batch_whose_every_result_terminates_ends_the_run(scheduler):
    tools = [fake("finish", returning(ToolResult((), terminate=True))), fake("write")]
    turns = [[call("finish"), call("write", path="a")], [call("finish"), call("finish")], "unused"]
    agent = ScriptedAgent(turns, *tools, execution={"scheduler": scheduler})
    assert (await agent.prompt("go")).outcome == "completed"
    assert agent.dispositions == ["completed"] * 4
    assert len(agent.requests) == 2


async def test_a_tool_cannot_change_the_transcripts_arguments():
    async def meddle(args, context):
        args["list"].append(2)

    agent = ScriptedAgent([call("t", list=[1]), "done"], fake("t", meddle))
    await agent.prompt("go")
    assert agent.messages[1].tool_calls[0].arguments == {"list": [1]}
    assert agent.events_of("tool_execution_start")[0].args == {"list": [1]}


async def test_updates_are_not_waited_for_and_stop_once_the_call_has_a_result():
    release, contexts = anyio.Event(), []

    async def report(args, context):
        contexts.append(context)
        context.update(ToolResult.of("half"))

    async def slow_then_broken(event):
        if event.type == "tool_execution_update":
            await release.wait()
            raise OSError

    agent = ScriptedAgent([call("t"), "done"], fake("t", report))
    agent.subscribe(slow_then_broken)
    assert (await agent.prompt("go")).text == "done"
    release.set()
    contexts[0].update(ToolResult.of("late"))
    await ticks(5)
    await agent.aclose()
    [update] = agent.events_of("tool_execution_update")
    assert update.partial_result == ToolResult.of("half")


async def test_the_agent_says_what_each_waiting_call_waits_for():
    calls = [call("write", path=path) for path in "aabc"]

    async def ask(pending):
        if pending.args["path"] == "c":
            await anyio.sleep_forever()

    agent = ScriptedAgent(
        [calls],
        fake("write", hang),
        hooks={"before_tool_call": ask},
        execution={"max_concurrency": 1},
    )
    async with anyio.create_task_group() as group:
        group.start_soon(agent.prompt, "go")
        await until(lambda: agent.pending_tool_calls)
        await ticks(5)
        ids = [made.id for made in agent.messages[1].tool_calls]
        assert agent.pending_tool_calls == {ids[0]}
        assert agent.waiting == {
            ids[1]: Wait("calls", (ids[0],)),
            ids[2]: Wait("slot"),
            ids[3]: Wait("authorization"),
        }
        agent.abort()
    assert (agent.waiting, agent.pending_tool_calls) == ({}, set())


def test_an_unknown_scheduler_is_refused_with_the_choices():
    with pytest.raises(ValueError, match="eager, dag-v2, waves-v1, sequential"):
        Execution(scheduler="fast")


async def early(steps, *, cut_off=False, **options):
    """Which calls started before their reply ended."""
    log = []
    tools = [fake("read", logging_to(log), side_effect_free=True), fake("write", logging_to(log))]
    reply = Reply([*steps[:-1], Pause(0.01), steps[-1]], cut_off=cut_off)
    agent = ScriptedAgent([reply, "done"], *tools, **options)
    agent.on("message_end", lambda: log.append("|"))
    await agent.prompt("go")
    return [entry for entry in "".join(log).split("|")[1].split("+") if entry], log, agent


READS = [call("read", id=0, path="a", ticks=999), call("read", id=1, path="b", ticks=999)]


async def test_reads_start_while_the_reply_streams_and_their_events_wait_for_its_end():
    _, log, agent = await early([*READS, "more text"])
    assert log[:3] == ["|", "+0", "+1"]
    assert log.count("+0") == log.count("+1") == 1
    assert agent.types[4:7] == ["message_start", "message_end", "tool_execution_start"]
    assert agent.dispositions == ["completed"] * 2


@pytest.mark.parametrize(
    ("steps", "options", "count"),
    [
        ([READS[0], call("write", id=2, path="c"), READS[1]], {}, 1),
        (READS, {"execution": {"max_concurrency": 1}}, 1),
        (READS, {"execution": {"scheduler": "dag-v2"}}, 0),
        (READS, {"hooks": {"before_tool_call": lambda _: None}}, 0),
        (
            READS,
            {
                "hooks": {
                    "before_tool_call": lambda _: None,
                    "needs_authorization": lambda _, args: args["path"] == "b",
                }
            },
            1,
        ),
    ],
)
async def test_no_read_starts_early_behind_a_writer_a_hook_or_the_cap(steps, options, count):
    started, _, agent = await early([*steps, "more text"], **options)
    assert len(started) == count
    assert set(agent.dispositions) == {"completed"}


@pytest.mark.parametrize(("last", "cut_off"), [(Fail(), False), ("text", True)])
async def test_an_early_read_leaves_no_trace_when_its_reply_does_not_end_well(last, cut_off):
    started, _, agent = await early([call("read", id=0, path="a"), last], cut_off=cut_off)
    assert started
    assert [(e.disposition, e.execution_started) for e in agent.envelopes] == [("skipped", False)]
    assert {kind for kind in agent.types if kind.startswith("tool")} == {"tool_execution_end"}


async def test_an_abort_during_the_reply_cancels_an_early_read():
    running = []

    async def read(args, context):
        running.append(True)
        agent.abort()
        try:
            await anyio.sleep_forever()
        finally:
            running.append(False)

    turn = [call("read", path="a"), Pause(math.inf)]
    agent = ScriptedAgent([turn], fake("read", read, side_effect_free=True))
    assert (await agent.prompt("go")).outcome == "aborted"
    assert running == [True, False]
    assert [(e.disposition, e.execution_started) for e in agent.envelopes] == [("aborted", False)]
    assert not agent.events_of("tool_execution_late_settlement")
