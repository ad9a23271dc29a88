import math

import anyio
import pytest

from omk_agent_core.messages import Text, Thinking, ToolCall, Usage, UserMessage
from omk_agent_core.providers import Fail, Pause, Reply, ScriptedProvider, call
from provider_servers import ask

pytestmark = pytest.mark.anyio


async def test_turns_are_played_in_order_and_requests_are_kept():
    own = ToolCall("mine", "ls", {})
    provider = ScriptedProvider(
        [
            [Thinking("Hm", "signed"), "One ", Pause(0), "text", call("read", name="a"), own],
            lambda request: request.messages[-1].text.upper(),
        ]
    )
    messages = [UserMessage("first")]
    first = await ask(provider, provider.model, messages)
    messages.append(UserMessage("echo"))
    read = ToolCall("call_0_2", "read", {"name": "a"})
    assert first.content == (Thinking("Hm", "signed"), Text("One text"), read, own)
    assert (await ask(provider, provider.model, messages)).text == "ECHO"
    assert [len(request.messages) for request in provider.requests] == [1, 2]
    assert "no turn 3" in (await ask(provider, provider.model)).error_message


async def test_failures_cut_offs_and_silence_can_be_scripted():
    cut_off = Reply([call("write", '{"pa')], Usage(output=9), cut_off=True)
    provider = ScriptedProvider([["Half", Fail("busy")], cut_off, Pause(math.inf)])
    failed = await ask(provider, provider.model)
    assert (failed.text, failed.stop_reason, failed.failure.retryable) == ("Half", "error", True)
    short = await ask(provider, provider.model)
    assert (short.stop_reason, short.usage.output) == ("length", 9)
    assert "cut off" in short.tool_calls[0].arguments_error
    with anyio.move_on_after(0.01) as scope:
        await ask(provider, provider.model)
    assert scope.cancelled_caught
