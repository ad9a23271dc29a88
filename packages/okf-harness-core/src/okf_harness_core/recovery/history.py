"""Reading completions out of the commit log."""

import base64

from okf_harness_core.records import Record
from okf_harness_core.recovery.git import Git

BASELINE = "OKF Harness workspace initialized"
CHECKPOINT = "OKF Harness workspace checkpoint"
RESTORE = "OKF Harness workspace restore"


class Completion(Record, frozen=True):
    """A state of the workspace that can be restored, and what was said about it."""

    id: str
    judgment: str


def completion(commit: str, judgment: str) -> Completion:
    encoded = base64.urlsafe_b64encode(bytes.fromhex(commit)).decode().rstrip("=")
    return Completion(f"completion_{encoded}", judgment)


def completions_by_commit(git: Git) -> dict[str, Completion] | None:
    """What came after the newest baseline, newest first; None if there is no baseline."""
    if git.head() is None:
        return None
    log = git.run("log", "-z", "--topo-order", "--encoding=UTF-8", "--format=%H%x00%s%x00%b")
    fields = iter(log.decode(errors="replace").split("\0"))
    found: dict[str, Completion] = {}
    for commit, subject, body in zip(fields, fields, fields, strict=False):
        if subject == BASELINE:
            return found
        if subject != RESTORE:
            # A user's own commit says most in its subject.
            judgment = body if subject == CHECKPOINT else f"{subject}\n\n{body}"
            found[commit] = completion(commit, judgment.strip())
    return None
