"""Several turns over loopback HTTP."""

import json
import re

import msgspec
import pytest
from msgspec.structs import replace

from omk_agent_core import Agent, tool
from omk_agent_core.messages import AssistantMessage, Image, Text, ToolCall, UserMessage
from omk_agent_core.models import Prices, ToolSpec
from omk_agent_core.providers import HttpProvider
from omk_agent_core.providers.exchange import MAX_CONTINUATIONS, MAX_REASKS
from omk_agent_core.records import to_wire
from provider_servers import (
    ANTHROPIC,
    APIS,
    CHAT,
    GEMINI,
    PNG,
    READ,
    RESPONSES,
    SIGNATURE,
    Server,
    ask,
    body_of,
    error,
    model_for,
    reply,
    result,
    said,
    sse,
)

pytestmark = pytest.mark.anyio

HI = UserMessage("hi")
BAD = Image("PGh0bWw+", "image/png")
CUT_OFF = {CHAT: "length", RESPONSES: "max_output_tokens", ANTHROPIC: "max_tokens"}


def saved_and_loaded(message):
    return msgspec.convert(json.loads(json.dumps(to_wire(message))), AssistantMessage)


@pytest.mark.parametrize("api", CUT_OFF)
@pytest.mark.parametrize(
    ("arguments", "cut", "why"),
    [
        ('{"path": oops}', False, "not valid JSON"),
        ('{"pa', True, "output limit"),
        ("", True, "output limit"),
    ],
)
async def test_a_broken_or_cut_off_call_never_runs_and_the_model_is_told_why(
    provider, api, arguments, cut, why
):
    ran = []

    @tool
    def read(path: str = "") -> str:
        """Read a file."""
        ran.append(path)
        return "content"

    first = reply(api, calls=[("a", "read", arguments)], stop=CUT_OFF[api] if cut else None)
    with Server(first, reply(api, "Done")) as server:
        agent = Agent(model=model_for(api, server.url), tools=[read], provider=provider)
        await agent.prompt("go")
    assert not ran
    assert why in server.requests[1].raw.decode()
    for other in APIS:
        body = json.dumps(body_of(model_for(other), agent.messages))
        assert re.search(r'"(arguments": "\{\}"|input": \{\}|args": \{\})', body)
        assert body.count('"a"') == 2


@pytest.mark.parametrize("api", APIS)
async def test_each_request_repeats_the_last_byte_for_byte_on_one_connection(provider, api):
    messages, options = [HI], {"system_prompt": "rules", "tools": [READ], "session_id": "s"}
    with Server(
        reply(api, "On it", thinking="Hm", calls=[("a", "read", '{"z":1,"a":2}')])
    ) as server:
        model = model_for(api, server.url)
        for _ in range(4):
            message = await ask(provider, model, messages, **options)
            messages += [message, result(message.tool_calls[0], "é\ud800")]
        resumed = HttpProvider()
        loaded = [saved_and_loaded(m) if m.role == "assistant" else m for m in messages]
        await ask(resumed, model, loaded, **options)
        await resumed.aclose()
    marker = b',"cache_control":{"type":"ephemeral"}'
    bodies = [request.raw.replace(marker, b"") for request in server.requests]
    for count in range(1, 5):
        assert bodies[count].startswith(bodies[count - 1].removesuffix(b"]}") + b",")
        assert bodies[count].count(SIGNATURE.encode()) == count
    assert len({request.port for request in server.requests[:4]}) == 1


@pytest.mark.parametrize("home", APIS)
async def test_a_history_moves_to_every_other_provider_and_back(provider, home):
    calls = [("x" * 79 + end, "read", "{}") for end in "12"]
    longest = {CHAT: 40, RESPONSES: 64, ANTHROPIC: 64, GEMINI: 64}
    with Server(reply(home, "Hi", thinking="Secret", calls=calls), b"") as server:
        model = model_for(home, server.url)
        message = await ask(provider, model, [HI])
        messages = [HI, message, *(result(call, "ok") for call in message.tool_calls)]
        saved = [to_wire(message) for message in messages]
        others = [model_for(api, server.url) for api in APIS if api != home]
        for target in [*others, replace(model, id="sibling"), model]:
            await ask(provider, target, messages)
            sent = server.requests[-1].raw.decode()
            ids = re.findall(
                r'"(?:id|call_id|tool_call_id|tool_use_id)":"(?!rs_|msg_|fc_)(.*?)"', sent
            )
            assert ids == [ids[0], ids[1]] * 2
            assert ids[0] != ids[1]
            assert max(map(len, ids)) <= longest[target.api]
            assert (SIGNATURE in sent) == (target is model)
            assert target is model or "Secret" not in sent
    assert [to_wire(message) for message in messages] == saved


@pytest.mark.parametrize("change", ["compaction", "prompt", "tools"])
async def test_thinking_signed_before_a_change_is_left_out_and_later_thinking_is_kept(
    provider, change
):
    with Server(*(reply(ANTHROPIC, "ok", thinking=t) for t in ("before", "after"))) as server:
        model = model_for(ANTHROPIC, server.url)
        first = saved_and_loaded(await ask(provider, model, [HI]))
        messages = [UserMessage("summary") if change == "compaction" else HI, first, HI]
        options = {"prompt": {"system_prompt": "new"}, "tools": {"tools": [READ]}}.get(change, {})
        second = await ask(provider, model, messages, **options)
        await ask(provider, model, [*messages, second, HI], **options)
    assert not any(b"before" in request.raw for request in server.requests)
    assert b'"thinking":"after"' in server.requests[2].raw


@pytest.mark.parametrize("api", APIS)
async def test_a_rejected_signature_costs_one_request_once(provider, api):
    def answer(request):
        rejected = SIGNATURE.encode() in request.raw
        return error(400, "Invalid `signature` in block") if rejected else reply(api, "fine")

    with Server(reply(api, "Hello", thinking="Hm"), answer) as server:
        model, messages = model_for(api, server.url), [HI]
        for _ in range(3):
            messages += [await ask(provider, model, messages), HI]
    assert [m.text for m in messages[1::2]] == ["Hello", "fine", "fine"]
    assert len(server.requests) == 4


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(("old", "new", "requests"), [(PNG, BAD, 3), (BAD, PNG, 4)])
async def test_a_rejected_image_is_left_out_and_later_turns_work(provider, api, old, new, requests):
    def answer(request):
        rejected = BAD.data.encode() in request.raw
        return error(400, "Could not process input") if rejected else reply(api, "fine")

    call = ToolCall("a", "read", {})
    with Server(answer) as server:
        model = model_for(api, server.url)
        messages = [UserMessage((Text("look"), old)), said(model, call), result(call, new)]
        for _ in range(2):
            messages += [await ask(provider, model, messages), HI]
            assert messages[-2].text == "fine"
    assert len(server.requests) == requests
    assert PNG.data.encode() in server.requests[-1].raw
    assert b"the provider rejected it" in server.requests[-1].raw


async def test_when_images_are_too_many_the_old_ones_go(provider):
    with Server(error(413, "too large"), reply(CHAT, "fine")) as server:
        model = model_for(CHAT, server.url)
        await ask(provider, model, [UserMessage((BAD,)), said(model, "seen"), UserMessage((PNG,))])
    assert [image.data.encode() in server.requests[1].raw for image in (BAD, PNG)] == [False, True]


async def test_an_image_is_not_blamed_for_another_fault(provider):
    with Server(error(400, "bad tool"), error(400, "bad tool"), reply(CHAT, "fine")) as server:
        model, messages = model_for(CHAT, server.url), [UserMessage((PNG,))]
        assert "bad tool" in (await ask(provider, model, messages)).error_message
        await ask(provider, model, messages)
    assert PNG.data.encode() in server.requests[2].raw


async def test_a_tool_name_that_no_api_accepts_is_mapped_there_and_back(provider):
    def answer(request):
        name = request.body["tools"][0]["function"]["name"]
        assert re.fullmatch("[A-Za-z0-9_-]{1,64}", name)
        return reply(CHAT, calls=[("a", name, "{}")])

    spec = ToolSpec("files.read/ü" * 9, "", {})
    with Server(answer) as server:
        message = await ask(provider, model_for(CHAT, server.url), tools=[spec])
    assert message.tool_calls[0].name == spec.name


async def test_a_paused_turn_is_sent_back_and_both_requests_are_paid_for(provider):
    with Server(reply(ANTHROPIC, "One", stop="pause_turn"), reply(ANTHROPIC, "Two")) as server:
        message = await ask(provider, model_for(ANTHROPIC, server.url, cost=Prices(output=1e6)))
    sent_back = {"role": "assistant", "content": [{"type": "text", "text": "One"}]}
    assert server.requests[1].body["messages"][-1] == sent_back
    assert (message.content, message.stop_reason) == ((Text("One"), Text("Two")), "stop")
    usage = message.usage
    assert (usage.output, usage.cost.total, usage.total_tokens) == (40, 40, 120)


async def test_a_gemini_continuation_repeats_the_request_with_its_token(provider):
    with Server(reply(GEMINI, "One ", stop="CONTINUATION"), reply(GEMINI, "two")) as server:
        message = await ask(provider, model_for(GEMINI, server.url))
    first, second = (request.body for request in server.requests)
    assert second == first | {"continuationToken": "dG9rZW4="}
    assert message.content == (Text("One two"),)


async def test_a_reply_that_always_continues_is_cut_off(provider):
    with Server(reply(GEMINI, "more", stop="CONTINUATION")) as server:
        message = await ask(provider, model_for(GEMINI, server.url))
    assert (message.stop_reason, len(server.requests)) == ("length", MAX_CONTINUATIONS + 1)


@pytest.mark.parametrize(
    ("api", "rejection"),
    [
        (GEMINI, reply(GEMINI, stop="MALFORMED_FUNCTION_CALL")),
        (CHAT, sse({"error": {"code": "tool_use_failed", "message": "MALFORMED"}})),
        (CHAT, error(400, "MALFORMED", code="tool_use_failed")),
    ],
    ids=["gemini", "groq", "groq before the stream"],
)
async def test_a_call_that_the_server_rejects_is_asked_for_again_a_few_times(
    provider, api, rejection
):
    with Server(rejection, reply(api, calls=[("a", "read", "{}")]), rejection) as server:
        model = model_for(api, server.url)
        assert (await ask(provider, model)).stop_reason == "toolUse"
        assert b"MALFORMED" in server.requests[1].raw
        message = await ask(provider, model)
    assert (message.stop_reason, message.failure.retryable) == ("error", False)
    assert len(server.requests) == 3 + MAX_REASKS


@pytest.mark.parametrize(
    ("window", "text", "stop", "expected"),
    [
        (1000, "", "max_tokens", ("length", None)),
        (None, "ok", None, ("stop", None)),
        (90, "ok", None, ("stop", "context_overflow")),
        (100, "", "max_tokens", ("error", "context_overflow")),
        (None, "half", "model_context_window_exceeded", ("length", "context_overflow")),
    ],
)
async def test_an_overflow_without_an_error_is_reported(provider, window, text, stop, expected):
    with Server(reply(ANTHROPIC, text, stop=stop)) as server:
        message = await ask(provider, model_for(ANTHROPIC, server.url, context_window=window))
    assert (message.stop_reason, message.failure and message.failure.kind) == expected
    assert message.text == text


@pytest.mark.parametrize("api", [ANTHROPIC, CHAT])
async def test_a_request_can_go_without_cache_markers(api, provider):
    with Server(reply(api, "ok")) as server:
        model = model_for(api, server.url, compat={"cacheControlFormat": "anthropic"})
        for cache in (True, False, True):
            await ask(provider, model, [HI], system_prompt="rules", cache=cache)
    assert [request.raw.count(b"cache_control") for request in server.requests] == [2, 0, 2]


async def test_a_misspelt_thinking_level_or_queue_mode_is_named(provider):
    answer = await ask(provider, model_for(CHAT), thinking_level="hihg")
    assert "Unknown thinking level 'hihg'" in answer.error_message
    with pytest.raises(ValueError, match="Unknown queue mode 'every'"):
        Agent(model_for(CHAT), steering_mode="every")
