"""What a page cites. Lines count within the body, or within the file for frontmatter."""

import posixpath

from msgspec.structs import replace

from okf_harness_core.documents.page import Link, Page, concept_id
from okf_harness_core.manifest import Source
from okf_harness_core.reading.findings import expects_page, names_raw_file
from okf_harness_core.reading.results import Citation, CitationIssue, CitedPage, Provenance
from okf_harness_core.reading.wiki import Wiki


def body_line(page: Page, line: int) -> int:
    return line - page.body_line if line > page.body_line else line


def citations(wiki: Wiki, page: Page) -> tuple[list[Citation], list[CitationIssue]]:
    in_file = [_source_citation(wiki, mention.id, mention.line) for mention in page.mentions]
    in_file += [_link_citation(wiki, link) for link in page.links if link.listed]
    found = [
        replace(citation, line=body_line(page, citation.line))
        for citation in sorted(in_file, key=lambda citation: citation.line)
    ]
    return found, [_issue(citation) for citation in found if citation.exists is False]


def _source_citation(wiki: Wiki, source_id: str, line: int) -> Citation:
    source = wiki.manifest.sources.get(source_id)
    return Citation("source", line, source is not None, source_id=source_id, source=source)


def _link_citation(wiki: Wiki, link: Link) -> Citation:
    target = wiki.index.tree.resolve(link)
    if target and target.endswith(".md"):
        return Citation("reference", link.line, True, link.written, concept_id(target))
    if not target and expects_page(link) and not names_raw_file(wiki, link):
        return Citation("reference", link.line, False, link.written, concept_id(link.candidates[0]))
    paths = {
        *link.candidates,
        *(posixpath.normpath(wiki.workspace_path(p)) for p in link.candidates),
    }
    for source in wiki.manifest.sources.values() if paths else ():
        if source.path in paths:
            return _source_citation(wiki, source.id, link.line)
    return Citation("external", link.line, target=link.written)


def _issue(citation: Citation) -> CitationIssue:
    if citation.kind == "source":
        message = f"{citation.source_id} is not registered."
        return CitationIssue("BROKEN_CITATION_SOURCE", citation.line, message)
    message = f"{citation.target} does not exist."
    return CitationIssue("BROKEN_CITATION_REFERENCE", citation.line, message)


def provenance(wiki: Wiki, path: str, page: Page) -> Provenance:
    own, issues = citations(wiki, page)
    references = [_cited_page(wiki, citation) for citation in own if citation.kind == "reference"]
    ids = _source_ids(page, own).union(*(cited.source_ids for cited in references))
    sources = _sources(wiki, ids)
    own = [replace(c, source=_without_notes(c.source)) if c.source else c for c in own]
    return Provenance(
        own, issues, references, sorted(ids), sources, page.attributions, wiki.index.spans(path)
    )


def _cited_page(wiki: Wiki, citation: Citation) -> CitedPage:
    ids: set[str] = set()
    issues: list[CitationIssue] = []
    if citation.exists:
        page = wiki.index.page(f"{citation.concept_id}.md")
        own, issues = citations(wiki, page)
        ids = _source_ids(page, own)
    return CitedPage(
        citation.target or "",
        bool(citation.exists),
        citation.line,
        sorted(ids),
        _sources(wiki, ids),
        issues,
        citation.concept_id,
    )


def _source_ids(page: Page, own: list[Citation]) -> set[str]:
    return {id_ for id_ in (page.source_id, *(citation.source_id for citation in own)) if id_}


def _sources(wiki: Wiki, ids: set[str]) -> list[Source]:
    known = wiki.manifest.sources
    return [_without_notes(known[id_]) for id_ in sorted(ids) if id_ in known]


def _without_notes(source: Source) -> Source:
    return replace(source, notes=None)
