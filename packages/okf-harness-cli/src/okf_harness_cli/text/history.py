"""Text for checkpoints and for what differs between them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from okf_harness_cli.text import count, lines_of

if TYPE_CHECKING:
    from okf_harness_core import Change, Completion, Difference
    from okf_harness_core.reading.results import Content

_PAGES_SHOWN = 10


def history(completions: list[Completion]) -> Iterator[str]:
    for completion in completions:
        yield f"{completion.id}  {completion.date}"
        yield from lines_of(completion.judgment, "    ")
        yield from (f"    {_line(page)}" for page in completion.changed_pages[:_PAGES_SHOWN])
        if (more := completion.changed_page_count - _PAGES_SHOWN) > 0:
            yield f"      and {count(more, 'more page')}"
    if not completions:
        yield "There is no checkpoint yet."


def changes(verb: str, found: list[Change]) -> Iterator[str]:
    yield f"{verb} {count(len(found), 'change')}{':' if found else '.'}"
    yield from map(_line, found)


def difference(found: Difference) -> Iterator[str]:
    if not found.patch.start_offset:
        yield from changes("Found", found.changes)
    if found.patch.text:
        yield from lines_of(found.patch.text)


def read_on(content: Content | None) -> list[str]:
    if not (content and content.truncated):
        return []
    return [f"Read on with --offset {content.end_offset} (of {content.content_length})."]


def _line(change: Change) -> str:
    return f"  {change.change:<9}{change.path}"
