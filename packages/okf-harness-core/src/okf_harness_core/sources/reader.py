"""`source text` and `source diff`: what a source says, and what a revision changed."""

import tempfile
from pathlib import Path

from okf_harness_core.config import Config
from okf_harness_core.content.convert import Format
from okf_harness_core.content.stored import text_of
from okf_harness_core.errors import OkfError
from okf_harness_core.ledger import Revision, read_ledger, revisions, with_earlier
from okf_harness_core.manifest import Source, find_source, registered_sources
from okf_harness_core.reading.results import Content, Progress
from okf_harness_core.reading.window import window
from okf_harness_core.records import Notice, Record, Reply
from okf_harness_core.recovery.git import Git
from okf_harness_core.sources.resting import pages_resting_on
from okf_harness_core.sources.statements import retraction_notices


class SourceText(Record, frozen=True):
    source: Source
    format: Format
    content: Content


class SourceDiff(Record, frozen=True):
    """`patch` is a unified diff of the two texts, or None if one of them has no text."""

    prior: Source
    revision: Source
    affected_pages: list[str]
    added_lines: int
    removed_lines: int
    patch: Content | None


def source_text(config: Config, name: str, offset: int, limit: int | None) -> Reply[SourceText]:
    source = find_source(registered_sources(config), name)
    converted = text_of(config.root, source)
    if converted.lack:
        raise OkfError(
            "SOURCE_HAS_NO_TEXT",
            f"{source.id} ({source.original}) {converted.lack}.",
            {"format": converted.format, "path": source.path},
            "Read it by other means, or add a text version of it. Do not guess what it says.",
        )
    warnings = retraction_notices(read_ledger(config), [source])
    if converted.blank_pages:
        pages = ", ".join(map(str, converted.blank_pages))
        message = f"These pages of {source.id} have no text, and may be scans: {pages}."
        warnings.append(Notice("PAGES_WITHOUT_TEXT", message, source.path))
    content = window(converted.text, offset, limit)
    return Reply(SourceText(source, converted.format, content), warnings)


def source_diff(
    config: Config,
    names: tuple[str, str | None],
    offset: int,
    limit: int | None,
    progress: Progress | None,
) -> Reply[SourceDiff]:
    sources, ledger = registered_sources(config), read_ledger(config)
    first, edges = find_source(sources, names[0]), revisions(sources, ledger)
    if names[1] is None:
        edge = _edge_of(first, edges)
    else:
        edge = Revision(first, find_source(sources, names[1]), stated=False)
    (edge,) = with_earlier([edge], sources, ledger)
    (pages,) = pages_resting_on(config, [edge.versions], progress)
    texts, warnings = [], retraction_notices(ledger, [edge.prior, edge.revision])
    for source in (edge.prior, edge.revision):
        converted = text_of(config.root, source)
        texts.append(converted.text)
        if converted.lack:
            message = f"Nothing can be compared, because {source.id} {converted.lack}."
            warnings.append(Notice("SOURCE_HAS_NO_TEXT", message, source.path))
    lines = _changed_lines(*texts) if all(texts) else []
    added, removed = (sum(line.startswith(sign) for line in lines) for sign in "+-")
    patch = window("\n".join(lines), offset, limit) if all(texts) else None
    found = SourceDiff(edge.prior, edge.revision, list(pages), added, removed, patch)
    return Reply(found, warnings)


def _edge_of(source: Source, edges: list[Revision]) -> Revision:
    """From the version just before this one or, if it is the first, to the one after it."""
    if into := [edge for edge in edges if edge.revision == source]:
        return max(into, key=lambda edge: edge.prior.id)
    if out_of := [edge for edge in edges if edge.prior == source]:
        return max(out_of, key=lambda edge: edge.revision.id)
    raise OkfError(
        "RECONCILIATION_EDGE_UNKNOWN",
        f"{source.id} is not a revision, and has none.",
        hint="To compare any two sources, name both: okfh source diff <prior-id> <revision-id>",
    )


def _changed_lines(before: str, after: str) -> list[str]:
    """Git's diff stays fast on long texts, where difflib takes quadratic time."""
    with tempfile.TemporaryDirectory(prefix="okfh-") as folder:
        for name, text in (("a", before), ("b", after)):
            Path(folder, name).write_bytes(text.removesuffix("\n").encode() + b"\n")
        git = Git(Path(folder), "RECOVERY_READ_FAILED")
        patch = git.run("diff", "--no-index", "--text", "a", "b", may_decline=True).decode(
            "utf-8", "replace"
        )
    header_lines = 4
    return patch.split("\n")[header_lines:]
