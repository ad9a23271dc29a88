"""Whole pages with the state of their anchors, for programs that keep such pages."""

from collections.abc import Callable, Collection

from okf_harness_core.anchors.model import Span
from okf_harness_core.documents.page import concept_id
from okf_harness_core.documents.times import is_stale
from okf_harness_core.reading.results import Seal
from okf_harness_core.reading.retrieval import Retrieval
from okf_harness_core.reading.seals import Support
from okf_harness_core.reading.wiki import Wiki, in_order
from okf_harness_core.records import Record


class StoredPage(Record, frozen=True):
    """It has its text even if it is sealed: that is for repair, and not to be served."""

    id: str
    path: str
    sha256: str
    frontmatter: dict[str, object]
    body: str
    spans: list[Span]
    expired: bool
    seal: Seal | None = None


class RankedPage(Record, frozen=True):
    page: StoredPage
    score: float
    covers: bool
    """It holds enough of the query to count as evidence."""


def stored_pages(wiki: Wiki, ids: Collection[str] | None) -> list[StoredPage]:
    wiki.require_pages()
    support, paths = Support(wiki), wiki.index.concepts
    if ids is not None:
        paths = paths & {f"{id_}.md" for id_ in ids}
    return [_stored(wiki, support, path) for path in in_order(paths)]


def fresh_pages(wiki: Wiki, query: str, admits: Callable[[str, str], bool]) -> list[RankedPage]:
    wiki.require_pages()
    support, retrieval = Support(wiki), Retrieval(wiki, query)
    barred = {path for path, after in wiki.index.expiries() if is_stale(after, wiki.now)}
    barred.update(support.sealed)
    barred.update(p for p, sha in wiki.index.page_digests() if not admits(concept_id(p), sha))
    hits = retrieval.rank([path for path in retrieval.matches if path not in barred], barred)
    return [RankedPage(_stored(wiki, support, hit.path), hit.score, hit.covers) for hit in hits]


def _stored(wiki: Wiki, support: Support, path: str) -> StoredPage:
    page = wiki.index.page(path)
    return StoredPage(
        concept_id(path),
        wiki.workspace_path(path),
        wiki.index.page_digest(path),
        page.frontmatter or {},
        page.body,
        wiki.index.spans(path),
        is_stale(page.card.stale_after, wiki.now),
        support.sealed.get(path),
    )
