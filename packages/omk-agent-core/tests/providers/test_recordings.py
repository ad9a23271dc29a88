"""Replies recorded from the real APIs by other projects."""

import json
import random

import pytest

from omk_agent_core.messages import Text, Thinking
from omk_agent_core.providers import HttpProvider
from omk_agent_core.providers.apis.base import Finished, Unfinished, read_signature
from omk_agent_core.providers.builder import LOCAL_ID_PREFIX
from provider_servers import (
    ANTHROPIC,
    CHAT,
    GEMINI,
    RESPONSES,
    Served,
    Server,
    ask,
    decode,
    model_for,
)

FOLDERS = {ANTHROPIC: ANTHROPIC, CHAT: "openai-chat", RESPONSES: RESPONSES, GEMINI: "gemini"}


def recordings(shared_data, api):
    folder = shared_data / "provider-streams" / FOLDERS[api]
    expected = json.loads((folder / "expected.json").read_bytes())
    assert set(expected) == {path.name for path in folder.iterdir()} - {"expected.json"}
    return [(name, (folder / name).read_bytes(), value) for name, value in expected.items()]


def chunkings(body):
    yield from ([body[at : at + size] for at in range(0, len(body), size)] for size in (1, 7))
    yield [body]
    for seed in range(3):
        cuts = sorted(random.Random(seed).choices(range(len(body)), k=50))
        yield [body[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]


def signatures(api, message):
    for block in message.content:
        if isinstance(block, Thinking):
            signature = block.thinking_signature
        else:
            signature = block.text_signature if isinstance(block, Text) else block.thought_signature
        kept = read_signature(signature)
        if api in (ANTHROPIC, GEMINI):
            yield signature
        elif isinstance(kept, dict):
            yield kept.get("encrypted_content")
        elif isinstance(kept, list):
            yield from (detail.get("signature") or detail.get("data") for detail in kept)


def check(api, message, expected):
    refused = message.failure and message.failure.kind == "refusal"
    stop = "refusal" if refused else message.stop_reason.replace("toolUse", "tool_use")
    assert stop == expected["stop_reason"]
    if problem := expected["error"]:
        failure, seconds = message.failure, problem.get("retry_after_seconds")
        assert (failure.kind, failure.retryable) == (problem["kind"], problem["retryable"])
        assert failure.retry_after_ms == (seconds and seconds * 1000)
        assert problem["message"] in message.error_message
    if expected["http_status"] != 200:
        return
    blocks, calls, usage = message.content, message.tool_calls, message.usage
    assert "".join(b.text for b in blocks if isinstance(b, Text)) == expected["text"]
    assert "".join(b.thinking for b in blocks if isinstance(b, Thinking)) == expected["thinking"]
    assert list(filter(None, signatures(api, message))) == expected["signatures"]
    assert [
        (None if call.id.startswith(LOCAL_ID_PREFIX) else call.id, call.name, call.arguments)
        for call in calls
        if not call.arguments_error
    ] == [(call["id"], call["name"], call["arguments"]) for call in expected["tool_calls"]]
    assert [(call.id, call.name) for call in calls if call.arguments_error] == [
        (call["id"], call["name"]) for call in expected.get("truncated_tool_calls", [])
    ]
    counts = ("input", "output", "cache_read", "cache_write", "reasoning")
    assert expected["usage"] == (None if usage.unknown else {n: getattr(usage, n) for n in counts})


@pytest.mark.parametrize("api", FOLDERS)
def test_every_recording_decodes_to_its_expected_value_however_it_is_cut(shared_data, api):
    for name, body, expected in recordings(shared_data, api):
        print(name)
        for chunks in chunkings(body):
            status, headers = expected["http_status"], expected.get("headers")
            outcome, builder, builder.usage = decode(api, chunks, status, headers)
            if isinstance(outcome, Finished):
                builder.finish(cut_off=outcome.cut_off)
                message = builder.take()[-1].message
            else:
                fault = outcome.malformed if isinstance(outcome, Unfinished) else outcome
                message = builder.message("error", fault.message, fault.failure)
            check(api, message, expected)


@pytest.mark.anyio
@pytest.mark.parametrize("api", FOLDERS)
async def test_every_recording_gives_its_expected_value_over_http(shared_data, api):
    provider = HttpProvider(retry=None)
    for name, body, expected in recordings(shared_data, api):
        print(name)
        served = Served(body, expected["http_status"], expected.get("headers", {}), chunk_size=999)
        with Server(served) as server:
            message = await ask(provider, model_for(api, server.url))
        if len(server.requests) > 1:
            # A rejected call is asked for again, and gets the same recording.
            expected["thinking"] *= len(server.requests)
        check(api, message, expected)
    await provider.aclose()
