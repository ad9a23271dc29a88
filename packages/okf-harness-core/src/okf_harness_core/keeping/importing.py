"""`import`: copy in a vault, a docs folder or a bundle. The original is only ever read."""

import filecmp
import os
import posixpath
import re
from pathlib import Path
from typing import NamedTuple

from okf_harness_core.config import find_root, is_workspace, load_config
from okf_harness_core.documents.page import (
    REFERENCES,
    ROOT_INDEX,
    Conventions,
    Link,
    Page,
    is_index,
    is_readme,
    is_reserved,
)
from okf_harness_core.documents.parse import parse_page
from okf_harness_core.errors import OkfError
from okf_harness_core.index.disk import Progress
from okf_harness_core.index.entries import MAX_PAGE_BYTES
from okf_harness_core.index.sweep import Tree
from okf_harness_core.keeping.draft import Draft
from okf_harness_core.keeping.frontmatter import as_code, with_type
from okf_harness_core.keeping.indexes import list_pages
from okf_harness_core.keeping.journal import is_wiki_path
from okf_harness_core.keeping.listing import Listing
from okf_harness_core.keeping.results import Import, Renaming
from okf_harness_core.keeping.spans import Span, Splice, find_spans, spliced
from okf_harness_core.keeping.spelling import Speller
from okf_harness_core.manifest import read_manifest
from okf_harness_core.reading.findings import is_inside
from okf_harness_core.reading.wiki import in_order, with_wiki
from okf_harness_core.records import Notice
from okf_harness_core.sources.names import numbered, same_on_any_disk

_MARKDOWN = re.compile(r"\.(md|markdown|mdown|mkd)$", re.IGNORECASE)
_ORDINARY_NAMES = {"index": "overview", "log": "log-page"}


class _Note(NamedTuple):
    data: bytes
    page: Page


def import_folder(
    root: Path, folder: Path, into: str | None, dry_run: bool, progress: Progress | None
) -> Import:
    folder = Path(os.path.realpath(folder))
    draft = with_wiki(root, progress, Draft)
    if not folder.is_dir():
        raise OkfError("IMPORT_INPUT_NOT_FOUND", f"{folder} is not a folder.")
    if folder.is_relative_to(draft.folder) or draft.folder.is_relative_to(folder):
        message = f"{folder} and the wiki lie one inside the other."
        raise OkfError("IMPORT_OVERLAPS_WIKI", message, hint="Keep the workspace somewhere else.")
    if into is not None:
        into = posixpath.normpath(f"{into}/".removeprefix(f"{draft.config.wiki_root}/").lstrip("/"))
        if into != "." and not is_wiki_path(into):
            raise OkfError("INVALID_TARGET", f"{into} cannot be the name of a folder in the wiki.")
    return _Importer(draft, folder, into).run(dry_run)


class _Importer:
    """Paths are relative to the imported folder, but for the values of `_places`."""

    def __init__(self, draft: Draft, folder: Path, into: str | None) -> None:
        root_name = load_config(folder).wiki_root if is_workspace(folder) else ""
        self._draft, self._folder = draft, folder / root_name
        self._conventions = Conventions(root_name or folder.name, wikilinks=True)
        self._notes: dict[str, _Note] = {}
        self._files = self._scan()
        if not any(map(_MARKDOWN.search, self._files)):
            message = f"{folder} holds no Markdown file that can be read."
            raise OkfError("IMPORT_EMPTY", message, hint="Other files come in by okfh source add.")
        self._require_own_sources()
        # A link is a citation, and carries a seal, only if references/ is at the wiki's root.
        cites = any(
            p.startswith(REFERENCES) and _source_ids(n.page) for p, n in self._notes.items()
        )
        self._into = into or ("." if cites else folder.name.lstrip("."))
        self._places = self._lay_out()
        self._before = Listing(self._files)
        self._after = Listing({*draft.paths, *self._places.values()})
        self._aliases = {
            same_on_any_disk(alias): path
            for path, note in self._notes.items()
            for alias in _other_names(path, note.page)
        }

    def run(self, dry_run: bool) -> Import:
        draft = self._draft
        titles = {}
        present = typed = links = 0
        for path, place in self._places.items():
            content: bytes | Path = self._folder / path
            reported = len(draft.unresolved)
            converted, title = 0, None
            if note := self._notes.get(path):
                content, converted = self._with_standard_links(path, note)
                content, title = self._with_frontmatter(path, content, note.page)
            elif place.endswith(".md"):
                what = "is copied as it is, and is left out until it is UTF-8 and at most 64 MiB"
                draft.report("PAGE_NOT_CONVERTED", place, what)
            if obstacle := draft.obstacle(place):
                del draft.unresolved[reported:]
                if _holds(draft.folder / place, content):
                    present += 1
                else:
                    draft.report("IMPORT_CONFLICT", place, f"{obstacle}, so {path} was left out")
                continue
            draft.write(place, content)
            links += converted
            if note and title:
                titles[place] = title
                typed += not note.page.card.type
        pages = sum(place.endswith(".md") for place in draft.writes)
        attachments = len(draft.writes) - pages
        list_pages(draft, titles)
        if not dry_run:
            draft.commit()
        renamed = [
            Renaming(path, draft.shown(place))
            for path, place in self._places.items()
            if place != self._under(path)
        ]
        return Import(
            dry_run=dry_run,
            into=posixpath.normpath(draft.shown(self._into)),
            pages=pages,
            attachments=attachments,
            already_present=present,
            frontmatter_added=typed,
            links_converted=links,
            renamed=renamed,
            files=in_order(map(draft.shown, draft.writes)),
            unresolved=draft.unresolved,
        )

    def _scan(self) -> list[str]:
        tree = Tree(self._folder, suffix="/")  # No name ends so: every entry is among the others.
        files = []
        for path in in_order(tree.others):
            file = self._folder / path
            if "node_modules" in path.split("/"):
                continue
            if file.is_symlink() or not file.is_file():
                tree.failures[path] = "it is not a regular file"
            elif not os.access(file, os.R_OK):
                tree.failures[path] = "it cannot be read"
            else:
                files.append(path)
                if _MARKDOWN.search(path):
                    self._read(path, file)
        for path, reason in tree.failures.items():
            message = f"{self._folder / path} was left out: {reason}."
            self._draft.unresolved.append(Notice("FILE_NOT_IMPORTED", message))
        return files

    def _read(self, path: str, file: Path) -> None:
        if file.stat().st_size <= MAX_PAGE_BYTES:
            data = file.read_bytes()
            page = self._parse(path, data)
            if not page.problem("NON_UTF8_PAGE"):
                self._notes[path] = _Note(data, page)

    def _parse(self, path: str, data: bytes) -> Page:
        return parse_page(path, data, self._conventions)[0]

    def _require_own_sources(self) -> None:
        """Every workspace numbers its sources alike, so another's ID may be taken here."""
        home, ours = find_root(self._folder), self._draft.sources
        theirs = read_manifest(load_config(home)).sources if home else {}
        for path, note in self._notes.items():
            for id_ in _source_ids(note.page):
                if id_ in ours and id_ in theirs and ours[id_].sha256 != theirs[id_].sha256:
                    raise OkfError(
                        "IMPORT_SOURCE_CLASH",
                        f"{path} rests on {id_} ({theirs[id_].original}), but here that ID "
                        f"means {ours[id_].original}.",
                        hint="Register its sources here, and import a copy that has the new IDs.",
                    )

    def _under(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self._into, path))

    def _lay_out(self) -> dict[str, str]:
        """Outside a bundle, `index.md` and `log.md` are pages, and need names that get searched."""
        notes = self._notes
        declared = ROOT_INDEX in notes and "okf_version" in (
            notes[ROOT_INDEX].page.frontmatter or {}
        )
        types = [
            n.page.card.type for p, n in notes.items() if not is_reserved(p) and not is_readme(p)
        ]
        is_bundle = declared or (bool(types) and all(types))
        wanted = {}
        for path in self._files:
            name = _MARKDOWN.sub(".md", re.sub(r"[\\\x00-\x1f]", "-", path))
            folder, base = posixpath.split(name)
            is_typed = is_index(path) and path in notes and notes[path].page.card.type
            if base.lower() in ("index.md", "log.md") and (is_typed or not is_bundle):
                name = posixpath.join(folder, f"{_ORDINARY_NAMES[base[:-3].lower()]}.md")
            wanted[path] = name
        places, taken = {}, set()
        for path in sorted(wanted, key=lambda path: wanted[path] != path):
            names = numbered(*posixpath.splitext(wanted[path]))
            name = next(name for name in names if same_on_any_disk(name) not in taken)
            taken.add(same_on_any_disk(name))
            places[path] = self._under(name)
        return places

    def _with_standard_links(self, path: str, note: _Note) -> tuple[bytes, int]:
        speller = Speller(self._places[path], self._after, self._draft.config.wiki_root)
        spans = find_spans(path, note.data, note.page, self._conventions)
        splices = [s for span in spans if (s := self._converted(path, note.data, span, speller))]
        return spliced(note.data, splices), len(splices)

    def _converted(self, path: str, data: bytes, span: Span, speller: Speller) -> Splice | None:
        link = span.link
        found = self._meant(path, link)
        if not found:
            is_promise = link.kind not in ("field", "bare") or link.written.endswith(".md")
            if is_promise and link.written and not self._is_folder(link):
                where = "is not in" if is_inside(link) else "lies outside"
                what = f"links to {link.written}, which {where} the imported folder"
                self._draft.report("LINK_UNRESOLVED", self._places[path], what, link.line)
            return None
        if len(found) > 1:
            what = (
                f"links to {link.written}, which names {len(found)} files; it now means {found[0]}"
            )
            self._draft.report("LINK_AMBIGUOUS", self._places[path], what, link.line)
        target = self._places[found[0]]
        if link.kind == "wikilink":
            return speller.standard(span, target)
        return None if speller.leads_to(link) == target else speller.redirect(span, data, target)

    def _meant(self, origin: str, link: Link) -> list[str]:
        """Read a link as a vault's editor or a site generator would."""
        tree = self._before
        if exact := next(filter(None, map(tree.find, link.candidates)), None):
            return [exact]
        if link.kind in ("field", "bare") or not is_inside(link):
            return []
        fronts = (f"{link.candidates[0]}/{name}" for name in (ROOT_INDEX, "README.md"))
        alias = self._aliases.get(same_on_any_disk(link.written.partition("#")[0].strip()))
        return (
            tree.misspelt(link)[:1]
            or [front for front in fronts if tree.find(front)][:1]
            or tree.ending_as(link, origin)
            or ([alias] if alias and link.kind == "wikilink" else [])
        )

    def _is_folder(self, link: Link) -> bool:
        is_there = is_inside(link) and os.path.isdir(self._folder / link.candidates[0])
        return is_there and link.kind != "wikilink"

    def _with_frontmatter(self, path: str, data: bytes, page: Page) -> tuple[bytes, str | None]:
        """The page as a valid one, and its title if it is a concept."""
        draft, place = self._draft, self._places[path]
        if unknown := [id_ for id_ in _source_ids(page) if id_ not in draft.sources]:
            what = f"rests on {', '.join(unknown)}: register the source here, and correct the ID"
            draft.report("SOURCE_NOT_IMPORTED", place, what)
        if page.card.type or (is_reserved(place) and not page.problem("OKF_INVALID_FRONTMATTER")):
            return data, None if is_reserved(place) else page.card.title
        name = _MARKDOWN.sub("", posixpath.basename(path))
        if not page.problem("OKF_INVALID_FRONTMATTER"):
            typed = with_type(place, data, page, name)
            if (card := self._parse(place, typed).card).type:
                return typed, card.title
        what = "starts with a block that cannot serve as frontmatter, and is kept as text"
        draft.report("FRONTMATTER_KEPT_AS_TEXT", place, what)
        data = as_code(data)
        if is_reserved(place):
            return data, None
        typed = with_type(place, data, self._parse(place, data), name)
        return typed, self._parse(place, typed).card.title


def _other_names(path: str, page: Page) -> list[str]:
    """What else a wikilink may call a page: an alias, or its name less an unusual extension."""
    aliases = (page.frontmatter or {}).get("aliases")
    names = [*(aliases if isinstance(aliases, list) else [aliases])]
    if not path.lower().endswith(".md"):
        names.append(_MARKDOWN.sub("", posixpath.basename(path)))
    return [name for name in names if isinstance(name, str)]


def _source_ids(page: Page) -> list[str]:
    return sorted({*filter(None, [page.source_id]), *(mention.id for mention in page.mentions)})


def _holds(file: Path, content: bytes | Path) -> bool:
    if not os.path.isfile(file):
        return False
    if isinstance(content, Path):
        return filecmp.cmp(file, content, shallow=False)
    return file.read_bytes() == content
