"""Applying edits so that every byte which they do not change stays as it was. Pure."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise

from omk_agent_core.records import Record
from omk_agent_core.tools import ToolError
from omk_coding_agent.tools.files.matching import Document, Span

_CONTEXT_LINES = 3
_MOST_ALIGNED_PAIRS = 4_000_000
_INDENTS = {"tabs": re.compile(r"^\t+\S", re.M), "spaces": re.compile(r"^  +\S", re.M)}


class Edited(Record, frozen=True):
    text: str
    diff: str
    """The hunks of a unified diff."""
    first_line: int
    tolerant: bool


class _Replacement(Record, frozen=True):
    name: str
    span: Span
    text: str


def apply_edits(text: str, edits: Sequence[tuple[str, str]]) -> Edited:
    """Replace each old text with its new one, or raise `ToolError` and say why not."""
    document = Document(text)
    names = ["oldText"] if len(edits) == 1 else [f"edits[{n}].oldText" for n in range(len(edits))]
    planned = [_plan(document, name, *edit) for name, edit in zip(names, edits, strict=True)]
    planned.sort(key=lambda replacement: replacement.span.start)
    for earlier, later in pairwise(planned):
        if later.span.start < earlier.span.end:
            raise ToolError(f"{earlier.name} and {later.name} overlap. Merge them into one edit.")
    result = _splice(text, planned, 0, len(text))
    if result == text:
        raise ToolError("The edits change nothing: the file already reads that way.")
    return Edited(
        result,
        diff="".join(_hunks(document, planned)),
        first_line=document.line_at(planned[0].span.start) + 1,
        tolerant=any(replacement.span.tolerant for replacement in planned),
    )


def _plan(document: Document, name: str, old: str, new: str) -> _Replacement:
    if not old:
        raise ToolError(f"{name} is empty.")
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    span = document.locate(old, name)
    _refuse_mixed_indentation(document, span, new)
    return _Replacement(name, span, _rewrite(document, span, old.split("\n"), new.split("\n")))


def _rewrite(document: Document, span: Span, old: list[str], new: list[str]) -> str:
    """A line that the edit repeats is taken from the file. Each line ends as the one it follows."""
    *ended, last = document.text[span.start : span.end].split("\n")
    real = [*(line.removesuffix("\r") for line in ended), last]
    first = document.line_at(span.start)
    pieces = []
    for tag, old_start, old_end, new_start, new_end in _align(old, new):
        for step in range(new_end - new_start):
            index = max(0, min(old_start + step, old_end - 1))
            pieces.append(real[index] if tag == "equal" else new[new_start + step])
            pieces.append(_ending(document, first + index))
    return "".join(pieces[:-1])


def _ending(document: Document, line: int) -> str:
    ended = min(line, len(document.lines) - 2)
    return "\r\n" if ended >= 0 and document.lines[ended].endswith("\r") else "\n"


def _refuse_mixed_indentation(document: Document, span: Span, new: str) -> None:
    start = document.starts[document.line_at(span.start)]
    added = new if start == span.start else new.partition("\n")[2]
    for (used, own), (other, foreign) in (_INDENTS.items(), reversed(_INDENTS.items())):
        if (
            foreign.search(added)
            and not own.search(added)
            and own.search(document.text, start, span.end)
            and not foreign.search(document.text)
        ):
            raise ToolError(f"The file indents with {used}, newText with {other}. Use {used}.")


def _splice(text: str, replacements: list[_Replacement], start: int, end: int) -> str:
    pieces = []
    for replacement in replacements:
        pieces += [text[start : replacement.span.start], replacement.text]
        start = replacement.span.end
    return "".join([*pieces, text[start:end]])


def _align(old: list[str], new: list[str]) -> Sequence[tuple[str, int, int, int, int]]:
    """Line alignment is quadratic at worst, so a huge edit is taken as one replacement."""
    if len(old) * len(new) > _MOST_ALIGNED_PAIRS:
        return [("replace", 0, len(old), 0, len(new))]
    return SequenceMatcher(None, old, new).get_opcodes()


def _hunks(document: Document, replacements: list[_Replacement]) -> Iterator[str]:
    """Only the lines around the edits are compared, so a large file costs nothing more."""
    windows: list[tuple[int, int, list[_Replacement]]] = []
    for replacement in replacements:
        first = max(0, document.line_at(replacement.span.start) - _CONTEXT_LINES)
        last = min(document.line_at(replacement.span.end) + _CONTEXT_LINES, len(document.lines) - 1)
        group: list[_Replacement] = []
        if windows and first <= windows[-1][1]:
            first, _, group = windows.pop()
        group.append(replacement)
        windows.append((first, last, group))
    shift = 0
    for first, last, group in windows:
        start, end = document.starts[first], document.starts[last] + len(document.lines[last]) + 1
        old = _lines(document.text[start:end])
        new = _lines(_splice(document.text, group, start, end))
        yield f"@@ -{first + 1},{len(old)} +{first + 1 + shift},{len(new)} @@\n"
        shift += len(new) - len(old)
        for tag, old_start, old_end, new_start, new_end in _align(old, new):
            mark = " " if tag == "equal" else "-"
            yield from (f"{mark}{line}\n" for line in old[old_start:old_end])
            if tag != "equal":
                yield from (f"+{line}\n" for line in new[new_start:new_end])


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []
