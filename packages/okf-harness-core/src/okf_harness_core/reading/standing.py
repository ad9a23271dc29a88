"""Whether a page is current: its lifecycle, its trust tier, and revisions of its sources."""

from okf_harness_core.documents.page import Card, concept_id
from okf_harness_core.documents.times import is_stale
from okf_harness_core.reading.findings import revision_finding, stale_finding
from okf_harness_core.reading.results import Standing
from okf_harness_core.reading.seals import Support
from okf_harness_core.reading.wiki import Wiki
from okf_harness_core.records import Notice

_TRUST_FACTORS = {"human-reviewed": 1.05, "machine-confirmed": 1.02}


def is_deprecated(card: Card) -> bool:
    return (card.status or "").lower() == "deprecated"


def rank_factor(wiki: Wiki, card: Card) -> float:
    """Trust only settles near ties; a retired page has to match far better to come first."""
    factor = _TRUST_FACTORS.get(card.trust or "", 1.0)
    if is_deprecated(card):
        factor *= 0.6
    elif card.status not in (None, "stable"):
        factor *= 0.9
    return factor * 0.9 if is_stale(card.stale_after, wiki.now) else factor


def successor(wiki: Wiki, path: str) -> str | None:
    """The end of the chain of `superseded_by` that starts at a deprecated page."""
    chain = {path}
    last = None
    while is_deprecated(wiki.index.card(path)):
        fields = (link for link in wiki.index.page(path).links if link.kind == "field")
        link = next((link for link in fields if link.text == "superseded_by"), None)
        target = wiki.index.tree.resolve(link) if link else None
        if target is None or target in chain or target not in wiki.index.concepts:
            break
        chain.add(target)
        last = path = target
    return last


def standing(wiki: Wiki, path: str, card: Card) -> Standing | None:
    """None for a page that says nothing about it."""
    replacement = successor(wiki, path)
    result = Standing(
        card.trust,
        card.status,
        is_stale(card.stale_after, wiki.now),
        card.stale_after,
        concept_id(replacement) if replacement else None,
        card.attested,
    )
    return None if result == Standing() else result


def cautions(wiki: Wiki, support: Support, path: str, card: Card) -> list[Notice]:
    """What a reader must be told before relying on the page."""
    shown = wiki.workspace_path(path)
    notices = []
    for edge, pages in support.outdated:
        if path in pages:
            issue = revision_finding(wiki, edge, {path})
            notices.append(Notice(issue.code, issue.message, shown))
    if is_deprecated(card):
        replacement = successor(wiki, path)
        instead = f"; use {concept_id(replacement)} instead" if replacement else ""
        notices.append(Notice("PAGE_DEPRECATED", f"{shown} is deprecated{instead}.", shown))
    if card.stale_after and is_stale(card.stale_after, wiki.now):
        issue = stale_finding(shown, card.stale_after)
        notices.append(Notice(issue.code, issue.message, shown))
    return notices
