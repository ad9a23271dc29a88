import base64
import io
import json
import logging
import re
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import PIL.Image
import pytest
import uvicorn

import mcp_test_server
from extension_kit import Listener, put, results
from omk_agent_core.providers import call
from omk_agent_core.records import to_wire
from omk_coding_agent.mcp import tools as mcp_tools
from omk_coding_agent.mcp.ranking import rank
from omk_coding_agent.settings.places import Places
from omk_coding_agent.settings.trust import ProjectTrust
from omk_rig import calls

pytestmark = pytest.mark.anyio
KEY = "k3y-of-the-test-server"


@pytest.fixture(scope="module")
def url():
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    app = mcp_test_server.build().streamable_http_app()
    root.handlers, root.level = handlers, level  # the SDK's server configures logging

    async def guarded(scope, receive, send):
        if scope["type"] == "http" and (b"x-key", KEY.encode()) not in scope["headers"]:
            await send({"type": "http.response.start", "status": 401})
            await send({"type": "http.response.body"})
        else:
            await app(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server.should_exit = True
        thread.join()


@pytest.fixture
def desk(rig, url, monkeypatch):
    monkeypatch.setenv("DESK", KEY)
    config = {"type": "http", "url": url, "headers": {"X-Key": "${DESK}"}}
    rig.settings(mcpServers={"desk": config})
    return config


def use(tool, **arguments):
    return call("mcp__call", tool=f"mcp__desk__{tool}", arguments=arguments)


async def outcomes(rig, *turns, **options):
    async with rig.open([*turns, "ok"], **options) as omk:
        assert (await omk.prompt("Go")).outcome == "completed"
        return results(omk)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    if Path("/proc/self").exists():
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
        except OSError:
            return True
    return subprocess.run(["ps", "-p", str(pid)], capture_output=True).returncode != 0


async def test_one_of_150_tools_is_found_and_called_and_the_request_stays_small(rig, desk):
    turns = [call("mcp__search", query="resolve tickets"), use("close_ticket", number="7")]
    found, closed, everything = await outcomes(rig, *turns, call("mcp__search"))
    assert found.text.startswith("mcp__desk__close_ticket\nMark a support ticket as resolved.")
    assert '"required":["number"]' in found.text
    assert "About desk: Tickets are numbered from 1." in found.text
    assert closed.text == "Closed 7."
    assert everything.text.startswith("There are 150 tools:")

    first, *later = rig.model.requests
    assert all((r.tools, r.system_prompt) == (first.tools, first.system_prompt) for r in later)
    rig.settings(mcpServers={})
    await outcomes(rig)
    [plain] = rig.model.requests
    added = [to_wire(tool) for tool in first.tools if tool not in plain.tools]
    assert first.system_prompt == plain.system_prompt
    assert 0 < len(json.dumps(added)) < 1000


async def test_mistakes_and_a_hanging_call_come_back_as_errors_and_the_server_stays_usable(
    rig, desk
):
    rig.settings(mcpServers={"desk": desk | {"toolTimeoutMs": 1000}})
    turns = [use("nothing"), use("close_ticket"), use("close_ticket", number=0), use("hang")]
    *failed, last = await outcomes(rig, *turns, use("close_ticket", number=1))
    causes = ("Find its name", 'Arguments: {"', "No such ticket", "timed out")
    for cause, result in zip(causes, failed, strict=True):
        assert result.is_error
        assert cause in result.text
    assert last.text == "Closed 1."


async def test_readers_run_together_after_earlier_writers_and_other_tools_run_alone(rig, desk):
    path = str(rig.project / "a")
    turn = [use("meet"), use("meet"), call("write", path="a", content="written")]
    turn += [use("peek", path=path), use("poke", path=path), call("read", path="a")]
    _, *done = await outcomes(rig, call("mcp__search", query="meet"), turn)
    assert [done[index].text for index in (0, 1, 3)] == ["met", "met", "written"]
    assert "poked" in done[5].text


async def test_results_are_bounded_and_images_fit(rig, desk):
    def flood(request):
        name = request.messages[-1].text.partition("\n")[0]
        assert re.fullmatch(r"[\w-]{64}", name)
        return [call("mcp__call", tool=name), use("picture")]

    async with rig.open([call("mcp__search", query="odd name"), flood, "ok"]) as omk:
        await omk.prompt("Go")
        _, flooded, picture = results(omk)
        assert len(flooded.text) < 11_000
        assert Path(flooded.details["fullOutputPath"]).read_text() == "line\n" * 50_000
    text, image = picture.content
    assert PIL.Image.open(io.BytesIO(base64.b64decode(image.data))).width == 2000
    assert "damaged" in text.text
    [blocked] = await outcomes(rig, use("picture"), settings={"images": {"blockImages": True}})
    assert len(blocked.content) == 1


async def test_tools_can_be_offered_directly_and_tool_flags_apply(rig, desk):
    def offered():
        return [tool.name for tool in rig.model.requests[0].tools if "mcp" in tool.name]

    name = "mcp__desk__close_ticket"
    [done] = await outcomes(rig, call(name, number=2), tools=[name])
    assert (done.text, offered()) == ("Closed 2.", [name])
    [refused] = await outcomes(rig, use("close_ticket", number=2), exclude_tools=["*_ticket"])
    assert "There is no MCP tool" in refused.text
    await outcomes(rig, settings={"mcpServers": {"desk": {"directTools": ["close_*"]}}})
    assert offered() == ["mcp__search", "mcp__call", name]


async def test_servers_that_cannot_start_say_why_and_do_not_hide_the_others(rig, desk):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        servers = {
            "desk": desk,
            "refused": {"url": f"http://127.0.0.1:{closed.getsockname()[1]}/mcp"},
            "keyless": {"url": desk["url"]},
            "absent": {"command": "no-such-program"},
            "unset": {"command": "true", "env": {"A": "$NOT_SET"}},
            "noisy": {"command": "sh", "args": ["-c", "echo bad $$K >&2"], "env": {"K": "key"}},
            "off": {"command": "true", "disabled": True},
            "typo": {"command": ["true"]},
            "old": {"type": "sse", "url": desk["url"]},
        }
        rig.settings(mcpServers=servers)
        ui = Listener()
        async with rig.open([call("mcp__search", query="ticket"), "ok"], ui=ui) as omk:
            await omk.prompt("/mcp")
            await omk.prompt("Go")
            await omk.prompt("/mcp")
            await omk.prompt("/mcp restart desk")
            assert "Usage" in (await omk.prompt("/mcp off")).error
            assert "not found" in (await omk.prompt("/mcp absent")).error
            assert "mcp__desk__close_ticket" in results(omk)[0].text
    typo, old, before, after, restarted = ui.notices
    assert "mcpServers.typo" in typo
    assert "SSE" in old
    assert before.count("not started") == 6
    causes = ("desk: running, 150", "refused failed", "401", "not found", "NOT_SET", "bad key")
    assert [cause for cause in causes if cause not in after] == []
    assert "\n  mcp__desk__peek\n" in restarted


async def test_a_server_that_never_answers_holds_nothing_up_and_is_killed(rig, desk, monkeypatch):
    monkeypatch.setattr("mcp.client.stdio.PROCESS_TERMINATION_TIMEOUT", 0.05)
    monkeypatch.setattr("mcp.client.stdio.FORCE_KILL_TIMEOUT", 0.05)
    mute = {"command": "sh", "args": ["-c", "echo $$$$ >>pids; exec sleep 600"], "cwd": "."}
    rig.settings(mcpServers={"mute": mute | {"startupTimeoutMs": 300}})
    [failed] = await outcomes(rig, call("mcp__search"))
    assert "no answer in 0.3 s" in failed.text

    monkeypatch.setattr(mcp_tools, "SEARCH_WAIT_SECONDS", 0.3)
    rig.settings(mcpServers={"mute": mute, "desk": desk})
    _, found = await outcomes(rig, use("close_ticket", number=1), call("mcp__search"))
    assert "mute: starting" in found.text
    assert "There are 150 tools" in found.text
    wait_until(lambda: all(map(is_gone, (rig.project / "pids").read_text().split())))


async def test_a_process_gets_only_listed_secrets_restarts_and_leaves_nothing(
    rig, monkeypatch, capfd
):
    for name in ("OPENAI_API_KEY", "DATABASE_URL", "HTTPS_PROXY", "GIVEN"):
        monkeypatch.setenv(name, f"http://me:{name}@host")
    env = {"A_TOKEN": "$GIVEN", "B": "${UNSET:-default}", "C": "!echo ran", "D": 5}
    args = [mcp_test_server.__file__, ".", "${workspaceFolder}/a", "!glob", "${env:HOME}"]
    rig.settings(mcpServers={"desk": {"command": sys.executable, "args": args, "env": env}})
    first, died, second = await outcomes(rig, use("report"), use("die"), use("report"))
    facts = json.loads(first.text)
    assert not {"OPENAI_API_KEY", "DATABASE_URL", "HTTPS_PROXY", "GIVEN"} & facts["env"].keys()
    assert [facts["env"][name] for name in env] == ["http://me:GIVEN@host", "default", "ran", "5"]
    assert facts["args"] == [str(rig.project), f"{rig.project}/a", "!glob", str(rig.home)]
    assert facts["cwd"] == str(rig.agent_dir / "mcp")
    assert "out of memory" in died.text
    assert "may or may not" in died.text
    wait_until(lambda: all(map(is_gone, facts["pids"] + json.loads(second.text)["pids"])))
    assert capfd.readouterr().err == ""


async def test_a_projects_server_runs_only_as_the_user_trusted_it(rig):
    script = put(rig.project / "serve.sh", "touch ran")
    settings = {"mcpServers": {"desk": {"command": "sh", "args": ["serve.sh"]}}}
    put(rig.project / ".omk/settings.json", json.dumps(settings))
    [untrusted] = await outcomes(rig, call("mcp__search"))
    assert "no tool named" in untrusted.text
    ProjectTrust(Places.find(rig.project, rig.agent_dir)).record(True)
    edit = call("edit", path="serve.sh", oldText="ran", newText="edited")
    _, changed = await outcomes(rig, edit, call("mcp__search"))
    assert "have changed" in changed.text
    put(script, "touch ran")
    await outcomes(rig, call("mcp__search"))
    assert sorted(path.name for path in rig.project.iterdir()) == [".omk", "ran", "serve.sh"]


def test_an_unused_server_costs_no_import_and_a_killed_omk_takes_its_servers_along(rig):
    pids = rig.project / "pids"
    script = "trap '' TERM; sleep 600 & echo $$$$ $$! >pids.new; mv pids.new pids; wait"
    rig.settings(mcpServers={"desk": {"command": "sh", "args": ["-c", script], "cwd": "."}})
    rig.serve([{"text": "hi"}, calls(("mcp__search", {}))])
    done = rig.run("-p", "Hi", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(re.findall(r"\| +(\S+)$", done.stderr, re.MULTILINE))
    assert (done.stdout, "anyio" in imported, pids.exists()) == ("hi\n", True, False)
    assert not {"mcp", "pydantic", "yaml"} & imported

    process = rig.start("-p", "Go", env={"TMPDIR": str(rig.home)})
    wait_until(pids.exists)
    process.kill()
    wait_until(lambda: all(map(is_gone, pids.read_text().split())))


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("create issues", "mcp__hub__createIssue"),
        ("list_issues", "mcp__hub__list_issues"),
        ("the pull request", "mcp__hub__merge"),
        ("天气", "mcp__cn__tq"),
    ],
)
def test_the_best_match_comes_first(query, best):
    described = {
        "mcp__hub__list_issues": "List the issues of the repository.",
        "mcp__hub__list_issues_comments": "List the comments of the issues.",
        "mcp__hub__createIssue": "Open the new one.",
        "mcp__hub__merge": "Merge a pull request.",
        "mcp__cn__tq": "查询城市天气预报",
    }
    assert rank(query, described)[0] == best
    assert rank("zebra", described) == []
