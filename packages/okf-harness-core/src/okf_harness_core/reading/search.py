"""`search`: the pages that hold any word of a query, best first."""

from okf_harness_core.config import Place
from okf_harness_core.documents.page import concept_id
from okf_harness_core.index.disk import Progress
from okf_harness_core.reading.findings import LEFT_OUT, as_notice, blocks, page_findings
from okf_harness_core.reading.results import SearchHit, SearchResult
from okf_harness_core.reading.retrieval import Hit, Retrieval
from okf_harness_core.reading.seals import Support
from okf_harness_core.reading.standing import cautions, standing
from okf_harness_core.reading.wiki import Wiki, with_wiki
from okf_harness_core.records import Notice, Reply

MAX_LIMIT = 50


def search(
    root: Place,
    query: str,
    *,
    limit: int = 10,
    include_sealed: bool = False,
    progress: Progress | None = None,
) -> Reply[SearchResult]:
    """Sealed pages are named in warnings and left out, unless `include_sealed` is set."""
    limit = min(max(limit, 1), MAX_LIMIT)
    return with_wiki(root, progress, lambda wiki: _search(wiki, query, limit, include_sealed))


def _search(wiki: Wiki, query: str, limit: int, include_sealed: bool) -> Reply[SearchResult]:
    wiki.require_pages()
    support = Support(wiki)
    retrieval = Retrieval(wiki, query)
    barred = {} if include_sealed else support.sealed
    matches = [path for path in retrieval.matches if path not in barred]
    ranked = retrieval.rank(matches, barred)
    total = len({*matches, *(hit.path for hit in ranked)})
    hits = ranked[:limit]

    warnings = _left_out(wiki)
    best = [hit.path for hit in hits] if include_sealed else retrieval.matches
    warnings += map(support.notice, [path for path in best if path in support.sealed][:limit])
    for hit in hits:
        warnings += cautions(wiki, support, hit.path, hit.card)
    results = [_result(wiki, hit, hit.path in support.sealed) for hit in hits]
    filters = retrieval.query.filters
    return Reply(SearchResult(query, filters, limit, total, total > limit, results), warnings)


def _left_out(wiki: Wiki) -> list[Notice]:
    """The files that a search saw only in part, or not at all."""
    return [
        Notice("FRONTMATTER_DEGRADED", issue.message, issue.path, issue.line)
        if blocks(issue)
        else as_notice(issue)
        for issue in page_findings(wiki)
        if issue.code in LEFT_OUT or issue.code.startswith("OKF_")
    ]


def _result(wiki: Wiki, hit: Hit, sealed: bool) -> SearchHit:
    card = hit.card
    return SearchHit(
        concept_id=concept_id(hit.path),
        path=wiki.workspace_path(hit.path),
        title=card.title,
        type=card.type or "Unknown",
        tags=list(card.tags),
        frontmatter_ok=card.frontmatter_ok,
        index_mentioned=wiki.index.is_in_root_index(hit.path),
        score=hit.score,
        score_breakdown=hit.parts,
        matched_fields=hit.fields,
        body_hit_count=hit.match.body_hits,
        description=card.description,
        standing=standing(wiki, hit.path, card),
        sealed=sealed,
    )
