"""Text for the commands that keep a wiki."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from okf_harness_cli.text import count

if TYPE_CHECKING:
    from okf_harness_core import Edit, Import, Links, Move, Notice, Repair

_SHOWN = 40
_CHANGES = {
    "LINK_MENDED": "{before} -> {after}",
    "TYPE_ADDED": "type: {after}",
    "TYPE_SET_ASIDE": "type: {before} -> x-okfh-type",
    "INDEX_ENTRY_ADDED": "lists {after}",
    "INDEX_ENTRY_REMOVED": "drops {before}",
}


def imported(result: Import) -> Iterator[str]:
    verb = "Would import" if result.dry_run else "Imported"
    what = f"{count(result.pages, 'page')} and {count(result.attachments, 'attachment')}"
    yield f"{verb} {what} into {result.into}"
    yield (
        f"Frontmatter for {count(result.frontmatter_added, 'page')}, "
        f"{count(result.links_converted, 'link')} converted"
    )
    if result.already_present:
        yield f"{count(result.already_present, 'file')} already there"
    yield from _some("Renamed", [f"{r.origin} -> {r.to}" for r in result.renamed])
    yield from _unresolved(result.unresolved)


def moved(result: Move) -> Iterator[str]:
    verb = "Would move" if result.dry_run else "Moved"
    yield f"{verb} {count(len(result.moved), 'file')}"
    yield from _indented([f"{r.origin} -> {r.to}" for r in result.moved])
    yield from _some("Links", list(map(_change, result.changes)))
    yield from _unresolved(result.unresolved)


def repaired(result: Repair) -> Iterator[str]:
    verb = "Would make" if result.dry_run else "Made"
    yield f"{verb} {count(len(result.changes), 'repair')}"
    yield from _indented(list(map(_change, result.changes)))
    yield from _unresolved(result.unresolved)
    yield ""


def links(result: Links) -> Iterator[str]:
    yield result.path
    yield ""
    yield "Its links are withheld." if result.withheld else f"Links ({len(result.links):,})"
    for link in result.links:
        marks = _marks(citation=link.citation, missing=link.exists is False)
        yield f"  {link.line}: {link.path or link.target}{marks}"
    yield from ("", f"Backlinks ({len(result.backlinks):,})")
    for back in result.backlinks:
        yield f"  {back.path}:{back.line}{_marks(citation=back.citation, sealed=back.sealed)}"


def _marks(**marks: bool) -> str:
    names = ", ".join(name for name, holds in marks.items() if holds)
    return f"  ({names})" if names else ""


def _change(change: Edit) -> str:
    place = f"{change.path}:{change.line}" if change.line else change.path
    return f"{place}  {_CHANGES[change.code].format(before=change.before, after=change.after)}"


def _unresolved(notices: list[Notice]) -> Iterator[str]:
    return _some(
        "Unresolved", [f"{n.message} (line {n.line})" if n.line else n.message for n in notices]
    )


def _some(title: str, lines: list[str]) -> Iterator[str]:
    if lines:
        yield from ("", f"{title} ({len(lines):,})", *_indented(lines))


def _indented(lines: list[str]) -> Iterator[str]:
    yield from (f"  {line}" for line in lines[:_SHOWN])
    if len(lines) > _SHOWN:
        yield f"  and {len(lines) - _SHOWN:,} more; --json gives them all"
