import asyncio
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import anyio
import pytest

from omk_agent_core import (
    Agent,
    AgentBusyError,
    Image,
    Model,
    RunFailedError,
    Text,
    TranscriptIntegrityError,
    UserMessage,
    tool,
)
from omk_agent_core.providers import Fail, call
from scripted_agent import ScriptedAgent, fake, hang, until
from scripted_model import ScriptedModel

pytestmark = pytest.mark.anyio


async def test_text_and_images_make_one_message():
    image = Image("aGk=", "image/png")
    agent = ScriptedAgent(["ok"])
    await agent.prompt("What is this?", image, UserMessage("separate"))
    assert [m.content for m in agent.messages[:2]] == [(Text("What is this?"), image), "separate"]
    with pytest.raises(TypeError, match="not a list"):
        await agent.prompt(["a", "b"])


async def test_the_agent_is_busy_until_its_last_listener_returns():
    agent, refused = ScriptedAgent(["ok"]), []

    async def meddle():
        for action in (lambda: agent.prompt("x"), agent.continue_, agent.reset):
            with pytest.raises(AgentBusyError):
                await action()
            refused.append(agent.is_streaming)

    agent.on("agent_end", meddle)
    await agent.prompt("go")
    assert (refused, agent.is_streaming) == ([True] * 3, False)


async def test_continue_takes_queued_input_and_never_invents_any():
    agent = ScriptedAgent(["a", "b", "c", "d"])
    with pytest.raises(ValueError, match="empty"):
        await agent.continue_()
    agent.append(UserMessage("go"))
    assert (await agent.continue_()).text == "a"
    with pytest.raises(ValueError, match="has answered"):
        await agent.continue_()
    agent.follow_up("later")
    agent.steer("one")
    agent.steer("two")
    result = await agent.continue_()
    assert [message.text for message in result.messages] == ["one", "b", "two", "c", "later", "d"]


async def test_continue_refuses_a_reply_whose_calls_are_open():
    agent = ScriptedAgent([call("t"), "done"], fake("t"))
    await agent.prompt("go")
    agent.messages = agent.messages[:2]
    with pytest.raises(TranscriptIntegrityError):
        await agent.continue_()


async def test_reset_empties_the_transcript_and_the_queues():
    agent = ScriptedAgent([Fail(), "ok"])
    await agent.prompt("go")
    agent.steer("a")
    agent.follow_up("b")
    agent.reset()
    assert agent.error_message is None
    assert len((await agent.prompt("again")).messages) == 2
    assert [message.text for message in agent.requests[1].messages] == ["again"]


def test_two_tools_with_one_name_are_refused():
    with pytest.raises(ValueError, match="Two tools are named 't'"):
        ScriptedAgent([], fake("t"), fake("t"))


@pytest.mark.parametrize("native", [True, False])
async def test_cancelling_a_prompt_aborts_the_run_before_it_returns(native):
    agent = ScriptedAgent([[call("t"), call("t")]], fake("t", hang))
    if native:
        task = asyncio.create_task(agent.prompt("go"))
        await until(lambda: agent.pending_tool_calls)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    else:
        with anyio.CancelScope() as scope:
            agent.on("tool_execution_start", scope.cancel)
            await agent.prompt("go")
        assert scope.cancelled_caught
    assert (agent.is_streaming, agent.dispositions) == (False, ["aborted"] * 2)


async def test_stream_yields_every_event_and_raises_after_a_failed_run():
    agent = ScriptedAgent(["Hello there, this is long enough.", Fail("no key", "auth")])
    events = [event async for event in agent.stream("go")]
    assert events == agent.events
    assert "".join(event.text_delta for event in events) == "Hello there, this is long enough."
    with pytest.raises(RunFailedError, match="no key"):
        async for _ in agent.stream("again"):
            pass


async def test_leaving_a_stream_aborts_its_run_and_the_agent_can_be_used_at_once():
    agent = ScriptedAgent([call("t"), "second"], fake("t", hang))
    async for event in agent.stream("go"):
        if event.type == "tool_execution_start":
            break
    assert (await agent.prompt("again")).text == "second"
    assert agent.dispositions == ["aborted"]


def test_the_synchronous_call_can_be_repeated_and_aborted_from_a_thread():
    release = threading.Event()

    def stop():
        agent.abort()
        release.wait()

    agent = ScriptedAgent(["one", call("stop"), "three"], stop)
    assert agent.prompt_sync("go").text == "one"
    assert agent.prompt_sync("go").outcome == "aborted"
    assert agent.unsettled
    release.set()
    assert agent.prompt_sync("go").text == "three"


async def test_the_synchronous_call_works_where_a_loop_is_running_as_in_a_notebook():
    assert ScriptedAgent(["fine"]).prompt_sync("go").text == "fine"


def test_a_synchronous_call_that_would_deadlock_is_refused():
    @tool
    async def nested():
        return ScriptedAgent(["inner"]).prompt_sync("go").text

    agent = ScriptedAgent([call("nested"), "done"], nested)
    agent.prompt_sync("go")
    assert "await prompt()" in agent.results[0].text


def test_one_agent_serves_several_event_loops_over_http():
    with ScriptedModel([{"text": "a"}, {"text": "b"}, {"text": "c"}]) as server:
        agent = Agent(Model("m", "local", "openai-completions", server.url))
        assert asyncio.run(agent.prompt("go")).text == "a"
        assert agent.prompt_sync("go").text == "b"
        assert asyncio.run(agent.prompt("go")).text == "c"


def test_the_readmes_streaming_agent_works_in_under_fifteen_lines(tmp_path):
    readme = (Path(__file__).parent.parent / "README.md").read_text()
    example = readme.partition("```python notest\n")[2].partition("```")[0]
    assert len(example.splitlines()) < 15
    (tmp_path / "notes").write_text("the contents")
    script = [
        {"tool_calls": [{"name": "read_file", "arguments": {"path": "notes"}}]},
        {"text": "Hi"},
    ]
    with ScriptedModel(script) as server:
        model = f"Model('m', 'local', 'openai-completions', {server.url!r})"
        code, changed = re.subn(r'"anthropic/.*?"', model, example)
        assert changed == 1
        command = [sys.executable, "-c", f"from omk_agent_core import Model\n{code}"]
        assert subprocess.check_output(command, cwd=tmp_path, text=True) == "Hi"
    assert server.requests[1].body["messages"][-1]["content"] == "the contents"


def test_ctrl_c_during_the_synchronous_call_closes_the_open_calls():
    script = """
import asyncio, signal
from omk_agent_core import Agent, Tool
from omk_agent_core.providers import ScriptedProvider, call
signal.signal(signal.SIGINT, signal.default_int_handler)
async def wait(args, context):
    await asyncio.sleep(0.05)
    print("running", flush=True)
    await asyncio.sleep(60)
provider = ScriptedProvider([call("wait")])
agent = Agent(provider.model, provider=provider, tools=[Tool("wait", "", {}, wait)])
try:
    agent.prompt_sync("go")
except KeyboardInterrupt:
    print(agent.messages[-1].text)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as run:
        assert run.stdout.readline() == "running\n"
        run.send_signal(signal.SIGINT)
        assert "interrupted" in run.stdout.read()


def test_nothing_heavy_is_imported_before_it_is_needed():
    script = """
import sys, omk_agent_core
assert not {"msgspec", "anyio", "asyncio"} & set(sys.modules)
for name in omk_agent_core.__all__:
    getattr(omk_agent_core, name)
assert not {"pydantic", "jsonschema_rs", "httpx2", "genai_prices"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
