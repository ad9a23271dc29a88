"""From a file to the rows that stand for it in the index."""

import hashlib
import os
from collections.abc import Sequence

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


def read_entries(batch: Batch) -> Entries:
    entries = Entries()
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
            page = _unread(job, "WORKSPACE_READ_FAILED", f"cannot be read: {error.strerror}")
            _add(entries, job, None, page, None)
            continue
        if data is None:
            page = _unread(job, "PAGE_TOO_LARGE", f"is larger than {MAX_PAGE_BYTES >> 20} MiB")
            _add(entries, job, None, page, None)
        elif (digest := hashlib.sha256(data).digest()) == job.digest:
            entries.unchanged.add(job.path)
        else:
            page, prose = parse_page(job.path, data, batch.conventions)
            is_concept = _is_concept(job.path, page, batch.conventions)
            _add(entries, job, digest, page, prose if is_concept else None)
            for span in stated_anchors(page, data):
                row = job.id, None if span.code else span.anchor.path, None, False, _encode(span)
                entries.rows.setdefault("spans", []).append(row)
            if is_concept and (quoted := quotations(job.path, page, batch.conventions)):
                entries.rows.setdefault("quotations", []).append((job.id, _encode(quoted)))
    return entries


def _unread(job: Job, code: str, message: str) -> Page:
    return Page(
        Card(concept_id(job.path), frontmatter_ok=False), problems=(Problem(code, message),)
    )


def _is_concept(path: str, page: Page, conventions: Conventions) -> bool:
    if is_reserved(path) or page.problem(*UNREADABLE):
        return False
    if page.card.type:
        return True
    if is_readme(path):
        return False
    return not conventions.skips_untyped or bool(page.problem("OKF_INVALID_FRONTMATTER"))


def _add(entries: Entries, job: Job, digest: bytes | None, page: Page, prose: str | None) -> None:
    """Only a concept has prose to be found by."""

    def add(table: str, *rows: Sequence[object]) -> None:
        entries.rows.setdefault(table, []).extend(rows)

    id_, card = job.id, page.card
    language, length = None, 0
    if prose is not None:
        language, columns = _analyse(job, page, prose)
        length = columns[-1].count(" ") + 1
        add(_TERMS, (id_, *columns))
    type_ = fold(card.type) if card.type else None
    tags = "\n".join(["", *map(fold, card.tags), ""])
    details = type_, tags, job.label, language, length, card.stale_after
    add("pages", (id_, job.path, job.stamp, digest, prose is not None, *details))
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


def _analyse(job: Job, page: Page, prose: str) -> tuple[str, list[str]]:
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
