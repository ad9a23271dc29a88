"""What the rules of a wiki close, as barriers that the file tools and the sandbox both hold."""

from collections.abc import Collection, Iterator
from pathlib import Path

from okf_harness_core import Folder, OkfError, Workspace
from okf_harness_core.ledger import ARRIVALS_FILE, LEDGER_FILE, RETRACTIONS_FILE, STATEMENTS_FILE
from omk_agent_core.records import Record
from omk_coding_agent.barriers import Barrier
from omk_coding_agent.wiki import CONFIG_FILE
from omk_coding_agent.wiki.corpus import unbound
from omk_coding_agent.wiki.last_update import why_unfinished
from omk_coding_agent.workspace.disk import real_path
from omk_coding_agent.workspace.repository import git_directories

MAX_HIDDEN_SINGLY = 100
"""Each hidden page costs every command a mount. Past this, commands see no page at all."""

_DERIVED = (".okfh/cache", ".okfh/reports", ".okfh/backups")
_RAW = "Raw sources and their records are never written by a tool: pages rest on these bytes."
_SEALED = "It is sealed: what it rests on no longer supports it. Do not answer from it."
_COPIES = "It may hold the text of a page that is withheld."
_ANSWERING = "While you answer from evidence, the wiki is reached only through the wiki_ tools."
_PAGES = "Changing a page of the wiki needs the user's yes."
_GENERATED = "Only omk wiki build and omk wiki update write the repository wiki."


class Layout(Record, frozen=True):
    """A wiki at one moment, by real paths."""

    root: Path
    """Where the paths in its replies start."""
    pages: Path
    raw: Path
    records: tuple[Path, ...]
    sealed: frozenset[Path]
    """Pages, and the altered sources behind them. Whole folders, if the seals cannot be known."""
    distrust: str | None = None
    """Why no page of a repository wiki may be read."""


def look(workspace: Workspace) -> Layout:
    if isinstance(workspace, Folder):
        return _look_at_corpus(workspace)
    root = real_path(workspace.root)
    pages, raw, records = root / "wiki", root / "raw/sources", [CONFIG_FILE, ".okfh"]
    try:
        config = workspace.config()
        pages, raw = real_path(root / config.wiki_root), real_path(root / config.raw_sources)
        ledgers = (LEDGER_FILE, STATEMENTS_FILE, ARRIVALS_FILE, RETRACTIONS_FILE)
        records += [config.manifest, *map(config.beside_manifest, ledgers)]
        seals = workspace.seals()
        sealed = {pages / f"{page}.md" for seal in seals for page in seal.sealed}
        sealed |= {root / seal.source_path for seal in seals if seal.source_id and seal.source_path}
    except OkfError:
        sealed = {pages, raw}
    return Layout(root, pages, raw, tuple(root / name for name in records), frozenset(sealed))


def _look_at_corpus(corpus: Folder) -> Layout:
    folder, distrust = real_path(corpus.root), why_unfinished(corpus.root)
    try:
        pages = corpus.pages()
    except OkfError as error:
        pages, distrust = [], error.message
    if not distrust and any(any(unbound(page)) for page in pages):
        distrust = "The wiki has claims without anchors, so no page is trusted. See omk wiki check."
    sealed = frozenset(folder / f"{page.id}.md" for page in pages if page.seal)
    return Layout(real_path(corpus.repository), folder, folder, (), sealed, distrust)


def of_workspace(
    layout: Layout, own: Collection[Path], *, answering: bool, ingesting: bool
) -> Iterator[Barrier]:
    """`own` are pages that the model has just written, and may mend even if that sealed them."""
    yield Barrier("write", [layout.raw, *layout.records], _RAW)
    yield Barrier("write", [layout.pages], _PAGES, files="allow" if ingesting else "ask")
    if sealed := layout.sealed.difference(own):
        singly = len(sealed) <= MAX_HIDDEN_SINGLY
        yield Barrier("read", sealed, _SEALED, commands=singly)
        if not singly:
            yield Barrier("read", [layout.pages, layout.raw], _SEALED, files="allow")
    if answering:
        yield Barrier("read", [layout.pages, layout.raw], _ANSWERING)
    if sealed or answering:
        repositories = (layout.root, *layout.root.parents)
        history = [folder for root in repositories for folder in git_directories(root)]
        yield Barrier("read", [*(layout.root / name for name in _DERIVED), *history], _COPIES)


def of_repository(layout: Layout, distrust: str | None, *, answering: bool) -> Iterator[Barrier]:
    """Commands see the files as they are: git would commit a hidden page as an empty one."""
    yield Barrier("write", [layout.pages], _GENERATED, commands=False)
    yield Barrier("read", [*layout.sealed, layout.pages / ".okfh"], _SEALED, commands=False)
    if distrust or answering:
        yield Barrier("read", [layout.pages], distrust or _ANSWERING, commands=False)
