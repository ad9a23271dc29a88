"""The questions that can be put to a current index. Paths are relative to the wiki root.

No answer depends on row numbers, which tell the order of past edits.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import msgspec

from okf_harness_core.anchors.model import Span
from okf_harness_core.documents.page import Card, Link, Page, Problem, Quotation, is_index
from okf_harness_core.index.disk import stored_conventions
from okf_harness_core.index.sweep import Tree

_decode_page = msgspec.msgpack.Decoder(Page).decode
_decode_card = msgspec.msgpack.Decoder(Card).decode
_decode_link = msgspec.msgpack.Decoder(Link).decode


class Reference(NamedTuple):
    """A link, the page it is on, and the file it leads to."""

    origin: str
    link: Link
    target: str | None


class Mention(NamedTuple):
    """A page that rests on a source. With `owns`, it is the source's own page."""

    path: str
    source: str
    line: int | None
    owns: bool


class Index:
    def __init__(self, db: sqlite3.Connection, tree: Tree) -> None:
        self._db = db
        self.tree = tree
        self.conventions = stored_conventions(db)

    def page(self, path: str) -> Page:
        return _decode_page(self._parsed("parse", path))

    def card(self, path: str) -> Card:
        return _decode_card(self._parsed("card", path))

    def anchors(self, path: str) -> set[str]:
        return set(self._parsed("anchors", path).decode().split())

    def _parsed(self, column: str, path: str) -> bytes:
        query = f"SELECT CAST({column} AS BLOB) FROM parses JOIN pages ON id = page WHERE path = ?"
        data: bytes = self._db.execute(query, (path,)).fetchone()[0]
        return data

    @cached_property
    def concepts(self) -> set[str]:
        """The pages that can be found and served."""
        return {path for (path,) in self._db.execute("SELECT path FROM pages WHERE is_concept")}

    def cards(self) -> Iterator[tuple[str, Card]]:
        query = "SELECT path, card FROM pages JOIN parses ON id = page WHERE is_concept"
        return ((path, _decode_card(card)) for path, card in self._db.execute(query))

    def count_typed(self) -> int:
        return int(self._db.execute("SELECT count(type) FROM pages WHERE is_concept").fetchone()[0])

    def problems(self) -> list[tuple[str, Problem]]:
        query = "SELECT path, code, message, line FROM problems CROSS JOIN pages ON id = page"
        return [(path, Problem(*problem)) for path, *problem in self._db.execute(query)]

    def expiries(self) -> list[tuple[str, str]]:
        query = "SELECT path, stale_after FROM pages WHERE is_concept AND stale_after NOT NULL"
        return self._db.execute(query).fetchall()

    @cached_property
    def mentions(self) -> list[Mention]:
        query = "SELECT path, source, line, owns FROM mentions CROSS JOIN pages ON id = page"
        return list(map(Mention._make, self._db.execute(query)))

    def quotations(self) -> list[tuple[str, Quotation]]:
        decode = msgspec.msgpack.Decoder(list[Quotation]).decode
        rows = self._db.execute("SELECT path, quoted FROM quotations CROSS JOIN pages ON id = page")
        return [(path, quotation) for path, quoted in rows for quotation in decode(quoted)]

    def page_digest(self, path: str) -> str:
        """The SHA-256 of a page's bytes; empty if they cannot be read."""
        query = "SELECT lower(hex(digest)) FROM pages WHERE path = ?"
        return str(self._db.execute(query, (path,)).fetchone()[0])

    def page_digests(self) -> list[tuple[str, str]]:
        return self._db.execute("SELECT path, lower(hex(digest)) FROM pages").fetchall()

    def spans(self, path: str) -> list[Span]:
        """A page's anchors in the order in which it states them, which their rows keep."""
        query = "SELECT span FROM pages JOIN spans ON id = page WHERE path = ? ORDER BY spans.rowid"
        rows = self._db.execute(query, (path,))
        return [msgspec.msgpack.decode(span, type=Span) for (span,) in rows]

    def broken_spans(self) -> list[tuple[str, Span]]:
        query = "SELECT path, span FROM spans CROSS JOIN pages ON id = page WHERE NOT holds"
        rows = self._db.execute(query)
        return [(path, msgspec.msgpack.decode(span, type=Span)) for path, span in rows]

    def digests(self) -> dict[str, str | None]:
        """By path in the workspace: None if unreadable, and left out if missing."""
        return dict(self._db.execute("SELECT path, sha256 FROM digests"))

    def references(self) -> Iterator[Reference]:
        return self._references("links")

    def references_to(self, path: str) -> list[Reference]:
        """The links that lead to a file."""
        direct = self._references("links", "target = ?", path) if path in self.tree.stamps else ()
        return [*direct, *(loose for loose in self.loose_references if loose.target == path)]

    def references_with_fragments(self) -> Iterator[Reference]:
        return self._references("links", "has_fragment")

    @cached_property
    def loose_references(self) -> list[Reference]:
        """The links whose first meaning is no page: the broken ones, assets and fallbacks.

        All others can be followed in SQL, so nothing stored depends on which files exist.
        """
        loose = "SELECT DISTINCT target AS loose FROM links EXCEPT SELECT path FROM pages"
        return list(self._references(f"({loose}) CROSS JOIN links ON target = loose"))

    def _references(self, links: str, condition: str = "1", *values: str) -> Iterator[Reference]:
        query = f"SELECT path, link FROM {links} CROSS JOIN pages ON id = page WHERE {condition}"
        for origin, data in self._db.execute(query, values):
            link = _decode_link(data)
            yield Reference(origin, link, self.tree.resolve(link))

    def citers(self, path: str) -> list[str]:
        """The pages that rest on a page, or on any other path, be there a file or not."""
        query = "SELECT path FROM links CROSS JOIN pages ON id = page WHERE target = ? AND cites"
        direct = [origin for (origin,) in self._db.execute(query, (path,))]
        return direct + self._loose_citers.get(path, [])

    @cached_property
    def _loose_citers(self) -> dict[str, list[str]]:
        citers: dict[str, list[str]] = {}
        for origin, link, target in self.loose_references:
            for path in (target,) if target else link.candidates:
                # Whatever leads out of the wiki to a source's copy rests on it.
                if link.cites(path) or path.startswith("../"):
                    citers.setdefault(path, []).append(origin)
        return citers

    def unlisted(self) -> set[str]:
        """The concepts to which no index page links."""
        rows = self._db.execute(
            "SELECT path FROM pages WHERE is_concept AND NOT EXISTS"
            " (SELECT 1 FROM links WHERE target = path AND in_index = 1)"
        )
        listed = {target for origin, _, target in self.loose_references if is_index(origin)}
        return {path for (path,) in rows if path not in listed}

    def is_in_root_index(self, path: str) -> bool:
        return bool(
            self._db.execute("SELECT label FROM pages WHERE path = ?", (path,)).fetchone()[0]
        )

    def languages(self) -> list[tuple[str, int, int]]:
        """Each language with its number of pages and of body terms, the commonest first."""
        return self._db.execute(
            "SELECT language, count(*), sum(length) FROM pages WHERE is_concept"
            " GROUP BY language ORDER BY 2 DESC, 1"
        ).fetchall()

    def count_holding(self, forms: Sequence[str]) -> int:
        query = "SELECT count(*) FROM terms WHERE terms MATCH ?"
        return int(self._db.execute(query, (_any_of(forms),)).fetchone()[0])

    def terms_holding(self, parts: Sequence[str]) -> list[str]:
        """The indexed terms in which any of these occurs, in order."""
        query = "SELECT term FROM vocabulary WHERE doc AND EXISTS"
        query += " (SELECT 1 FROM json_each(?) WHERE instr(term, value)) ORDER BY term"
        return [term for (term,) in self._db.execute(query, (msgspec.json.encode(parts).decode(),))]

    def matches(
        self, forms: Sequence[str], weights: Sequence[float], filters: dict[str, str]
    ) -> list[str]:
        """The concepts that pass the filters and hold any form, in order of plain BM25."""
        conditions = [_FILTERS[name] for name in filters]
        if forms:
            rank = f"bm25(terms, {', '.join(map(str, weights))})"
            tables, conditions = (
                "terms CROSS JOIN pages ON id = terms.rowid",
                [
                    "terms MATCH :forms",
                    *conditions,
                ],
            )
        else:
            rank, tables = "is_concept", "pages"
        where = " AND ".join([*conditions, "is_concept"])
        query = f"SELECT pages.path FROM {tables} WHERE {where} ORDER BY {rank}, pages.path"
        return [path for (path,) in self._db.execute(query, {**filters, "forms": _any_of(forms)})]

    def terms(self, path: str) -> tuple[str, Sequence[str]]:
        """A concept's language, and the terms of each of its fields."""
        language, *fields = self._db.execute(
            "SELECT language, terms.* FROM pages CROSS JOIN terms ON id = terms.rowid"
            " WHERE pages.path = ?",
            (path,),
        ).fetchone()
        return language, fields


_FILTERS = {
    "type": "type = :type",
    "tag": "instr(pages.tags, char(10) || :tag || char(10))",
    "path": "instr(pages.path, :path) = 1",
}


def _any_of(forms: Sequence[str]) -> str:
    """Terms hold no quotation marks, so quoting them leaves FTS5 no syntax to see."""
    return " OR ".join(f'"{form}"' for form in forms)
