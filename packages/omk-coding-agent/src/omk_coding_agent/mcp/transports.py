"""Connecting the SDK's client to a process or a URL."""

import logging
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio
import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client import Transport
from mcp.client.streamable_http import streamable_http_client
from mcp.types import Implementation

from omk_coding_agent import __version__
from omk_coding_agent.mcp.config import ServerConfig, interpolate
from omk_coding_agent.redactor import secret_values
from omk_coding_agent.runner.services import Services
from omk_coding_agent.settings.files import ConfigError
from omk_coding_agent.settings.trust import ProjectTrust
from omk_coding_agent.storage import make_private_dir

MAX_EVENT_BYTES = 64 * 2**20

_INHERITED = (
    "LANG LC_ALL LC_CTYPE TZ TMPDIR SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS "
    "XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME HTTP_PROXY HTTPS_PROXY NO_PROXY "
    "http_proxy https_proxy no_proxy"
).split()
"""Besides the SDK's own list: HOME, LOGNAME, PATH, SHELL, TERM and USER."""

# The SDK leaves a server's children alive, and the server too if omk is killed. So a watcher in the
# server's process group waits on a pipe that only omk holds open, and then kills the group.
# Opening it for writing first keeps the open from blocking if omk is already gone.
_WATCHED = """exec 4<>"$1" 3<"$1" 4>&-; shift
( (read -r _ <&3; kill -s KILL 0) </dev/null >/dev/null 2>&1 & )
exec "$@" 3<&-"""

# Failures reach the user as results and in /mcp. Python would print the SDK's tracebacks as well.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


@asynccontextmanager
async def connect(
    name: str, config: ServerConfig, services: Services, on_stderr: Callable[[bytes], None]
) -> AsyncIterator[Client]:
    async with AsyncExitStack() as stack:
        if config.url:
            transport = await _http(config.url, config, services, stack)
        else:
            transport = await _stdio(name, config, services, on_stderr, stack)
        client = Client(
            transport,
            client_info=Implementation(name="omk", version=__version__),
            validate_tool_results=False,  # the call has had its effect; the model should see it
            cache=None,
        )
        yield await stack.enter_async_context(client)


async def _http(
    url: str, config: ServerConfig, services: Services, stack: AsyncExitStack
) -> Transport:
    cwd = services.places.cwd
    headers = {k: await interpolate(v, cwd, may_run=True) for k, v in config.headers.items()}
    for name, value in headers.items():
        if value != config.headers[name] or name.lower() == "authorization":
            services.redactor.add(value.rpartition(" ")[2])

    async def refuse_unauthorized(response: httpx2.Response) -> None:
        # The SDK would report these two as it does any other status.
        if response.status_code in (401, 403) and response.request.method == "POST":
            raise ConfigError(f"HTTP {response.status_code}; check the key in its headers.")

    http = httpx2.AsyncClient(
        headers=headers,
        timeout=httpx2.Timeout(30, read=None),
        event_hooks={"response": [refuse_unauthorized]},
    )
    return streamable_http_client(
        await interpolate(url, cwd),
        http_client=await stack.enter_async_context(http),
        max_sse_event_size=MAX_EVENT_BYTES,
    )


async def _stdio(
    name: str,
    config: ServerConfig,
    services: Services,
    on_stderr: Callable[[bytes], None],
    stack: AsyncExitStack,
) -> Transport:
    places = services.places
    # A server starts late and outside the sandbox, and the model may have edited its code by then.
    if config.pinned and ProjectTrust(places).state() != "trusted":
        raise ConfigError("its files have changed since the user trusted them; see omk trust.")
    listed = {k: await interpolate(v, places.cwd, may_run=True) for k, v in config.env.items()}
    for secret in secret_values(listed):
        services.redactor.add(secret)
    # A proxy's URL may hold a password.
    inherited = {k: os.environ[k] for k in _INHERITED if "@" not in os.environ.get(k, "@")}

    if config.cwd:
        cwd = base = places.cwd / os.path.expanduser(await interpolate(config.cwd, places.cwd))
    else:
        # In a cloned repository, `python -m` and `npx` would run that repository's code.
        cwd, base = make_private_dir(places.agent_dir / "mcp"), places.cwd
    words = [
        _anchored(await interpolate(word, places.cwd), base)
        for word in (config.command or "", *config.args)
    ]

    lifeline = Path(stack.enter_context(TemporaryDirectory(prefix="omk-mcp-")), "lifeline")
    os.mkfifo(lifeline)
    stack.callback(os.close, os.open(lifeline, os.O_RDWR))
    heard, written = os.pipe()
    stack.callback(os.close, heard)
    stderr = stack.enter_context(os.fdopen(written, "w"))
    tasks = await stack.enter_async_context(anyio.create_task_group())
    tasks.start_soon(_relay, heard, on_stderr)
    stack.callback(tasks.cancel_scope.cancel)
    parameters = StdioServerParameters(
        command="/bin/sh",
        args=["-c", _WATCHED, name, str(lifeline), *words],
        env=inherited | {"OMK_CODING_AGENT": "true"} | listed,
        cwd=cwd,
    )
    return stdio_client(parameters, stderr)


def _anchored(word: str, base: Path) -> str:
    if word in (".", "..") or word.startswith(("./", "../")):
        return os.path.normpath(base / word)
    return os.path.expanduser(word) if word == "~" or word.startswith("~/") else word


async def _relay(descriptor: int, on_stderr: Callable[[bytes], None]) -> None:
    os.set_blocking(descriptor, False)
    while True:
        await anyio.wait_readable(descriptor)
        with suppress(BlockingIOError):
            on_stderr(os.read(descriptor, 65536))
