"""`links`: what a page points to, and what points to it."""

from okf_harness_core.config import Place
from okf_harness_core.documents.page import Link, LinkKind, concept_id
from okf_harness_core.index.disk import Progress
from okf_harness_core.reading.findings import must_exist
from okf_harness_core.reading.read import find_page
from okf_harness_core.reading.seals import Support
from okf_harness_core.reading.wiki import Wiki, with_wiki
from okf_harness_core.records import Record, Reply


class OutgoingLink(Record, frozen=True):
    """`exists` is left out for what lies outside the wiki. `line` counts from the file's top."""

    kind: LinkKind
    text: str
    target: str
    line: int
    citation: bool
    exists: bool | None = None
    path: str | None = None
    concept_id: str | None = None


class Backlink(Record, frozen=True):
    """A link on another page. That of a sealed page has no `text`."""

    concept_id: str
    path: str
    title: str
    kind: LinkKind
    line: int
    citation: bool
    text: str | None = None
    sealed: bool = False


class Links(Record, frozen=True):
    """With `withheld`, the page is sealed and its own links are not given."""

    path: str
    links: list[OutgoingLink]
    backlinks: list[Backlink]
    withheld: bool = False


def links(
    root: Place, target: str, *, include_sealed: bool = False, progress: Progress | None = None
) -> Reply[Links]:
    return with_wiki(root, progress, lambda wiki: _links(wiki, target, include_sealed))


def _links(wiki: Wiki, target: str, include_sealed: bool) -> Reply[Links]:
    wiki.require_pages()
    index, support = wiki.index, Support(wiki)
    name = target.removeprefix(f"{wiki.config.wiki_root}/").lstrip("/")
    is_attachment = name in index.tree.others and f"{name}.md" not in index.tree.stamps
    path = name if is_attachment else find_page(wiki, target)
    withheld = path in support.sealed and not include_sealed
    own = () if withheld or is_attachment else index.page(path).links
    incoming = [(origin, link) for origin, link, _ in index.references_to(path) if origin != path]
    incoming.sort(key=lambda pair: (pair[0].casefold(), pair[0], pair[1].line, pair[1].text))
    backlinks = [
        Backlink(
            concept_id(origin),
            wiki.workspace_path(origin),
            index.card(origin).title,
            link.kind,
            link.line,
            link.cites(path),
            None if origin in support.sealed and not include_sealed else link.text,
            origin in support.sealed,
        )
        for origin, link in incoming
    ]
    outgoing = [_outgoing(wiki, link) for link in own]
    warnings = [support.notice(path)] if path in support.sealed else []
    return Reply(Links(wiki.workspace_path(path), outgoing, backlinks, withheld), warnings)


def _outgoing(wiki: Wiki, link: Link) -> OutgoingLink:
    found = wiki.index.tree.resolve(link)
    cites = link.cites(found or next(iter(link.candidates), ""))
    head = link.kind, link.text, link.written, link.line, cites
    if not found:
        return OutgoingLink(*head, False if link.candidates and must_exist(wiki, link) else None)
    id_ = concept_id(found) if found in wiki.index.tree.stamps else None
    return OutgoingLink(*head, True, wiki.workspace_path(found), id_)
