"""The MCP client. The model gets two tools, to find a server's tool and to call it, so a request
stays small and its prefix stays the same. No server starts, and the SDK is not imported, until
one of them is used."""

import anyio

from omk_coding_agent.mcp.config import read_servers
from omk_coding_agent.mcp.server import Server
from omk_coding_agent.mcp.tools import CALL, McpTools
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.hook_events import BeforeAgentStart


def setup(omk: Extension) -> None:
    servers = {name: Server(name, config, omk) for name, config in read_servers(omk).items()}
    if not servers:
        return
    tools = McpTools(omk, servers)
    omk.register_tool(tools.search_tool())
    omk.register_tool(tools.call_tool())

    async def offer_direct_tools(server: Server) -> None:
        await server.start()
        if server.failure:
            omk.ui.notify(server.failure, "warning")
        for tool in tools.direct_tools(server):
            omk.register_tool(tool)

    # `--tools mcp__git__status` leaves no `mcp__call` to reach that tool through.
    named = () if omk.runtime.tools.allows(CALL) else omk.services.options.tools or ()
    waiting = [
        server
        for server in servers.values()
        if server.config.direct_tools or any(name.startswith(server.prefix) for name in named)
    ]

    @omk.on(BeforeAgentStart)
    async def before_first_request(_: BeforeAgentStart) -> None:
        if waiting:
            async with anyio.create_task_group() as tasks:
                for server in waiting:
                    tasks.start_soon(offer_direct_tools, server)
            waiting.clear()

    async def status(arguments: str) -> str:
        match arguments.split():
            case []:
                return "\n".join(server.status() for server in servers.values())
            case [name] | ["restart", name] if name in servers:
                if arguments != name:
                    await servers[name].stop()
                await servers[name].start()
                if servers[name].failure:
                    raise ValueError(servers[name].failure)
                await offer_direct_tools(servers[name])
                return "\n  ".join([servers[name].status(), *servers[name].tools])
        raise ValueError(f"Usage: /mcp [[restart] SERVER]. The servers are: {', '.join(servers)}.")

    omk.register_command("mcp", status, "Show the MCP servers, or start or restart one")
