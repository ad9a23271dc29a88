"""From a file to the rows that stand for it in the index."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import msgspec

from okf_harness_core.anchors.frontmatter import stated_anchors
from okf_harness_core.documents.page import (
    UNREADABLE,
    Card,
    Conventions,
    Page,
    Problem,
    concept_id,
    is_index,
    is_readme,
    is_reserved,
)
from okf_harness_core.documents.parse import parse_page
from okf_harness_core.documents.quotations import quotations
from okf_harness_core.index.sweep import UNTRUSTED
from okf_harness_core.records import Record
from okf_harness_core.text.languages import detect
from okf_harness_core.text.terms import terms
from okf_harness_core.text.tokens import fold

MAX_PAGE_BYTES = 64 * 1024 * 1024

_LANGUAGE_SAMPLE = 800
_TERMS = "terms (rowid, title, tags, description, path, label, body)"

_encode = msgspec.msgpack.encode

_Analysis: TypeAlias = tuple[str, list[str]]
"""A concept's language, and the terms of each of its fields."""


class Job(Record, frozen=True, array_like=True):
    """A file to read. `digest` is of the bytes that the index already holds for it."""

    id: int
    path: str
    stamp: int
    label: str
    digest: bytes | None


class Batch(Record, frozen=True):
    folder: bytes
    conventions: Conventions
    jobs: list[Job]


class Entries(Record, frozen=True):
    """The new rows by table, and the paths that need none."""

    rows: dict[str, list[Sequence[object]]] = {}
    unchanged: set[str] = set()
    gone: set[str] = set()

    def add(self, table: str, *rows: Sequence[object]) -> None:
        self.rows.setdefault(table, []).extend(rows)


class _Parsed(NamedTuple):
    """Only a concept has prose to be found by."""

    job: Job
    digest: bytes | None
    page: Page
    prose: str | None = None


def read_entries(batch: Batch) -> Entries:
    """Each step takes the whole batch, so that what it looks up stays in the processor's cache."""
    entries = Entries()
    files = list(_parse(batch, entries))
    concepts = [(job, page, prose) for job, _, page, prose in files if prose is not None]
    analyses = {job.id: _analyse(job, page, prose) for job, page, prose in concepts}
    for job, page, _ in concepts:
        if quoted := quotations(job.path, page, batch.conventions):
            entries.add("quotations", (job.id, _encode(quoted)))
    for job, digest, page, _ in files:
        _add(entries, job, digest, page, analyses.get(job.id))
    return entries


def _parse(batch: Batch, entries: Entries) -> Iterator[_Parsed]:
    """The files that need new rows. The others, and all anchors, go straight into `entries`."""
    folder = os.fsdecode(batch.folder)
    for job in batch.jobs:
        try:
            with open(f"{folder}/{job.path}", "rb", buffering=0) as file:
                data = file.read() if os.fstat(file.fileno()).st_size <= MAX_PAGE_BYTES else None
        except FileNotFoundError:
            entries.gone.add(job.path)
            continue
        except OSError as error:
            job = msgspec.structs.replace(job, stamp=UNTRUSTED)
            yield _unread(job, "WORKSPACE_READ_FAILED", f"cannot be read: {error.strerror}")
            continue
        if data is None:
            yield _unread(job, "PAGE_TOO_LARGE", f"is larger than {MAX_PAGE_BYTES >> 20} MiB")
        elif (digest := hashlib.sha256(data).digest()) == job.digest:
            entries.unchanged.add(job.path)
        else:
            page, prose = parse_page(job.path, data, batch.conventions)
            for span in stated_anchors(page, data):
                path = None if span.code else span.anchor.path
                entries.add("spans", (job.id, path, None, False, _encode(span)))
            is_concept = _is_concept(job.path, page, batch.conventions)
            yield _Parsed(job, digest, page, prose if is_concept else None)


def _unread(job: Job, code: str, message: str) -> _Parsed:
    card = Card(concept_id(job.path), frontmatter_ok=False)
    return _Parsed(job, None, Page(card, problems=(Problem(code, message),)))


def _is_concept(path: str, page: Page, conventions: Conventions) -> bool:
    if is_reserved(path) or page.problem(*UNREADABLE):
        return False
    if page.card.type:
        return True
    if is_readme(path):
        return False
    return not conventions.skips_untyped or bool(page.problem("OKF_INVALID_FRONTMATTER"))


def _add(
    entries: Entries, job: Job, digest: bytes | None, page: Page, analysis: _Analysis | None
) -> None:
    add, id_, card = entries.add, job.id, page.card
    language, length = None, 0
    if analysis:
        language, columns = analysis
        length = columns[-1].count(" ") + 1
        add(_TERMS, (id_, *columns))
    type_ = fold(card.type) if card.type else None
    tags = "\n".join(["", *map(fold, card.tags), ""])
    details = type_, tags, job.label, language, length, card.stale_after
    add("pages", (id_, job.path, job.stamp, digest, analysis is not None, *details))
    add("parses", (id_, _encode(card), " ".join(page.anchors), _encode(page)))
    if is_readme(job.path) and not card.type:
        return
    add("problems", *[(id_, p.code, p.message, p.line) for p in page.problems])
    add("mentions", *[(id_, mention.id, mention.line, False) for mention in page.mentions])
    if page.source_id:
        add("mentions", (id_, page.source_id, None, True))
    in_index = is_index(job.path)
    links = [
        (id_, target, link.cites(target), in_index, bool(link.fragment), _encode(link))
        for link in page.links
        for target in link.candidates[:1]
    ]
    add("links", *links)


def _analyse(job: Job, page: Page, prose: str) -> _Analysis:
    card, keys = page.card, page.frontmatter or {}
    declared = keys.get("lang") or keys.get("language")
    sample = f"{card.title} {card.description or ''} {prose[:_LANGUAGE_SAMPLE]}"
    language = detect(sample, declared if isinstance(declared, str) else None)
    head = (
        card.title,
        " ".join(card.tags),
        card.description or "",
        concept_id(job.path),
        job.label,
    )
    return language, [terms(text, language) for text in (*head, prose)]
