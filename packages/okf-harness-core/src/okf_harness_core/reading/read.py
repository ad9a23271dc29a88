"""`read`: one page, or a part of it."""

import posixpath
from typing import Literal, NamedTuple

from msgspec.structs import replace

from okf_harness_core.config import Place
from okf_harness_core.documents.offsets import Offsets
from okf_harness_core.documents.page import (
    ROOT_INDEX,
    UNREADABLE,
    Card,
    Page,
    Section,
    concept_id,
    is_reserved,
)
from okf_harness_core.documents.slugs import ascii_section_ids, written_heading
from okf_harness_core.errors import OkfError
from okf_harness_core.index.disk import Progress
from okf_harness_core.reading.findings import expects_page
from okf_harness_core.reading.provenance import body_line, citations
from okf_harness_core.reading.results import (
    Content,
    Frontmatter,
    IndexLink,
    Metadata,
    OutlineEntry,
    PageLink,
    ReadResult,
    Target,
)
from okf_harness_core.reading.seals import Support
from okf_harness_core.reading.standing import cautions, standing
from okf_harness_core.reading.wiki import Wiki, with_wiki
from okf_harness_core.records import Notice, Reply
from okf_harness_core.text.tokens import fold

PREVIEW_CHARS = 12_000
MAX_FULL_CHARS = 100_000

_SEARCH_HINT = "okfh search lists the pages that match a word; okfh read index shows the map."


class _Part(NamedTuple):
    section: str | None
    section_id: str | None
    offset: int | None
    limit: int | None
    full: bool


def read(
    root: Place,
    target: str,
    *,
    section: str | None = None,
    section_id: str | None = None,
    offset: int | None = None,
    limit: int | None = None,
    full: bool = False,
    include_sealed: bool = False,
    progress: Progress | None = None,
) -> Reply[ReadResult]:
    """Read a page by its ID or path. A sealed page's prose is withheld unless `include_sealed`."""
    part = _Part(section, section_id, offset, limit, full)
    return with_wiki(root, progress, lambda wiki: _read(wiki, target, part, include_sealed))


def _read(wiki: Wiki, target: str, part: _Part, include_sealed: bool) -> Reply[ReadResult]:
    wiki.require_pages()
    path = find_page(wiki, target)
    shown = wiki.workspace_path(path)
    page = wiki.index.page(path)
    if problem := page.problem(*UNREADABLE):
        code = "NON_UTF8_TARGET" if problem.code == "NON_UTF8_PAGE" else problem.code
        raise OkfError(code, f"{shown} {problem.message}.", {"path": shown})

    support = Support(wiki)
    warnings = [support.notice(path)] if path in support.sealed else []
    if is_reserved(path) and support.sealed and not include_sealed:
        from okf_harness_core.reading.listings import without_sealed_entries

        page, named = without_sealed_entries(wiki, support, page)
        warnings += map(support.notice, named)
    warnings += cautions(wiki, support, path, page.card)
    frontmatter = _frontmatter(page, shown)
    if not frontmatter.ok and (frontmatter.error == "invalid" or not is_reserved(path)):
        warnings.append(Notice("FRONTMATTER_DEGRADED", frontmatter.message or "", shown))
    cited, citation_issues = citations(wiki, page)
    offsets = Offsets(page.body)

    withheld = path in support.sealed and not include_sealed
    if withheld:
        page = replace(page, card=replace(page.card, description=None), sections=(), links=())
        frontmatter = replace(frontmatter, data={} if frontmatter.ok else None)
        content = Content("range", 0, 0, offsets.length, 0, False, "")
    else:
        content = _content(page, offsets, part, target)
    outline = [
        OutlineEntry(s.id, list(s.path), s.path[-1], s.level, *map(offsets.units, (s.start, s.end)))
        for s in page.sections
    ]
    links = _links(wiki, page)
    index_links = [
        IndexLink(link.text, link.target, link.exists, link.concept_id) for link in links
    ]
    result = ReadResult(
        target=Target(target, concept_id(path), shown, path, is_reserved(path)),
        frontmatter=frontmatter,
        metadata=_metadata(page.card),
        outline=outline,
        available_sections=outline,
        links=links,
        citations=cited,
        citation_issues=citation_issues,
        content=content,
        source=wiki.manifest.sources.get(page.source_id or ""),
        index_links=index_links if path == ROOT_INDEX else None,
        standing=standing(wiki, path, page.card),
        withheld=withheld,
    )
    return Reply(result, warnings)


def find_page(wiki: Wiki, target: str) -> str:
    name = target.strip()
    tree = wiki.index.tree
    for spelling in (target, name, name.removeprefix(f"{wiki.config.wiki_root}/")):
        stem = posixpath.normpath(spelling.lstrip("/"))
        for path in filter(None, map(tree.find, (f"{stem}.md", stem))):
            if path in tree.stamps:
                return path
    if not name or "\\" in name:
        message = "Name a page by its ID or its path, with forward slashes."
        raise OkfError("INVALID_TARGET", message, hint=_SEARCH_HINT)
    suffix = posixpath.splitext(name)[1]
    if suffix != ".md" and suffix[1:].isalnum() and not suffix[1:].isdecimal():
        message = f"{name} is not a Markdown page of the wiki."
        raise OkfError("NON_MARKDOWN_TARGET", message, {"target": target}, _SEARCH_HINT)
    message = f"The wiki has no page {name}."
    raise OkfError("TARGET_NOT_FOUND", message, {"target": target}, _SEARCH_HINT)


def _frontmatter(page: Page, shown: str) -> Frontmatter:
    if page.frontmatter is not None:
        return Frontmatter(True, page.frontmatter)
    if problem := page.problem("OKF_INVALID_FRONTMATTER"):
        return Frontmatter(False, error="invalid", message=f"{shown} {problem.message}.")
    return Frontmatter(False, error="missing", message=f"{shown} has no frontmatter.")


def _metadata(card: Card) -> Metadata:
    untyped = "Reserved" if card.frontmatter_ok else "Unknown"
    return Metadata(
        card.title, card.type or untyped, list(card.tags), card.description, card.timestamp
    )


def _links(wiki: Wiki, page: Page) -> list[PageLink]:
    links = []
    for link in page.links:
        if link.kind not in ("link", "wikilink") or link.listed or link.written.startswith("#"):
            continue
        target = wiki.index.tree.resolve(link)
        if target.endswith(".md") if target else expects_page(link):
            id_ = concept_id(target or link.candidates[0])
            line = body_line(page, link.line)
            links.append(PageLink(link.text, link.written, id_, target is not None, line))
    return links


def _content(page: Page, offsets: Offsets, part: _Part, target: str) -> Content:
    mode: Literal["full", "section", "range", "preview"]
    if part.full:
        if offsets.length > MAX_FULL_CHARS:
            raise OkfError(
                "READ_LIMIT_EXCEEDED",
                f"{target} is too long to read in full: it has over {MAX_FULL_CHARS:,} characters.",
                {"contentLength": offsets.length, "maxFullReadChars": MAX_FULL_CHARS},
                "Read it by section, or with an offset and a limit.",
            )
        mode, start, end = "full", 0, len(page.body)
    elif part.section_id is not None or part.section is not None:
        section = _section(page, part)
        mode, start, end = "section", section.start, section.end
    else:
        mode = "preview" if part.offset is None and part.limit is None else "range"
        limit = PREVIEW_CHARS if part.limit is None else max(part.limit, 0)
        start = offsets.point(part.offset or 0)
        end = offsets.point(offsets.units(start) + limit)
        if limit and end == start:  # One character of two units: paging must still advance.
            end = min(start + 1, len(page.body))
    return Content(
        mode,
        offsets.units(start),
        offsets.units(end),
        offsets.length,
        offsets.between(start, end),
        end < len(page.body),
        page.body[start:end],
    )


def _section(page: Page, part: _Part) -> Section:
    hint = "The outline in a plain read lists the page's sections."
    if part.section_id is not None:
        ids = ascii_section_ids(page.sections, page.body) | {s.id: s for s in page.sections}
        if part.section_id in ids:
            return ids[part.section_id]
        message = f"The page has no section with the ID {part.section_id}."
        raise OkfError("TARGET_NOT_FOUND", message, {"sectionId": part.section_id}, hint)
    wanted = (part.section or "").strip()
    for key in (str.casefold, fold):
        found = [
            section
            for section in page.sections
            if key(wanted) in (key(section.path[-1]), key(written_heading(section, page.body)))
        ]
        if found:
            break
    if not found:
        message = f"The page has no section headed {wanted}."
        raise OkfError("TARGET_NOT_FOUND", message, {"section": part.section}, hint)
    if len(found) > 1:
        candidates = [{"sectionId": s.id, "headingPath": list(s.path)} for s in found]
        raise OkfError(
            "AMBIGUOUS_SECTION",
            f"{len(found)} sections are headed {wanted}.",
            {"section": part.section, "candidates": candidates},
            f"Choose one with --section-id: {', '.join(section.id for section in found[:10])}.",
        )
    return found[0]
