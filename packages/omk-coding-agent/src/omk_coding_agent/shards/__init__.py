"""`autoShard`: the model's test commands run as parallel, resumable shards."""

from msgspec.structs import replace

from omk_agent_core.records import JsonObject
from omk_agent_core.tools import ToolContext, ToolResult
from omk_coding_agent.runner.extension import Extension


def setup(omk: Extension) -> None:
    bash = omk.runtime.tools.registered.get("bash")
    if not (omk.services.settings.section("autoShard", bool) and bash):
        return

    async def execute(args: JsonObject, context: ToolContext) -> ToolResult:
        from omk_coding_agent.shards.automatic import run_sharded

        return await run_sharded(omk, bash, args, context) or await bash.execute(args, context)

    omk.runtime.tools.add(replace(bash, execute=execute), active=bash in omk.runtime.tools.active)
