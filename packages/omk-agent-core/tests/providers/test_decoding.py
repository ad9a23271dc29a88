import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omk_agent_core.messages import Text, Thinking
from omk_agent_core.providers import ReplyBuilder
from omk_agent_core.providers.apis.base import Finished
from omk_agent_core.providers.faults import Fault
from omk_agent_core.reply_events import ToolCallEnd
from provider_servers import (
    ANTHROPIC,
    APIS,
    CHAT,
    GEMINI,
    RESPONSES,
    chunk,
    decode,
    model_for,
    reply,
    reply_events,
    sse,
)

TEXT = st.text(st.characters(codec="utf-8"))
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT | st.text('"\\{}[]'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
ARGUMENTS = st.dictionaries(TEXT, JSON, max_size=3)


def finished(api, body):
    outcome, builder, builder.usage = decode(api, body)
    assert isinstance(outcome, Finished), outcome
    builder.finish(cut_off=outcome.cut_off)
    return builder.take()[-1].message


def fragment(arguments=None, name=None, **fields):
    return chunk(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


@given(st.sampled_from(APIS), TEXT, TEXT, st.lists(ARGUMENTS, max_size=3), st.integers(1, 40))
def test_any_reply_comes_back_whole_with_events_that_add_up(api, text, thinking, given, size):
    calls = [(f"c{n}", "read", json.dumps(arguments)) for n, arguments in enumerate(given)]
    body = reply(api, text, thinking=thinking, calls=calls)
    outcome, builder, usage = decode(api, [body[n : n + size] for n in range(0, len(body), size)])
    builder.finish()
    start, *events, done = builder.take()
    message = done.message
    assert (outcome, type(start).__name__) == (Finished(), "ReplyStart")
    assert (message.text, message.stop_reason) == (text, "toolUse" if calls else "stop")
    assert "".join(b.thinking for b in message.content if isinstance(b, Thinking)) == thinking
    assert [call.arguments for call in message.tool_calls] == given
    assert (usage.input, usage.cache_read, usage.output, usage.total_tokens) == (40, 60, 20, 120)
    for index, block in enumerate(message.content):
        first, *deltas, last = (event for event in events if event.content_index == index)
        streamed = "".join(event.delta for event in deltas)
        assert type(first).__name__ == f"{type(block).__name__}Start"
        if isinstance(last, ToolCallEnd):
            assert (last.tool_call, json.loads(streamed)) == (block, block.arguments)
        else:
            assert last.content == streamed


@given(ARGUMENTS, st.integers(1, 5))
def test_a_call_ends_exactly_when_its_arguments_close(arguments, size):
    builder, text = ReplyBuilder(model_for(CHAT)), json.dumps(arguments)
    block = builder.start_call("a", "read")
    for start in range(0, len(text), size):
        assert block.open
        builder.append(block, text[start : start + size])
    assert builder.take()[-1].tool_call.arguments == arguments


@pytest.mark.parametrize("api", APIS)
def test_no_part_of_a_reply_without_its_finish_reason_counts_as_complete(api):
    body = reply(api, "Hello", calls=[("a", "read", "{}")])
    marker = {CHAT: b'"stop"', RESPONSES: b"completed", ANTHROPIC: b"end_turn", GEMINI: b"STOP"}
    for end in [0, *range(4, body.index(b"\n", body.index(marker[api])), 3)]:
        outcome, _, _ = decode(api, body[:end])
        assert isinstance(outcome, Fault)
        assert (outcome.failure.kind, outcome.failure.retryable) == ("network", True)


@pytest.mark.parametrize("api", APIS)
def test_unknown_events_and_a_missing_last_blank_line_change_nothing(api):
    noise = sse({"type": "news", "delta": 3}, "null") + b"event: ping\ndata: alive\n\n: hi\n\n"
    assert finished(api, noise + reply(api, "Hello").rstrip()).text == "Hello"


@given(st.sampled_from(APIS), st.data())
def test_an_event_with_any_value_replaced_never_raises(api, data):
    events = reply_events(api, "Hello", thinking="Hm", calls=[("a", "read", '{"a": 1}')])
    node = events
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 4))):
            break
        node = node[key]
    node[key] = data.draw(JSON)
    _, builder, _ = decode(api, sse(*map(json.dumps, events)))
    builder.finish()
    assert all(isinstance(call.arguments, dict) for call in builder.message("stop").tool_calls)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", {}),
        ("null", {}),
        (' {"a": "x\ny"} \n', {"a": "x\ny"}),
        ('{"a": ', "not valid JSON"),
        ('{"a": 1}{"a": 2}', "not valid JSON"),
        ('{"a": NaN}', "not a finite number"),
        ('{"a": 1e999}', "not a finite number"),
        ("[1]", "must be a JSON object"),
        ('{"a":' + "[" * 5000 + "]" * 5000 + "}", "nested more than 100"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_arguments_are_an_object_or_the_call_says_why_not(text, expected):
    (call,) = finished(CHAT, reply(CHAT, calls=[("a", "read", text)])).tool_calls
    if isinstance(expected, dict):
        assert (call.arguments, call.arguments_error) == (expected, None)
    else:
        assert call.arguments == {}
        assert expected in call.arguments_error


A, B = ("read", {"a": 1}), ("read", {"b": 2})
SHAPES = {
    "interleaved": (
        [
            fragment('{"a"', "read", index=1, id="x"),
            fragment('{"b"', "read", index=2, id="y"),
            fragment(":1}", "", index=1, id=""),
            fragment(":2}", index=2),
        ],
        [A, B],
    ),
    "no index": (
        [fragment('{"a"', "read", id="x"), fragment(":1}"), fragment('{"b":2}', "read", id="y")],
        [A, B],
    ),
    "one index": (
        [
            fragment('{"a":1}', "read", index=0, id="x"),
            fragment('{"b":2}', "read", index=0, id="y"),
        ],
        [A, B],
    ),
    "one ID": (
        [
            fragment('{"a":1}', "read", index=0, id="x"),
            fragment('{"a":1}', "read", index=1, id="x"),
        ],
        [A, A],
    ),
    "one ID and index": (
        [
            fragment('{"a":1}', "read", index=0, id="x"),
            fragment('{"b":2}', "read", index=0, id="x"),
        ],
        [A, B],
    ),
    "neither": ([fragment({"a": 1}, "read"), fragment("", "ls")], [A, ("ls", {})]),
    "named each time": ([fragment(part, "read", index=0) for part in ('{"a"', ":1}", "")], [A]),
    "name late": ([fragment(index=0, id="x"), fragment('{"a":1}', "read", index=0)], [A]),
    "ID late": ([fragment("", "read", index=0), fragment('{"a":1}', index=0, id="x")], [A]),
    "repeated whole": ([fragment('{"a":1}', "read", index=0, id="x")] * 2, [A]),
    "placeholder": ([fragment("{}", "read", index=0, id="x"), fragment('{"a":1}', index=0)], [A]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_chat_calls_are_told_apart_in_every_dialect(shape):
    events, expected = SHAPES[shape]
    calls = finished(CHAT, sse(*events, chunk("stop"))).tool_calls
    assert [(call.name, call.arguments) for call in calls] == expected
    assert len({call.id for call in calls}) == len(calls)
    assert not any(call.arguments_error for call in calls)


def test_chat_thinking_is_taken_from_one_field_and_a_split_character_is_mended():
    halves = [json.dumps(chunk(content=half)) for half in ("\ud83d", "\ude00")]
    body = sse(chunk(reasoning="a", reasoning_content="a"), *halves, chunk("stop"))
    message = finished(CHAT, body)
    assert message.content == (Thinking("a", "reasoning_content"), Text("😀"))
    assert message.usage.unknown


def test_openrouter_reasoning_fragments_are_merged():
    details = [
        {"type": "reasoning.text", "index": 0, "text": "a"},
        {"type": "reasoning.text", "index": 0, "text": "b", "signature": None},
        {"type": "reasoning.text", "index": 0, "signature": "s"},
        {"type": "reasoning.encrypted", "index": 0, "data": "one"},
        {"type": "reasoning.encrypted", "index": 0, "data": "two"},
    ]
    body = sse(*(chunk(reasoning=d.get("text"), reasoning_details=[d]) for d in details))
    (thought,) = finished(CHAT, body + sse(chunk("stop"))).content
    assert thought.thinking == "ab"
    merged = {"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"}
    assert json.loads(thought.thinking_signature) == [merged, *details[3:]]


COUNTS = {"prompt_tokens": 10, "completion_tokens": 5}
REASONED = COUNTS | {"completion_tokens_details": {"reasoning_tokens": 3}}


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ({"x_groq": {"usage": COUNTS}}, (10, 0, 0, 5)),
        ({"usage": COUNTS | {"prompt_cache_hit_tokens": 4}}, (6, 4, 0, 5)),
        ({"usage": COUNTS | {"prompt_tokens_details": {"cache_write_tokens": 7}}}, (3, 0, 7, 5)),
        ({"usage": REASONED | {"total_tokens": 15}}, (10, 0, 0, 5)),
        ({"usage": REASONED | {"total_tokens": 18}}, (10, 0, 0, 8)),
    ],
)
def test_chat_usage_is_normalised(event, expected):
    usage = finished(CHAT, sse(chunk("stop"), event)).usage
    assert (usage.input, usage.cache_read, usage.cache_write, usage.output) == expected


def test_a_responses_server_that_sends_only_finished_items_is_understood():
    events = reply_events(RESPONSES, "Hello", thinking="Hm", calls=[("a", "read", '{"a": 1}')])
    done = [event for event in events if event["type"].endswith((".done", ".completed"))]
    assert finished(RESPONSES, sse(*done)).content == finished(RESPONSES, sse(*events)).content


@pytest.mark.parametrize(
    ("api", "body", "kind"),
    [
        (CHAT, sse(chunk(refusal="No."), chunk("stop")), "refusal"),
        (CHAT, reply(CHAT, stop="content_filter"), "refusal"),
        (CHAT, sse(chunk("stop"), {"error": {"code": 502, "message": "gone"}}), "network"),
        (CHAT, b"event: error\ndata: it broke\n\n", "network"),
        (CHAT, sse("{broken", chunk("stop")), "protocol"),
        (CHAT, b'{"error": {"code": "insufficient_quota"}}', "quota"),
        (CHAT, b"<html>Sign in</html>", "protocol"),
        (RESPONSES, reply(RESPONSES, stop="content_filter"), "refusal"),
        (RESPONSES, sse({"type": "error", "code": "rate_limit_exceeded"}), "rate_limit"),
        (RESPONSES, sse({"type": "response.failed", "response": {}}), "network"),
        (ANTHROPIC, reply(ANTHROPIC, stop="refusal"), "refusal"),
        (ANTHROPIC, reply(ANTHROPIC, stop="schema_enforcement_failed"), "protocol"),
        (GEMINI, sse({"promptFeedback": {"blockReason": "OTHER"}}), "refusal"),
        (GEMINI, reply(GEMINI, stop="RECITATION"), "refusal"),
        (GEMINI, reply(GEMINI, stop="LANGUAGE"), "protocol"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_status_200_is_not_success(api, body, kind):
    assert decode(api, body)[0].failure.kind == kind


@pytest.mark.parametrize(("reported", "kept"), [(-(10**6), 0), (10**400, 2**40)])
def test_usage_and_cost_that_cannot_be_true_neither_refund_nor_overflow(reported, kept):
    usage = {"prompt_tokens": 1, "completion_tokens": reported, "cost": reported}
    counted = decode(CHAT, sse(chunk("stop"), {"usage": usage}))[2]
    assert (counted.output, counted.cost.unknown) == (kept, True)
