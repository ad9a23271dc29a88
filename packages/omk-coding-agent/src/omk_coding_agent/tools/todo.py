"""The `update_todo` tool. The list lives in the transcript, so it follows resumes and branches."""

from omk_agent_core.claims import Claim
from omk_agent_core.records import JsonObject
from omk_agent_core.tools import Tool, ToolContext, ToolResult
from omk_coding_agent.tools.schema import arguments, string

_MARKS = {"pending": "[ ]", "in_progress": "[>]", "completed": "[x]", "cancelled": "[-]"}


def todo_tool() -> Tool:
    text = string(non_empty=True) | {"maxLength": 400}
    item = arguments({"text": text, "status": {"type": "string", "enum": list(_MARKS)}})
    return Tool(
        "update_todo",
        "Show the user your plan for a task of several steps, and keep it current as you work. "
        "Send the whole list each time.",
        arguments({"items": {"type": "array", "items": item, "maxItems": 100}}),
        _update,
        resource_claims=lambda _args, _cwd: [Claim("session", "todo", "write")],
    )


async def _update(args: JsonObject, _context: ToolContext) -> ToolResult:
    items = [{"text": " ".join(i["text"].split()), "status": i["status"]} for i in args["items"]]
    lines = [f"{_MARKS[item['status']]} {item['text']}" for item in items]
    left = sum(item["status"] in ("pending", "in_progress") for item in items)
    return ToolResult.of("\n".join([*lines, f"{left} of {len(items)} left."]), {"items": items})
