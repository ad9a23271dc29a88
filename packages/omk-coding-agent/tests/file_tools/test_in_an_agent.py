import pytest

from omk_agent_core.agent import Agent
from omk_agent_core.messages import ToolResultMessage
from omk_agent_core.providers.scripted import ScriptedProvider, call

pytestmark = pytest.mark.anyio


async def results_of(desk, *calls):
    provider = ScriptedProvider([calls, "Done."])
    tools = list(desk.tools.values())
    agent = Agent(model=provider.model, provider=provider, tools=tools, cwd=desk.root)
    await agent.prompt("Go.")
    return [message for message in agent.messages if isinstance(message, ToolResultMessage)]


async def test_edits_to_one_file_under_three_spellings_land_in_order(desk):
    file = desk.put("f.txt", "0")
    (desk.root / "link").symlink_to("f.txt")
    spellings = enumerate(["f.txt", "./f.txt", "link"] * 3)
    edits = [call("edit", path=path, oldText=str(n), newText=str(n + 1)) for n, path in spellings]
    results = await results_of(desk, *edits)
    assert [result.is_error for result in results] == [False] * 9
    assert file.read_text() == "9"


async def test_reads_and_searches_see_the_writes_before_them_and_no_later_ones(desk):
    results = await results_of(
        desk,
        call("write", path="src/a", content="hit"),
        call("grep", pattern="hit", path="src"),
        call("write", path=".gitignore", content="a\n"),
        call("find", pattern="*", path="src"),
        call("read", path="src/a", limit="1"),
        call("write", path="src/b", content=""),
        call("ls", path="src"),
    )
    assert [result.text for result in results if result.tool_name != "write"] == [
        "src/a:1: hit",
        "Nothing matches * below src.",
        "hit",
        "a\nb",
    ]
