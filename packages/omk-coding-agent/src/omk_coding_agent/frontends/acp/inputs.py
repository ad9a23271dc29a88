"""What an editor sends, in omk's terms: the blocks of a prompt, and MCP servers."""

import base64
import re
from collections.abc import Sequence
from html import escape
from typing import TypeAlias
from urllib.parse import unquote, urlsplit

from acp import schema
from msgspec.structs import replace

from omk_agent_core.messages import Image
from omk_agent_core.records import JsonObject
from omk_coding_agent.settings.files import merge
from omk_coding_agent.settings.options import Options
from omk_coding_agent.settings.schema import Images
from omk_coding_agent.tools.files.images import ImagePolicy, is_image, load_image

PromptBlock: TypeAlias = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)
McpServer: TypeAlias = (
    schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer | schema.McpServerStdio
)


def read_prompt(blocks: Sequence[PromptBlock], settings: Images) -> tuple[str, list[Image]]:
    """A mention stays in its sentence as a path. Contents follow, so a command stays first."""
    sentence: list[str] = []
    attached: list[str] = []
    images: list[Image] = []

    def attach_bytes(name: str, encoded: str) -> None:
        data = base64.b64decode(encoded)
        if not is_image(data):
            attached.append(f"[{name} is left out: it is neither text nor an image.]")
            return
        policy = ImagePolicy(settings.auto_resize, settings.block_images)
        description, image = load_image(data, name, policy)
        attached.append(description)
        images.extend([image] if image else [])

    for block in blocks:
        match block:
            case schema.TextContentBlock():
                sentence.append(block.text)
            case schema.ImageContentBlock():
                attach_bytes(_place(block.uri or "attachment"), block.data)
            case schema.ResourceContentBlock():
                sentence.append(_place(block.uri))
            case schema.EmbeddedResourceContentBlock(resource=resource):
                sentence.append(name := _place(resource.uri))
                if isinstance(resource, schema.TextResourceContents):
                    attached.append(f'<file name="{escape(name)}">\n{resource.text}\n</file>')
                else:
                    attach_bytes(name, resource.blob)
            case _:
                raise ValueError("omk takes text, images and resources, but no audio.")
    return "\n\n".join(filter(None, [_joined(sentence), *attached])), images


def with_servers(options: Options, servers: Sequence[McpServer]) -> Options:
    if not servers:
        return options
    listed = {server.name: _server_settings(server) for server in servers}
    return replace(options, settings=merge(options.settings, {"mcpServers": listed}))


def _server_settings(server: McpServer) -> JsonObject:
    """The keys of the other transport are unset, in case the settings have a server so named."""
    if isinstance(server, schema.McpServerStdio):
        return {
            "type": "stdio",
            "url": None,
            "command": _literal(server.command),
            "args": [_literal(argument) for argument in server.args],
            "env": {variable.name: _literal(variable.value) for variable in server.env},
        }
    if isinstance(server, schema.AcpMcpServer):
        raise ValueError(f"The MCP server {server.name} must use stdio or HTTP.")
    headers = {header.name: _literal(header.value) for header in server.headers}
    return {"type": server.type, "command": None, "url": _literal(server.url), "headers": headers}


def _literal(value: str) -> str:
    """In settings, `$NAME` is a variable and a leading `!` a command. An editor means the text."""
    return re.sub(r"\$|\A!", r"$\g<0>", value)


def _place(uri: str) -> str:
    parts = urlsplit(uri)
    if parts.scheme != "file":
        return uri
    return unquote(parts.path) + (f"#{parts.fragment}" if parts.fragment else "")


def _joined(parts: Sequence[str]) -> str:
    text = ""
    for part in parts:
        text += part if not (text[-1:].strip() and part[:1].strip()) else f" {part}"
    return text
