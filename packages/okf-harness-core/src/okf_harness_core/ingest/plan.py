"""Planning an ingest from names alone. The source's content is the agent's to read."""

import posixpath
import re
from collections.abc import Iterable

from okf_harness_core.config import Config
from okf_harness_core.manifest import Source
from okf_harness_core.reading.results import ConceptSummary
from okf_harness_core.records import Record
from okf_harness_core.sources.names import slug, split_extension
from okf_harness_core.text.tokens import fold

MAX_CANDIDATES = 5
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]{2,}")


class CandidateConcept(Record, frozen=True):
    id: str
    path: str
    type: str
    reason: str
    title: str


class SuggestedConcept(Record, frozen=True):
    type: str
    title: str
    path: str
    reason: str


class IngestPlan(Record, frozen=True):
    source: Source
    recommended_reference_path: str
    candidate_concepts: list[CandidateConcept]
    next_step: str
    checklist: list[str]
    suggested_new_concept: SuggestedConcept | None = None
    started: bool = False
    """The start is on record, so the ingest can be aborted."""
    resumed: bool = False
    """An earlier plan recorded it, and all that has changed since then is part of the ingest."""


def plan_ingest(config: Config, source: Source, concepts: Iterable[ConceptSummary]) -> IngestPlan:
    title = source.title or split_extension(source.original)[0]
    reference = source.reference_concept or f"{config.wiki_root}/references/{slug(title)}.md"
    topic = f"{config.wiki_root}/topics/{slug(title)}.md"
    candidates = _candidates(source, title, topic, concepts)
    suggestion = None
    if not candidates and not (config.root / topic).exists():
        reason = "Made from the source's name. Confirm it once you have read the source."
        suggestion = SuggestedConcept("Topic", title, topic, reason)
    reading = f"Read the whole source (okfh source text {source.id})"
    if source.is_pointer:
        reading = f"Get the content of {source.original}, of which only the address is stored"
    checklist = [
        f"{reading}, before you write anything.",
        f"Write one reference page, {reference}, with okfh.source_id: {source.id}.",
        f"Edit only pages that the source bears on, and list {source.id} in their okfh.sources.",
        "Link each new page from an index.md.",
        f"Change at most {config.max_files_changed_per_ingest} wiki files, and nothing else.",
        "Keep doubts and contradictions, quote exactly, and invent no claim or citation.",
        f"Run okfh ingest finish {source.id}, or okfh ingest abort to go back.",
    ]
    next_step = f"{reading}, then write {reference} and the pages that rest on it."
    return IngestPlan(source, reference, candidates, next_step, checklist, suggestion)


def _candidates(
    source: Source, title: str, topic: str, concepts: Iterable[ConceptSummary]
) -> list[CandidateConcept]:
    # The raw path's folders and extension are left out: they say nothing of the subject.
    stored_name = posixpath.basename(source.path).partition(".")[0]
    wanted = _words(title) | _words(stored_name)
    ranked = []
    for page in concepts:
        shared = wanted & _words(" ".join([page.id, page.title, page.type, *page.tags]))
        if not page.id.startswith("references/") and (shared or page.path == topic):
            ranked.append((page.path != topic, -len(shared), page.id, sorted(shared), page))
    return [
        CandidateConcept(
            page.id,
            page.path,
            page.type,
            f"Shares with the source's name: {', '.join(shared) or title}",
            page.title,
        )
        for *_, shared, page in sorted(ranked)[:MAX_CANDIDATES]
    ]


def _words(text: str) -> set[str]:
    """Words of three characters or more, and pairs of characters where a script has no spaces."""
    folded = fold(text)
    pairs = {run[i : i + 2] for run in _UNSPACED.findall(folded) for i in range(len(run) - 1)}
    return pairs | {word for word in re.split(r"[\s!-/:-@\[-`{-~]+", folded) if len(word) >= 3}
