"""Which pages and sources a text cites, and which of them were never served."""

import os
import re
from collections.abc import Collection, Iterator
from unicodedata import normalize
from urllib.parse import unquote

from omk_coding_agent.wiki.closures import Layout

_URL = re.compile(r"\b[a-z][a-z0-9+.-]{1,15}://\S++", re.IGNORECASE)
_NAME = re.compile(r"\[\[([^\[\]|#\n]++)|\b(src_[0-9]{8}_[0-9]++)|([\w./~+@%-]++)")


def cited(
    text: str, served: Collection[str], layout: Layout, *, made_up: bool = True
) -> tuple[list[str], list[str]]:
    """The members of `served` that the text names, and what else it names as a page or a source.

    `served` holds source IDs and paths within the workspace. A name matches a path that ends so.
    With `made_up`, the name of a Markdown file that exists nowhere counts as a page.
    """
    text = normalize("NFC", unquote(_URL.sub(" ", text)))
    spellings = {spelling: name for name in served for spelling in _spellings(name)}
    found: dict[str, None] = {}
    # A name with a space or a bracket in it would fall apart below.
    for spelling in sorted(spellings, key=len, reverse=True):
        if not _NAME.fullmatch(spelling) and spelling in text:
            found[spellings[spelling]] = None
            text = re.sub(rf"(?<![\w./-])(\.{{0,2}}/)*{re.escape(spelling)}", " ", text)
    others: dict[str, None] = {}
    for match in _NAME.finditer(text):
        written = match[match.lastindex or 0].strip().rstrip(".")
        name = re.sub(r"^(\.{0,2}/)+", "", written.removeprefix(f"{layout.root}/"))
        if match[1]:
            name = f"{name.removesuffix('.md')}.md"
        if name in spellings:
            found[spellings[name]] = None
        elif match[2] or _is_of_the_wiki(name, layout, made_up):
            others[written] = None
    return list(found), list(others)


def _spellings(name: str) -> Iterator[str]:
    parts = normalize("NFC", name).split("/")
    for start in range(len(parts)):
        yield (ending := "/".join(parts[start:]))
        if "/" in ending:
            yield ending.removesuffix(".md")


def _is_of_the_wiki(name: str, layout: Layout, made_up: bool) -> bool:
    path = layout.root / name
    if layout.raw in path.parents or layout.pages in path.parents:
        return not os.path.isdir(path)
    if name.endswith(".md"):
        return os.path.isfile(layout.pages / name) or (made_up and not os.path.isfile(path))
    return "/" in name and os.path.isfile(layout.pages / f"{name}.md")
