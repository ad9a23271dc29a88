"""The `write` and `edit` tools."""

import anyio.to_thread

from omk_agent_core.records import JsonObject
from omk_agent_core.tools import ToolError, ToolResult
from omk_coding_agent.tools.files.seen import SeenFiles, stamp_of, stamp_of_file
from omk_coding_agent.tools.files.target import Target
from omk_coding_agent.tools.files.text import (
    MAX_FILE_BYTES,
    Encoding,
    is_binary,
    is_unicode,
    read_whole,
    require_text,
)
from omk_coding_agent.tools.output import head, with_notes
from omk_coding_agent.workspace.disk import open_file, replace_file


async def write(seen: SeenFiles, target: Target, args: JsonObject) -> ToolResult:
    if args["path"].endswith("/"):
        raise ToolError(f"{args['path']} names a folder. Give the path of a file in it.")
    return await anyio.to_thread.run_sync(_write, seen, target, args["content"])


async def edit(seen: SeenFiles, target: Target, args: JsonObject) -> ToolResult:
    edits = [(item["oldText"], item["newText"]) for item in args["edits"]]
    return await anyio.to_thread.run_sync(_edit, seen, target, edits)


def _write(seen: SeenFiles, target: Target, content: str) -> ToolResult:
    _require_unicode(content)
    try:
        with open_file(target.real) as file:
            if seen.last(target.real) not in (None, stamp_of_file(file)):
                raise ToolError(
                    f"{target.shown} has changed since you last saw it. Read it again first, so "
                    "that the change is not lost."
                )
            old = file.read(MAX_FILE_BYTES)
    except FileNotFoundError:
        old = b""
    data, note = _in_the_style_of(b"" if is_binary(old) else old, content)
    replace_file(target.real, data)
    with open_file(target.real) as file:
        stamp = stamp_of(data) if len(data) <= MAX_FILE_BYTES else stamp_of_file(file)
    text = with_notes(f"Wrote {len(data)} bytes to {target.shown}.", note)
    return ToolResult.of(text, seen.note(target.real, stamp))


def _in_the_style_of(old: bytes, content: str) -> tuple[bytes, str]:
    """Keep what a model does not see or cannot type: the byte-order mark, and CRLF."""
    encoding = Encoding.of(old)
    old_text = encoding.decode(old)
    if "\ufffd" in content and not is_unicode(old_text):
        raise ToolError(
            "The file is not UTF-8, and each \ufffd would replace one of its characters for good. "
            "Use edit, or convert the file with iconv first."
        )
    if encoding.mark:
        content = content.removeprefix("\ufeff")
    only_crlf = 0 < old_text.count("\n") == old_text.count("\r\n")
    if only_crlf and "\n" in content and "\r" not in content:
        return encoding.encode(content.replace("\n", "\r\n")), "Its CRLF line endings were kept."
    return encoding.encode(content), ""


def _edit(seen: SeenFiles, target: Target, edits: list[tuple[str, str]]) -> ToolResult:
    from omk_coding_agent.tools.files.replace import apply_edits

    with open_file(target.real) as file:
        old = read_whole(file, target.shown)
    require_text(old, target.shown)
    encoding = Encoding.of(old)
    text = encoding.decode(old)
    added = "".join(new for _, new in edits)
    _require_unicode(added)
    if not added.isascii() and not is_unicode(text):
        raise ToolError(
            f"{target.shown} is not UTF-8, so only ASCII can be put into it. Keep other characters "
            "out of oldText and newText, or convert the file with iconv first."
        )
    if encoding.mark:
        edits = [(a.removeprefix("\ufeff"), b.removeprefix("\ufeff")) for a, b in edits]
    edited = apply_edits(text, edits)
    data = encoding.encode(edited.text)
    replace_file(target.real, data)

    details: JsonObject = {
        "diff": head(edited.diff.encode("utf-8", "surrogateescape")).text,
        "firstChangedLine": edited.first_line,
        "tolerant": edited.tolerant,
    }
    # An edit shows the model nothing of what someone else has changed elsewhere in the file.
    if seen.last(target.real) == stamp_of(old):
        details |= seen.note(target.real, stamp_of(data))
    note = "The match was tolerant: quotes, dashes or blanks differed." if edited.tolerant else ""
    count = "1 edit" if len(edits) == 1 else f"{len(edits)} edits"
    done = f"Applied {count} to {target.shown}, from line {edited.first_line}."
    return ToolResult.of(with_notes(done, note), details)


def _require_unicode(text: str) -> None:
    if not is_unicode(text):
        raise ToolError("The text holds a lone surrogate, which no file can store.")
