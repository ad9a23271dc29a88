"""The bash and jobs tools. What the sandbox could alter runs on every backend, and on none."""

import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import anyio
import pytest

from omk_agent_core.records import to_wire
from omk_agent_core.tools import ToolError
from omk_coding_agent.tools.output import MAX_BYTES
from omk_coding_agent.tools.shell import capture
from shell_rig import LINUX_BACKENDS, Sleeper, until

pytestmark = pytest.mark.anyio
everywhere = pytest.mark.parametrize("backend", [None, *LINUX_BACKENDS])


@everywhere
async def test_output_is_merged_in_order_and_a_failure_still_carries_it(rig):
    assert await rig.ok("echo a; echo b >&2; echo c > /dev/stdout") == "a\nb\nc\n"
    assert await rig.ok("pwd; echo $OMK_CODING_AGENT") == f"{rig.workspace}\ntrue\n"
    assert await rig.ok("yes | head -1") == "y\n"
    assert await rig.ok("echo a > /dev/null") == "(no output)"
    assert await rig.fails("echo so far; exit 3") == "so far\n\n[Command exited with code 3.]"
    assert "code 137" in await rig.fails("kill -9 $$")


@everywhere
async def test_a_background_job_neither_holds_up_the_call_nor_dies_with_it(rig):
    sleeper = Sleeper()
    assert (await rig.ok(f"{sleeper} & echo up")).startswith("up\n")
    assert "job 2" in await rig.ok("while :; do echo tick; sleep 0.01; done & echo up")
    await anyio.sleep(0.1)
    assert "tick" in await rig.jobs("output", id=2)
    assert sleeper.count() == 1
    assert (await rig.jobs("list")).count("running") == 2
    assert "Job 1: ended with code 143" in await rig.jobs("stop", id=1)
    assert sleeper.count() == 0


@everywhere
async def test_nothing_waits_for_a_person(rig, monkeypatch):
    for name in ("PAGER", "GIT_PAGER", "EDITOR", "GIT_EDITOR"):
        monkeypatch.setenv(name, "sleep 300")
    rig.make_repository()
    assert await rig.ok("cat") == "(no output)"
    assert "first" in await rig.ok("git --paginate log")
    assert "empty commit message" in await rig.fails("git commit --allow-empty")
    assert "/dev/tty" in await rig.fails("read line < /dev/tty")


@everywhere
async def test_a_timeout_ends_even_children_that_ignore_sigterm_or_detach(rig, monkeypatch):
    monkeypatch.setattr("omk_coding_agent.tools.shell.executor._TIMEOUT_GRACE", 0.05)
    sleeper = Sleeper()
    command = f"trap '' TERM; echo so far; (setsid {sleeper} &); {sleeper} | {sleeper}"
    message = await rig.fails(command, timeout=0.5)
    assert message.startswith("so far\n")
    assert "timed out after 0.5 seconds" in message
    assert sleeper.count() == 0


@everywhere
async def test_a_cancelled_call_has_reported_its_output_and_leaves_no_process(rig):
    sleeper = Sleeper()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(rig.ok, f"trap '' TERM; echo so far; {sleeper} | {sleeper}")
        await until(lambda: rig.updates and sleeper.count() == 2)
        tasks.cancel_scope.cancel()
    assert sleeper.count() == 0
    assert rig.updates[-1].content[0].text == "so far\n"


async def test_endless_output_does_not_outrun_the_timeout(rig, monkeypatch):
    monkeypatch.setattr(capture, "MAX_SAVED_BYTES", 1 << 20)
    message = await rig.fails("yes", timeout=0.3)
    assert "timed out" in message
    assert "The first 1." in message


async def test_the_schema_states_the_default_timeout_and_an_argument_extends_it(rig):
    rig.open(default_timeout=0.1)
    assert "default: 0.1" in rig.tool("bash").parameters["properties"]["timeout"]["description"]
    assert "timed out after 0.1" in await rig.fails("sleep 30")
    assert await rig.ok("sleep 0.2; echo done", timeout=30) == "done\n"


async def test_a_flood_of_output_keeps_memory_bounded_and_its_end_in_view(rig):
    await rig.ok("true")
    tracemalloc.start()
    result = await rig.call(
        "bash", command="head -c 50000000 /dev/zero | tr '\\0' x; echo; echo end"
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    saved = Path(result.details["fullOutputPath"])
    assert peak < 5_000_000
    assert result.content[0].text == (
        f"end\n\n[Showing lines 2-2 of 2; 47.7 MB were cut. Full output: {saved}]"
    )
    assert saved.stat().st_size == 50_000_005
    saved.unlink()


async def test_many_short_lines_are_cut_by_count_and_saved_whole(rig):
    result = await rig.call("bash", command="seq 3000")
    assert result.content[0].text.startswith("1001\n")
    assert "lines 1001-3000 of 3000" in result.content[0].text
    assert Path(result.details["fullOutputPath"]).read_text().count("\n") == 3000


@pytest.mark.parametrize("padding", range(4))
async def test_invalid_bytes_and_an_emoji_on_the_cut_give_valid_unicode(rig, padding):
    (rig.workspace / "line").write_bytes("😀".encode() * 20_000 + b"\xff" + b"." * padding)
    text = await rig.ok("cat line")
    shown, note = text.split("\n\n")
    assert set(shown) - {"."} == {"😀", "\ufffd"}
    assert shown.count("\ufffd") == 1
    assert len(shown.encode()) <= MAX_BYTES
    assert "of line 1" in note
    assert json.loads(json.dumps(text, ensure_ascii=False).encode()) == text


async def test_output_that_cannot_be_saved_is_still_shown(rig):
    assert "could not be saved" in await rig.ok(f"rmdir {rig.temp}; seq 3000")


@pytest.mark.parametrize(
    ("command", "cause"),
    [("echo \0", "NUL"), ("echo \ud800", "Unicode"), (": " + "x" * 200_000, "Write it to a file")],
    ids=["nul", "surrogate", "huge"],
)
async def test_a_command_that_no_shell_takes_is_refused_with_the_cause(rig, command, cause):
    assert cause in await rig.fails(command)


async def test_the_shell_and_a_prefix_can_be_set(rig):
    rig.open(shell_path="/bin/sh", command_prefix="greeting=hi")
    assert await rig.ok("echo $0 $greeting") == "/bin/sh hi\n"
    rig.open(shell_path="/no/such/shell")
    assert "shellPath" in await rig.fails("true")


async def test_the_users_own_command_gives_the_rpc_reply_and_can_be_stopped(rig):
    assert to_wire(await rig.shell.run("echo hi; exit 2")) == {
        "output": "hi\n",
        "exitCode": 2,
        "cancelled": False,
        "truncated": False,
    }
    stop = anyio.Event()
    result = await rig.shell.run("echo hi; sleep 300", on_output=lambda _: stop.set(), stop=stop)
    assert to_wire(result) == {"output": "hi\n", "cancelled": True, "truncated": False}


async def test_a_jobs_output_is_given_once_and_outlasts_the_job(rig):
    await rig.ok("(until [ -e go ]; do sleep 0.01; done; echo late; exit 4) &")
    (rig.workspace / "go").touch()
    while "running" in await rig.jobs("list"):
        await anyio.sleep(0.01)
    assert await rig.jobs("output", id=1) == "late\n\n[Job 1: ended with code 4.]"
    assert (await rig.jobs("output", id=1)).startswith("(no new output)")
    with pytest.raises(ToolError, match="no job 7"):
        await rig.jobs("stop", id=7)


async def test_a_job_that_floods_is_not_blocked_and_its_backlog_is_bounded(rig):
    await rig.ok("(until [ -e go ]; do sleep 0.01; done; seq 1000000; touch done) &")
    (rig.workspace / "go").touch()
    await until((rig.workspace / "done").exists)
    output = await rig.jobs("output", id=1)
    assert "1000000\n" in output
    assert "dropped unread" in output


@everywhere
async def test_closing_the_shell_ends_every_job(rig):
    sleeper = Sleeper()
    await rig.ok(f"trap '' TERM; {sleeper} & (setsid {sleeper} &) > /dev/null 2>&1")
    await until(lambda: sleeper.count() == 2)
    await rig.shell.aclose()
    assert sleeper.count() == 0


@everywhere
async def test_a_command_that_kills_its_keeper_leaves_nothing_unwatched(rig, backend):
    sleeper = Sleeper()
    keeper = "$(cut -d' ' -f4 /proc/$PPID/stat)" if backend == "bubblewrap" else "$PPID"
    assert "was killed" in await rig.fails(f"{sleeper} & kill -9 {keeper}; wait")
    assert sleeper.count() == 0
    assert await rig.ok("echo again") == "again\n"


_OMK = """
import sys, anyio
from pathlib import Path
from omk_coding_agent.bounds import Bounds
from omk_coding_agent.permissions import Permissions
from omk_coding_agent.tools.shell import Shell

backend, agent_dir, temp, *commands = sys.argv[1:]
bounds = Bounds(Path.cwd(), Path(agent_dir), Path(temp), Permissions(["unsandboxed"]))
shell = Shell(bounds, state_dir=Path(agent_dir, "sandbox"), backend=backend)
assert len(shell.tools()) == 2
assert not {"tree_sitter", "ctypes", "omk_coding_agent.sandbox.session"} & sys.modules.keys()

async def main():
    for command in commands:
        await shell.run(command)

anyio.run(main)
"""


@pytest.mark.parametrize("backend", ["none", *LINUX_BACKENDS])
async def test_sigkill_to_omk_ends_every_process_and_leaves_the_repository_clean(rig, backend):
    rig.make_repository()
    rig.open()
    sleeper = Sleeper()
    tamper = "true" if backend == "none" else "echo /elsewhere > .git/commondir"
    commands = [f"setsid {sleeper} &", f"trap '' TERM; {tamper}; {sleeper}"]
    arguments = [sys.executable, "-c", _OMK, backend, rig.agent_dir, rig.temp, *commands]
    with subprocess.Popen(arguments, cwd=rig.workspace, start_new_session=True) as omk:
        await until(lambda: sleeper.count() == 2 or omk.poll() is not None)
        assert omk.poll() is None
        os.killpg(omk.pid, 9)
    await until(lambda: sleeper.count() == 0)
    await until(lambda: not (rig.workspace / ".git/commondir").exists())
    await until(lambda: sorted(os.listdir(rig.workspace)) == [".git", "a.txt"])
