"""Reading completions out of the commit log."""

import base64
import os
from collections.abc import Sequence
from datetime import UTC, datetime

from okf_harness_core.config import Config
from okf_harness_core.errors import OkfError
from okf_harness_core.records import Record
from okf_harness_core.recovery.git import Git
from okf_harness_core.recovery.trees import COMPARE, Change, change

BASELINE = "OKF Harness workspace initialized"
CHECKPOINT = "OKF Harness workspace checkpoint"
RESTORE = "OKF Harness workspace restore"
MAX_PAGES_LISTED = 100


class Completion(Record, frozen=True):
    """A state of the workspace that can be restored, what was said of it, and what it changed."""

    id: str
    judgment: str
    date: str
    changed_pages: list[Change]
    """The first hundred."""
    changed_page_count: int


class Commit(Record, frozen=True):
    hash: str
    parent: str
    seconds: int
    judgment: str

    @property
    def id(self) -> str:
        encoded = base64.urlsafe_b64encode(bytes.fromhex(self.hash)).decode().rstrip("=")
        return f"completion_{encoded}"


def commits(git: Git) -> list[Commit] | None:
    """What came after the newest baseline, newest first; None if there is no baseline."""
    if git.head() is None:
        return None
    form = "--format=%H%x00%P%x00%ct%x00%s%x00%b"
    log = git.run("log", "-z", "--topo-order", "--encoding=UTF-8", form)
    fields = iter(log.decode(errors="replace").split("\0"))
    found: list[Commit] = []
    for commit, parents, seconds, subject, body in zip(*[fields] * 5, strict=False):
        if subject == BASELINE:
            return found
        if subject != RESTORE:
            # A user's own commit says most in its subject.
            judgment = body if subject == CHECKPOINT else f"{subject}\n\n{body}"
            found.append(Commit(commit, parents.partition(" ")[0], int(seconds), judgment.strip()))
    return None


def find_commit(git: Git, completion_id: str) -> Commit:
    for commit in commits(git) or ():
        if commit.id == completion_id:
            return commit
    raise OkfError(
        "COMPLETION_NOT_FOUND",
        f"The history has no {completion_id}.",
        hint="okfh history lists the completions.",
    )


def completions(git: Git, wanted: Sequence[Commit], config: Config | None) -> list[Completion]:
    """Each commit with the pages in which it differs from its first parent."""
    if not wanted:
        return []
    pairs = "".join(f"{commit.hash} {commit.parent}".strip() + "\n" for commit in wanted)
    wiki_root = config.wiki_root if config else "wiki"
    options = ("-z", "--name-status", "--stdin", "--", f":(literal){wiki_root}")
    fields = iter(git.run(*COMPARE, *options, stdin=pairs.encode()).split(b"\0")[:-1])
    pages: dict[str, list[Change]] = {commit.hash: [] for commit in wanted}
    current: list[Change] = []
    for field in map(bytes.decode, fields):
        if field in pages:
            current = pages[field]
        elif (path := os.fsdecode(next(fields))).endswith(".md"):
            current.append(change(field, path))
    return [
        Completion(
            commit.id,
            commit.judgment,
            datetime.fromtimestamp(commit.seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            pages[commit.hash][:MAX_PAGES_LISTED],
            len(pages[commit.hash]),
        )
        for commit in wanted
    ]
