"""What the editor offers after `/` and `@`."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import anyio

from omk_agent_core.tools import ToolError
from omk_coding_agent.frontends.tui.editor import mention
from omk_coding_agent.frontends.tui.rows import Choice
from omk_coding_agent.frontends.tui.screen import Work
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.tools.files.ripgrep import list_files

_MENTION = re.compile(r"(?:^|(?<=\s))@(\S*)\Z")
_MAX_RANKED = 2000
_MAX_OFFERED = 50
_LISTING_SECONDS = 5


class Completer:
    def __init__(
        self, runtime: Runtime, start: Callable[[Work], None], on_listed: Callable[[], None]
    ) -> None:
        self._runtime = runtime
        self._start = start
        self._on_listed = on_listed
        self._files = ""
        """One path a line: a single search of this is what keeps a large project quick."""
        self._in_mention = False

    def suggest(self, before: str) -> tuple[int, Sequence[Choice]]:
        found = _MENTION.search(before[-500:])
        if found and not self._in_mention:
            self._start(self._list_files)
        self._in_mention = bool(found)
        if found:
            paths = self._outside(found[1]) or rank_paths(self._files, found[1])
            return len(found[0]), [
                Choice(f"@{path}" if path.endswith("/") else mention(path), path) for path in paths
            ]
        if re.fullmatch(r"/[^\s/]*", before):
            return len(before), self._commands(before[1:].lower())
        return 0, ()

    def _commands(self, typed: str) -> list[Choice]:
        found = [each for each in self._runtime.commands.values() if typed in each.name.lower()]
        found.sort(key=lambda c: (c.name != typed, not c.name.lower().startswith(typed), c.name))
        return [
            Choice(
                f"/{each.name} ",
                f"/{each.name} {each.argument_hint or ''}",
                each.description.rstrip("."),
            )
            for each in found
        ]

    def _outside(self, typed: str) -> list[str]:
        """A path that leaves the project is completed one folder at a time."""
        folder, slash, start = typed.rpartition("/")
        if slash and typed.startswith(("/", "~/", "../")):
            with suppress(OSError, ValueError):
                place = self._runtime.services.places.cwd / Path(folder + slash).expanduser()
                found = (path for path in place.iterdir() if path.name.startswith(start))
                names = (path.name + "/" * path.is_dir() for path in islice(found, _MAX_RANKED))
                return [f"{folder}/{name}" for name in sorted(names)]
        return []

    async def _list_files(self) -> None:
        with anyio.move_on_after(_LISTING_SECONDS), suppress(ToolError, OSError):
            files = await list_files(self._runtime.services.places.cwd, ["--files"], ["*"])
            files.sort(key=lambda path: path.count("/"))
            self._files = "".join(f"{path}\n" for path in files if "\n" not in path)
            if self._in_mention:
                self._on_listed()


def rank_paths(files: str, query: str) -> list[str]:
    """Paths that hold the query, those whose name starts with it first; failing that, paths that
    hold its letters in order."""
    letters = [re.escape(letter) for letter in query]
    in_order = "^" + "".join(f"[^{letter}\n]*+{letter}" for letter in letters)
    paths: set[str] = set()
    for pattern in ("".join(letters), in_order):
        for found in islice(re.finditer(f"{pattern}.*\n", files, re.I | re.M), _MAX_RANKED):
            paths.add(files[files.rfind("\n", 0, found.start()) + 1 : found.end() - 1])
        if paths:
            break

    def order(path: str) -> tuple[bool, bool, int, str]:
        name, wanted = path.rpartition("/")[2].lower(), query.lower()
        return not name.startswith(wanted), wanted not in name, path.count("/"), path

    return sorted(paths, key=order)[:_MAX_OFFERED]
