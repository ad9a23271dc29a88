"""The repository wiki on disk, and its check, which needs no model."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from okf_harness_core import CheckReport, Folder, Issue, OkfError, StoredPage
from omk_coding_agent.redactor import Redactor
from omk_coding_agent.settings.places import Places
from omk_coding_agent.storage import StorageError, make_private_dir
from omk_coding_agent.wiki import LAST_UPDATE, REPOSITORY_WIKI, repository_wiki
from omk_coding_agent.wiki.last_update import MANUAL_REVIEW, read_last_update, why_unfinished
from omk_coding_agent.wiki.pages import leaks
from omk_coding_agent.workspace.disk import open_file
from omk_coding_agent.workspace.git import ask_users_git

ENTRY_PAGES = ("index.md", "quickstart.md")
MAX_PAGES = 200
MAX_PAGE_BYTES = 64 * 1024

_MAX_FILE_BYTES = 2 * MAX_PAGE_BYTES  # a checkout may add a CR to every line
_RECORDS = (LAST_UPDATE, MANUAL_REVIEW)
_LEFT_BY_TOOLS = (".okfh", ".DS_Store")
_BROKEN_LINK_MARK = "<!-- openwiki: broken internal link"


def open_corpus(places: Places) -> Folder:
    """Its index holds every page's text, so it is kept where no tool reaches."""
    root = repository_wiki(places.cwd)
    cache = Places(root.parent, places.agent_dir).state_dir / "wiki"
    with suppress(OSError, StorageError):  # without it, the index is built in memory
        make_private_dir(cache)
    return Folder(root, repository=root.parent, cache=cache)


def findings(report: CheckReport) -> list[Issue]:
    lint = report.harness_lint.findings
    return [*report.okf_conformance.findings, *lint.high, *lint.medium, *lint.low]


async def check_corpus(corpus: Folder, redactor: Redactor) -> list[Issue]:
    """Every problem. Only those with the severity `error` fail the check."""
    if not os.path.lexists(corpus.root):
        message = f"There is no {REPOSITORY_WIKI}/ to check. For an OKF workspace, use okfh check."
        return [Issue("WIKI_ABSENT", "warning", message)]
    issues = content_issues(corpus, redactor)
    if why := why_unfinished(corpus.root):
        issues.append(Issue("WIKI_UNFINISHED", "error", why, f"{REPOSITORY_WIKI}/{LAST_UPDATE}"))
    elif await _is_behind(corpus):
        message = "The repository has commits since the wiki was written, which it may not cover."
        issues.append(Issue("WIKI_BEHIND", "warning", message))
    return issues


def content_issues(corpus: Folder, redactor: Redactor) -> list[Issue]:
    if corpus.root.is_symlink() or not corpus.root.is_dir():
        return [_error("WIKI_STRAY_FILE", "", "must be a folder, and not a link to one.")]
    absent = (name for name in ENTRY_PAGES if not (corpus.root / name).is_file())
    issues = [_error("WIKI_ENTRY_MISSING", name, "is missing.") for name in absent]
    for name in _files(corpus.root):
        issues += _file_issues(corpus.root, name, redactor)
    try:
        for issue in findings(corpus.check()):
            if issue.code == "SYMLINK_SKIPPED":  # It is listed above, as a stray file.
                continue
            # A finding may quote a link, and the link may be the secret.
            private = any(leaks(issue.message, redactor))
            message = f"{issue.path} has this problem." if private else issue.message
            issues.append(Issue(issue.code, "error", message, issue.path, issue.line))
        for page in corpus.pages():
            issues += unbound(page)
    except OkfError as error:
        issues.append(Issue(error.code, "error", error.message))
    return issues


def unbound(page: StoredPage) -> Iterator[Issue]:
    """What could go stale unnoticed: a page without anchors, or a listed symbol without one."""
    name = f"{page.id}.md"
    if not page.spans:
        yield _error("WIKI_UNANCHORED", name, "has no anchors.")
    anchored = [f".{span.anchor.symbol}" for span in page.spans if span.anchor.symbol]
    listed = page.frontmatter.get("symbols") or []
    for symbol in listed if isinstance(listed, list) else [listed]:
        if not any(each.endswith(f".{symbol}") for each in anchored):
            yield _error("WIKI_SYMBOL_UNBOUND", name, f"lists {symbol}, and has no anchor on it.")


async def git_head(corpus: Folder) -> str | None:
    head = await ask_users_git(corpus.repository, "rev-parse", "--verify", "--quiet", "HEAD")
    return head.decode().strip() or None


async def _is_behind(corpus: Folder) -> bool:
    """Committing the wiki itself moves HEAD, and does not count."""
    last = read_last_update(corpus.root)
    if not last or not last.git_head:
        return False
    compare = ("diff-tree", "-r", "--name-only", last.git_head, "HEAD")
    return bool(await ask_users_git(corpus.repository, *compare, "--", f":!{REPOSITORY_WIKI}"))


def _files(root: Path) -> Iterator[str]:
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if name not in _LEFT_BY_TOOLS)
        links = [name for name in folders if os.path.islink(f"{folder}/{name}")]
        for name in sorted({*names, *links}.difference(_LEFT_BY_TOOLS)):
            yield Path(folder, name).relative_to(root).as_posix()


def _file_issues(root: Path, name: str, redactor: Redactor) -> Iterator[Issue]:
    path = root / name
    if path.is_symlink() or not path.is_file() or not (name.endswith(".md") or name in _RECORDS):
        yield _error("WIKI_STRAY_FILE", name, "is not a Markdown page.")
        return
    with open_file(path) as file:
        data = file.read(_MAX_FILE_BYTES + 1)
    if len(data) > _MAX_FILE_BYTES:
        yield _error("WIKI_PAGE_TOO_LARGE", name, f"has over {_MAX_FILE_BYTES >> 10} KiB.")
    text = data.decode(errors="replace")
    for label in leaks(text, redactor):
        yield _error("WIKI_PRIVATE", name, f"holds {label}.")
    if _BROKEN_LINK_MARK in text:
        yield _error("BROKEN_LINK", name, "has the mark of a broken link.")


def _error(code: str, name: str, message: str) -> Issue:
    shown = f"{REPOSITORY_WIKI}/{name}".rstrip("/")
    return Issue(code, "error", f"{shown} {message}", shown)
