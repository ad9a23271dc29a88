"""Glob patterns over relative paths, in time that no pattern can blow up."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import translate
from os.path import commonprefix

from omk_agent_core.tools import ToolError

_MOST_ALTERNATIVES = 256
_LONGEST_PRUNED = 40
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_PLAIN_NAME = re.compile(r"[\w.*@+ -]+")


class Glob:
    """`*`, `?`, `[a-z]`, `{a,b}` and `**`. A pattern without a slash matches at any depth."""

    def __init__(self, pattern: str) -> None:
        self._alternatives = [_Alternative(text) for text in _expand(pattern)]

    def select(self, paths: Iterable[str]) -> Iterator[str]:
        prefixes = tuple(alternative.prefix for alternative in self._alternatives)
        return filter(self._matches, [path for path in paths if path.startswith(prefixes)])

    def _matches(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        for alternative in self._alternatives:
            if alternative.matches_name(name) and alternative.matches_folder(folder):
                return True
        return False

    def name_filters(self) -> list[str]:
        """File name globs that ripgrep reads as we do, and that pass at least every match."""
        names = [alternative.name for alternative in self._alternatives]
        if not all(map(_PLAIN_NAME.fullmatch, names)):
            return ["*"]
        return [re.sub(r"\*+", "*", name) for name in names]

    def pruning(self) -> list[str]:
        """ripgrep options that keep its walk out of paths that start otherwise than every match.

        They only exclude, because a glob that includes would override `.gitignore`.
        """
        prefixes = [alternative.prefix for alternative in self._alternatives]
        shared = commonprefix(prefixes)  # noqa: RUF071 (part of a name counts too)
        start = re.split(r"[^\w./-]", shared[:_LONGEST_PRUNED], maxsplit=1, flags=re.ASCII)[0]
        return [f"--glob=!/{start[:n]}[!{c}]*" for n, c in enumerate(start) if c.isalnum()]


class _Alternative:
    def __init__(self, pattern: str) -> None:
        parts = [part for part in pattern.split("/") if part not in ("", ".")] or ["*"]
        if "/" not in pattern:
            parts.insert(0, "**")
        if parts[-1] == "**":
            parts.append("*")
        *folders, self.name = parts
        self.prefix = re.split(r"[*?[]", "/".join(parts), maxsplit=1)[0]
        self.matches_name = _compile(self.name).match
        self._folders = [None if part == "**" else _compile(part) for part in folders]
        self._known: dict[str, bool] = {}

    def matches_folder(self, folder: str) -> bool:
        if folder not in self._known:
            names = folder.split("/") if folder else []
            reached = {0}
            for part in self._folders:
                if part is None:
                    reached = set(range(min(reached, default=len(names) + 1), len(names) + 1))
                else:
                    reached = {n + 1 for n in reached if n < len(names) and part.match(names[n])}
            self._known[folder] = len(names) in reached
        return self._known[folder]


def _compile(part: str) -> re.Pattern[str]:
    """A part also matches itself, for folders that are really called `[id]`."""
    return re.compile(rf"{translate(part)}|{re.escape(part)}\Z")


def _expand(pattern: str) -> list[str]:
    done, waiting = [], [pattern]
    while waiting:
        text = waiting.pop()
        if braces := _BRACES.search(text):
            before, after = text[: braces.start()], text[braces.end() :]
            waiting += [before + option + after for option in braces[1].split(",")]
        else:
            done.append(text)
        if len(done) + len(waiting) > _MOST_ALTERNATIVES:
            raise ToolError(f"The glob has more than {_MOST_ALTERNATIVES} alternatives.")
    return done
