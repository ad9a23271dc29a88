"""How calls reach a server. The caller supplies the transport; the client opens nothing."""

import json
from collections.abc import Mapping
from typing import Protocol, runtime_checkable

from pydantic import JsonValue

from omk_adaptorch_wpl.errors import TOOL_FAILED, UNKNOWN_TOOL, ToolError
from omk_protocol import JsonObject


class Transport(Protocol):
    async def call_tool(self, name: str, arguments: JsonObject) -> JsonObject:
        """The MCP result, `{content, isError}`. A JSON-RPC error is raised as `ToolError`."""


@runtime_checkable
class ListsTools(Protocol):
    """A transport with this method spares the client calls that the server would refuse."""

    async def list_tools(self) -> Mapping[str, JsonObject]:
        """Each tool's input schema, by name."""


_FIXTURE_PARTS = {
    "adaptorch_get_run": "run",
    "adaptorch_get_artifacts": "artifacts",
    "adaptorch_get_traces": "traces",
}


class FixtureTransport:
    """Serves `{run_id: {run, artifacts, traces}}` from memory, and refuses anything else.

    A fixture without `traces` behaves as the server's default profile, which hides them.
    """

    def __init__(self, fixtures: Mapping[str, Mapping[str, JsonValue]]) -> None:
        self._fixtures = fixtures

    async def call_tool(self, name: str, arguments: JsonObject) -> JsonObject:
        part, run_id = _FIXTURE_PARTS.get(name), str(arguments.get("run_id"))
        if part is None:
            raise ToolError(UNKNOWN_TOOL, f"fixtures do not serve {name}")
        if run_id not in self._fixtures:
            raise ToolError(TOOL_FAILED, f"there is no fixture for run {run_id!r}")
        if part not in self._fixtures[run_id]:
            raise ToolError(UNKNOWN_TOOL, f"the fixture for run {run_id!r} has no {part}")
        body = self._fixtures[run_id][part]
        # A fixture may hold the whole reply, or just its artifacts or traces.
        if not isinstance(body, dict) or (part == "artifacts" and part not in body):
            body = {part: body}
        text = json.dumps({"run_id": run_id, **body})
        return {"content": [{"type": "text", "text": text}], "isError": False}
