import pytest

from file_desk import run_tool
from omk_coding_agent.tools.todo import todo_tool

pytestmark = pytest.mark.anyio


async def test_the_list_comes_back_as_text_and_as_details():
    items = [{"text": "Read", "status": "completed"}, {"text": "Fix\nit", "status": "in_progress"}]
    result = await run_tool(todo_tool(), {"items": items}, None)
    assert result.content[0].text == "[x] Read\n[>] Fix it\n1 of 2 left."
    assert result.details["items"][1] == {"text": "Fix it", "status": "in_progress"}
