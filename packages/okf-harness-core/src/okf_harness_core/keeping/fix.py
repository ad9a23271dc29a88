"""`check --fix`: the repairs that take no judgement."""

import posixpath
from pathlib import Path

from okf_harness_core.clock import backup_folder
from okf_harness_core.documents.page import (
    REFERENCES,
    Link,
    is_index,
    is_readme,
    is_reserved,
)
from okf_harness_core.files import inside, write_atomic
from okf_harness_core.index.disk import Progress
from okf_harness_core.keeping.draft import Draft
from okf_harness_core.keeping.frontmatter import with_type, without_type
from okf_harness_core.keeping.indexes import entry_removal, list_pages
from okf_harness_core.keeping.listing import Listing
from okf_harness_core.keeping.results import Repair
from okf_harness_core.keeping.spans import find_spans, spliced
from okf_harness_core.keeping.spelling import Speller
from okf_harness_core.reading.findings import expects_page, must_exist
from okf_harness_core.reading.wiki import Wiki, in_order, with_wiki

_UNTYPED = ("OKF_MISSING_FRONTMATTER", "OKF_MISSING_TYPE")
_TYPED_BY_MISTAKE = "RESERVED_FILE_HAS_CONCEPT_FRONTMATTER"


def fix(root: Path, dry_run: bool, progress: Progress | None) -> Repair:
    draft = with_wiki(root, progress, _repaired)
    if not dry_run:
        _back_up_shortened(draft)
        draft.commit()
    return Repair(dry_run, draft.changes, draft.unresolved)


def _repaired(wiki: Wiki) -> Draft:
    draft = Draft(wiki)
    tree = Listing(draft.paths)
    # What lies in a folder that cannot be read is not known to be gone.
    unseen = tuple(f"{path}/" for path in wiki.index.tree.failures)
    broken: dict[str, set[str]] = {}
    for origin, link, target in wiki.index.loose_references:
        if target is None and must_exist(wiki, link) and not link.candidates[0].startswith(unseen):
            broken.setdefault(origin, set()).add(link.written)
    for path in in_order(broken):
        _mend_links(draft, tree, path, broken[path])

    titles = {path: wiki.index.card(path).title for path in in_order(wiki.index.unlisted())}
    faulty = {
        p for p, issue in wiki.index.problems() if issue.code in (*_UNTYPED, _TYPED_BY_MISTAKE)
    }
    for path in in_order(faulty):
        if title := _mend_type(draft, path):
            titles[path] = title
    if titles:
        list_pages(draft, titles)
    return draft


def _mend_type(draft: Draft, path: str) -> str | None:
    """Returns the title of a page that has become a concept."""
    if not (opened := draft.editable(path)):
        return None
    data, page = opened
    mended = without_type(data) if is_reserved(path) else with_type(path, data, page)
    after = draft.parse(path, mended)
    if after.problem(*_UNTYPED, _TYPED_BY_MISTAKE, "OKF_INVALID_FRONTMATTER"):
        draft.report("FRONTMATTER_NOT_MENDED", path, "has frontmatter that must be edited by hand")
        return None
    draft.write(path, mended, data)
    code = "TYPE_ADDED" if after.card.type else "TYPE_SET_ASIDE"
    draft.record(code, path, before=page.card.type, after=after.card.type)
    return after.card.title if after.card.type else None


def _mend_links(draft: Draft, tree: Listing, path: str, broken: set[str]) -> None:
    if not (opened := draft.editable(path)):
        return
    data, page = opened
    speller = Speller(path, tree, draft.config.wiki_root)
    splices = []
    for span in find_spans(path, data, page, draft.conventions):
        link = span.link
        if link.written not in broken or tree.resolve(link):
            continue
        meant = _meant(tree, path, link)
        if len(meant) == 1:
            splice, code = speller.redirect(span, data, meant[0]), "LINK_MENDED"
        elif not meant and is_index(path) and link.kind == "link" and expects_page(link):
            if not (removal := entry_removal(data, span)):
                continue
            splice, code = removal, "INDEX_ENTRY_REMOVED"
        else:
            continue
        splices.append(splice)
        before = data[splice.start : splice.end].decode().strip()
        draft.record(code, path, link.line, before, splice.text or None)
    if splices:
        draft.write(path, spliced(data, splices), data)


def _meant(tree: Listing, origin: str, link: Link) -> list[str]:
    """A reference page and a topic often share a name, and one never stands in for the other."""
    if misspelt := tree.misspelt(link):
        return misspelt
    if is_reserved(link.candidates[0]) or is_readme(link.candidates[0]):
        return []
    named = posixpath.dirname(link.candidates[0]).split("/")
    is_reference = REFERENCES.rstrip("/") in named
    return [
        path
        for path in tree.namesakes(link)
        if path != origin and path.startswith(REFERENCES) == is_reference
    ]


def _back_up_shortened(draft: Draft) -> None:
    """A dropped entry may carry a remark, and is the only text that a repair takes away."""
    shortened = {change.path for change in draft.changes if change.code == "INDEX_ENTRY_REMOVED"}
    folder = backup_folder("fix")
    for path, _, replaces in draft.writes.values():
        if replaces and draft.shown(path) in shortened:
            write_atomic(inside(draft.config.root, f"{folder}/{path}"), replaces)
