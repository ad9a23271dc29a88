import json
import math

import anyio
import pytest
from msgspec.structs import replace

from omk_agent_core import (
    Credentials,
    ListenerError,
    Message,
    NextTurn,
    RunFailedError,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    TranscriptIntegrityError,
    UserMessage,
    to_delta_wire,
    to_wire,
)
from omk_agent_core.draft import Draft
from omk_agent_core.providers import Fail, Pause, call
from omk_agent_core.transcript import Transcript
from scripted_agent import ScriptedAgent, fake, ticks

pytestmark = pytest.mark.anyio
MESSAGE = ["message_start", "message_end"]


class Note(Message, frozen=True, tag="note"):
    text: str


def texts(messages):
    return [message.text for message in messages]


async def test_a_run_emits_its_events_in_order():
    agent = ScriptedAgent([call("t"), "done"], fake("t"), messages=[UserMessage("earlier")])
    result = await agent.prompt("go")
    assert agent.types == [
        *["agent_start", "turn_start", *MESSAGE, *MESSAGE],
        *["tool_execution_start", "tool_execution_end", *MESSAGE, "turn_end"],
        *["turn_start", *MESSAGE, "turn_end", "agent_end"],
    ]
    assert result.messages == agent.events[-1].messages == tuple(agent.messages[1:])
    assert (result.outcome, result.text, agent.error_message) == ("completed", "done", None)


async def test_events_have_their_wire_names():
    agent = ScriptedAgent([["Hi", call("t", a=1)], "done"], fake("t"))
    await agent.prompt("go")
    wire = [json.loads(json.dumps(to_wire(event))) for event in agent.events]
    assert {event["type"]: sorted(event.keys() - {"type"}) for event in wire} == {
        "agent_start": [],
        "agent_end": ["messages"],
        "turn_start": [],
        "turn_end": ["message", "toolResults"],
        "message_start": ["message"],
        "message_update": ["assistantMessageEvent", "message"],
        "message_end": ["message"],
        "tool_execution_start": ["args", "toolCallId", "toolName"],
        "tool_execution_end": ["isError", "result", "toolCallId", "toolName"],
    }
    delta = agent.events_of("message_update")[1]
    inner = {"type": "text_delta", "contentIndex": 0, "delta": "Hi"}
    assert to_delta_wire(delta) == {"type": "message_update", "assistantMessageEvent": inner}
    assert to_wire(delta)["assistantMessageEvent"] == inner | {"partial": to_wire(delta.message)}


async def test_an_update_shows_the_reply_as_it_stood_whenever_it_is_asked():
    agent = ScriptedAgent([[Thinking("hm"), "0123456789" * 10]])
    await agent.prompt("go")
    updates = [event for event in agent.events_of("message_update") if event.text_delta]
    expected = ["".join(e.text_delta for e in updates[: n + 1]) for n in range(len(updates))]
    assert [event.message.text for event in reversed(updates)] == expected[::-1]
    assert [event.message.text for event in updates] == expected
    assert updates[-1].message.content == agent.messages[-1].content


async def test_no_partial_message_is_built_unless_someone_asks(monkeypatch):
    applied = []
    monkeypatch.setattr(Draft, "_apply", lambda self, event: applied.append(event))
    agent = ScriptedAgent(["word " * 500])
    agent.subscribe(to_delta_wire)
    await agent.prompt("go")
    assert len(agent.events) > 100
    assert applied == []


async def test_a_turn_checks_and_converts_only_what_is_new(monkeypatch):
    appended, converted, append = [], [], Transcript.append
    monkeypatch.setattr(Transcript, "append", lambda t, m: (appended.append(m), append(t, m)))
    hooks = {
        "transform_context": lambda messages: [m for m in messages if m.text != "hidden"],
        "convert_to_llm": lambda note: converted.append(note) or UserMessage(note.text),
    }
    agent = ScriptedAgent([call("t")] * 30 + ["done"], fake("t"), hooks=hooks)
    await agent.prompt(Note("shown"), "hidden")
    assert len(converted) == 1
    assert len(appended) <= 2 * len(agent.messages)
    assert texts(agent.requests[-1].messages)[:3] == ["shown", "", "ok"]
    assert agent.requests[0].messages[0] is agent.requests[-1].messages[0]


async def test_application_messages_stay_in_the_transcript_and_out_of_the_request():
    agent = ScriptedAgent(["done"])
    await agent.prompt(Note("private"), "go")
    assert texts(agent.requests[0].messages) == ["go"]
    assert [message.role for message in agent.messages] == ["note", "user", "assistant"]


async def test_steering_follows_the_batch_and_follow_ups_wait_for_the_end():
    agent = ScriptedAgent([[call("t"), call("t")], "a", "b", "c"], fake("t"))

    def queue():
        unsubscribe()
        agent.follow_up("later")
        agent.steer("first")
        agent.steer("second")

    unsubscribe = agent.on("tool_execution_start", queue)
    await agent.prompt("go")
    assert texts(agent.messages)[2:] == ["ok", "ok", "first", "a", "second", "b", "later", "c"]


async def test_a_queue_can_give_all_its_messages_at_once():
    agent = ScriptedAgent(["a", "b"], steering_mode="all", follow_up_mode="all")
    for text in "12":
        agent.steer(f"s{text}")
        agent.follow_up(f"f{text}")
    await agent.prompt("go")
    assert texts(agent.messages) == ["go", "s1", "s2", "a", "f1", "f2", "b"]


async def test_the_next_turn_can_have_another_context_model_and_tools():
    def prepare(turn):
        if turn.tool_results:
            other = replace(agent.model, id="other")
            return NextTurn([UserMessage("summary")], "new", [fake("u")], other, "high")
        return None

    agent = ScriptedAgent([call("t"), "done"], fake("t"), hooks={"prepare_next_turn": prepare})
    result = await agent.prompt("go")
    second = agent.requests[1]
    assert (second.model.id, second.thinking_level, second.system_prompt) == (
        "other",
        "high",
        "new",
    )
    assert (texts(second.messages), second.tools[0].name) == (["summary"], "u")
    assert texts(agent.messages) == ["summary", "done"]
    assert len(result.messages) == 4


async def test_a_hook_can_stop_the_run_after_a_turn():
    agent = ScriptedAgent([call("t")], fake("t"), hooks={"should_stop_after_turn": lambda _: True})
    agent.follow_up("later")
    assert (await agent.prompt("go")).outcome == "stopped"
    assert (agent.dispositions, len(agent.follow_ups)) == (["completed"], 1)


async def test_credentials_are_fetched_for_every_request_and_the_http_hooks_are_passed_on():
    keys, seen = iter("ab"), []
    hooks = {
        "get_credentials": lambda model: Credentials(next(keys)),
        "on_payload": lambda body: None if "keep" in body else {"changed": True},
        "on_response": lambda status, headers: seen.append(status),
    }
    agent = ScriptedAgent([call("t"), "done"], fake("t"), hooks=hooks)
    await agent.prompt("go")
    assert [request.credentials.api_key for request in agent.requests] == ["a", "b"]
    request = agent.requests[0]
    assert await request.on_payload({"keep": 1}) == {"keep": 1}
    assert await request.on_payload({}) == {"changed": True}
    await request.on_response(200, {})
    assert seen == [200]


async def test_a_message_can_be_replaced_before_it_is_committed():
    def redact(message):
        return replace(message, content=(Text("***"),)) if message.role == "toolResult" else None

    agent = ScriptedAgent([call("t"), "done"], fake("t"), hooks={"finalize_message": redact})
    await agent.prompt("go")
    assert agent.results[0].text == agent.requests[1].messages[-1].text == "***"
    assert agent.events_of("turn_end")[0].tool_results == tuple(agent.results)


async def test_a_replacement_that_would_unpair_a_result_fails_the_run_and_loses_nothing():
    hooks = {"finalize_message": lambda m: UserMessage("x") if m.role == "toolResult" else None}
    agent = ScriptedAgent([[call("t"), call("t")]], fake("t"), hooks=hooks)
    assert isinstance((await agent.prompt("go")).error, TypeError)
    assert agent.dispositions == ["completed"] * 2


@pytest.mark.parametrize(
    "hook", ["transform_context", "get_credentials", "prepare_next_turn", "should_stop_after_turn"]
)
async def test_a_hook_that_raises_ends_the_run_with_an_error_message(hook):
    agent = ScriptedAgent(["fine"], hooks={hook: lambda _: 1 / 0})
    result = await agent.prompt("go")
    assert (result.outcome, type(result.error)) == ("error", ZeroDivisionError)
    last = agent.messages[-1]
    assert (last.stop_reason, last.error_message, last.text) == ("error", "division by zero", "")
    assert agent.types[-4:] == [*MESSAGE, "turn_end", "agent_end"]
    assert agent.types.count("turn_start") == agent.types.count("turn_end")


@pytest.mark.parametrize("hook", ["transform_context", "get_credentials", "prepare_next_turn"])
async def test_an_abort_interrupts_a_waiting_hook_and_leaves_the_queues_alone(hook):
    async def wait(_):
        agent.steer("kept")
        agent.abort()
        await anyio.sleep_forever()

    agent = ScriptedAgent(["fine"], hooks={hook: wait})
    assert (await agent.prompt("go")).outcome == "aborted"
    assert texts(agent.steering) == ["kept"]


async def test_a_context_that_parts_a_call_from_its_result_is_never_sent():
    hooks = {"transform_context": lambda messages: messages[:2]}
    agent = ScriptedAgent([call("t"), "unused"], fake("t"), hooks=hooks)
    assert isinstance((await agent.prompt("go")).error, TranscriptIntegrityError)
    assert (len(agent.requests), agent.dispositions) == (1, ["completed"])


async def test_a_transcript_beyond_repair_is_left_as_it_is():
    damaged = [ToolResultMessage("nobody", "t", (), False)]
    agent = ScriptedAgent(["unused"], messages=damaged)
    assert isinstance((await agent.prompt("go")).error, TranscriptIntegrityError)
    assert (agent.types, agent.messages) == (["agent_start", "agent_end"], damaged)


async def test_call_ids_that_repeat_are_made_unique_as_they_arrive():
    same = ToolCall("call_0", "t", {})
    agent = ScriptedAgent([[same, same], same, "done"], fake("t", side_effect_free=True))
    assert (await agent.prompt("go")).text == "done"
    ids = [result.tool_call_id for result in agent.results]
    assert (ids[0], len(set(ids))) == ("call_0", 3)
    streamed = [event.assistant_message_event for event in agent.events_of("message_update")]
    assert [event.id for event in streamed if hasattr(event, "id")] == ids
    assert [event.tool_call.id for event in streamed if hasattr(event, "tool_call")] == ids


async def test_a_failed_reply_skips_its_calls_and_is_never_taken_for_an_answer():
    agent = ScriptedAgent([["part", call("t"), Fail("overloaded")], "whole"], fake("t"))
    result = await agent.prompt("go")
    assert (result.outcome, result.reply.failure.retryable) == ("error", True)
    assert (agent.dispositions, agent.error_message) == (["skipped"], "overloaded")
    with pytest.raises(RunFailedError, match="overloaded"):
        _ = result.text
    assert (await agent.continue_()).text == "whole"


async def test_an_aborted_reply_keeps_what_had_arrived():
    agent = ScriptedAgent([["so far", Pause(math.inf)]])
    seen = []

    def stop(event):
        if event.text_delta:
            seen.append(agent.streaming_message.text)
            agent.abort()

    agent.subscribe(stop)
    reply = (await agent.prompt("go")).reply
    assert (reply.stop_reason, reply.text, seen) == ("aborted", "so far", ["so far"])
    assert agent.streaming_message is None


async def test_listeners_hear_one_event_at_a_time_in_subscription_order():
    log = []

    def listener(name):
        async def hear(event):
            log.append(name)
            await ticks(2)
            log.append(name)

        return hear

    agent = ScriptedAgent([[call("t")] * 3, "done"], fake("t", execution_mode="parallel"))
    agent.subscribe(listener("a"))
    agent.subscribe(listener("b"))
    await agent.prompt("go")
    assert "".join(log) == "aabb" * len(agent.events)


@pytest.mark.parametrize(
    ("kind", "requests", "ran"),
    [
        ("agent_start", 0, 0),
        ("message_end", 0, 0),
        ("message_update", 1, 0),
        ("tool_execution_start", 1, 0),
        ("tool_execution_end", 1, 1),
        ("turn_end", 1, 2),
        ("agent_end", 2, 2),
    ],
)
async def test_a_listeners_failure_halts_the_run_and_is_raised(kind, requests, ran):
    log = []

    async def act(args, context):
        log.append(args)

    def disk_full():
        raise OSError("No space left on device")

    agent = ScriptedAgent([[call("t"), call("t")], "done", "again"], fake("t", act))
    unsubscribe = agent.on(kind, disk_full)
    with pytest.raises(ListenerError, match="No space") as raised:
        await agent.prompt("go")
    assert (type(raised.value.__cause__), raised.value.event.type) == (OSError, kind)
    assert (len(agent.requests), len(log), agent.types[-1]) == (requests, ran, "agent_end")
    assert sum(envelope.execution_started for envelope in agent.envelopes) == ran
    unsubscribe()
    assert (await agent.prompt("go")).outcome == "completed"
