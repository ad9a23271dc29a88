"""`anchor`: binding a page to spans, and bringing its anchors up to date."""

from collections.abc import Sequence

from okf_harness_core.anchors.frontmatter import stated_anchors, with_anchors
from okf_harness_core.anchors.model import ANCHORS_KEY, Anchor, AnchorError, Span
from okf_harness_core.anchors.repository import Repository, enclosing_repository
from okf_harness_core.anchors.source import SourceFile
from okf_harness_core.config import Config
from okf_harness_core.documents.page import Conventions, concept_id, is_reserved
from okf_harness_core.documents.parse import parse_page
from okf_harness_core.files import inside, write_atomic
from okf_harness_core.keeping.spans import head_of, newline_of
from okf_harness_core.reading.read import find_page
from okf_harness_core.reading.wiki import with_wiki
from okf_harness_core.records import Record


class Anchoring(Record, frozen=True):
    """A page's anchors after the change. One with a `code` still seals it."""

    concept_id: str
    spans: list[Span]
    changed: bool
    dry_run: bool


def anchor_page(
    config: Config,
    target: str,
    add: Sequence[str],
    remove: Sequence[str],
    accept: bool,
    dry_run: bool,
) -> Anchoring:
    path = with_wiki(config, None, lambda wiki: find_page(wiki, target))
    file = inside(config.root / config.wiki_root, path)
    data = file.read_bytes()
    page, _ = parse_page(path, data, Conventions())
    if page.frontmatter is None or is_reserved(path):
        message = f"{path} must be a concept with valid frontmatter to have anchors."
        raise AnchorError("ANCHOR_INVALID", message)
    stated = stated_anchors(page, data)
    if problem := next((span.problem for span in stated if span.code), None):
        raise AnchorError("ANCHOR_INVALID", f"{path}: {problem}")

    repository = Repository(config.root if config.bare else enclosing_repository(config.root))
    kept = {str(span.anchor): span.anchor for span in stated}
    for name in remove:
        if not kept.pop(str(Anchor.parse(name)), None):
            known = ", ".join(kept) or "none"
            raise AnchorError("ANCHOR_MISSING", f"{path} has no anchor {name}. It has: {known}.")
    for wanted in map(Anchor.parse, add):
        code = SourceFile(repository, wanted.path.removeprefix("./"))
        made = code.bind(code.by_name(wanted))
        kept[str(made)] = made
    spans = list(dict.fromkeys(_refreshed(repository, each, accept) for each in kept.values()))

    anchors = [span.anchor for span in spans]
    changed = anchors != [span.anchor for span in stated]
    if changed:
        rewritten = _rewritten(path, data, page.frontmatter, anchors)
        if not dry_run:
            write_atomic(file, rewritten)
    return Anchoring(concept_id(path), spans, changed, dry_run)


def _refreshed(repository: Repository, anchor: Anchor, accept: bool) -> Span:
    """Lines that changed are never accepted: nothing says that they are still at their numbers."""
    try:
        file = SourceFile(repository, anchor.path)
        span = file.judge(anchor)
        if anchor.digest is None or (accept and (anchor.symbol or not anchor.lines)):
            return file.judge(file.bind(anchor))
        if anchor.lines and span.lines and not anchor.symbol:
            return file.judge(file.bind(Anchor(anchor.path, lines=span.lines)))
    except AnchorError as error:
        return error.span(anchor)
    return span


def _rewritten(path: str, data: bytes, keys: dict[str, object], anchors: list[Anchor]) -> bytes:
    head = head_of(data)
    block = with_anchors(head["keys"], anchors, newline_of(data))
    result = data[: head.start("keys")] + block + data[head.end("keys") :]
    page, _ = parse_page(path, result, Conventions())
    others = {ANCHORS_KEY: None}
    is_whole = page.frontmatter is not None and page.frontmatter | others == keys | others
    if not is_whole or [span.anchor for span in stated_anchors(page, result)] != anchors:
        message = f"The frontmatter of {path} must have each key at the start of its own line."
        raise AnchorError("ANCHOR_INVALID", message)
    return result
