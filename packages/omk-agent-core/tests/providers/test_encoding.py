import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from omk_agent_core.messages import Image, Text, Thinking, ToolCall, UserMessage
from omk_agent_core.models import Request
from omk_agent_core.providers import get_model
from omk_agent_core.providers.apis import wire_for
from omk_agent_core.providers.history import History
from omk_agent_core.providers.omissions import Omissions
from provider_servers import (
    ANTHROPIC,
    APIS,
    CHAT,
    GEMINI,
    PNG,
    READ,
    RESPONSES,
    SIGNATURE,
    body_of,
    chunk,
    decode,
    model_for,
    reply,
    result,
    said,
    sse,
)

HI = UserMessage("hi")
CALL = ToolCall("a", "read", {"path": "x"})
CLAUDE = model_for(ANTHROPIC)

calls = st.builds(
    ToolCall,
    st.sampled_from(["a", "b", "", "x" * 80, "é|f"]),
    st.sampled_from(["r", ""]),
    st.just({}),
)
texts = st.sampled_from(["", " ", "text", "lone \ud800"])
blocks = calls | st.builds(Text, texts) | st.builds(Thinking, texts, st.sampled_from([None, "s"]))
stops = st.sampled_from(["stop", "toolUse", "error", "aborted"])
transcripts = st.lists(
    st.builds(UserMessage, texts)
    | st.builds(result, calls, texts | st.just(PNG))
    | st.builds(lambda content, stop: said(CLAUDE, *content, stop=stop), st.lists(blocks), stops),
    max_size=10,
)


def encoded(history, messages):
    prefix = history.prefix(messages)
    return [bytes(turn) for turn in prefix.turns], prefix.request_ends, prefix.digest


def new_history(model):
    return History(wire_for(model), Request(model, []), Omissions())


def own_reply(model, body):
    return said(model, *decode(model.api, body)[1].message("stop").content)


@given(transcripts)
def test_any_transcript_becomes_a_valid_request(messages):
    sent = body_of(CLAUDE, messages)["messages"]
    assert sent[-1]["role"] == "user"
    ids, expected = [], []
    for message in sent:
        content = message["content"]
        assert content
        assert [b["tool_use_id"] for b in content if b["type"] == "tool_result"] == expected
        assert all(b["text"].strip() for b in content if b["type"] == "text")
        assert all(b["signature"] for b in content if b["type"] == "thinking")
        uses = [block for block in content if block["type"] == "tool_use"]
        assert all(
            re.fullmatch(r"[\w-]{1,64}", b[key], re.A) for b in uses for key in ("id", "name")
        )
        expected = [block["id"] for block in uses]
        ids += expected
    assert len(ids) == len(set(ids))
    json.dumps(sent, ensure_ascii=False).encode()  # No lone surrogate is left.


@given(st.sampled_from(APIS), st.lists(st.tuples(st.integers(0, 12), transcripts), max_size=4))
def test_a_kept_encoder_agrees_with_a_fresh_one_through_any_changes(api, changes):
    model, messages = model_for(api), []
    kept = new_history(model)
    for keep, added in changes:
        messages = messages[:keep]
        for message in added:
            messages.append(message)
            assert encoded(kept, messages) == encoded(new_history(model), messages)


def test_each_message_is_encoded_once_however_long_the_conversation(monkeypatch):
    history, messages, seen = new_history(CLAUDE), [HI], []
    assistant = history.wire.assistant
    monkeypatch.setattr(history.wire, "assistant", lambda said: seen.append(1) or assistant(said))
    for _ in range(200):
        messages += [said(CLAUDE, CALL), result(CALL, "ok")]
        history.prefix(messages)
    assert len(seen) == 200


def test_a_call_without_a_result_gets_an_error_and_a_failed_reply_is_left_out():
    messages = [
        HI,
        said(CLAUDE, "half", stop="error"),
        said(CLAUDE, CALL),
        HI,
        result(CALL, "late"),
    ]
    _, _, answer, _ = sent = body_of(CLAUDE, messages)["messages"]
    assert answer["content"][0]["is_error"]
    assert not re.search("half|late", json.dumps(sent))


@pytest.mark.parametrize("api", APIS)
def test_images_are_sent_to_models_that_see_and_named_to_those_that_do_not(api):
    model = model_for(api)
    bitmap = Image("Qk0=", "image/bmp")
    messages = [UserMessage((PNG, bitmap)), said(model, CALL), result(CALL, PNG)]
    seeing = json.dumps(body_of(model, messages))
    blind = json.dumps(body_of(replace(model, input=("text",)), messages))
    assert (seeing.count(PNG.data), seeing.count(bitmap.data)) == (2, 0)
    assert (blind.count(PNG.data), blind.count("does not accept images")) == (0, 3)


@pytest.mark.parametrize("name", ["anthropic", "openrouter/anthropic/claude-sonnet-4.6"])
def test_cache_markers_sit_on_the_system_prompt_and_the_ends_of_two_requests(name):
    model = get_model(name)
    many = [replace(CALL, id=f"c{n}") for n in range(30)]
    messages = [HI, said(model, "a"), UserMessage("then"), said(model, *many)]
    messages += [result(call, call.id) for call in many]
    body = body_of(model, messages, system_prompt="rules", long_cache=True)
    marker = re.escape('"cache_control": {"type": "ephemeral", "ttl": "1h"}')
    marked = re.findall(rf'"text": "(\w+)"[]}}]*, {marker}', json.dumps(body))
    assert marked == ["rules", "then", "c29"]


ADAPTIVE = {"type": "adaptive", "display": "summarized"}
BOUND = ADAPTIVE | {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
BUDGET = {"type": "enabled", "budget_tokens": 8192}
THINKING_KEYS = (
    *("thinking", "output_config", "reasoning", "reasoning_effort", "enable_thinking"),
    *("chat_template_kwargs", "generationConfig"),
)


def gemini(**config):
    return {"generationConfig": {"thinkingConfig": config}}


@pytest.mark.parametrize(
    ("name", "level", "expected"),
    [
        ("anthropic/claude-haiku-4-5", "medium", {"thinking": BUDGET}),
        ("anthropic/claude-opus-4-7", "off", {"thinking": {"type": "disabled"}}),
        (
            "anthropic/claude-opus-4-6",
            "xhigh",
            {"thinking": ADAPTIVE, "output_config": {"effort": "max"}},
        ),
        (
            "anthropic/claude-opus-5-6",
            "off",
            {"thinking": BOUND, "output_config": {"effort": "low"}},
        ),
        ("anthropic/claude-3-5-haiku", "high", {}),
        ("openai/gpt-5.5", "off", {"reasoning": {"effort": "none"}}),
        ("openai/gpt-5.5", "ultra", {"reasoning": {"effort": "xhigh", "summary": "auto"}}),
        ("google/gemini-2.5-flash", "off", gemini(includeThoughts=False, thinkingBudget=0)),
        (
            "google/gemini-3-pro-preview",
            "medium",
            gemini(includeThoughts=True, thinkingLevel="HIGH"),
        ),
        ("deepseek", "medium", {"thinking": {"type": "enabled"}, "reasoning_effort": "high"}),
        ("deepseek", "off", {"thinking": {"type": "disabled"}}),
        ("openrouter", "high", {"reasoning": {"effort": "high"}}),
        ("groq", "medium", {"reasoning_effort": "medium"}),
        ("zai", "low", {"thinking": {"type": "enabled", "clear_thinking": False}}),
        ("vllm/glm-5", "off", {"chat_template_kwargs": {"enable_thinking": False}}),
    ],
)
def test_a_thinking_level_is_sent_in_each_models_terms(name, level, expected):
    body = body_of(get_model(name), thinking_level=level)
    assert {key: body[key] for key in THINKING_KEYS if key in body} == expected


def test_a_thinking_budget_leaves_room_for_the_answer():
    def thinking(max_tokens):
        options = {"thinking_level": "high", "thinking_budgets": {"high": 50_000}}
        return body_of(CLAUDE, max_tokens=max_tokens, **options)["thinking"].get("budget_tokens")

    assert [thinking(limit) for limit in (64_000, 4096, 1500)] == [50_000, 3072, None]


def test_only_openai_gets_openais_own_chat_fields():
    options = {"system_prompt": "s", "tools": [READ], "session_id": "id", "max_tokens": 99}
    plain = body_of(model_for(CHAT), **options)
    assert set(plain) == {"model", "stream", "stream_options", "max_tokens", "tools", "messages"}
    assert plain["messages"][0]["role"] == "system"
    assert "strict" not in plain["tools"][0]["function"]
    # The URL is enough to know the dialect.
    openai = body_of(model_for(CHAT, "https://api.openai.com/v1"), **options)
    assert openai["messages"][0]["role"] == "developer"
    expected = {"store": False, "max_completion_tokens": 99, "prompt_cache_key": "id"}
    assert expected.items() <= openai.items()


def test_a_users_settings_win_and_unknown_ones_are_ignored():
    compat = {"thinkingFormat": "qwen", "supportsUsageInStreaming": False, "fromTheFuture": 1}
    body = body_of(replace(get_model("deepseek"), compat=compat), thinking_level="high")
    assert set(body) == {"model", "stream", "enable_thinking", "messages"}
    mapped = replace(get_model("anthropic"), thinking_level_map={"off": "between_tools"})
    assert body_of(mapped)["thinking"] == {"type": "between_tools"}


def test_deepseek_gets_reasoning_on_every_assistant_message():
    model = get_model("deepseek")
    own = own_reply(model, sse(chunk(reasoning_content="Hm"), chunk(content="a")))
    sent = body_of(model, [HI, said(CLAUDE, Thinking("x", "s"), "b"), HI, own, HI])["messages"]
    assert [m["reasoning_content"] for m in sent if m["role"] == "assistant"] == ["", "Hm"]


def test_mistral_gets_its_ids_its_order_of_roles_and_its_thinking_parts():
    model = get_model("mistral")
    part = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}
    thought = own_reply(model, sse(chunk(content=[part]))).content[0]
    body = body_of(model, [HI, said(model, thought, CALL), result(CALL, "ok"), HI])
    _, asked, answered, bridge, _ = body["messages"]
    assert re.fullmatch("[A-Za-z0-9]{9}", answered["tool_call_id"])
    assert asked["tool_calls"][0]["id"] == answered["tool_call_id"]
    assert (asked["content"], answered["name"], bridge["role"]) == ([part], "read", "assistant")
    assert "stream_options" not in body


def test_responses_items_keep_their_ids_only_beside_their_reasoning():
    model = model_for(RESPONSES)
    own = own_reply(model, reply(RESPONSES, "Hi", thinking="Hm", calls=[("a", "read", "{}")]))

    def items(*content):
        sent = body_of(model, [HI, said(model, *content)])["input"][1:-1]
        return [(item["type"], item.get("id"), item.get("phase")) for item in sent]

    thought, text, call = own.content
    assert items(thought, text, call) == [
        ("reasoning", "rs_1", None),
        ("message", "msg_1", "commentary"),
        ("function_call", "fc_0", None),
    ]
    assert items(text, call) == [("message", None, "commentary"), ("function_call", None, None)]
    assert items(text, thought) == [("message", None, "commentary")]


def test_gemini_signatures_go_back_on_their_parts_and_foreign_calls_skip_the_check():
    model = model_for(GEMINI)
    parts = [{"text": "Hi"}, {"text": "", "thoughtSignature": SIGNATURE}]
    own = own_reply(model, sse({"candidates": [{"content": {"parts": parts}}]}))
    foreign = said(CLAUDE, CALL, replace(CALL, id="b"))
    _, replayed, _, asked, answered = body_of(model, [HI, own, HI, foreign])["contents"]
    assert (replayed["parts"], own.text) == (parts, "Hi")
    signatures = [part.get("thoughtSignature") for part in asked["parts"]]
    assert signatures == ["skip_thought_signature_validator", None]
    assert [part["functionResponse"]["id"] for part in answered["parts"]] == ["a", "b"]


def test_an_id_made_up_for_a_gemini_call_is_not_sent_back():
    model = model_for(GEMINI)
    own = own_reply(model, reply(GEMINI, calls=[(None, "read", "{}")]))
    assert '"id"' not in json.dumps(body_of(model, [HI, own, result(own.tool_calls[0], "ok")]))
