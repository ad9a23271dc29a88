"""Where an ingest started: the workspace as it was, with the changes that no checkpoint holds.

A start is a commit outside every branch, named by a ref, with the findings of the time as its
message. It counts for as long as its parent is the last commit, so any checkpoint ends it.
"""

import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from okf_harness_core.config import Config
from okf_harness_core.errors import OkfError
from okf_harness_core.manifest import Source, read_manifest
from okf_harness_core.reading.findings import all_findings
from okf_harness_core.reading.quotations import check_quotations
from okf_harness_core.reading.results import Progress
from okf_harness_core.reading.seals import Support
from okf_harness_core.reading.wiki import Wiki, with_wiki
from okf_harness_core.records import Issue, Notice, Record
from okf_harness_core.recovery.commits import changing_repository
from okf_harness_core.recovery.git import Git
from okf_harness_core.recovery.trees import aside, snapshot

MAX_KEPT_SOURCE_BYTES = 32 << 20
"""A larger copy is left out of a start. The check still notices if it is changed."""

_REFS = "refs/okfh/ingest"


class Start(Record, frozen=True):
    source_id: str
    order: int
    findings: list[str]
    left_out: list[str]
    commit: str = ""


class Verdicts(Record, frozen=True):
    """What the check says now. `findings` counts each sealed page as one."""

    findings: list[Issue]
    unverified: list[Notice]
    reference_pages: set[str]
    """The IDs of the sources that have one."""


def begin(git: Git, config: Config, source: Source, progress: Progress | None) -> bool:
    """Record a start, unless the source has one: then the answer is False."""
    if (head := git.head()) is None:
        raise no_history()
    current, ended = read_starts(git)
    if any(start.source_id == source.id for start in current):
        return False
    findings = [*map(identity, judge(config.root, progress).findings)]
    start = Start(source.id, time.time_ns(), findings, large_copies(config))
    with changing_repository(git), aside(git, keep_objects=True) as private:
        tree = snapshot(private, start.left_out)
        commit = git.run("commit-tree", "-p", head, tree, stdin=msgspec.json.encode(start))
        _delete(git, ended)
        git.run("update-ref", f"{_REFS}/{source.id}", commit.decode().strip())
    return True


def no_history() -> OkfError:
    return OkfError(
        "RECOVERY_UNAVAILABLE",
        "This workspace has no history, so an ingest cannot be finished or aborted as a whole.",
        hint='Start one with okfh checkpoint --judgment "<text>".',
    )


def read_starts(git: Git) -> tuple[list[Start], list[str]]:
    """The starts that count, oldest first, and the source IDs of those that no longer do."""
    if (head := git.head()) is None:
        return [], []
    form = "--format=%(refname:lstrip=3)%00%(objectname)%00%(parent)%00%(contents)%00"
    fields = iter(git.run("for-each-ref", form, _REFS).decode(errors="replace").split("\0"))
    current, names = [], []
    for name, commit, parent, message in zip(*[fields] * 4, strict=False):
        names.append(name.strip())
        if parent == head:
            with suppress(msgspec.DecodeError):
                start = msgspec.json.decode(message, type=Start)
                current.append(msgspec.structs.replace(start, commit=commit))
                names.pop()
    return sorted(current, key=lambda start: start.order), names


def forget(git: Git, source_ids: Iterable[str]) -> None:
    with changing_repository(git):
        _delete(git, source_ids)


def _delete(git: Git, source_ids: Iterable[str]) -> None:
    if orders := "".join(f"delete {_REFS}/{id_}\n" for id_ in source_ids):
        git.run("update-ref", "--stdin", stdin=orders.encode())


def large_copies(config: Config) -> list[str]:
    large = []
    for source in read_manifest(config).sources.values():
        with suppress(OSError):
            if (config.root / source.path).stat().st_size > MAX_KEPT_SOURCE_BYTES:
                large.append(source.path)
    return large


def judge(root: Path, progress: Progress | None) -> Verdicts:
    def answer(wiki: Wiki) -> Verdicts:
        support = Support(wiki)
        misquoted, unverified = check_quotations(wiki)
        # An open revision comes of registering a source, and `source reconcile` settles it.
        findings = [i for i in all_findings(wiki, support) if i.code != "SOURCE_LINEAGE_SUSPECTED"]
        sealed = map(support.notice, sorted(support.sealed))
        findings += [*misquoted, *(Issue(n.code, "error", n.message, n.path) for n in sealed)]
        owned = {m.source for m in wiki.index.mentions if m.owns and _is_reference(wiki, m.path)}
        for source in wiki.manifest.sources.values():
            page = (source.reference_concept or "").removeprefix(f"{wiki.config.wiki_root}/")
            if _is_reference(wiki, page):
                owned.add(source.id)
        return Verdicts(findings, unverified, owned)

    return with_wiki(root, progress, answer)


def identity(issue: Issue) -> str:
    """What stays the same when a finding only moves down its page."""
    return f"{issue.code} {issue.path} {re.sub('line [0-9]+', 'line', issue.message)}"


def _is_reference(wiki: Wiki, path: str) -> bool:
    return path.startswith("references/") and path in wiki.index.concepts
