"""One server's life: started when first needed, and again after it has ended."""

import hashlib
import re
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import anyio

from omk_agent_core import untimed
from omk_agent_core.records import JsonObject
from omk_agent_core.tools import ToolError
from omk_coding_agent.mcp.config import ServerConfig
from omk_coding_agent.runner.extension import Extension

if TYPE_CHECKING:
    from mcp import Client, types

MAX_TOOLS = 5000
_MAX_PAGES = 500
_MAX_NAME = 64
"""The longest tool name that every provider accepts."""
_STDERR_BYTES = 1500


class Server:
    def __init__(self, name: str, config: ServerConfig, omk: Extension) -> None:
        self.name = name
        self.config = config
        self.prefix = f"mcp__{_safe(name, 28)}__"
        self.tools: dict[str, types.Tool] = {}
        """By the name that the model uses."""
        self.instructions = ""
        self.failure: str | None = None
        """Why it is not running, if it was meant to be."""
        self._omk = omk
        self._client: Client | None = None
        self._life: _Life | None = None
        self._stderr = b""

    @property
    def is_running(self) -> bool:
        return self._client is not None

    def status(self) -> str:
        if self.is_running:
            return f"{self.name}: running, {len(self.tools)} tools"
        idle = "starting" if self._life else "not started; it starts when first needed"
        return self.failure or f"{self.name}: {idle}"

    async def start(self) -> None:
        """Return when it runs or has a `failure`. Cancelling this leaves the start under way."""
        with untimed():  # a start has its own limit
            if self._life and self._life.scope.cancel_called:
                await self._life.ended.wait()
            if self._life is None:
                self._life, self.failure, self._stderr = _Life(), None, b""
                self._omk.runtime.spawn(partial(self._live, self._life))
            await self._life.settled.wait()

    async def stop(self) -> None:
        if life := self._life:
            self._client = None
            life.scope.cancel()
            await life.ended.wait()

    async def refresh(self) -> None:
        """Start it, or ask again for its tools: they may have changed."""
        if client := self._client:
            try:
                await self._list_tools(client)
                return
            except Exception as error:
                self._fail(client, error)
        await self.start()

    async def call(self, tool: str, arguments: JsonObject) -> "types.CallToolResult":
        """A call is never repeated: one that lost its connection may have had its effect."""
        await self.start()
        if not (client := self._client):
            raise ToolError(self.status())
        from mcp import ConnectionClosedError, MCPError, SessionNotFoundError

        try:
            return await client.call_tool(tool, arguments)
        except (ConnectionClosedError, SessionNotFoundError) as error:
            self._fail(client, error)
            raise ToolError(
                f"{self.status()}\nThe call may or may not have had its effect. "
                "The next call starts the server again."
            ) from None
        except (MCPError, ValueError, RuntimeError) as error:
            raise ToolError(self._explained("answered with an error", error)) from None

    async def _live(self, life: "_Life") -> None:
        """The SDK's connection has to be opened and closed in one task."""
        seconds = self.config.startup_timeout_ms / 1000
        try:
            with life.scope:
                # The SDK takes most of a second to import, and other calls are running.
                await anyio.to_thread.run_sync(import_module, f"{__package__}.transports")
                from omk_coding_agent.mcp.transports import connect

                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._give_up_after, seconds, life)
                    services = self._omk.services
                    async with connect(self.name, self.config, services, self._hear) as client:
                        await self._list_tools(client)
                        self._client, self.instructions = client, client.instructions or ""
                        life.settled.set()
                        await anyio.sleep_forever()
        except Exception as error:
            what = "lost its connection" if life.settled.is_set() else "failed to start"
            self.failure = self.failure or self._explained(what, error)
        finally:
            self._client = self._life = None
            life.settled.set()
            life.ended.set()

    async def _give_up_after(self, seconds: float, life: "_Life") -> None:
        with anyio.move_on_after(seconds):
            await life.settled.wait()
            return
        self.failure = self._explained("failed to start", f"no answer in {seconds:g} s")
        life.scope.cancel()
        life.settled.set()  # nobody has to wait while it is being killed

    async def _list_tools(self, client: "Client") -> None:
        tools: dict[str, types.Tool] = {}
        cursor = None
        for _ in range(_MAX_PAGES if client.server_capabilities.tools else 0):
            page = await client.list_tools(cursor=cursor)
            room = _MAX_NAME - len(self.prefix)
            tools |= {self.prefix + _safe(tool.name, room): tool for tool in page.tools}
            if len(tools) > MAX_TOOLS:
                raise ValueError(f"it has over {MAX_TOOLS} tools")
            if page.next_cursor in (None, "", cursor):
                break
            cursor = page.next_cursor
        allows = self._omk.runtime.tools.allows
        self.tools = {name: tool for name, tool in tools.items() if allows(name)}

    def _fail(self, client: "Client", error: Exception) -> None:
        if client is self._client and self._life:
            self._client = None
            self.failure = self._explained("lost its connection", error)
            self._life.scope.cancel()

    def _hear(self, stderr: bytes) -> None:
        self._stderr = (self._stderr + stderr)[-_STDERR_BYTES:]

    def _explained(self, what: str, cause: object) -> str:
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        why = (str(cause) or type(cause).__name__)[:2000].rstrip(".")
        said = "" if self._client else self._stderr.decode(errors="replace").strip()
        message = f"The MCP server {self.name} {what}: {why}."
        return self._omk.services.redactor.text(f"{message} It said:\n{said}" if said else message)


class _Life:
    def __init__(self) -> None:
        self.scope = anyio.CancelScope()
        self.settled = anyio.Event()
        """It runs, or it will not."""
        self.ended = anyio.Event()


def _safe(name: str, limit: int) -> str:
    """A name that providers accept. One that had to change stays distinct by a digest."""
    if len(name) <= limit and re.fullmatch(r"[A-Za-z0-9_-]+", name):
        return name
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[: limit - 7]}_{digest}"
