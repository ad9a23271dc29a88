"""`mv`: rename a page, an attachment or a folder, so that every link leads where it led."""

import posixpath
from pathlib import Path
from urllib.parse import quote

from okf_harness_core.documents.page import Link, Page, is_readme, is_reserved
from okf_harness_core.errors import OkfError
from okf_harness_core.index.disk import Progress
from okf_harness_core.keeping.draft import Draft
from okf_harness_core.keeping.listing import Listing
from okf_harness_core.keeping.results import Move, Renaming
from okf_harness_core.keeping.spans import find_spans, spliced
from okf_harness_core.keeping.spelling import Speller, is_path
from okf_harness_core.reading.wiki import Wiki, in_order, with_wiki
from okf_harness_core.sources.names import same_on_any_disk


def move(root: Path, source: str, target: str, dry_run: bool, progress: Progress | None) -> Move:
    draft = with_wiki(root, progress, lambda wiki: _Mover(wiki, source, target).mended())
    if not dry_run:
        draft.commit()
    moved = [Renaming(draft.shown(old), draft.shown(new)) for old, new in draft.moves.items()]
    return Move(dry_run, moved, draft.changes, draft.unresolved)


class _Mover:
    def __init__(self, wiki: Wiki, source: str, target: str) -> None:
        self._wiki = wiki
        self._draft = draft = Draft(wiki)
        self._before = wiki.index.tree
        self._old = _existing(wiki, source)
        self._new = _wanted(wiki, self._old, target)
        draft.moves = {
            path: new for path in in_order(draft.paths) if (new := self._moved(path)) != path
        }
        _require_possible(wiki, draft)
        self._after = Listing(map(self._moved, draft.paths))

    def _moved(self, path: str) -> str:
        if f"{path}/".startswith(f"{self._old}/"):
            return self._new + path[len(self._old) :]
        return path

    def mended(self) -> Draft:
        pages, moves = self._before.stamps, self._draft.moves
        # A new name can also capture a link that was resolved by name or from the root.
        linking = {
            origin
            for origin, link, target in self._wiki.index.references()
            if target in moves or (target and self._after.resolve(link) != target)
        }
        linking |= moves.keys() & pages.keys()
        # The index knows nothing of HTML, of unused definitions or of an untyped README.
        name = posixpath.basename(self._old).removesuffix(".md")
        spellings = name.encode(), quote(name).encode()
        for path in in_order(pages):
            if path in linking or any(map((self._draft.read(path) or b"").__contains__, spellings)):
                self._mend(path, path in linking)
        for path in self._before.failures:
            self._draft.report("LINK_NOT_MENDED", path, "cannot be read, and may hold links")
        return self._draft

    def _mend(self, path: str, is_linked: bool) -> None:
        draft, new_path = self._draft, self._moved(path)
        if not (opened := draft.editable(path)):
            if is_linked:
                what = "cannot be parsed, so its links were not mended"
                draft.report("LINK_NOT_MENDED", new_path, what)
            return
        data, page = opened
        speller = Speller(new_path, self._after, draft.config.wiki_root)
        splices = []
        for span in find_spans(path, data, page, draft.conventions):
            target = self._target(span.link)
            if target and speller.leads_to(span.link) != target:
                splices.append(splice := speller.redirect(span, data, target))
                before = data[splice.start : splice.end].decode()
                draft.record("LINK_MENDED", new_path, span.link.line, before, splice.text)
        mended = spliced(data, splices)
        if mended != data:
            draft.write(new_path, mended, data)
        self._verify(new_path, page, draft.parse(new_path, mended))

    def _target(self, link: Link) -> str | None:
        """Where a link must lead afterwards. One to a missing or an outside file counts too."""
        found = self._before.resolve(link) or (link.candidates[0] if is_path(link) else None)
        return found and self._moved(found)

    def _verify(self, path: str, before: Page, after: Page) -> None:
        """Read the result as every command will. No move may free a page from a seal."""
        reached = [(link, self._after.resolve(link)) for link in after.links]
        linked = {target for _, target in reached}
        cited = {target for link, target in reached if target and link.cites(target)}
        for link in before.links:
            if not (old := self._before.resolve(link)):
                continue
            new = self._moved(old)
            if link.cites(old) and new not in cited and self._can_be_sealed(old, path):
                raise OkfError(
                    "MOVE_BREAKS_CITATION",
                    f"Line {link.line} of {self._draft.shown(path)} would no longer cite "
                    f"{self._draft.shown(new)}, so the page would lose its sources.",
                    hint="Keep it under references/, or link to it under a Citations heading.",
                )
            if new not in linked:
                what = f"has a link to {link.written} that must be mended by hand"
                self._draft.report("LINK_NOT_MENDED", path, what, link.line)

    def _can_be_sealed(self, cited: str, citer: str) -> bool:
        if cited not in self._before.stamps or is_reserved(cited) or is_reserved(citer):
            return False
        page = self._wiki.index.page(cited)
        rests_on = (link.cites(path) for link in page.links for path in link.candidates)
        return self._moved(cited) != citer and bool(
            page.source_id or page.mentions or any(rests_on)
        )


def _within(wiki: Wiki, name: str) -> str:
    name = name.strip().removeprefix(f"{wiki.config.root}/").removeprefix("./")
    return posixpath.normpath(f"{name}/".removeprefix(f"{wiki.config.wiki_root}/").lstrip("/"))


def _existing(wiki: Wiki, source: str) -> str:
    tree, name = wiki.index.tree, _within(wiki, source)
    if name in tree.folders and (source.endswith("/") or not tree.find(f"{name}.md")):
        return name
    if not (path := tree.find(f"{name}.md") or tree.find(name)):
        message = f"The wiki has no page, file or folder {source}."
        raise OkfError("TARGET_NOT_FOUND", message, {"target": source})
    if is_reserved(path):
        raise _invalid(f"{path} belongs to its folder, and moves only with it.")
    return path


def _wanted(wiki: Wiki, old: str, target: str) -> str:
    """As with the shell's `mv`, a folder that exists or a name that ends in / is moved into."""
    tree, new = wiki.index.tree, _within(wiki, target)
    if not target.strip():
        raise _invalid("The new name is blank.")
    if target.endswith("/") or new == "." or new in tree.folders:
        new = posixpath.normpath(posixpath.join(new, posixpath.basename(old)))
    elif old in tree.stamps:
        new = f"{new.removesuffix('.md')}.md"
    if f"{new}/".startswith(f"{old}/"):
        raise _invalid(f"{old} cannot be moved onto or into itself.")
    if old not in tree.folders and (is_reserved(new) or new.endswith(".md") != old.endswith(".md")):
        raise _invalid(f"The name {new} would turn {old} into another kind of file.")
    if old in wiki.index.concepts and is_readme(new) and not wiki.index.card(old).type:
        raise _invalid(f"{old} needs a type before it can be called {new}.")
    return new


def _require_possible(wiki: Wiki, draft: Draft) -> None:
    taken = {same_on_any_disk(path): path for path in draft.paths - draft.moves.keys()}
    for old, new in draft.moves.items():
        is_respelling = same_on_any_disk(old) == same_on_any_disk(new)
        if clash := taken.get(same_on_any_disk(new)):
            message = f"{draft.shown(clash)} exists already."
            raise OkfError("MOVE_TARGET_EXISTS", message, {"path": draft.shown(clash)})
        if not is_respelling and (obstacle := draft.obstacle(new)):
            raise _invalid(f"{new} {obstacle}.")
        if (draft.folder / old).is_symlink():
            raise _invalid(f"{old} is a symbolic link, which is no part of the wiki.")
    moving = set(map(draft.shown, draft.moves))
    for source in wiki.manifest.sources.values():
        if source.reference_concept in moving:
            message = f"The manifest names {source.reference_concept} as the page of {source.id}."
            raise OkfError("MOVE_BREAKS_CITATION", message)


def _invalid(message: str) -> OkfError:
    return OkfError("INVALID_MOVE", message, hint="Give both names from the wiki's root.")
