"""What the reading commands return. Offsets and lengths count UTF-16 code units of the body."""

from pathlib import Path
from typing import Literal, TypeAlias

import msgspec

from okf_harness_core.anchors.model import Span
from okf_harness_core.documents.page import Attribution, Trust
from okf_harness_core.index.disk import Progress as Progress
from okf_harness_core.manifest import Source
from okf_harness_core.records import Issue, Notice, Record

CheckStatus: TypeAlias = Literal["ready", "needs_attention", "blocked"]
BudgetPreset: TypeAlias = Literal["compact", "standard", "large"]


class DanglingRevision(Record, frozen=True):
    original: str
    prior_source_id: str
    revision_source_id: str
    promoted_by: list[str]
    affected_pages: list[str]


class Currency(Record, frozen=True):
    """`sealed` is good news here: the wiki has caught up with every source that it uses."""

    sealed: bool
    promoted_sources: int
    dangling: list[DanglingRevision]
    diagnostics: list[Issue]


class Conformance(Record, frozen=True):
    ok: bool
    findings: list[Issue]


class Findings(Record, frozen=True):
    high: list[Issue]
    medium: list[Issue]
    low: list[Issue]


class Lint(Record, frozen=True):
    ok: bool
    findings: Findings


class CheckReport(Record, frozen=True):
    status: CheckStatus
    okf_version: str
    currency: Currency
    okf_conformance: Conformance
    harness_lint: Lint
    unverified_quotations: list[Notice] = []
    """Their sources have no text to look in. That is no finding, as nothing can be mended."""


class Survey(Record, frozen=True):
    """A check, with the counts that `status` reports."""

    check: CheckReport
    wiki_files: int
    concepts: int


class Seal(Record, frozen=True):
    """Pages withheld for one cause."""

    code: str
    sealed: list[str]
    basis: str
    source_id: str | None = None
    source_path: str | None = None


class Standing(Record, frozen=True):
    """What the page's own frontmatter says about trusting it today."""

    trust: Trust | None = None
    status: str | None = None
    stale: bool = False
    stale_after: str | None = None
    superseded_by: str | None = None
    attested: bool | None = None


class ConceptSummary(Record, frozen=True):
    id: str
    path: str
    title: str
    type: str
    tags: list[str]


class ScorePart(Record, frozen=True):
    field: str
    reason: str
    score: float


class SearchHit(Record, frozen=True):
    concept_id: str
    path: str
    title: str
    type: str
    tags: list[str]
    frontmatter_ok: bool
    index_mentioned: bool
    score: float
    score_breakdown: list[ScorePart]
    matched_fields: list[str]
    body_hit_count: int
    description: str | None = None
    standing: Standing | None = None
    sealed: bool = False


class SearchResult(Record, frozen=True):
    query: str
    filters_applied: dict[str, str]
    limit: int
    total_matches: int
    truncated: bool
    results: list[SearchHit]


class Target(Record, frozen=True):
    input: str
    concept_id: str
    path: str
    bundle_path: str
    reserved: bool


class Frontmatter(Record, frozen=True):
    ok: bool
    data: dict[str, object] | None = None
    error: Literal["missing", "invalid"] | None = None
    message: str | None = None


class Metadata(Record, frozen=True):
    title: str
    type: str
    tags: list[str]
    description: str | None = None
    timestamp: str | None = None


class SectionName(Record, frozen=True):
    section_id: str
    heading_path: list[str]
    heading: str
    level: int


class OutlineEntry(SectionName, frozen=True):
    start_offset: int
    end_offset: int


class PageLink(Record, frozen=True):
    text: str
    target: str
    concept_id: str
    exists: bool
    line: int


class IndexLink(Record, frozen=True):
    title: str
    target: str
    exists: bool
    concept_id: str


class Citation(Record, frozen=True):
    """A page, a registered source, or something outside the wiki, whose existence is unknown."""

    kind: Literal["reference", "source", "external"]
    line: int
    exists: bool | None = None
    target: str | None = None
    concept_id: str | None = None
    source_id: str | None = None
    source: Source | None = None


class CitationIssue(Record, frozen=True):
    code: str
    line: int
    message: str


class Range(Record, frozen=True):
    mode: Literal["full", "section", "range", "preview"]
    start_offset: int
    end_offset: int
    content_length: int
    returned_chars: int
    truncated: bool


class Content(Range, frozen=True):
    text: str


class ReadResult(Record, frozen=True):
    """With `withheld`, the page is sealed and none of its prose is here."""

    target: Target
    frontmatter: Frontmatter
    metadata: Metadata
    outline: list[OutlineEntry]
    available_sections: list[OutlineEntry]
    links: list[PageLink]
    citations: list[Citation]
    citation_issues: list[CitationIssue]
    content: Content
    source: Source | None = None
    index_links: list[IndexLink] | None = None
    standing: Standing | None = None
    withheld: bool = False


class CitedPage(Record, frozen=True):
    target: str
    exists: bool
    line: int
    source_ids: list[str]
    sources: list[Source]
    citation_issues: list[CitationIssue]
    concept_id: str | None = None


class Provenance(Record, frozen=True):
    """The page's own sources, and those of the pages that it cites."""

    citations: list[Citation]
    citation_issues: list[CitationIssue]
    references: list[CitedPage]
    source_ids: list[str]
    sources: list[Source]
    attributions: tuple[Attribution, ...] = ()
    anchors: list[Span] = []
    """The spans of the repository that the page is bound to, at their lines today."""


class Cue(Record, frozen=True):
    """How to read on from an excerpt that the budget cut short."""

    target: str
    offset: int
    limit: int
    command: str


class Passage(Record, frozen=True):
    start_offset: int
    end_offset: int


class Candidate(Record, frozen=True):
    item: int
    concept_id: str
    path: str
    title: str
    type: str
    matched_fields: list[str]
    match_reasons: list[str]


class EvidenceItem(Candidate, frozen=True):
    """`passages` is given when the excerpt joins several parts of `range`."""

    range: Range
    continuation_cues: list[Cue]
    excerpt: str
    provenance: Provenance
    section: SectionName | None = None
    passages: list[Passage] | None = None
    standing: Standing | None = None
    warnings: list[Notice] = []


class Budget(Record, frozen=True):
    preset: BudgetPreset
    max_chars: int
    override: bool
    used_chars: int


class Evidence(Record, frozen=True):
    question: str
    budget: Budget
    evidence: list[EvidenceItem]
    candidates: list[Candidate]
    seals: list[Seal]
    limits: list[Notice]
    guidance: list[str]


class Edge(Record, frozen=True):
    origin: str = msgspec.field(name="from")
    to: str
    kind: Literal["link", "citation"]


class MissingTarget(Record, frozen=True):
    origin: str = msgspec.field(name="from")
    target: str
    path: str


class Graph(Record, frozen=True):
    nodes: list[ConceptSummary]
    edges: list[Edge]
    backlinks: dict[str, list[str]]
    issues: list[Notice]
    missing_targets: list[MissingTarget]


class GraphFiles(Record, frozen=True):
    backlinks_path: Path
    html_path: Path


class GraphStats(Record, frozen=True):
    nodes: int
    concept_edges: int
    evidence_edges: int
    missing_targets: int


class GraphReport(Record, frozen=True):
    report: GraphFiles
    stats: GraphStats
    issues: list[Notice]
    missing_targets: list[MissingTarget]
    dry_run: bool = False
