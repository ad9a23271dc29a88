"""Keeping index pages complete. Entries are added and dropped; all other lines are the user's."""

import posixpath
import re

from okf_harness_core.documents.page import ROOT_INDEX, is_index
from okf_harness_core.keeping.draft import Draft
from okf_harness_core.keeping.listing import Listing
from okf_harness_core.keeping.spans import Span, Splice, newline_of
from okf_harness_core.keeping.spelling import Speller, escaped
from okf_harness_core.reading.wiki import in_order

_ENTRY = re.compile(rb"( *)[-*+] +\[(?:\\.|[^\\\[\]])*\]\([^\[\n]*(?:\n|\Z)")
_NEXT_LINE = re.compile(rb"(?P<blank>\s*\n)?(?P<indent>[ \t]*)(?P<bullet>[-*+] |#|\Z)?")


def list_pages(draft: Draft, titles: dict[str, str]) -> None:
    """Enter each page that no index links to in its folder's, and that index in the one above.

    An entry has no description, which an index would go on showing after its page was sealed.
    """
    tree = Listing(draft.paths)
    listed = {
        target
        for index in filter(is_index, draft.paths)
        for link in draft.parse(index, draft.read(index) or b"").links
        if (target := tree.resolve(link)) != index
    }
    entries: dict[str, dict[str, str]] = {}
    for path, title in titles.items():
        while path not in listed and path != ROOT_INDEX:
            listed.add(path)
            folder = posixpath.dirname(path)
            if is_index(path):
                folder = posixpath.dirname(folder)
            index = posixpath.join(folder, ROOT_INDEX)
            entries.setdefault(index, {})[path] = title
            path, title = index, posixpath.basename(folder)
    tree = Listing({*draft.paths, *entries})
    for index in in_order(entries):
        _extend(draft, tree, index, entries[index])


def _extend(draft: Draft, tree: Listing, index: str, titles: dict[str, str]) -> None:
    before = None
    if index in draft.paths:
        data = before = (draft.editable(index) or [None])[0]
    else:
        name = posixpath.basename(posixpath.dirname(index)) or draft.config.name
        data = None if draft.obstacle(index) else f"# {escaped(name)}\n".encode()
    paths = sorted(in_order(titles), key=lambda path: not is_index(path))
    if data is not None:
        speller = Speller(index, tree, draft.config.wiki_root)
        data += _lines(data, [f"[{escaped(titles[p])}]({speller.destination(p)})" for p in paths])
    # A fence or a comment that was left open would swallow the new lines.
    if data is None or not set(paths) <= set(map(tree.resolve, draft.parse(index, data).links)):
        draft.report("INDEX_NOT_UPDATED", index, "cannot take new entries until it is mended")
        return
    draft.write(index, data, before)
    for path in paths:
        draft.record("INDEX_ENTRY_ADDED", index, after=draft.shown(path))


def _lines(data: bytes, links: list[str]) -> bytes:
    """What to append so that the links continue the list that ends the page, or start one."""
    newline = newline_of(data)
    text = data.rstrip()
    bullet = re.match(rb"[-*+] ", text.splitlines()[-1]) if text else None
    gap = (1 if bullet else 2 if text else 0) - data[len(text) :].count(newline.encode())
    mark = bullet[0].decode() if bullet else "- "
    return (newline * gap + "".join(f"{mark}{link}{newline}" for link in links)).encode()


def entry_removal(data: bytes, span: Span) -> Splice | None:
    """Drops the list item that a link starts, if it is one line with no other link."""
    entry = _ENTRY.match(data, data.rfind(b"\n", 0, span.start) + 1)
    after = entry and _NEXT_LINE.match(data, entry.end())
    if not entry or not after or len(after["indent"]) > len(entry[1]):
        return None
    goes_on = after["blank"] is None and after["bullet"] is None
    return None if goes_on else Splice(*entry.span(), "")
