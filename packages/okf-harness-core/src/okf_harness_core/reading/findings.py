"""Everything that can be wrong with a workspace, and how much each thing matters."""

import posixpath
from collections.abc import Iterator
from functools import cache
from typing import Literal, TypeAlias, get_args

from okf_harness_core.anchors.model import AnchorCode
from okf_harness_core.documents.page import UNREADABLE, Link, Problem, is_index
from okf_harness_core.documents.slugs import names_anchor
from okf_harness_core.documents.times import is_stale, parse_time
from okf_harness_core.index.sweep import Tree
from okf_harness_core.ledger import Revision
from okf_harness_core.reading.seals import Support
from okf_harness_core.reading.wiki import Wiki, in_order
from okf_harness_core.records import Issue, Notice

Priority: TypeAlias = Literal["high", "medium", "low"]

LEFT_OUT = (*UNREADABLE, "SYMLINK_SKIPPED")
"""What a reply must mention, since it may have kept the answer out."""
_UNTYPED = ("OKF_MISSING_FRONTMATTER", "OKF_MISSING_TYPE")
_CONFORMANCE = (*_UNTYPED, "OKF_INVALID_FRONTMATTER", "RESERVED_FILE_HAS_CONCEPT_FRONTMATTER")
_HIGH = (
    *UNREADABLE,
    *get_args(AnchorCode),
    "MANIFEST_INVALID",
    "QUOTATION_NOT_IN_SOURCE",
    "RECONCILIATION_LEDGER_INVALID",
    "REFERENCE_SOURCE_MISSING",
    "RETRACTIONS_INVALID",
    "SOURCE_HASH_DRIFT",
    "SOURCE_MISSING",
    "SOURCE_RETRACTED",
)
_LOW = (
    "ATTESTATION_INCOMPLETE",
    "BROKEN_LINK",
    "FOOTNOTE_SOURCE_UNKNOWN",
    "PAGE_STALE",
    "RESERVED_FILE_HAS_CONCEPT_FRONTMATTER",
    "STATUS_UNKNOWN",
)
_NOT_IN_FIRST_VERSION = ("ATTESTATION_INCOMPLETE", "STATUS_UNKNOWN")
_NAMED_PAGES = 5


def blocks(issue: Issue) -> bool:
    return issue.code in _CONFORMANCE and issue.severity == "error"


def priority(issue: Issue) -> Priority:
    return "high" if issue.code in _HIGH else "low" if issue.code in _LOW else "medium"


def as_notice(issue: Issue) -> Notice:
    return Notice(
        issue.code, issue.message, issue.path, issue.line, issue.severity, priority(issue)
    )


def all_findings(wiki: Wiki, support: Support) -> list[Issue]:
    issues = [
        *page_findings(wiki),
        *(fault.issue for fault in support.faults),
        *wiki.ledger.issues,
        *(revision_finding(wiki, edge, pages) for edge, pages in support.outdated),
        *_link_findings(wiki),
        *_upkeep_findings(wiki),
        *(() if wiki.manifest.issues else _source_findings(wiki)),
    ]
    return sorted(set(issues), key=_order)


def _order(issue: Issue) -> tuple[str, str, int, str]:
    return issue.code, (issue.path or "").casefold(), issue.line or 0, issue.message


def page_findings(wiki: Wiki) -> list[Issue]:
    """The files that cannot be read as they should."""
    version = wiki.index.conventions.version
    issues = [
        _page_issue(wiki, path, problem)
        for path, problem in wiki.index.problems()
        if version != "0.1" or problem.code not in _NOT_IN_FIRST_VERSION
    ]
    issues += _scan_failures(wiki.index.tree, wiki.config.wiki_root, "SCAN_FAILED")
    for shown in map(wiki.workspace_path, wiki.index.tree.symlinks):
        message = f"{shown} is a symbolic link, so it is left out."
        issues.append(Issue("SYMLINK_SKIPPED", "warning", message, shown))
    return sorted(issues, key=_order)


def _page_issue(wiki: Wiki, path: str, problem: Problem) -> Issue:
    shown, code, message = wiki.workspace_path(path), problem.code, problem.message
    is_error = code in (*_CONFORMANCE, "WORKSPACE_READ_FAILED")
    if code in _CONFORMANCE and posixpath.basename(path) == "log.md":
        is_error = False
    elif code in _CONFORMANCE and wiki.index.conventions.skips_untyped:
        is_error = code == "OKF_INVALID_FRONTMATTER"
        message += ", so it is left out" if code in _UNTYPED else ""
    severity: Literal["error", "warning"] = "error" if is_error else "warning"
    return Issue(code, severity, f"{shown} {message}.", shown, problem.line)


def _scan_failures(tree: Tree, folder: str, code_for_folder: str) -> Iterator[Issue]:
    for path, reason in tree.failures.items():
        shown = f"{folder}/{path}" if path else folder
        code = "WORKSPACE_READ_FAILED" if path else code_for_folder
        yield Issue(code, "error", f"{shown} cannot be read: {reason}.", shown)


def revision_finding(wiki: Wiki, edge: Revision, pages: set[str]) -> Issue:
    named = [wiki.workspace_path(path) for path in in_order(pages)[:_NAMED_PAGES]]
    more = f" and {len(pages) - len(named)} more" if len(pages) > len(named) else ""
    message = (
        f"{edge.revision.id} ({edge.revision.original}) "
        f"{'revises' if edge.stated else 'seems to revise'} {edge.prior.id}, "
        "and the two are not reconciled."
    )
    affected = f" This may have outdated {', '.join(named)}{more}." if named else ""
    return Issue("SOURCE_LINEAGE_SUSPECTED", "warning", message + affected, edge.revision.path)


def is_inside(link: Link) -> bool:
    """Whether a link stays in the wiki. What lies outside it, or is hidden, is never looked at."""
    return bool(link.candidates) and "/." not in f"/{link.candidates[0]}"


def expects_page(link: Link) -> bool:
    return is_inside(link) and link.candidates[0].endswith(".md")


def _link_findings(wiki: Wiki) -> Iterator[Issue]:
    def broken(origin: str, link: Link, what: str) -> Issue:
        shown = wiki.workspace_path(origin)
        message = f"{shown} links to {link.written}, {what}."
        return Issue("BROKEN_LINK", "warning", message, shown, link.line)

    for origin, link, target in wiki.index.loose_references:
        if target is None and must_exist(wiki, link):
            yield broken(origin, link, "which does not exist")
    anchors = cache(wiki.index.anchors)
    for origin, link, target in wiki.index.references_with_fragments():
        if target in wiki.index.tree.stamps and not names_anchor(link.fragment, anchors(target)):
            yield broken(origin, link, "but that page has no such heading")


def must_exist(wiki: Wiki, link: Link) -> bool:
    """A path in prose, a description in `sources` and a raw file are not promises of a page."""
    if link.kind == "field":
        return link.text != "resource" and expects_page(link) and not names_raw_file(wiki, link)
    if link.kind == "bare":
        return link.listed and expects_page(link) and not names_raw_file(wiki, link)
    path = link.candidates[0]
    is_file_name = "." in posixpath.basename(path) and path not in wiki.index.tree.folders
    return is_inside(link) and is_file_name


def names_raw_file(wiki: Wiki, link: Link) -> bool:
    return any(path.startswith(f"{wiki.config.raw_sources}/") for path in link.candidates)


def _upkeep_findings(wiki: Wiki) -> Iterator[Issue]:
    keeps_listings = not wiki.config.bare or any(map(is_index, wiki.index.tree.stamps))
    for path in wiki.index.unlisted() if keeps_listings else ():
        shown = wiki.workspace_path(path)
        yield Issue("MISSING_INDEX_ENTRY", "warning", f"No index.md links to {shown}.", shown)
    for path, stale_after in wiki.index.expiries():
        if is_stale(stale_after, wiki.now):
            yield stale_finding(wiki.workspace_path(path), stale_after)


def stale_finding(shown: str, stale_after: str) -> Issue:
    if parse_time(stale_after):
        message = f"{shown} has been due for review since {stale_after}."
    else:
        message = (
            f"{shown} counts as stale, because its stale_after ({stale_after}) is neither a date "
            "such as 2026-01-31 nor a time such as 2026-01-31T09:00:00Z."
        )
    return Issue("PAGE_STALE", "warning", message, shown)


def _source_findings(wiki: Wiki) -> Iterator[Issue]:
    sources, folder = wiki.manifest.sources, wiki.config.raw_sources
    for path, source, line, owns in wiki.index.mentions:
        if not owns and source not in sources:
            shown = wiki.workspace_path(path)
            message = f"{shown} cites {source}, which is not registered."
            yield Issue("BROKEN_CITATION_SOURCE", "warning", message, shown, line)
    if wiki.config.bare:
        return

    tree = Tree(wiki.config.root / folder, suffix="/")  # No name ends so: nothing is stamped.
    if tree.folder.exists():
        yield from _scan_failures(tree, folder, "WORKSPACE_READ_FAILED")
    known = {tree.find(source.path[len(folder) + 1 :]) for source in sources.values()}
    for path in tree.others - known - {"README.md"}:
        message = f"{folder}/{path} is not in the manifest."
        yield Issue("UNREGISTERED_RAW_SOURCE", "warning", message, f"{folder}/{path}")
