"""The `recall_result` tool, by which the model follows a pointer."""

from collections.abc import Callable, Sequence

from omk_agent_core.claims import Claim
from omk_agent_core.messages import Message, Text, ToolResultMessage
from omk_agent_core.records import JsonObject
from omk_agent_core.tools import Tool, ToolContext, ToolError, ToolResult
from omk_coding_agent.context.results import URI_PREFIX, uri
from omk_coding_agent.tools.schema import arguments, count, string

NAME = "recall_result"


def recall_tool(transcript: Callable[[], Sequence[Message]]) -> Tool:
    async def recall(args: JsonObject, _context: ToolContext) -> ToolResult:
        wanted = URI_PREFIX + args["uri"].removeprefix(URI_PREFIX)
        for message in transcript():
            if isinstance(message, ToolResultMessage) and uri(message) == wanted:
                return _part(message, args.get("offset"), args.get("limit"))
        raise ToolError(f"No result {args['uri']} is in the context. Make its call again.")

    return Tool(
        NAME,
        f'An older tool result that ends in <pointer uri="{URI_PREFIX}..." /> was shortened to '
        "save room. This returns it as it was then, without running anything again.",
        arguments(
            {"uri": string("The pointer's uri.", non_empty=True)},
            {"offset": count("The first line, from 1."), "limit": count("How many lines.")},
        ),
        recall,
        resource_claims=lambda _args, _cwd: [Claim("session", "results", "read")],
        side_effect_free=True,
    )


def _part(result: ToolResultMessage, offset: int | None, limit: int | None) -> ToolResult:
    if offset is None and limit is None:
        return ToolResult(result.content)
    lines = result.text.split("\n")
    if (start := int(offset or 1) - 1) >= len(lines):
        raise ToolError(f"That result has only {len(lines)} lines.")
    return ToolResult((Text("\n".join(lines[start:][: int(limit or len(lines))])),))
