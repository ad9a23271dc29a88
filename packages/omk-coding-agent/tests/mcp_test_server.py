"""An MCP server with 150 tools, built on the SDK. As a script, it serves standard input."""

import io
import json
import os
import subprocess
import sys

import anyio
from mcp import types
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError


def build():
    server = MCPServer("test", instructions="Tickets are numbered from 1.", log_level="CRITICAL")
    reads = types.ToolAnnotations(read_only_hint=True)
    waiting = []

    @server.tool()
    def close_ticket(number: int) -> str:
        """Mark a support ticket as resolved."""
        if number < 1:
            raise ToolError("No such ticket.")
        return f"Closed {number!r}."

    @server.tool(annotations=reads)
    async def meet() -> str:
        """Answers once two calls are in it."""
        waiting.append(None)
        while len(waiting) < 2:
            await anyio.sleep(0.005)
        return "met"

    @server.tool(annotations=reads)
    def peek(path: str) -> str:
        with open(path) as file:
            return file.read()

    @server.tool()
    def poke(path: str) -> None:
        with open(path, "w") as file:
            file.write("poked")

    @server.tool()
    async def hang() -> None:
        await anyio.sleep_forever()

    @server.tool(name="odd.name/" + "x" * 70, structured_output=False)
    def flood() -> str:
        return "line\n" * 50_000

    @server.tool(structured_output=False)
    def picture():
        from PIL import Image as Pillow

        Pillow.new("RGB", (4000, 10)).save(drawn := io.BytesIO(), "PNG")
        return [Image(data=drawn.getvalue(), format="png"), Image(data=b"junk", format="png")]

    @server.tool()
    def report() -> str:
        child = subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL, stdout=sys.stderr)
        facts = {"env": dict(os.environ), "cwd": os.getcwd(), "args": sys.argv[1:]}
        return json.dumps(facts | {"pids": [os.getpid(), child.pid]})

    @server.tool()
    def die() -> None:
        print("out of memory", file=sys.stderr, flush=True)
        os._exit(1)

    for number in range(141 if __name__ != "__main__" else 0):
        text = f"Fetch page {number} of the warehouse's inventory. " * 5
        server.add_tool(close_ticket, f"inventory_{number}", description=text)
    return server


if __name__ == "__main__":
    print("A banner that is not JSON.", flush=True)
    build().run()
