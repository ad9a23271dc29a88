"""A change to a file as numbered lines: one that was made, or one that awaits approval."""

import re
from contextlib import suppress
from difflib import unified_diff
from pathlib import Path

from rich.text import Text

from omk_agent_core.records import JsonObject
from omk_agent_core.tools import ToolError
from omk_coding_agent.frontends.tui.text import safe
from omk_coding_agent.tools.files.replace import apply_edits
from omk_coding_agent.tools.files.text import MAX_FILE_BYTES, Encoding

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_MAX_COMPARED_LINES = 5000


def diff_lines(diff: str) -> list[Text]:
    """From the hunks of a unified diff."""
    lines: list[Text] = []
    old = new = 1
    for line in diff.removesuffix("\n").split("\n"):
        if hunk := _HUNK.match(line):
            old, new = int(hunk[1]), int(hunk[2])
            lines += [Text("   ⋮", "dim")] if lines else []
            continue
        mark, content = line[:1], safe(line[1:].removesuffix("\r"))
        style = {"+": "green", "-": "red"}.get(mark, "")
        number = f"{old if mark == '-' else new:>4} "
        lines.append(Text.assemble((number, "dim"), (f"{safe(mark)} {content}", style)))
        old, new = old + (mark != "+"), new + (mark != "-")
    return lines


def proposed_diff(tool: str, args: JsonObject, path: Path) -> str:
    """What an `edit` or a `write` would do to the file as it is now."""
    old = ""
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES:
            data = path.read_bytes()
            old = Encoding.of(data).decode(data, "replace")
    if tool == "write":
        return _compare(old, args["content"])
    edits = [(edit["oldText"], edit["newText"]) for edit in args["edits"]]
    try:
        return apply_edits(old, edits).diff
    except ToolError:
        return "".join(_compare(*edit) for edit in edits)


def _compare(old: str, new: str) -> str:
    before, after = (text.removesuffix("\n").split("\n") if text else [] for text in (old, new))
    if len(before) > _MAX_COMPARED_LINES:  # comparing is quadratic at worst
        lines = ["@@ -1 +1 @@", *(f"-{line}" for line in before), *(f"+{line}" for line in after)]
    else:
        lines = list(unified_diff(before, after, lineterm=""))[2:]
    return "".join(f"{line}\n" for line in lines)
