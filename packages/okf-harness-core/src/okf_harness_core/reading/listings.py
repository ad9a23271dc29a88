"""An index or a log is never sealed, but what it says about a sealed page is withheld."""

import re

from msgspec.structs import replace

from okf_harness_core.documents.page import Page
from okf_harness_core.reading.seals import Support
from okf_harness_core.reading.wiki import Wiki

_BLOCK_START = re.compile(r"\s*(?:$|[-*+]\s|\d+[.)]\s|#|\|)")
_LINK = r"\[[^\[\]]*\](?:\([^()]*\)|\[[^\[\]]*\]|\])"
_LINK_OR_TEXT = re.compile(rf"(^\s*(?:[-*+]|\d+[.)]|#+)\s|\[?{_LINK})|[^\r]")


def without_sealed_entries(wiki: Wiki, support: Support, page: Page) -> tuple[Page, list[str]]:
    """The page with those entries blank but for their links, and the sealed pages they name.

    An entry is a list item, a table row or a paragraph. Spaces keep every section in its place.
    """
    sealed = {
        link.line - page.body_line - 1: target
        for link in page.links
        if link.line > page.body_line
        and (target := wiki.index.tree.resolve(link))
        and target in support.sealed
    }
    if not sealed:
        return page, []
    lines = page.body.split("\n")
    entries: list[list[int]] = []
    for number, line in enumerate(lines):
        if not number or _BLOCK_START.match(line) or lines[number - 1].lstrip()[:1] in ("", "#"):
            entries.append([])
        entries[-1].append(number)
    for entry in entries:
        for number in entry if sealed.keys() & entry else ():
            lines[number] = _LINK_OR_TEXT.sub(lambda match: match[1] or " ", lines[number])
    return replace(page, body="\n".join(lines)), list(dict.fromkeys(sealed.values()))
