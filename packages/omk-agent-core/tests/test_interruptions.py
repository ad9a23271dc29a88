"""Runs that are cancelled, killed or cut off, through real HTTP and a real process."""

import json
import subprocess
import sys

import anyio
import msgspec
import pytest

from omk_agent_core import (
    Agent,
    AssistantMessage,
    Model,
    ToolResultMessage,
    UserMessage,
    inspect_transcript,
    repair_transcript,
)
from omk_agent_core.providers import HttpProvider, RetryPolicy
from scripted_agent import fake, until
from scripted_model import ScriptedModel

pytestmark = pytest.mark.anyio
THREE_CALLS = {"tool_calls": [{"name": "bash", "arguments": {"n": n}} for n in range(3)]}


def model_at(server):
    return Model("m", "local", "openai-completions", server.url)


def results_sent(request):
    """The tool results in a request, which must answer its calls one for one."""
    messages = request.body["messages"]
    calls = [made for message in messages for made in message.get("tool_calls") or ()]
    results = [message for message in messages if message["role"] == "tool"]
    assert [result["tool_call_id"] for result in results] == [made["id"] for made in calls]
    assert all(isinstance(json.loads(made["function"]["arguments"]), dict) for made in calls)
    return [result["content"] for result in results]


def recording(ran, then=None):
    async def action(args, context):
        ran.append(args)
        if then:
            then()
            await anyio.sleep_forever()

    return fake("bash", action)


async def test_after_a_cancel_each_call_is_told_as_interrupted_or_not_started():
    ran = []
    with ScriptedModel([THREE_CALLS, {"text": "ok"}]) as server:
        async with Agent(model_at(server), tools=[recording(ran, lambda: agent.abort())]) as agent:
            assert (await agent.prompt("go")).outcome == "aborted"
            assert (await agent.prompt("something else")).text == "ok"
    first, *rest = results_sent(server.requests[1])
    assert "interrupted" in first
    assert ["not started" in text for text in rest] == [True, True]
    assert ran == [{"n": 0}]


KILLED = """
import json, os, sys
from omk_agent_core import Agent, Model, Tool, to_wire
async def die(args, context):
    os.kill(os.getpid(), 9)
model = Model("m", "local", "openai-completions", sys.argv[1])
agent = Agent(model, tools=[Tool("bash", "", {}, die)])
agent.subscribe(lambda event: print(json.dumps(to_wire(event)), flush=True))
agent.prompt_sync("go")
"""


async def test_after_a_kill_a_journal_of_events_is_enough_to_say_the_same():
    ran = []
    with ScriptedModel([THREE_CALLS, {"text": "ok"}, {"text": "ok"}]) as server:
        killed = subprocess.run([sys.executable, "-c", KILLED, server.url], capture_output=True)
        journal = [json.loads(line) for line in killed.stdout.splitlines()]
        saved = msgspec.convert(
            [event["message"] for event in journal if event["type"] == "message_end"],
            list[UserMessage | AssistantMessage | ToolResultMessage],
        )
        started = {e["toolCallId"] for e in journal if e["type"] == "tool_execution_start"}
        for messages in (repair_transcript(saved, started=started), saved):
            agent = Agent(model_at(server), tools=[recording(ran)], messages=messages)
            assert (await agent.prompt("something else")).text == "ok"
    first, *rest = results_sent(server.requests[1])
    assert "interrupted" in first
    assert ["not started" in text for text in rest] == [True, True]
    assert ["may have run" in text for text in results_sent(server.requests[2])] == [True] * 3
    assert ran == []


@pytest.mark.parametrize(
    ("arguments", "finish_reason", "why"),
    [
        (['{"n": 1,, }'], "tool_calls", "JSON"),
        (["[1]"], "tool_calls", "object"),
        (['{"n": 1}', '{"text": "cut of'], "length", "output limit"),
    ],
)
async def test_broken_or_cut_off_calls_do_not_run_and_the_model_is_told_why(
    arguments, finish_reason, why
):
    ran = []
    calls = [{"name": "bash", "arguments": text} for text in arguments]
    script = [{"tool_calls": calls, "finish_reason": finish_reason}, {"text": "ok"}]
    with ScriptedModel(script) as server:
        agent = Agent(model_at(server), tools=[recording(ran)])
        assert (await agent.prompt("go")).text == "ok"
    assert [why in text for text in results_sent(server.requests[1])] == [True] * len(calls)
    assert ran == []


async def test_a_stream_that_closes_early_is_a_failure_that_can_be_retried():
    ran = []
    script = [{"text": "Half of", **THREE_CALLS, "disconnect_after": 5}, {"text": "whole"}]
    with ScriptedModel(script) as server:
        async with Agent(model_at(server), tools=[recording(ran)]) as agent:
            result = await agent.prompt("go")
            assert (result.outcome, result.reply.failure.retryable) == ("error", True)
            assert (await agent.continue_()).text == "whole"
    assert server.requests[1].body["messages"] == server.requests[0].body["messages"]
    assert ran == []
    assert inspect_transcript(agent.messages).ok


async def test_a_silent_stream_times_out_and_is_retried_a_bounded_number_of_times():
    provider = HttpProvider(idle_timeout_ms=100, retry=RetryPolicy(2, base_delay_ms=1))
    with ScriptedModel([{"text": "never", "delay": 30, "repeat": 9}]) as server:
        result = await Agent(model_at(server), provider=provider).prompt("go")
        await provider.aclose()
        await until(lambda: len(server.requests) == 3)
    assert (result.outcome, result.reply.failure.kind) == ("error", "network")


async def test_a_silent_stream_can_be_aborted_without_waiting_for_it():
    with ScriptedModel([{"text": "Half of", "hold": 600}]) as server:
        async with Agent(model_at(server)) as agent, anyio.create_task_group() as group:
            group.start_soon(agent.prompt, "go")
            await until(lambda: agent.streaming_message and agent.streaming_message.text)
            agent.abort()
    assert (agent.messages[-1].stop_reason, agent.messages[-1].text) == ("aborted", "Half of")


async def test_a_provider_that_just_stops_has_not_completed_its_reply():
    class Mute:
        async def stream(self, request):
            return
            yield

    result = await Agent(Model("m", "p", "openai-completions", ""), provider=Mute()).prompt("go")
    assert (result.outcome, result.reply.failure.retryable) == ("error", True)
