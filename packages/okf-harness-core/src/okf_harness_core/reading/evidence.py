"""`evidence`: the passages that answer a question, from pages that their sources still support."""

from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import asdict

from okf_harness_core.config import ConfigError, Place
from okf_harness_core.documents.page import Section, concept_id, is_readme, is_reserved
from okf_harness_core.errors import OkfError
from okf_harness_core.index.disk import Progress
from okf_harness_core.index.sweep import Tree
from okf_harness_core.reading.findings import LEFT_OUT, all_findings, as_notice, blocks
from okf_harness_core.reading.provenance import provenance
from okf_harness_core.reading.results import (
    Budget,
    BudgetPreset,
    Candidate,
    Cue,
    Evidence,
    EvidenceItem,
    Passage,
    Range,
    Seal,
    SectionName,
)
from okf_harness_core.reading.retrieval import Hit, Retrieval
from okf_harness_core.reading.seals import Support
from okf_harness_core.reading.standing import cautions, standing
from okf_harness_core.reading.wiki import Wiki, in_order, with_wiki
from okf_harness_core.records import Notice, Reply
from okf_harness_core.text.passages import Excerpter
from okf_harness_core.text.ranking import MOST, Ranker

BUDGETS: dict[BudgetPreset, int] = {"compact": 256_000, "standard": 400_000, "large": 1_000_000}
ITEMS = 3
CANDIDATES = 7

WRITE_BACK_OFFER = (
    "You may offer to write the answer back into the wiki as one page. "
    "Write nothing without an explicit yes."
)
_NO_MATCH_GUIDANCE = [
    "The command succeeded: the wiki does not cover this question. Say so.",
    "If the wiki may word it differently, okfh search lists pages that hold any of the words.",
    WRITE_BACK_OFFER,
]
_WITHHELD_GUIDANCE = [
    "The pages on this subject have lost the support of their sources, so nothing is served.",
    "Say in one plain sentence what cannot be answered, and do not answer it from those pages.",
]
_EVIDENCE_GUIDANCE = [
    "Answer from the excerpts alone, judging whether they suffice and whether they agree.",
    "Name the pages and the source IDs that you used, and pass on any item's warnings.",
    "Follow at most one continuation cue without being asked.",
]
_WARNED = (*LEFT_OUT, "BROKEN_LINK", "UNREGISTERED_RAW_SOURCE")


def evidence(
    root: Place,
    question: str,
    *,
    budget: BudgetPreset = "standard",
    max_chars: int | None = None,
    progress: Progress | None = None,
) -> Reply[Evidence]:
    """Excerpts of the three best pages. `max_chars` overrides the preset `budget`."""
    if budget not in BUDGETS:
        message = f"The budget must be one of {', '.join(BUDGETS)}."
        raise OkfError("INVALID_EVIDENCE_BUDGET", message, {"budget": budget})
    if max_chars is not None and max_chars < 1:
        message = "The number of characters must be at least 1."
        raise OkfError("INVALID_EVIDENCE_BUDGET", message, {"maxChars": max_chars})
    unspent = Budget(budget, max_chars or BUDGETS[budget], max_chars is not None, 0)
    try:
        return with_wiki(root, progress, lambda wiki: _evidence(wiki, question, unspent))
    except ConfigError as error:
        assert isinstance(root, Path)  # A bare folder has no configuration to be invalid.
        # Without a configuration, the pages can only be named where they usually are.
        pages = Tree(root / "wiki", ".md").stamps
        ids = in_order(concept_id(p) for p in pages if not is_reserved(p) and not is_readme(p))
        seals = [Seal(error.code, ids, error.issues[0].message)]
        withheld = Evidence(question, unspent, [], [], seals, [], list(_WITHHELD_GUIDANCE))
        return Reply(withheld, list(map(as_notice, error.issues)))


def _evidence(wiki: Wiki, question: str, budget: Budget) -> Reply[Evidence]:
    wiki.require_pages()
    support = Support(wiki)
    warnings = _workspace_warnings(wiki, support)
    retrieval = Retrieval(wiki, question)
    sealed = support.sealed
    hits = retrieval.rank([path for path in retrieval.matches if path not in sealed], sealed)
    lost = retrieval.rank([path for path in retrieval.matches if path in sealed][:ITEMS])
    lost = [hit for hit in lost if hit.covers and hit.path in sealed]

    # A page that only touches on the question must not stand in for the one that answers it.
    floor = MOST * max((hit.match.coverage for hit in lost), default=0.0)
    if not any(hit.covers and hit.match.coverage >= floor for hit in hits[:ITEMS]):
        if lost or wiki.manifest.issues:
            limits, guidance = [], _WITHHELD_GUIDANCE
        else:
            limits = [Notice("NO_MATCHES", "No page of the wiki covers the question.")]
            guidance = _NO_MATCH_GUIDANCE
        result = Evidence(question, budget, [], [], support.seals, limits, list(guidance))
        return Reply(result, warnings)

    items: list[EvidenceItem] = []
    remaining = budget.max_chars
    for number, hit in enumerate(hits[:ITEMS], 1):
        if not remaining:
            break
        allowance = -(-remaining // (min(len(hits), ITEMS) - len(items)))
        item = _item(wiki, support, retrieval.ranker, number, hit, allowance)
        remaining -= item.range.returned_chars
        warnings += item.warnings
        items.append(item)
    candidates = [
        _candidate(wiki, number, hit)
        for number, hit in enumerate(hits[len(items) :][:CANDIDATES], len(items) + 1)
    ]
    limits = []
    if len(items) < len(hits[:ITEMS]) or any(item.range.truncated for item in items):
        limits.append(Notice("EVIDENCE_TRUNCATED", "The budget cut at least one excerpt short."))
    guidance = list(_EVIDENCE_GUIDANCE)
    if lost:
        guidance.append(
            "A page on this subject is withheld: say that the answer may be incomplete."
        )
    spent = Budget(budget.preset, budget.max_chars, budget.override, budget.max_chars - remaining)
    result = Evidence(question, spent, items, candidates, support.seals, limits, guidance)
    return Reply(result, warnings)


def _workspace_warnings(wiki: Wiki, support: Support) -> list[Notice]:
    findings = all_findings(wiki, support)
    if blocking := [issue for issue in findings if blocks(issue)]:
        raise OkfError(
            "EVIDENCE_WORKSPACE_BLOCKED",
            f"No evidence is served until the wiki conforms to OKF. {blocking[0].message}",
            {"okfConformanceFindings": blocking},
            "okfh check lists each file to mend.",
        )
    sealing = {fault.issue for fault in support.faults}
    return [
        as_notice(issue)
        for issue in findings
        if issue in sealing or issue.code in _WARNED or issue.code.startswith("OKF_")
    ]


def _candidate(wiki: Wiki, number: int, hit: Hit) -> Candidate:
    return Candidate(
        number,
        concept_id(hit.path),
        wiki.workspace_path(hit.path),
        hit.card.title,
        hit.card.type or "Unknown",
        hit.fields,
        [part.reason for part in hit.parts],
    )


def _item(
    wiki: Wiki, support: Support, ranker: Ranker, number: int, hit: Hit, allowance: int
) -> EvidenceItem:
    page = wiki.index.page(hit.path)
    excerpter = Excerpter(page, hit.language, ranker)
    excerpt, offsets = excerpter.excerpt(allowance), excerpter.offsets
    passages = [Passage(*map(offsets.units, span)) for span in excerpt.spans]
    section = excerpt.section
    is_section = section is not None and excerpt.spans == [(section.start, section.end)]
    cues = []
    if excerpt.rest is not None:
        cues.append(_cue(wiki, concept_id(hit.path), offsets.units(excerpt.rest), allowance))
    return EvidenceItem(
        **asdict(_candidate(wiki, number, hit)),
        range=Range(
            "section" if is_section and not cues else "range",
            passages[0].start_offset,
            passages[-1].end_offset,
            offsets.length,
            excerpter.size(excerpt.spans),
            truncated=bool(cues),
        ),
        continuation_cues=cues,
        excerpt=excerpt.text(page.body),
        provenance=provenance(wiki, hit.path, page),
        section=_name(section) if section else None,
        passages=passages if len(passages) > 1 else None,
        standing=standing(wiki, hit.path, hit.card),
        warnings=cautions(wiki, support, hit.path, hit.card),
    )


def _name(section: Section) -> SectionName:
    return SectionName(section.id, list(section.path), section.path[-1], section.level)


def _cue(wiki: Wiki, target: str, offset: int, allowance: int) -> Cue:
    limit = max(allowance, 1)
    config = wiki.config
    flag, place = ("folder", config.wiki_root) if config.bare else ("workspace", "")
    root, id_ = _quoted((str(config.root / place), target))
    command = f"okfh read --{flag} {root} --offset {offset} --limit {limit} --json -- {id_}"
    return Cue(target, offset, limit, command)


def _quoted(words: Iterable[str]) -> list[str]:
    """For a POSIX shell, and always in quotes, as callers of the command expect."""
    return ["'" + word.replace("'", "'\\''") + "'" for word in words]
