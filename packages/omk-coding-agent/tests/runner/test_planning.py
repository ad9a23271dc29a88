"""Plan mode, which no front end has a part in."""

import pytest

from omk_agent_core import Tool, ToolResult
from omk_agent_core.claims import Claim
from omk_agent_core.providers import call
from omk_coding_agent.runner.navigation import new_session

pytestmark = pytest.mark.anyio


def failures(rig):
    return {end.tool_name: end.is_error for end in rig.emitted("tool_execution_end")}


async def test_no_tool_can_write_until_the_mode_ends(rig):
    (rig.project / "a").write_text("old")
    ran = []

    async def execute(args, context):
        ran.append(context.tool_call_id)
        return ToolResult.of("done")

    def extension(omk):
        schema, database = {"type": "object"}, [Claim("global", "db", "write")]
        omk.register_tool(Tool("undeclared", "", schema, execute))
        omk.register_tool(Tool("store", "", schema, execute, resource_claims=lambda *_: database))

    write = call("write", path="b", content="new")
    writers = [write, call("edit", path="a", oldText="old", newText="new")]
    writers += [call("bash", command="echo new > a", readOnly=False), call("undeclared")]
    allowed = [call("read", path="a"), call("update_todo", items=[])]
    replies = [[*writers, call("store"), *allowed], "A plan.", [write], "Done."]
    async with rig.open(replies, extensions=[extension]) as omk:
        assert (await omk.prompt("/plan change a")).text == "A plan."
        assert [name for name, failed in failures(rig).items() if not failed] in (
            ["read", "update_todo"],
            ["update_todo", "read"],
        )
        assert ([file.read_text() for file in rig.project.iterdir()], ran) == (["old"], [])
        await omk.prompt("/plan")
        await omk.prompt("do it")
    assert (rig.project / "b").read_text() == "new"


async def test_a_command_runs_read_only_but_never_outside_the_sandbox(rig):
    replies = [
        [call("bash", command="sh -c 'echo seen'")],
        [call("bash", command="touch a", unsandboxed=True)],
        "ok",
    ]
    allow = {"permissions": {"allow": ["unsandboxed"]}}
    async with rig.open(replies, settings=allow, plan=True) as omk:
        if omk.services.shell.describe().backend in ("landlock", "none"):
            pytest.skip("no sandbox here can hold a command to reading")
        await omk.prompt("look")
    looked, widened = (end.to_message().text for end in rig.emitted("tool_execution_end"))
    assert (looked.strip(), "Plan mode is on" in widened) == ("seen", True)
    assert not (rig.project / "a").exists()


async def test_a_new_session_does_not_end_plan_mode(rig):
    async with rig.open([], plan=True) as omk:
        await new_session(omk)
        assert omk.plan_mode


async def test_a_resumed_session_is_still_in_plan_mode(rig):
    async with rig.open(["A plan."]) as omk:
        await omk.prompt("/plan think")
    async with rig.open([[call("write", path="a", content="")], "ok"], continue_latest=True) as omk:
        await omk.prompt("go")
    assert failures(rig) == {"write": True}
