"""What the affected pages were like when a revision came, so that `reconcile` can tell later."""

from collections.abc import Mapping
from contextlib import suppress

from okf_harness_core.config import Config
from okf_harness_core.documents.times import parse_time
from okf_harness_core.errors import OkfError
from okf_harness_core.files import inside
from okf_harness_core.jsonl import append_rows, read_rows
from okf_harness_core.ledger import ARRIVALS_FILE, Revision
from okf_harness_core.records import Record
from okf_harness_core.recovery.git import Git
from okf_harness_core.sources.resting import pages_resting_on


class Arrival(Record, frozen=True, rename=None):
    prior_source_id: str
    revision_source_id: str
    page_digests: dict[str, str]


def record_arrivals(config: Config, edges: list[Revision]) -> None:
    """Needs the write lock. An unreadable wiki must not stop a registration."""
    with suppress(OkfError):
        digests = pages_resting_on(config, [edge.versions for edge in edges], None)
        rows = [Arrival(*edge.ids, pages) for edge, pages in zip(edges, digests, strict=True)]
        append_rows(inside(config.root, config.beside_manifest(ARRIVALS_FILE)), rows)


def pages_since(config: Config, edge: Revision, now: Mapping[str, str]) -> dict[str, bool]:
    """Each page that the revision affected when it came, and whether it has changed since.

    `now` has the digests of the pages that are affected now. One that no longer is has changed.
    """
    found = None
    with suppress(FileNotFoundError):
        data = (config.root / config.beside_manifest(ARRIVALS_FILE)).read_bytes()
        for _, row in read_rows(data, Arrival):
            if isinstance(row, Arrival) and edge.ids == (
                row.prior_source_id,
                row.revision_source_id,
            ):
                found = row.page_digests
    if found is None:
        return _without_record(config, edge, list(now))
    return {path: now.get(path) != digest for path, digest in found.items()}


def _without_record(config: Config, edge: Revision, pages: list[str]) -> dict[str, bool]:
    """For a revision that another program registered, or that was stated afterwards.

    A page has changed if it was written later, and is not as the last commit before had it.
    """
    came = parse_time(edge.revision.added_at)
    same: set[str] = set()
    with suppress(OkfError):
        git = Git(config.root, "RECOVERY_READ_FAILED")
        adding = ("log", "-1", "--format=%P", "--diff-filter=A")
        before = git.line(*adding, "--", f":(literal){edge.revision.path}").partition(" ")[0]
        same = set(git.fields("ls-tree", "-r", "-z", "--name-only", before or "HEAD"))
        same -= set(git.fields("diff", "-z", "--name-only", "--no-renames", before or "HEAD"))
    return {
        path: path not in same
        and (came is None or (config.root / path).stat().st_mtime > came.timestamp())
        for path in pages
    }
