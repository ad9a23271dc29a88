"""Noticing that a file has gone back to a version which a later one replaced."""

from collections.abc import Iterator, Mapping, Sequence

from okf_harness_core.ledger import Ledger, revisions
from okf_harness_core.manifest import Source
from okf_harness_core.records import Notice


def revert_notices(
    sources: Mapping[str, Source], ledger: Ledger, added: Sequence[Source]
) -> Iterator[Notice]:
    """A file that comes together with a later version of itself has not gone back."""
    order = {id_: position for position, id_ in enumerate(sources)}
    successors: dict[str, set[str]] = {}
    namesakes: dict[str, set[str]] = {}
    for edge in revisions(sources, ledger):
        successors.setdefault(edge.prior.id, set()).add(edge.revision.id)
        if not edge.stated:  # Namesakes all point at the newest, not at each other.
            namesakes.setdefault(edge.revision.id, set()).add(edge.prior.id)
    files = {source.id: source for source in added if source.kind == "file"}
    for source in files.values():
        found: set[str] = set()
        pending = list(successors.get(source.id, ()))
        while pending:
            if (id_ := pending.pop()) not in found and order[id_] > order[source.id]:
                found.add(id_)
                pending += (*successors.get(id_, ()), *namesakes.get(id_, ()))
        if found and files.keys().isdisjoint(found):
            yield _notice(source, sorted(found, key=order.__getitem__))


def _notice(source: Source, later: list[str]) -> Notice:
    commands = "; ".join(f"okfh source retract {id_}" for id_ in later)
    message = (
        f"This is {source.id}, an earlier version: {later[-1]} still counts as the current one. "
        f"If the file has really gone back, withdraw what came after it ({commands}) "
        "and rewrite the pages that rest on that."
    )
    return Notice("SOURCE_REVERTED", message, source.path)
