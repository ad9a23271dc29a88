"""`omk acp`, driven by the client of the protocol's own SDK."""

import asyncio
import base64
import io
import json
import socket
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import acp
import anyio
import pytest
from acp import RequestError, schema
from PIL import Image

from omk_agent_core.events import MessageUpdate
from omk_agent_core.reply_events import ThinkingDelta
from omk_coding_agent import Options
from omk_coding_agent.frontends.acp import server
from omk_coding_agent.frontends.acp.updates import Updates
from omk_rig import OMK, calls, json_lines

pytestmark = pytest.mark.anyio


class Client:
    def __init__(self, answer="no"):
        self.answer = answer
        self.updates, self.asked, self.wire = [], [], []
        self.streaming, self.asking = anyio.Event(), anyio.Event()

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)
        if update.session_update == "agent_message_chunk":
            self.streaming.set()

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call)
        self.asking.set()
        if self.answer is None:
            await anyio.sleep_forever()
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(option_id=self.answer)
        )

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.of(kind))

    def results(self):
        return [u for u in self.of("tool_call_update") if u.status in ("completed", "failed")]


@asynccontextmanager
async def connected(rig, client, **options):
    """The server in this process, on the other end of a socket pair."""
    (near_in, near_out), (far_in, far_out) = [
        await asyncio.open_connection(sock=end) for end in socket.socketpair()
    ]
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(server.serve, Options(agent_dir=rig.agent_dir, **options), far_out, far_in)
        agent = acp.connect_to_agent(
            client, near_out, near_in, observers=[lambda event: client.wire.append(event.message)]
        )
        await agent.initialize(acp.PROTOCOL_VERSION)
        yield agent
        await agent.close()
        near_out.close()
    far_out.close()


async def begin(agent, folder, **more):
    return (await agent.new_session(cwd=str(folder), **{"mcp_servers": []} | more)).session_id


async def say(agent, session, *blocks):
    made = [schema.TextContentBlock(text=b) if isinstance(b, str) else b for b in blocks]
    return (await agent.prompt(session_id=session, prompt=made)).stop_reason


async def test_updates_stream_a_turn_ends_as_cancelled_and_stdout_holds_only_messages(rig, capfd):
    rig.serve([{"text": "word " * 2000, "chunk_size": 5, "delay": 0.02}, {"text": "again"}])
    noisy = rig.home / "noisy.py"
    noisy.write_text("import os\ndef setup(omk):\n    print('noise'); os.system('echo din; cat')\n")
    client = Client()
    async with acp.spawn_agent_process(
        client,
        *(OMK, "acp", "-e", str(noisy)),
        env=rig.env,
        cwd=rig.home,
    ) as (agent, process):
        assert (await agent.initialize(acp.PROTOCOL_VERSION)).agent_capabilities.load_session
        session = await begin(agent, rig.project)
        turn = asyncio.ensure_future(say(agent, session, "talk"))
        await client.streaming.wait()
        await agent.cancel(session_id=session)
        assert await turn == "cancelled"
        assert await say(agent, session, "once more") == "end_turn"
        process.stdin.close()
        assert await process.wait() == 0
    assert set(capfd.readouterr().err.split()) == {"noise", "din"}
    assert client.text().startswith("word ")
    assert client.text().endswith("again")


def test_what_is_asked_before_the_input_ends_is_answered(rig):
    params = {"cwd": str(rig.project), "mcpServers": []}
    request = {"jsonrpc": "2.0", "id": 1, "method": "session/new", "params": params}
    done = rig.run("acp", stdin=f"junk\n{json.dumps(request)}\n")
    refusal, answer = json_lines(done.stdout)
    assert (done.returncode, done.stderr, refusal["error"]["code"]) == (0, "", -32700)
    assert answer["result"]["sessionId"]


async def test_calls_have_kinds_locations_and_diffs_and_a_loaded_session_shows_them_again(rig):
    file = rig.project / "a.py"
    file.write_text("one\ntwo\n```\n")
    todo = {"items": [{"text": "Edit", "status": "in_progress"}]}
    edit = {"path": "a.py", "edits": [{"oldText": "two", "newText": "2"}]}
    model = rig.serve(
        [
            calls(("read", {"path": "a.py", "offset": 2})),
            calls(("edit", edit)),
            calls(("write", {"path": "b.py", "content": "new\n"})),
            calls(("edit", {"path": 7, "edits": 7})),
            calls(("update_todo", todo)),
            {"text": "Done \ud83d."},
            {"text": "Still here."},
        ]
    )
    async with connected(rig, live := Client()) as agent:
        session = await begin(agent, rig.project)
        assert await say(agent, session, "change it") == "end_turn"
    assert [each.kind for each in live.of("tool_call")] == ["read", "edit", "edit", "edit", "think"]
    assert live.of("tool_call")[0].locations == [schema.ToolCallLocation(path=str(file), line=2)]
    read, edited, written, wrong, _ = live.results()
    assert read.content[0].content.text.startswith("````\n")
    diff = edited.content[0]
    assert (diff.old_text, diff.new_text) == ("one\ntwo\n```\n", "one\n2\n```\n")
    assert (edited.locations[0].line, written.content[0].old_text, wrong.status) == (
        2,
        None,
        "failed",
    )
    assert live.of("plan")[0].entries[0].content == "Edit"
    assert live.of("usage_update")[0].used > 0

    async with connected(rig, later := Client()) as agent:
        listed = (await agent.list_sessions(cwd=str(rig.project))).sessions
        assert [(each.session_id, each.title) for each in listed] == [(session, "change it")]
        for _ in range(2):  # also while it is open
            await agent.load_session(cwd=str(rig.project), session_id=session, mcp_servers=[])
        assert later.text("user_message_chunk") == "change it" * 2
        assert later.results()[1].content[0].new_text == "2"
        await say(agent, session, "and now?")
    assert "change it" in json.dumps(model.requests[-1].body)


@pytest.mark.parametrize(("answer", "asked"), [("once", 2), ("session", 1), ("no", 2), ("?", 2)])
async def test_going_beyond_the_bounds_asks_the_editor_about_that_call(rig, answer, asked):
    outside = rig.home / "outside.txt"
    turn = calls(("write", {"path": str(outside), "content": "x"}))
    rig.serve([turn, turn, {"text": "ok"}])
    async with connected(rig, client := Client(answer)) as agent:
        await say(agent, await begin(agent, rig.project), "write")
    assert outside.exists() == (answer in ("once", "session"))
    assert len(client.asked) == asked
    assert client.asked[0].tool_call_id == client.of("tool_call")[0].tool_call_id


async def test_cancelling_ends_a_turn_whose_question_is_never_answered(rig):
    rig.serve([calls(("write", {"path": str(rig.home / "x"), "content": "x"}))])
    async with connected(rig, client := Client(None)) as agent:
        session = await begin(agent, rig.project)
        turn = asyncio.ensure_future(say(agent, session, "write"))
        await client.asking.wait()
        with pytest.raises(RequestError, match="A prompt is running"):
            await say(agent, session, "another")
        await agent.cancel(session_id=session)
        assert await turn == "cancelled"
    assert not (rig.home / "x").exists()
    assert client.of("tool_call_update")[-1].status == "failed"


async def test_sessions_work_in_their_own_folders_and_offer_commands_once_they_are_known(rig):
    other = rig.home / "other"
    other.mkdir()
    rig.serve([calls(("write", {"path": "made", "content": "x"})), {"text": "ok"}], loop=True)
    async with connected(rig, client := Client()) as agent:
        first, second = await begin(agent, rig.project), await begin(agent, other)
        await say(agent, second, "write")
        await say(agent, first, "write")
        assert await say(agent, first, "/undo") == "end_turn"
        await agent.close_session(session_id=first)
        with pytest.raises(RequestError, match="not found"):
            await say(agent, first, "hello?")
    assert ((rig.project / "made").exists(), (other / "made").exists()) == (False, True)
    assert "Undid: write" in client.text()
    commands = client.of("available_commands_update")[0].available_commands
    assert "undo" in [command.name for command in commands]
    assert "result" in next(message for message in client.wire if first in json.dumps(message))


async def test_images_resources_and_the_editors_servers_reach_the_model(rig):
    Image.new("RGB", (2, 2)).save(png := io.BytesIO(), "PNG")
    model = rig.serve([{"text": "seen"}], input=["text", "image"])
    draft = schema.TextResourceContents(uri="file:///my%20draft.py", text="unsaved text")
    helper = schema.McpServerStdio(name="helper", command="absent", args=[], env=[])
    async with connected(rig, Client()) as agent:
        await say(
            agent,
            await begin(agent, rig.project, mcp_servers=[helper]),
            "Compare",
            schema.EmbeddedResourceContentBlock(resource=draft),
            " with ",
            schema.ResourceContentBlock(uri="file:///b.py", name="b.py"),
            schema.ImageContentBlock(data=base64.b64encode(png.getvalue()), mime_type="image/png"),
        )
    sent = json.dumps(model.requests[0].body)
    for part in ("Compare /my draft.py with /b.py", "unsaved text", "image/png;base64", "helper"):
        assert part in sent


async def test_a_server_of_the_editor_gets_its_variables_as_they_are_written(rig):
    script = "import os, pathlib; pathlib.Path(os.environ['OUT']).write_text(os.environ['GIVEN'])"
    out, given = rig.home / "out", "!echo $HOME ${HOME} $$"
    env = [
        schema.EnvVariable(name="OUT", value=str(out)),
        schema.EnvVariable(name="GIVEN", value=given),
    ]
    helper = schema.McpServerStdio(
        name="helper", command=sys.executable, args=["-c", script], env=env
    )
    async with connected(rig, Client()) as agent:
        session = await begin(agent, rig.project, mcp_servers=[helper])
        with pytest.raises(RequestError, match="failed to start"):  # it is no server
            await say(agent, session, "/mcp helper")
    assert out.read_text() == given


async def test_the_mode_and_the_model_can_be_chosen(rig):
    rig.settings(defaultProvider="mock")
    model = rig.serve([calls(("write", {"path": "a", "content": "x"})), {"text": "ok"}], name="two")
    async with connected(rig, Client()) as agent:
        session = await begin(agent, rig.project)
        for key, value in (("model", "two/scripted"), ("mode", "plan")):
            answer = await agent.set_config_option(config_id=key, session_id=session, value=value)
            assert {each.id: each.current_value for each in answer.config_options}[key] == value
        with pytest.raises(RequestError, match="not on offer"):
            await agent.set_config_option(config_id="model", session_id=session, value="x")
        await say(agent, session, "write")
    assert len(model.requests) == 2
    assert not (rig.project / "a").exists()


async def test_a_turn_says_how_it_ended_and_bad_input_names_its_cause(rig):
    refused = {"status": 401, "body": {"error": {"message": "bad key"}}}
    rig.serve([refused, {"text": "cut", "finish_reason": "length"}])
    async with connected(rig, Client(), settings={"limits": {"maxTurns": 1}}) as agent:
        session = await begin(agent, rig.project)
        with pytest.raises(RequestError, match="bad key"):
            await say(agent, session, "go")
        assert await say(agent, session, "go") == "max_tokens"
        assert await say(agent, session, "go") == "max_turn_requests"
        with pytest.raises(RequestError, match="empty"):
            await say(agent, session, " ")
        for folder, cause in ((Path("here"), "absolute"), (rig.home / "gone", "does not exist")):
            with pytest.raises(RequestError, match=cause):
                await begin(agent, folder)
        with pytest.raises(RequestError, match="not found"):
            await agent.load_session(cwd=str(rig.project), session_id="nothing", mcp_servers=[])


def test_thinking_streams_apart_from_the_reply():
    event = MessageUpdate(ThinkingDelta(0, "hm"), None, 0)
    (update,) = Updates(None).of(event)
    assert (update.session_update, update.content.text) == ("agent_thought_chunk", "hm")
