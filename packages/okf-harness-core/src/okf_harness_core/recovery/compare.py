"""`diff`: what differs between two completions, or between one and the workspace now."""

from collections.abc import Sequence

from okf_harness_core.config import Config
from okf_harness_core.reading.results import Content
from okf_harness_core.reading.window import window
from okf_harness_core.records import Record
from okf_harness_core.recovery.git import Git
from okf_harness_core.recovery.history import find_commit
from okf_harness_core.recovery.trees import (
    COMPARE,
    CONTENT,
    Change,
    against_workspace,
    aside,
    listed,
)


class Difference(Record, frozen=True):
    """`before` is None for the last commit, and `after` for the workspace as it is now."""

    before: str | None
    after: str | None
    changes: list[Change]
    patch: Content
    """A unified diff of the changed files, less the copies of sources."""


def difference(
    git: Git,
    config: Config | None,
    ends: tuple[str | None, str | None],
    paths: Sequence[str],
    part: tuple[int, int | None],
) -> Difference:
    """`paths` narrows it to some files and folders; `part` is the patch's offset and limit."""
    before, after = (None if end is None else find_commit(git, end).hash for end in ends)
    only = [*([f":(literal){path}" for path in paths] or ["."]), *CONTENT[1:]]
    copies = f":(exclude,literal){config.raw_sources if config else 'raw/sources'}"
    with aside(git) as private:
        compare = (
            (*COMPARE, before or "HEAD", after) if after else against_workspace(private, before)
        )
        found = listed(private, *compare, "--name-status", "-z", "--", *only)
        patch = private.run(*compare, "--patch", "--", *only, copies)
    return Difference(*ends, found, window(patch.decode(errors="replace"), *part))
