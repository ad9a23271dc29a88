"""Checking each quotation against the sources that it is attributed to.

A verdict depends only on the quotation and on the source's bytes, so it is worked out once.
"""

import posixpath
from collections.abc import Iterable, Iterator
from functools import cached_property

from okf_harness_core.content.cache import recall, remember
from okf_harness_core.documents.page import Link, Quotation
from okf_harness_core.errors import OkfError
from okf_harness_core.manifest import Source
from okf_harness_core.reading.wiki import Wiki
from okf_harness_core.records import Issue, Notice

_VERDICTS = "quotations"
_SHOWN_CHARACTERS = 60


def check_quotations(wiki: Wiki) -> tuple[list[Issue], list[Notice]]:
    """The quotations that are not in their sources, and those that could not be looked up."""
    if not wiki.manifest.sources or wiki.manifest.issues:
        return [], []
    resolver = _Resolver(wiki)
    claims = [
        (path, quotation, sources)
        for path, quotation in sorted(wiki.index.quotations(), key=lambda entry: entry[0])
        if (sources := resolver.sources(quotation))
    ]
    verdicts = _verdicts(wiki, ((q.blocks, s) for _, q, sources in claims for s in sources))
    issues, notices = [], []
    for path, quotation, sources in claims:
        found = [(source, verdicts[_key(quotation.blocks, source)]) for source in sources]
        if any(verdict is True for _, verdict in found):
            continue
        shown, words = wiki.workspace_path(path), " ".join(quotation.blocks).strip('"“”')
        start = f'{shown} quotes "{words[:_SHOWN_CHARACTERS]}'
        start += '…"' if len(words) > _SHOWN_CHARACTERS else '"'
        if doubt := next((f"{s.id} {why}" for s, why in found if isinstance(why, str)), None):
            message = f"{start}, which cannot be looked up: {doubt}."
            notices.append(Notice("QUOTATION_UNVERIFIED", message, shown, quotation.line))
        else:
            message = f"{start}, which is not in {' or '.join(s.id for s in sources)}."
            issues.append(
                Issue("QUOTATION_NOT_IN_SOURCE", "warning", message, shown, quotation.line)
            )
    return issues, notices


class _Resolver:
    def __init__(self, wiki: Wiki) -> None:
        self._wiki = wiki
        self._digests = wiki.index.digests()

    def sources(self, quotation: Quotation) -> list[Source]:
        """Nothing if one of them is damaged or retracted, which is a finding already."""
        known = self._wiki.manifest.sources
        ids = self._ids(quotation.ids, quotation.links)
        # An address that was never registered may be where the words are from.
        if not ids and all(link.candidates for link in quotation.links):
            ids = self._ids(quotation.implied_ids, quotation.implied_links)
        sources = [known[id_] for id_ in sorted(ids) if id_ in known]
        retracted = self._wiki.ledger.retractions
        if any(self._digests.get(s.path) != s.sha256 or s.id in retracted for s in sources):
            return []
        return sources

    def _ids(self, ids: list[str], links: list[Link]) -> set[str]:
        return {*ids, *(id_ for link in links for id_ in self._named_by(link))}

    def _named_by(self, link: Link) -> Iterator[str]:
        wiki = self._wiki
        names = [link.written, *link.candidates]
        names += (posixpath.normpath(wiki.workspace_path(path)) for path in link.candidates)
        if page := wiki.index.tree.resolve(link):
            names.append(wiki.workspace_path(page))
        for name in names:
            yield from self._by_name.get(name, ())

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        """Sources by the path of their copy, of their own page, and by the address fetched."""
        wiki = self._wiki
        named = [(wiki.workspace_path(m.path), m.source) for m in wiki.index.mentions if m.owns]
        for source in wiki.manifest.sources.values():
            address = source.original if source.fetched_from else None
            names = source.path, source.reference_concept, address
            if source.id not in wiki.ledger.retractions:
                named += ((name, source.id) for name in names if name)
        by_name: dict[str, list[str]] = {}
        for name, id_ in named:
            by_name.setdefault(name, []).append(id_)
        return by_name


def _key(blocks: list[str], source: Source) -> str:
    return "\n".join([source.sha256, source.path, source.mime or "", *blocks])


def _verdicts(wiki: Wiki, asked: Iterable[tuple[list[str], Source]]) -> dict[str, bool | str]:
    """By key: found, not found, or why that cannot be told."""
    questions = {_key(blocks, source): (blocks, source) for blocks, source in asked}
    if not questions:
        return {}
    root = wiki.config.root
    stored = recall(root, _VERDICTS, dict[str, bool | str]) or {}
    lasting = {key: stored[key] for key in questions if key in stored}
    open_by_source: dict[Source, list[list[str]]] = {}
    for key, (blocks, source) in questions.items():
        if key not in lasting:
            open_by_source.setdefault(source, []).append(blocks)
    passing: dict[str, bool | str] = {}
    for source, quoted in open_by_source.items():
        keys = [_key(blocks, source) for blocks in quoted]
        try:
            lasting.update(zip(keys, _look_up(wiki, source, quoted), strict=True))
        except (OkfError, OSError) as error:
            passing |= dict.fromkeys(keys, f"has no text here ({str(error).rstrip('.')})")
    if lasting != stored:
        remember(root, _VERDICTS, lasting)
    return lasting | passing


def _look_up(wiki: Wiki, source: Source, quoted: list[list[str]]) -> list[bool | str]:
    from okf_harness_core.content.stored import text_of
    from okf_harness_core.content.wording import Wording

    converted = text_of(wiki.config.root, source)
    if converted.lack:
        return [converted.lack] * len(quoted)
    wording = Wording(converted)
    missing = "has pages without text, and it is on no other" if converted.blank_pages else False
    return [wording.holds(blocks) or missing for blocks in quoted]
