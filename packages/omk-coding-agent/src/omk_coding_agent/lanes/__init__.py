"""The `subagent` tool: child agents with contexts and scopes of their own, side by side."""

from pathlib import Path
from typing import Annotated

import anyio
from msgspec import Meta

from omk_agent_core.claims import Claims, reads
from omk_agent_core.records import JsonObject, Record
from omk_agent_core.tools import Tool, ToolContext, ToolResult
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.tools.schema import arguments, string

_DESCRIPTION = (
    "Hand large, separable tasks to child agents (lanes), and get their reports. A lane sees none "
    "of this conversation, so give it all it needs. Lanes run in parallel unless their scopes "
    "overlap or one depends on another."
)


class LaneSettings(Record, frozen=True):
    enabled: bool = True
    max_parallel: Annotated[int, Meta(ge=1, le=16)] = 4


def _strings(description: str) -> JsonObject:
    return {"type": "array", "items": string(non_empty=True), "description": description}


def _parameters() -> JsonObject:
    lane = arguments(
        {"id": string(non_empty=True), "task": string(non_empty=True)},
        {
            "role": string(),
            "dependsOn": _strings("Lanes that must succeed first; it gets their reports"),
            "readScope": _strings("Paths it may read (default: all)"),
            "writeScope": _strings("Paths it may change (default: none); end folders with /"),
            "acceptance": _strings("What must hold when it is done"),
        },
    )
    return arguments(
        {"lanes": {"type": "array", "items": lane, "minItems": 1, "maxItems": 16}},
        {"spawnPlan": string("Why more than 4 lanes are needed, if they are")},
    )


def setup(omk: Extension) -> None:
    settings = omk.services.settings.section("lanes", LaneSettings)
    slots = anyio.CapacityLimiter(settings.max_parallel)  # shared by calls that run side by side

    async def execute(args: JsonObject, context: ToolContext) -> ToolResult:
        from omk_coding_agent.lanes.launcher import launch

        return await launch(omk.runtime.ports, args, context, slots, settings.max_parallel)

    def claims(args: JsonObject, cwd: Path) -> Claims:
        from omk_coding_agent.lanes.plan import plan_lanes

        return [reads("/"), *(claim for lane in plan_lanes(args) for claim in lane.claims)]

    tool = Tool(
        "subagent", _DESCRIPTION, _parameters(), execute, resource_claims=claims, timeout_ms=0
    )
    omk.register_tool(tool, active=settings.enabled and not omk.services.options.no_builtin_tools)
