"""What one parse of a page yields. The index stores these, so nothing is parsed twice."""

import re
from typing import Literal, TypeAlias

from okf_harness_core.records import Record

RESERVED_NAMES = ("index.md", "log.md")
ROOT_INDEX = "index.md"
REFERENCES = "references/"
SOURCE_ID = re.compile(r"src_[0-9]{8}_[0-9]{4}(?![0-9])")
UNREADABLE = ("NON_UTF8_PAGE", "PAGE_TOO_LARGE", "WORKSPACE_READ_FAILED")
"""The problems that leave a page with no text to serve."""

Trust: TypeAlias = Literal["unverified", "machine-confirmed", "human-reviewed"]
LinkKind: TypeAlias = Literal["link", "bare", "image", "wikilink", "field"]


class Section(Record, frozen=True, array_like=True):
    """A heading and all below it. Offsets count code points of the body."""

    id: str
    path: tuple[str, ...]
    level: int
    start: int
    text_start: int
    end: int


class Link(Record, frozen=True, array_like=True):
    """A pointer to another file or to a URL. `line` counts from the top of the file.

    `candidates` are the paths it may mean, relative to the wiki root and best first; a URL has
    none. `listed` says that it stands among the page's citations.
    """

    kind: LinkKind
    text: str
    written: str
    line: int
    candidates: tuple[str, ...] = ()
    fragment: str = ""
    listed: bool = False

    def cites(self, path: str) -> bool:
        """Whether the page rests on `path`, where this leads, and does not merely mention it."""
        if self.kind == "field":
            return self.listed or self.text == "resource"
        return self.listed or self.kind == "bare" or path.startswith(REFERENCES)


class SourceMention(Record, frozen=True, array_like=True):
    """A registered source that the page rests on. `line` counts from the top of the file."""

    id: str
    line: int


class Attribution(Record, frozen=True):
    """An entry of `sources`, with the body lines of the footnotes that tie claims to it."""

    resource: str
    id: str | None = None
    title: str | None = None
    author: str | None = None
    usage_count: int | None = None
    last_modified: str | None = None
    footnote_lines: tuple[int, ...] = ()


class Quotation(Record, frozen=True, array_like=True):
    """Quoted paragraphs, and the sources named beside them. `line` counts from the file's top.

    The implied ones are the page's own, and count if nothing beside it leads to a source.
    """

    line: int
    blocks: list[str]
    ids: list[str]
    links: list[Link]
    implied_ids: list[str]
    implied_links: list[Link]


class Problem(Record, frozen=True, array_like=True):
    """Something wrong in one file. How much it matters depends on the bundle's version."""

    code: str
    message: str
    line: int | None = None


class Card(Record, frozen=True, array_like=True):
    """What lists and ranking need of a page."""

    title: str
    type: str | None = None
    description: str | None = None
    tags: tuple[str, ...] = ()
    timestamp: str | None = None
    status: str | None = None
    stale_after: str | None = None
    trust: Trust | None = None
    attested: bool | None = None
    frontmatter_ok: bool = True


class Page(Record, frozen=True, array_like=True):
    """A parsed file. `body_line` is the number of lines above the body."""

    card: Card
    body: str = ""
    body_line: int = 0
    frontmatter: dict[str, object] | None = None
    sections: tuple[Section, ...] = ()
    links: tuple[Link, ...] = ()
    anchors: tuple[str, ...] = ()
    source_id: str | None = None
    mentions: tuple[SourceMention, ...] = ()
    attributions: tuple[Attribution, ...] = ()
    problems: tuple[Problem, ...] = ()

    def problem(self, *codes: str) -> Problem | None:
        return next((problem for problem in self.problems if problem.code in codes), None)


class Conventions(Record, frozen=True):
    """What a bundle's folder name and root index decide about every page in it."""

    root_name: str = "wiki"
    version: str = "0.1"
    wikilinks: bool = False

    @property
    def skips_untyped(self) -> bool:
        """From 0.3 on, a file without a type is no concept. An unknown version is a later one."""
        return self.version not in ("0.1", "0.2")


def concept_id(path: str) -> str:
    return path.removesuffix(".md")


def is_reserved(path: str) -> bool:
    return path.rpartition("/")[2] in RESERVED_NAMES


def is_index(path: str) -> bool:
    return path.rpartition("/")[2] == ROOT_INDEX


def is_readme(path: str) -> bool:
    return path.rpartition("/")[2].lower() == "readme.md"


def is_citations(heading: str) -> bool:
    return heading.casefold().rstrip(":") == "citations"
