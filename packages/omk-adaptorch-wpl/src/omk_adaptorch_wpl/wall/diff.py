"""Read which paths a unified diff touches and which lines it adds.

Models write diffs with wrong line counts, and `git apply --recount` and `patch` accept many of
them. So a hunk hides its lines from the search for headers only when its counts are exactly right.
Any doubt makes the reader see more paths and more added lines, never fewer.
"""

import codecs
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

_HUNK = re.compile(r"@@ -\d{1,9}(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))? @@")
_MOVE = re.compile(r"(?:rename (?:from|to|old|new)|copy (?:from|to)) (.+)")
_QUOTED = re.compile(r'"((?:[^"\\]|\\[0-3][0-7]{2}|\\[abfnrtv"\\])*)"')
_BINARY = re.compile(r"Binary files (.+) differ")
_TIME_AFTER_SPACE = re.compile(r" {1,8}\d{4}-\d\d-\d\d \d\d:\d\d:[\d.]+(?: [-+][\d:]+)?$")
_NOTHING = "/dev/null"
# git's default, and those of `diff.mnemonicPrefix`.
_PREFIXES = {("a/", "b/"), ("b/", "a/"), ("i/", "w/"), ("c/", "w/"), ("c/", "i/"), ("o/", "w/")}


class AddedLine(NamedTuple):
    path: str
    diff_line: int
    text: str


class Patch(NamedTuple):
    paths: tuple[str, ...]
    """Both sides of every entry: normalized, sorted and unique."""
    added_lines: tuple[AddedLine, ...]
    """Every line that starts with `+`, headers too, since an added line can pass for one."""


class _Name(NamedTuple):
    path: str
    had_prefix: bool | None = None
    """`None` where the format never has one."""


def read_patch(diff_text: str) -> Patch:
    # Not `splitlines`, which also breaks at form feeds and other characters that a line may hold.
    # The blank in front makes an index a line number, and gives the first line one before it.
    lines = ["", *(line.rstrip("\r") for line in diff_text.removeprefix("\ufeff").split("\n"))]
    names: list[_Name] = []
    added: list[AddedLine] = []
    hunk_end = 0
    for index, line in enumerate(lines):
        if index >= hunk_end:
            names += _names_in(lines, index)
            hunk_end = _end_of_hunk(lines, index)
        if line.startswith("+"):
            added.append(AddedLine(names[-1].path if names else "", index, line[1:]))
    paths = [name.path for name in names]
    if any(name.had_prefix for name in names):
        # Whatever strips the prefixes will cut the first folder off the other names too.
        paths += [name.path.partition("/")[2] for name in names if name.had_prefix is False]
    return Patch(tuple(sorted({posixpath.normpath(path) for path in paths if path})), tuple(added))


def _end_of_hunk(lines: list[str], start: int) -> int:
    """The index after the hunk that `start` opens, or 0 unless it is one with the right counts."""
    header = _HUNK.match(lines[start])
    if not header:
        return 0
    old, new = (int(count or 1) for count in header.groups())
    for index in range(start + 1, len(lines)):
        mark = lines[index][:1] or " "  # Editors strip the space of an empty context line.
        old -= mark in " -"
        new -= mark in " +"
        if mark not in " +-\\" or old < 0 or new < 0:
            break
        if old == new == 0:
            # Counts that are too large by one would swallow the next file's header.
            return index - 1 if _ends_in_header(lines, index) else index + 1
    return 0


def _ends_in_header(lines: list[str], last: int) -> bool:
    starts = tuple(line.partition(" ")[0] for line in lines[last - 1 : last + 2])
    return starts == ("---", "+++", "@@")


def _names_in(lines: list[str], index: int) -> Iterator[_Name]:
    line = lines[index]
    if move := _MOVE.fullmatch(line):
        yield _Name(_unquote(move[1]))
    elif line.startswith("diff --git "):
        # A move's header is ambiguous if its names hold spaces, but the lines below it are not.
        if not _is_move(lines, index):
            yield from _without_prefixes(*_split_names(line.removeprefix("diff --git "), " "))
    elif line.startswith(("diff --cc ", "diff --combined ")):
        yield _Name(_unquote(line.split(" ", 2)[2]))
    elif line.startswith("+++ "):
        before = lines[index - 1]
        old = before[4:] if before.startswith("--- ") else _NOTHING
        yield from _without_prefixes(old, line[4:])
    elif line.startswith("--- ") and lines[index - 1].startswith("*** "):
        yield from _without_prefixes(lines[index - 1][4:], line[4:])  # A context diff's header.
    elif binary := _BINARY.fullmatch(line):
        yield from _without_prefixes(*_split_names(binary[1], " and "))


def _is_move(lines: list[str], header: int) -> bool:
    for line in lines[header + 1 : header + 5]:
        if not line.startswith(("old mode ", "new mode ", "similarity index ")):
            return _MOVE.fullmatch(line) is not None
    return False


def _split_names(pair: str, separator: str) -> tuple[str, str]:
    """Two names that may themselves hold the separator. They are usually the same name."""
    half = (len(pair) - len(separator)) // 2
    old, new = pair[:half], pair[half + len(separator) :]
    if pair.startswith(separator, half) and (old == new or old[2:] == new[2:]):
        return old, new
    for start in ('"', "b/", _NOTHING, ""):
        old, found, new = pair.partition(separator + start)
        if found:
            return old, start + new
    return pair, pair


def _without_prefixes(old: str, new: str) -> Iterator[_Name]:
    old, new = _unquote(old), _unquote(new)
    prefixed = any(
        (old == _NOTHING or old.startswith(a)) and (new == _NOTHING or new.startswith(b))
        for a, b in _PREFIXES
    )
    for name in (old, new):
        if name != _NOTHING:
            path = name[2:] if prefixed else name
            yield _Name(path, prefixed)
            # git takes such a time for part of the name under its own header, and not elsewhere.
            yield _Name(_TIME_AFTER_SPACE.sub("", path), prefixed)


def _unquote(name: str) -> str:
    """A name without git's C quoting, or without the time that `diff` puts after a tab."""
    if quoted := _QUOTED.match(name):
        octets = codecs.decode(quoted[1].encode("utf-8", "replace"), "unicode_escape")
        return octets.encode("latin-1").decode("utf-8", "replace")
    return re.split(r"[\t\r]", name)[0].encode("utf-8", "replace").decode()
