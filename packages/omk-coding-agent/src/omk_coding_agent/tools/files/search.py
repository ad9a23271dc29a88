"""The `grep`, `find` and `ls` tools. Results are sorted, so the same files give the same text."""

import os
import re
from collections.abc import Iterable
from contextlib import ExitStack, aclosing, suppress
from itertools import islice
from pathlib import Path

import anyio.to_thread

from omk_agent_core.records import JsonObject
from omk_agent_core.tools import ToolError, ToolResult
from omk_coding_agent.bounds import Bounds
from omk_coding_agent.tools.files import ripgrep
from omk_coding_agent.tools.files.globs import Glob
from omk_coding_agent.tools.files.target import Target
from omk_coding_agent.tools.files.text import SAMPLE_BYTES, require_text
from omk_coding_agent.tools.output import MAX_BYTES, MAX_LINES, head, with_notes
from omk_coding_agent.workspace.disk import open_file, open_folder

GREP_LIMIT = 100
FIND_LIMIT = 1000
LS_LIMIT = 500
_MAX_COLUMNS = 500
_RAW_BYTES = 16 * MAX_BYTES
"""This much of ripgrep's output is more than a result can show."""
_OPEN_AT_ONCE = 16
"""Searches run in parallel, and macOS allows a process 256 open files."""
_OUTPUT_LINE = rb"/dev/fd/(\d+)\0(\d+)([:-])(.*)\n"


async def grep(bounds: Bounds, target: Target, args: JsonObject) -> ToolResult:
    """First which files match, in parallel; then the lines of the first few that may be shown."""
    limit = _limit(args, GREP_LIMIT)
    pattern = ["--crlf", f"--regexp={args['pattern']}"]
    pattern += ["--ignore-case"] if args.get("ignoreCase") else []
    pattern += ["--fixed-strings"] if args.get("literal") else []
    if target.real.is_dir():
        root = _searchable(bounds, target)
        matching = await _matching_files(root, pattern, args.get("glob") or "*")
        # Not even their number is given: it would answer any question about a secret.
        files = list(islice((f for f in matching if bounds.reads_freely(root / f)), limit + 1))
        shown = {file: os.path.normpath(f"{target.shown}/{file}") for file in files}
    else:
        with open_file(target.real) as file:
            require_text(file.read(SAMPLE_BYTES), target.shown)
        root, shown = target.real.parent, {target.real.name: target.shown}
    context = min(int(args.get("context") or 0), MAX_LINES)
    lines, more = await _matching_lines(root, shown, pattern, context, limit)
    return _listing(lines, "No matches.", _more(limit, "matches") if more else "")


async def find(bounds: Bounds, target: Target, args: JsonObject) -> ToolResult:
    root, limit = _searchable(bounds, target), _limit(args, FIND_LIMIT)
    pattern = args["pattern"].removeprefix(f"{root}/")
    if pattern.endswith("/"):
        glob = Glob(pattern.rstrip("/"))
        folders = _folders(await ripgrep.list_files(root, ["--files"], ["*"]))
        found: Iterable[str] = iter(sorted(f"{folder}/" for folder in glob.select(folders)))
    else:
        glob = Glob(pattern)
        files = await ripgrep.list_files(root, ["--files", *glob.pruning()], glob.name_filters())
        found = glob.select(sorted(files))  # lazy, so that only the first few are matched
    paths = list(islice((p for p in found if not bounds.hides(root / p)), limit + 1))
    note = _more(limit, "results") if len(paths) > limit else ""
    return _listing(paths[:limit], f"Nothing matches {pattern} below {target.shown}.", note)


async def ls(target: Target, args: JsonObject) -> ToolResult:
    limit = _limit(args, LS_LIMIT)
    names = await anyio.to_thread.run_sync(os.listdir, target.real)
    names.sort(key=lambda name: (name.casefold(), name))
    lines = [f"{name}/" if os.path.isdir(target.real / name) else name for name in names[:limit]]
    note = _more(limit, f"of {len(names)} entries") if len(names) > limit else ""
    return _listing(lines, "The folder is empty.", note)


def _limit(args: JsonObject, default: int) -> int:
    return min(int(args.get("limit") or default), MAX_LINES)


def _more(limit: int, things: str) -> str:
    advice = "Narrow the search" if limit == MAX_LINES else "Raise limit or narrow the search"
    return f"Showing the first {limit} {things}. {advice} to see more."


def _searchable(bounds: Bounds, target: Target) -> Path:
    if bounds.hides(target.real):
        raise ToolError(f"{target.shown} is private. Read its files one at a time.")
    with open_folder(target.real):
        return target.real


async def _matching_files(root: Path, pattern: list[str], wanted: str) -> Iterable[str]:
    options = ["--files-with-matches", *pattern]
    if wanted.startswith("!"):
        return sorted(await ripgrep.list_files(root, [*options, f"--glob={wanted}"], ["*"]))
    glob = Glob(f"{wanted}**" if wanted.endswith("/") else wanted.removeprefix(f"{root}/"))
    files = await ripgrep.list_files(root, [*options, *glob.pruning()], glob.name_filters())
    return glob.select(sorted(files))


async def _matching_lines(
    root: Path, shown: dict[str, str], pattern: list[str], context: int, limit: int
) -> tuple[list[str], bool]:
    """The lines of the first `limit` matches in the files `shown`, and whether more follow."""
    layout = "--threads=1 --text --null --with-filename --line-number --no-context-separator"
    options = [*layout.split(), f"--context={context}", f"--max-count={limit + 1}", *pattern]
    options += [f"--max-columns={4 * _MAX_COLUMNS + 4}", "--max-columns-preview", "--"]
    lines: list[str] = []
    matches = last_match = 0
    files = list(shown)
    for start in range(0, len(files), _OPEN_AT_ONCE):
        output, opened = await _search_opened(root, files[start : start + _OPEN_AT_ONCE], options)
        for row in re.finditer(_OUTPUT_LINE, output):
            mark = row[3].decode()
            if mark == ":":
                if matches == limit:
                    return lines[: last_match + context], True
                matches, last_match = matches + 1, len(lines) + 1
            text = row[4].removesuffix(b"\r").decode(errors="replace")
            if len(text) > _MAX_COLUMNS:
                text = f"{text[:_MAX_COLUMNS]} [cut: read shows the whole line]"
            lines.append(f"{shown[opened[int(row[1])]]}{mark}{int(row[2])}{mark} {text}")
        if len(output) > _RAW_BYTES or len(lines) > MAX_LINES:
            return lines, True
    return lines, False


async def _search_opened(
    root: Path, files: list[str], options: list[str]
) -> tuple[bytes, dict[int, str]]:
    """Ripgrep gets descriptors: by name, it would follow a link swapped in since the check."""
    output, opened = b"", {}
    with ExitStack() as closing:
        for file in files:
            with suppress(FileNotFoundError, NotADirectoryError):  # gone since it matched
                opened[closing.enter_context(open_file(root / file)).fileno()] = file
        paths = [f"/dev/fd/{descriptor}" for descriptor in opened] or [os.devnull]
        async with aclosing(ripgrep.run(Path("/"), [*options, *paths], list(opened))) as chunks:
            async for chunk in chunks:
                output += chunk
                if len(output) > _RAW_BYTES:
                    break
    return output, opened


def _folders(files: list[str]) -> set[str]:
    folders: set[str] = set()
    for path in {file.rpartition("/")[0] for file in files}:
        while path and path not in folders:
            folders.add(path)
            path = path.rpartition("/")[0]
    return folders


def _listing(lines: list[str], when_empty: str, note: str) -> ToolResult:
    if not lines:
        return ToolResult.of(when_empty)
    # A line break in a name would pass for another result.
    excerpt = head(os.fsencode("\n".join(line.replace("\n", "\\n") for line in lines)))
    if excerpt.cut:
        note = f"Output cut after {excerpt.lines} lines. Narrow the search to see more."
    return ToolResult.of(with_notes(excerpt.text, note))
