"""Transports over the official MCP SDK. This module needs the package's `mcp` extra."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from typing import Literal

from omk_adaptorch_wpl.errors import AdaptOrchError, ToolError
from omk_protocol import JsonObject

try:
    from mcp import Client, MCPError, StdioServerParameters
    from mcp.client.oauth import BearerAuth
except ModuleNotFoundError as error:
    error.add_note("To connect over MCP, install omk-adaptorch-wpl with its [mcp] extra.")
    raise

# Longer than the 120 s for which the server holds a blocking `run` by default.
TIMEOUT_SECONDS = 300.0
_MAX_TOOL_PAGES = 100


class McpTransport:
    """A transport over an SDK client that is already connected."""

    def __init__(self, client: Client) -> None:
        self._client = client

    async def call_tool(self, name: str, arguments: JsonObject) -> JsonObject:
        with _as_tool_error(name):
            result = await self._client.call_tool(name, arguments)
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)

    async def list_tools(self) -> Mapping[str, JsonObject]:
        schemas: dict[str, JsonObject] = {}
        cursor = None
        for _ in range(_MAX_TOOL_PAGES):
            with _as_tool_error("tools/list"):
                page = await self._client.list_tools(cursor=cursor)
            schemas |= {tool.name: tool.input_schema for tool in page.tools}
            if not (cursor := page.next_cursor):
                return schemas
        raise AdaptOrchError(f"the server's list of tools runs past {_MAX_TOOL_PAGES} pages")


def connect_stdio(
    *,
    base_url: str,
    token: str,
    profile: Literal["remote", "full"] = "remote",
    command: Sequence[str] = ("adaptorch-mcp",),
    timeout_seconds: float = TIMEOUT_SECONDS,
) -> AbstractAsyncContextManager[McpTransport]:
    """Start the server as a child process, which lasts as long as the `async with` block."""
    server = StdioServerParameters(
        command=command[0],
        args=[*command[1:], "--transport", "stdio", "--base-url", base_url],
        env={"ADAPTORCH_CONTROL_PLANE_TOKEN": token, "ADAPTORCH_MCP_EXPOSURE_PROFILE": profile},
    )
    return _connect(Client(server, mode="legacy", read_timeout_seconds=timeout_seconds))


def connect_http(
    url: str, *, token: str, timeout_seconds: float = TIMEOUT_SECONDS
) -> AbstractAsyncContextManager[McpTransport]:
    """Connect to a server's `/mcp` address. Plain `http://` is for loopback only."""
    client = Client(
        url,
        mode="legacy",
        auth=BearerAuth(token),
        read_timeout_seconds=timeout_seconds,
        keep_open_on_network_error=True,
    )
    return _connect(client)


@asynccontextmanager
async def _connect(client: Client) -> AsyncIterator[McpTransport]:
    connected = False
    try:
        async with client:
            connected = True
            yield McpTransport(client)
    except Exception as error:
        # The SDK's task groups wrap whatever passes through them, the caller's own errors too.
        cause = error
        while isinstance(cause, ExceptionGroup) and len(cause.exceptions) == 1:
            cause = cause.exceptions[0]
        if not connected:
            raise AdaptOrchError(f"could not connect to the AdaptOrch server: {cause}") from cause
        raise cause from cause.__cause__


@contextmanager
def _as_tool_error(call: str) -> Iterator[None]:
    try:
        yield
    except MCPError as error:
        raise ToolError(error.code, f"{call} failed: {error.message}") from error
