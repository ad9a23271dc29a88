"""The `read` tool, and `@file` arguments."""

import io
import os
from pathlib import Path
from typing import BinaryIO

import anyio
import anyio.lowlevel
import anyio.to_thread

from omk_agent_core.messages import Image, Text
from omk_agent_core.paths import resolve_path
from omk_agent_core.records import JsonObject, Record
from omk_agent_core.tools import ToolError, ToolResult
from omk_coding_agent.tools.files.images import ImagePolicy, is_image, load_image
from omk_coding_agent.tools.files.seen import SeenFiles, stamp_of_file
from omk_coding_agent.tools.files.target import Target, explained
from omk_coding_agent.tools.files.text import SAMPLE_BYTES, Encoding, read_whole, require_text
from omk_coding_agent.tools.output import MAX_BYTES, MAX_LINES, format_size, head, with_notes
from omk_coding_agent.workspace.disk import open_file, real_path

_CHUNK_BYTES = 1 << 18
_MAX_COUNTED_BYTES = 1 << 28
"""Beyond this much, the lines after the excerpt are not counted."""


class Attachment(Record, frozen=True):
    text: str
    """Goes in front of the prompt."""
    image: Image | None = None


def attach_file(
    written: str, cwd: Path, *, auto_resize_images: bool = True, block_images: bool = False
) -> Attachment:
    """The whole file behind an `@file` argument, or `ToolError`. The user chose it: no bounds."""
    from html import escape

    with explained(written):
        path = resolve_path(written, cwd)
        with open_file(real_path(path)) as file:
            data = read_whole(file, written)
    if is_image(data):
        text, image = load_image(data, path.name, ImagePolicy(auto_resize_images, block_images))
    else:
        require_text(data, written)
        text, image = Encoding.of(data).decode(data, "replace"), None
    return Attachment(f'<file name="{escape(str(path))}">\n{text}\n</file>\n', image)


async def read(
    seen: SeenFiles, images: ImagePolicy, target: Target, args: JsonObject
) -> ToolResult:
    with open_file(target.real) as file:
        stamp = stamp_of_file(file)
        start = file.read(SAMPLE_BYTES)
        file.seek(0)
        if is_image(start):
            data = read_whole(file, target.shown)
            text, image = await anyio.to_thread.run_sync(load_image, data, target.shown, images)
        else:
            require_text(start, target.shown)
            source = _as_utf8(file, Encoding.of(start), target.shown)
            first, limit = int(args.get("offset") or 1), int(args.get("limit") or MAX_LINES)
            text, image = await _page(source, first, min(limit, MAX_LINES)), None
    content = (Text(text), image) if image else (Text(text),)
    return ToolResult(content, seen.note(target.real, stamp))


def _as_utf8(file: BinaryIO, encoding: Encoding, shown: str) -> BinaryIO:
    if encoding.codec != "utf-8":
        return io.BytesIO(encoding.decode(read_whole(file, shown), "replace").encode())
    file.seek(len(encoding.mark))
    return file


async def _page(file: BinaryIO, first: int, limit: int) -> str:
    skipped = await _pass_lines(file, first - 1)
    position = file.tell()
    data = file.read(MAX_BYTES + 1)
    if not data:
        if first == 1:
            return with_notes("", "The file is empty.")
        raise ToolError(f"Offset {first} is past the end: the file has {skipped} lines.")
    excerpt = head(data, limit)
    invalid = excerpt.text.count("\ufffd") > data.count("\ufffd".encode(), 0, excerpt.size)
    encoding_note = "Bytes that are not UTF-8 are shown as \ufffd." if invalid else ""
    if not excerpt.cut:
        return with_notes(excerpt.text, encoding_note)

    size = file.seek(0, os.SEEK_END)
    file.seek(position)
    total = skipped + await _pass_lines(file) if size - position < _MAX_COUNTED_BYTES else None
    last = skipped + excerpt.lines
    notes = [f"Showing lines {first}-{last} of {total or f'a file of {format_size(size)}'}."]
    if excerpt.partial_line:
        notes.append(
            f"Line {first} is cut after {excerpt.size} bytes; for more of it, use bash: "
            f"sed -n {first}p FILE | tail -c +{excerpt.size + 1} | head -c {MAX_BYTES}."
        )
    if last != total:
        notes.append(f"Use offset={last + 1} to continue.")
    return with_notes(excerpt.text, encoding_note, *notes)


async def _pass_lines(file: BinaryIO, wanted: int | None = None) -> int:
    """Move past `wanted` lines, or all of them, in bounded memory. Returns how many there were."""
    passed, unfinished = 0, False
    while passed != wanted:
        chunk = file.read(_CHUNK_BYTES)
        if not chunk:
            return passed + unfinished
        ended = chunk.count(b"\n")
        if wanted is not None and passed + ended >= wanted:
            file.seek(-len(chunk.split(b"\n", wanted - passed)[-1]), os.SEEK_CUR)
            return wanted
        passed, unfinished = passed + ended, not chunk.endswith(b"\n")
        await anyio.lowlevel.checkpoint()
    return passed
