"""A server's result as the model gets it: bounded text, and images that providers accept."""

import base64
import json
import os
import tempfile

from mcp import types

from omk_agent_core.messages import Image, Text
from omk_agent_core.tools import ToolError, ToolResult
from omk_coding_agent.runner.services import Services
from omk_coding_agent.storage import make_private_dir
from omk_coding_agent.tools.files.images import ImagePolicy, load_image
from omk_coding_agent.tools.output import format_size, head, with_notes

MAX_IMAGES = 8


def to_result(result: types.CallToolResult, services: Services) -> ToolResult:
    """Raises `ToolError` for a result that the server marks as one."""
    settings = services.settings.images
    policy = ImagePolicy(settings.auto_resize, settings.block_images)
    texts: list[str] = []
    images: list[Image] = []
    for number, block in enumerate(result.content, 1):
        encoded = _image_data(block)
        if encoded is None:
            texts.append(_text_of(block))
        elif len(images) == MAX_IMAGES:
            texts.append(f"[An image is left out: a result holds at most {MAX_IMAGES}.]")
        else:
            try:
                described, image = load_image(base64.b64decode(encoded), f"#{number}", policy)
            except (ToolError, ValueError):
                described, image = "An image is left out: it is damaged or too large.", None
            texts.append(f"[{described}]")
            images += [image] if image else []
    if result.structured_content is not None and not texts:  # else it only repeats the content
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))

    text, path = _bounded("\n".join(texts) or "(no output)", services)
    details = {"fullOutputPath": path} if path else None
    if result.is_error:
        raise ToolError(text, details)
    return ToolResult((Text(text), *images), details)


def _image_data(block: types.ContentBlock) -> str | None:
    match block:
        case types.ImageContent():
            return block.data
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            return blob.blob if (blob.mime_type or "").startswith("image/") else None
    return None


def _text_of(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"[{resource.uri}]\n{resource.text}"
        case types.EmbeddedResource():
            return f"[{block.resource.uri} is binary, and is left out.]"
        case types.ResourceLink():
            return f"[{block.name}: {block.uri}] {block.description or ''}".rstrip()
    return f"[Content of the kind {block.type} is left out.]"


def _bounded(text: str, services: Services) -> tuple[str, str | None]:
    data = text.encode(errors="replace")
    shown = head(data)
    if not shown.cut:
        return shown.text, None
    note = f"Showing the first {format_size(shown.size)} of {format_size(len(data))}."
    try:
        folder = make_private_dir(services.bounds.temp_dir)
        descriptor, path = tempfile.mkstemp(".txt", "mcp-", folder)
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
    except OSError as error:
        return with_notes(shown.text, note, f"The rest was not saved: {error.strerror}."), None
    return with_notes(shown.text, note, f"All of it is in {path}."), path
