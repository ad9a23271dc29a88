"""What the model and the scheduler are told about each file tool."""

import json
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from omk_agent_core.claims import Claim, Claims
from omk_agent_core.messages import Text
from omk_agent_core.paths import resolve_path
from omk_agent_core.records import JsonObject
from omk_agent_core.tools import Tool, ToolContext, ToolError, ToolResult
from omk_coding_agent.bounds import Access, Bounds
from omk_coding_agent.tools.files import read, search, write
from omk_coding_agent.tools.files.images import ImagePolicy
from omk_coding_agent.tools.files.seen import SeenFiles
from omk_coding_agent.tools.files.target import Target, explained
from omk_coding_agent.tools.schema import arguments, count, flag, string
from omk_coding_agent.workspace.disk import real_path

_FILE = string("Relative to the working folder, or absolute", non_empty=True)
_FOLDER = string("Default: the working folder")
_TEMP_VARIABLE = re.compile(r"\$(TMPDIR|\{TMPDIR\})(/|$)")
_NOT_THE_REAL_TMP = (
    "This /tmp is private and ends with the session. To leave a file in the user's /tmp, run bash "
    'with write: ["/tmp"] and copy it from $TMPDIR.'
)
_EDITS = {
    "type": "array",
    "minItems": 1,
    "items": arguments({"oldText": string(non_empty=True), "newText": string()}),
}


def file_tools(
    bounds: Bounds,
    *,
    auto_resize_images: bool = True,
    block_images: bool = False,
    seen: SeenFiles | None = None,
    locate: Callable[[Path], Path] = lambda path: path,
) -> list[Tool]:
    """`locate` is `Shell.locate`, so that a path means the same here as in a command."""
    seen = seen or SeenFiles()
    images = ImagePolicy(auto_resize_images, block_images)
    define = partial(_define, bounds, locate)
    return [
        define(
            "read",
            "Read a text file, or view a png, jpg, gif or webp image. Shows at most 2000 lines or "
            "50 KB; a note then gives the offset to continue from.",
            arguments(
                {"path": _FILE},
                {"offset": count("First line, from 1", minimum=0), "limit": count("Most lines")},
            ),
            partial(read.read, seen, images),
        ),
        define(
            "edit",
            "Replace text in a file. Each oldText is matched against the file as it is before this "
            "call, must occur exactly once and must not overlap another. All edits apply, or none.",
            arguments({"path": _FILE, "edits": _EDITS}),
            partial(write.edit, seen),
            access="write",
        ),
        define(
            "write",
            "Create a file with its parent folders, or replace one whole. Use edit to change a "
            "part.",
            arguments({"path": _FILE, "content": string()}),
            partial(write.write, seen),
            access="write",
        ),
        define(
            "grep",
            "Search file contents with a regular expression (ripgrep syntax). Gives path:line: "
            "text. Skips binary files, those in .gitignore and those that hold secrets.",
            arguments(
                {"pattern": string(non_empty=True)},
                {
                    "path": string("A file or folder. Default: the working folder"),
                    "glob": string("Only files like this, such as *.py or src/**/*.{ts,tsx}"),
                    "ignoreCase": flag(),
                    "literal": flag("The pattern is plain text"),
                    "context": count("Lines to show around each match", minimum=0),
                    "limit": count(f"Most matches (default {search.GREP_LIMIT})"),
                },
            ),
            partial(search.grep, bounds),
        ),
        define(
            "find",
            "Find files by glob, such as *.py (at any depth) or src/**/test_*.py. End the pattern "
            "with / to find folders. Skips what is in .gitignore. Results are relative to path.",
            arguments(
                {"pattern": string(non_empty=True)},
                {"path": _FOLDER, "limit": count(f"Most results (default {search.FIND_LIMIT})")},
            ),
            partial(search.find, bounds),
        ),
        define(
            "ls",
            "List one folder, dotfiles included. Folders end with /.",
            arguments(
                {}, {"path": _FOLDER, "limit": count(f"Most entries (default {search.LS_LIMIT})")}
            ),
            search.ls,
        ),
    ]


def _define(
    bounds: Bounds,
    locate: Callable[[Path], Path],
    name: str,
    description: str,
    parameters: JsonObject,
    run: Callable[[Target, JsonObject], Awaitable[ToolResult]],
    access: Access = "read",
) -> Tool:
    def named(args: JsonObject, cwd: Path) -> Path:
        written = str(args.get("path") or "")
        if variable := _TEMP_VARIABLE.match(written):
            written = f"{bounds.temp_dir}/{written[variable.end() :]}"
        return resolve_path(written if written.strip() else ".", cwd)

    async def execute(args: JsonObject, context: ToolContext) -> ToolResult:
        with explained(args.get("path") or "."):
            shown = named(args, context.cwd)
            path = locate(shown)
            real = await (bounds.check_write if access == "write" else bounds.check_read)(path)
            if name == "edit":  # its errors and its diff show the file
                await bounds.check_read(path)
            result = await run(Target.of(shown, real, context.cwd), args)
        if name == "write" and path != shown:
            return ToolResult((*result.content, Text(f"[{_NOT_THE_REAL_TMP}]")), result.details)
        return result

    def claims(args: JsonObject, cwd: Path) -> Claims:
        path = locate(named(args, cwd))
        # What a search sees also depends on the ignore files above it.
        above = path.parents if name in ("grep", "find") else ()
        paths = [path, *(folder / ".gitignore" for folder in above)]
        return [Claim("path", str(claimed), access) for claimed in paths]

    def needs_no_approval(args: JsonObject) -> bool:
        try:
            return bounds.reads_freely(real_path(locate(named(args, bounds.workspace))))
        except (ValueError, OSError, ToolError):  # running it will say what is wrong
            return False

    return Tool(
        name,
        description,
        parameters,
        execute,
        prepare_arguments=_as_edit_list if name == "edit" else None,
        resource_claims=claims,
        side_effect_free=needs_no_approval if access == "read" else False,
    )


def _as_edit_list(args: JsonObject) -> JsonObject:
    """Models also send one edit without its list, or the list as a JSON string."""
    edits = args.get("edits")
    if isinstance(edits, str):
        with suppress(ValueError, RecursionError):
            edits = json.loads(edits)
    if isinstance(edits, dict):
        edits = [edits]
    single = {key: args[key] for key in ("oldText", "newText") if key in args}
    if single and isinstance(edits, list | None):
        edits = [*(edits or []), single]
    rest = {key: value for key, value in args.items() if key not in single}
    return rest if edits is None else {**rest, "edits": edits}
