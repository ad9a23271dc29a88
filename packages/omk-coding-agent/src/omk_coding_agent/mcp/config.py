"""`mcpServers` in the settings, in the shape that other MCP clients use."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from omk_agent_core.records import JsonObject, Record
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.settings.files import ConfigError, convert, read_json
from omk_coding_agent.settings.secrets import resolve
from omk_coding_agent.settings.trust import ProjectTrust

_OTHER_SPELLINGS = r"(?<!\$)\$\{(?:env:)?(\w+)(?::-([^}]*))?\}"


class ServerConfig(Record, frozen=True):
    type: Literal["stdio", "http", "streamable-http", "streamableHttp", "sse"] | None = None
    command: str | None = None
    args: tuple[str | int, ...] = ()
    env: dict[str, str | int | bool] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    description: str = ""
    disabled: bool = False
    enabled: bool = True
    direct_tools: bool | tuple[str, ...] = False
    startup_timeout_ms: Annotated[int, Meta(gt=0)] = 30_000
    tool_timeout_ms: Annotated[int, Meta(gt=0)] | None = None
    pinned: bool = False
    """Set by omk: it is the project's, and was approved with the project's files as they were."""


def read_servers(omk: Extension) -> dict[str, ServerConfig]:
    """A mistake in one server's settings costs only that server."""
    services, servers = omk.services, {}
    project = read_json(services.places.project_dir / "settings.json") if services.trusted else {}
    of_project = project.get("mcpServers") or {}
    pinned = bool(of_project) and ProjectTrust(services.places).state() == "trusted"
    for name, written in services.settings.section("mcpServers", JsonObject).items():
        source = f"settings.json: mcpServers.{name}"
        try:
            config = convert(written, ServerConfig, source)
            if config.disabled or not config.enabled:
                continue
            if config.type == "sse":
                raise ConfigError(f"{source}: the SSE transport is not supported; use HTTP.")
            if bool(config.command) == bool(config.url):
                raise ConfigError(f"{source} needs either a command or a url.")
        except ConfigError as error:
            omk.ui.notify(f"{error} The server is left out.", "warning")
            continue
        cwd = config.cwd or ("." if name in of_project else None)
        servers[name] = replace(config, cwd=cwd, pinned=pinned and name in of_project)
    return servers


async def interpolate(value: str | int, workspace: Path, *, may_run: bool = False) -> str:
    """`$NAME`, and with `may_run` a leading `!command`, as in `auth.json`."""
    if not isinstance(value, str):
        return str(value).lower()

    def spelt_our_way(found: re.Match[str]) -> str:
        name, default = found.groups()
        if name == "workspaceFolder":
            return str(workspace).replace("$", "$$")
        return f"${{{name}}}" if default is None or os.environ.get(name) else default

    if not (may_run and value.startswith("!")):
        value = re.sub(r"\A!", "$!", re.sub(_OTHER_SPELLINGS, spelt_our_way, value))
    return await resolve(value, "its settings entry")
