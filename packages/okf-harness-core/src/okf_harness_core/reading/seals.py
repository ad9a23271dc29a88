"""Which pages have lost their support. Every command that serves a page asks here."""

import posixpath
from collections.abc import Iterable, Iterator
from functools import cached_property

from okf_harness_core.documents.page import concept_id, is_reserved
from okf_harness_core.ledger import RETRACTIONS_INVALID, Revision
from okf_harness_core.manifest import Source
from okf_harness_core.reading.results import Seal
from okf_harness_core.reading.wiki import Wiki, in_order
from okf_harness_core.records import Issue, Notice, Record


class Fault(Record, frozen=True):
    """A finding that withdraws the support of `pages`, and so of all that cite them."""

    issue: Issue
    pages: Iterable[str]
    source_id: str | None = None
    source_path: str | None = None


class Support:
    """The faults of a wiki, and what rests on what."""

    def __init__(self, wiki: Wiki) -> None:
        self._wiki = wiki
        self._citers: dict[str, list[str]] = {}

    @cached_property
    def faults(self) -> list[Fault]:
        """A new reason to seal a page needs only to be added here."""
        # Without all the retractions, no page is known to have its support.
        unknown = [i for i in self._wiki.ledger.issues if i.code == RETRACTIONS_INVALID]
        if issues := self._wiki.manifest.issues or unknown:
            everything = self._wiki.index.concepts
            return [Fault(issues[0], everything), *(Fault(issue, ()) for issue in issues[1:])]
        return [
            *self._damaged_sources(),
            *self._unregistered_sources(),
            *self._retracted_sources(),
            *self._broken_anchors(),
        ]

    @cached_property
    def seals(self) -> list[Seal]:
        seals = [
            Seal(
                fault.issue.code,
                in_order(map(concept_id, self.dependents(fault.pages))),
                fault.issue.message,
                fault.source_id,
                fault.source_path,
            )
            for fault in self.faults
            if fault.pages or fault.source_id
        ]
        return sorted(seals, key=lambda seal: (seal.code, seal.source_id or "", seal.basis))

    @cached_property
    def sealed(self) -> dict[str, Seal]:
        """Each sealed page's path, with the first seal on it."""
        return {f"{id_}.md": seal for seal in reversed(self.seals) for id_ in seal.sealed}

    def notice(self, path: str) -> Notice:
        shown = self._wiki.workspace_path(path)
        return Notice("PAGE_SEALED", f"{shown} is sealed. {self.sealed[path].basis}", shown)

    @cached_property
    def outdated(self) -> list[tuple[Revision, set[str]]]:
        """Each unreconciled revision, with the pages that rest on either of its ends."""
        return [(edge, self.pages_on(edge.versions)) for edge in self._wiki.dangling]

    def pages_on(self, sources: Iterable[Source]) -> set[str]:
        """The pages that rest on any of these sources, directly or through other pages."""
        return self.dependents(page for source in sources for page in self._resting_on(source))

    def dependents(self, pages: Iterable[str]) -> set[str]:
        """These pages and all that cite them, at any distance."""
        reached: set[str] = set()
        pending = list(pages)
        while pending:
            path = pending.pop()
            if path not in reached and not is_reserved(path):
                reached.add(path)
                if path not in self._citers:
                    self._citers[path] = self._wiki.index.citers(path)
                pending += self._citers[path]
        return reached

    def _resting_on(self, source: Source) -> list[str]:
        """The pages that name a source by its ID or its copy, or were rewritten to follow it."""
        wiki = self._wiki
        from_wiki = posixpath.relpath(f"/{source.path}", f"/{wiki.config.wiki_root}")
        own = (source.reference_concept or "").removeprefix(f"{wiki.config.wiki_root}/")
        return [
            *self._mentioning.get(source.id, ()),
            *wiki.index.citers(source.path),
            *wiki.index.citers(from_wiki),
            *([own] if own in wiki.index.tree.stamps else []),
            *(
                path
                for path, digest in self._reconciled.get(source.id, ())
                if path in wiki.index.tree.stamps and wiki.index.page_digest(path) == digest
            ),
        ]

    @cached_property
    def _reconciled(self) -> dict[str, list[tuple[str, str]]]:
        """By revision: each page that was changed for it, and its digest at the time."""
        pages: dict[str, list[tuple[str, str]]] = {}
        prefix = self._wiki.workspace_path("")
        for row in self._wiki.ledger.acknowledgements.values():
            pages.setdefault(row.revision_source_id, []).extend(
                (path.removeprefix(prefix), row.page_digests[path])
                for path in row.page_digests.keys() - set(row.unchanged_pages)
            )
        return pages

    @cached_property
    def _mentioning(self) -> dict[str, list[str]]:
        pages: dict[str, list[str]] = {}
        for mention in self._wiki.index.mentions:
            pages.setdefault(mention.source, []).append(mention.path)
        return pages

    def _damaged_sources(self) -> Iterator[Fault]:
        digests = self._wiki.index.digests()
        for source in self._wiki.manifest.sources.values():
            if source.id in self._wiki.ledger.retractions:
                continue
            if source.path not in digests:
                code, what = "SOURCE_MISSING", "is gone"
            elif digests[source.path] is None:
                code, what = "WORKSPACE_READ_FAILED", "cannot be read"
            elif digests[source.path] != source.sha256:
                code, what = "SOURCE_HASH_DRIFT", "has changed since it was registered"
            else:
                continue
            message = f"{source.path}, the copy of {source.id}, {what}."
            issue = Issue(code, "error", message, source.path)
            yield Fault(issue, self._resting_on(source), source.id, source.path)

    def _retracted_sources(self) -> Iterator[Fault]:
        """A retraction is a finding only while a page still rests on the source."""
        for id_, row in self._wiki.ledger.retractions.items():
            if (source := self._wiki.manifest.sources.get(id_)) and self.pages_on([source]):
                message = f"{id_} ({source.original}) was retracted. {row.note}".rstrip()
                issue = Issue("SOURCE_RETRACTED", "error", message, source.path)
                yield Fault(issue, self._resting_on(source), id_, source.path)

    def _broken_anchors(self) -> Iterator[Fault]:
        for path, span in self._wiki.index.broken_spans():
            shown = self._wiki.workspace_path(path)
            issue = Issue(span.code or "", "error", f"{shown}: {span.problem}", shown)
            yield Fault(issue, [path], None, span.anchor.path or None)

    def _unregistered_sources(self) -> Iterator[Fault]:
        for path, source, _, owns in self._wiki.index.mentions:
            if owns and source not in self._wiki.manifest.sources:
                shown = self._wiki.workspace_path(path)
                message = f"{shown} is the page of {source}, which is not registered."
                issue = Issue("REFERENCE_SOURCE_MISSING", "error", message, shown)
                yield Fault(issue, [path], source)
