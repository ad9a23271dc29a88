"""One typed method for each tool of the AdaptOrch MCP server."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar

import anyio
from pydantic import JsonValue, ValidationError

from omk_adaptorch_wpl.errors import BAD_ARGUMENTS, TOOL_FAILED, UNKNOWN_TOOL, ReplyError, ToolError
from omk_adaptorch_wpl.replies import (
    Artifact,
    Artifacts,
    Capabilities,
    PlanCatalog,
    Reply,
    Route,
    Run,
    RunPage,
    ServerMetrics,
    spans_in,
)
from omk_adaptorch_wpl.transport import ListsTools, Transport
from omk_protocol import JsonObject

MAX_SUBTASKS = 50

R = TypeVar("R", bound=Reply)


class AdaptOrchClient:
    """Sends calls through `transport`, and checks each reply.

    With `allowed_tools`, a call to any other tool is refused before it is sent.
    """

    def __init__(self, transport: Transport, *, allowed_tools: Collection[str] | None = None):
        self._transport = transport
        self._allowed_tools = allowed_tools
        self._tools: Mapping[str, JsonObject] | None = None
        self._discovery = anyio.Lock()

    async def tools(self) -> Mapping[str, JsonObject] | None:
        """Each tool's input schema, fetched once; `None` if the transport cannot list them."""
        async with self._discovery:
            if self._tools is None and isinstance(self._transport, ListsTools):
                self._tools = await self._transport.list_tools()
        return self._tools

    async def run(
        self, *, prompt: str | None = None, payload: JsonObject | None = None, **options: JsonValue
    ) -> Run:
        """Submit work. `options` are the tool's other arguments, such as `wait_for_terminal`."""
        if (prompt is None) == (payload is None):
            raise ValueError("give either a prompt or a payload")
        if payload is not None and isinstance(subtasks := payload.get("subtasks"), list):
            _check_count(subtasks)
        work: JsonObject = {"prompt": prompt} if payload is None else {"payload": payload}
        return await self._ask(Run, "adaptorch_run", work | options)

    async def get_run(self, run_id: str) -> Run:
        return await self._ask(Run, "adaptorch_get_run", {"run_id": run_id})

    async def get_artifacts(self, run_id: str) -> tuple[Artifact, ...]:
        return (await self._ask(Artifacts, "adaptorch_get_artifacts", {"run_id": run_id})).artifacts

    async def get_traces(self, run_id: str) -> tuple[JsonObject, ...] | None:
        """The run's spans, or `None` where the server hides them, as its default profile does."""
        try:
            return tuple(spans_in(await self._call("adaptorch_get_traces", {"run_id": run_id})))
        except ToolError as error:
            if error.code == UNKNOWN_TOOL:
                return None
            raise

    async def list_runs(self, **paging: JsonValue) -> RunPage:
        return await self._ask(RunPage, "adaptorch_list_runs", paging)

    async def cancel_run(self, run_id: str) -> Run:
        return await self._ask(Run, "adaptorch_cancel_run", {"run_id": run_id})

    async def server_metrics(self) -> ServerMetrics:
        return await self._ask(ServerMetrics, "adaptorch_server_metrics", {})

    async def capabilities(self) -> Capabilities:
        return await self._ask(Capabilities, "adaptorch_capabilities", {})

    async def plan_catalog(self) -> PlanCatalog:
        return await self._ask(PlanCatalog, "adaptorch_plan_catalog", {})

    async def route_topology(
        self, subtasks: Sequence[JsonObject], dependencies: JsonValue = None
    ) -> Route:
        """Ask how the service would arrange `subtasks`. Only the `full` profile has this tool."""
        _check_count(subtasks)
        arguments: JsonObject = {"subtasks": list(subtasks)}
        if dependencies is not None:
            arguments["dependencies"] = dependencies
        return await self._ask(Route, "adaptorch_route_topology", arguments)

    async def _ask(self, reply_type: type[R], tool: str, arguments: JsonObject) -> R:
        try:
            return reply_type.model_validate(await self._call(tool, arguments))
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"]))
            raise ReplyError(f"{tool} gave a bad reply: {where}: {problem['msg']}") from None

    async def _call(self, tool: str, arguments: JsonObject) -> JsonObject:
        if self._allowed_tools is not None and tool not in self._allowed_tools:
            raise ToolError(UNKNOWN_TOOL, f"this client may not call {tool}")
        if (tools := await self.tools()) is not None:
            _check_offered(tools, tool, arguments)
        body = _unwrap(tool, await self._transport.call_tool(tool, arguments))
        asked = arguments.get("run_id")
        if asked is not None and body.get("run_id", asked) != asked:
            raise ReplyError(
                f"{tool} was asked about {asked!r} and answered for {body['run_id']!r}"
            )
        return body


def _check_count(subtasks: Sequence[JsonValue]) -> None:
    if not 1 <= len(subtasks) <= MAX_SUBTASKS:
        raise ValueError(f"a submission has 1 to {MAX_SUBTASKS} subtasks, not {len(subtasks)}")


def _check_offered(tools: Mapping[str, JsonObject], tool: str, arguments: JsonObject) -> None:
    if tool not in tools:
        raise ToolError(UNKNOWN_TOOL, f"the server's tool profile does not offer {tool}")
    known = tools[tool].get("properties")
    if not isinstance(known, dict) or tools[tool].get("additionalProperties") is not False:
        return
    for name in arguments:
        if name not in known:
            raise ToolError(BAD_ARGUMENTS, f"{tool} does not take {name}, only: {', '.join(known)}")


def _unwrap(tool: str, result: JsonValue) -> JsonObject:
    """The JSON object inside an MCP result."""
    if not isinstance(result, dict) or not isinstance(content := result.get("content"), list):
        raise ReplyError(f"{tool} gave something other than an MCP result")
    blocks = [block for block in content if isinstance(block, dict) and block.get("type") == "text"]
    text = str(blocks[0].get("text")) if blocks else ""
    if result.get("isError"):
        raise ToolError(TOOL_FAILED, f"{tool} failed: {text[:500]}")
    try:
        body = json.loads(text) if blocks else result.get("structuredContent")
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise ReplyError(f"{tool} gave no JSON object")
    return body
