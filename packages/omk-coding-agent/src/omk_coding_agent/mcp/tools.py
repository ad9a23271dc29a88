"""`mcp__search` and `mcp__call`, and a server's own tools as the executor's."""

import json
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import anyio

from omk_agent_core.claims import READS_ANYTHING, Claim, Claims
from omk_agent_core.execution.toolbox import Toolbox
from omk_agent_core.messages import ToolCall
from omk_agent_core.records import JsonObject
from omk_agent_core.tools import Tool, ToolContext, ToolError, ToolResult
from omk_coding_agent.mcp.server import Server
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.tools.output import head, with_notes
from omk_coding_agent.tools.schema import arguments, count, string

SEARCH, CALL = "mcp__search", "mcp__call"
SEARCH_WAIT_SECONDS = 10
"""How long a search of all servers waits for a slow one."""
_MATCHES = 5
_SERVER_LIST_CHARS = 1500
_DESCRIPTION_CHARS = 2000


class McpTools:
    def __init__(self, omk: Extension, servers: Mapping[str, Server]) -> None:
        self._omk = omk
        self._servers = servers

    def search_tool(self) -> Tool:
        listed = "; ".join(
            f"{name} ({server.config.description[:150]})" if server.config.description else name
            for name, server in self._servers.items()
        )
        return Tool(
            SEARCH,
            f"Find tools of the user's MCP servers, with their arguments, to use with {CALL}. "
            f"Without a query, lists all their names. Servers: {listed[:_SERVER_LIST_CHARS]}",
            arguments(
                {},
                {
                    "query": string("A few keywords, or a tool's name") | {"maxLength": 400},
                    "server": string("Only this server"),
                    "limit": count(f"Most matches (default {_MATCHES})"),
                },
            ),
            self._search,
            resource_claims=lambda _args, _cwd: [Claim("session", "mcp", "read")],
        )

    def call_tool(self) -> Tool:
        def claims(args: JsonObject, _cwd: Path) -> Claims:
            server = self._server_of(args["tool"])
            return _claims(server, args["tool"]) if server else "exclusive"

        def timeout_ms(args: JsonObject) -> float | None:
            server = self._server_of(args["tool"])
            return server.config.tool_timeout_ms if server else None

        return Tool(
            CALL,
            f"Call a tool that {SEARCH} found.",
            arguments(
                {"tool": string("Its full name")},
                {"arguments": {"type": "object", "additionalProperties": True}},
            ),
            self._call,
            resource_claims=claims,
            timeout_ms=timeout_ms,
        )

    def direct_tools(self, server: Server) -> list[Tool]:
        """Those that the model is offered by their own names."""
        wanted = server.config.direct_tools
        patterns = ("*",) if wanted is True else wanted or ()
        if not self._omk.runtime.tools.allows(CALL):
            patterns = ("*",)
        return [
            self._own_tool(server, name)
            for name, tool in server.tools.items()
            if any(fnmatchcase(tool.name, pattern) for pattern in patterns)
        ]

    async def _search(self, args: JsonObject, _context: ToolContext) -> ToolResult:
        from omk_coding_agent.mcp.ranking import rank

        servers = await self._refreshed(args.get("server"))
        owners = {name: server for server in servers if server.is_running for name in server.tools}
        trouble = [server.status() for server in servers if not server.is_running]
        if trouble and not owners:
            raise ToolError("\n".join(trouble))
        query = args.get("query", "").strip()
        described = {name: owners[name].tools[name].description or "" for name in owners}
        found = rank(query, described)[: args.get("limit", _MATCHES)]
        if found:
            involved = dict.fromkeys(owners[name] for name in found)
            parts = [_signature(self._own_tool(owners[name], name)) for name in found]
            parts += [
                f"About {server.name}: {server.instructions[:_DESCRIPTION_CHARS]}"
                for server in involved
                if server.instructions
            ]
        else:
            opening = "Nothing matches. " if query else ""
            parts = ["\n".join([f"{opening}There are {len(owners)} tools:", *owners])]
        shown = head("\n\n".join([*trouble, *parts]).encode(errors="replace"))
        return ToolResult.of(with_notes(shown.text, "Cut: ask for less." if shown.cut else ""))

    async def _refreshed(self, name: str | None) -> Sequence[Server]:
        if name and name not in self._servers:
            raise ToolError(f"There is no server {name!r}. There are: {', '.join(self._servers)}.")
        servers = [self._servers[name]] if name else list(self._servers.values())
        alone = len(servers) == 1 and not servers[0].is_running
        with anyio.move_on_after(None if alone else SEARCH_WAIT_SECONDS):
            async with anyio.create_task_group() as tasks:
                for server in servers:
                    if alone or not server.failure:  # one that failed is tried again when named
                        tasks.start_soon(server.refresh)
        return servers

    async def _call(self, args: JsonObject, context: ToolContext) -> ToolResult:
        name = args["tool"]
        server = self._server_of(name)
        if server and name not in server.tools:
            await server.refresh()
            if not server.is_running:
                raise ToolError(server.status())
        if not server or name not in server.tools:
            raise ToolError(f"There is no MCP tool named {name!r}. Find its name with {SEARCH}.")
        tool, given = self._own_tool(server, name), args.get("arguments", {})
        try:
            _, given = Toolbox([tool]).prepare(ToolCall(context.tool_call_id, name, given))
        except ToolError as error:
            if not error.__cause__:  # else the schema is at fault, and the server will judge
                shown = head(f"{error}\n\n{_signature(tool)}".encode(errors="replace"))
                raise ToolError(shown.text) from None
        return await tool.execute(given, context)

    def _server_of(self, name: str) -> Server | None:
        matching = [server for server in self._servers.values() if name.startswith(server.prefix)]
        return max(matching, key=lambda s: (name in s.tools, len(s.prefix)), default=None)

    def _own_tool(self, server: Server, name: str) -> Tool:
        listed = server.tools[name]

        async def execute(args: JsonObject, _context: ToolContext) -> ToolResult:
            from omk_coding_agent.mcp.results import to_result

            result = await server.call(listed.name, args)
            return await anyio.to_thread.run_sync(to_result, result, self._omk.services)

        return Tool(
            name,
            (listed.description or listed.title or listed.name)[:_DESCRIPTION_CHARS].strip(),
            {"properties": {}} | listed.input_schema,
            execute,
            resource_claims=lambda _args, _cwd: _claims(server, name),
            timeout_ms=server.config.tool_timeout_ms,
        )


def _claims(server: Server, name: str) -> Claims:
    """Nobody knows which files a server touches, so even a reader waits for every writer."""
    hints = server.tools[name].annotations if name in server.tools else None
    return [READS_ANYTHING] if hints and hints.read_only_hint else "exclusive"


def _signature(tool: Tool) -> str:
    schema = {key: value for key, value in tool.parameters.items() if key != "$schema"}
    written = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
    return f"{tool.name}\n{tool.description}\nArguments: {written}"
