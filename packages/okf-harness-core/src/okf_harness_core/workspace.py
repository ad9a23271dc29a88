"""One object through which everything is done to a workspace.

Each method imports what it needs, because a command line pays for imports on every run.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from okf_harness_core.config import Place, find_root, is_workspace
from okf_harness_core.errors import OkfError
from okf_harness_core.handle import StrPath, absent, reporting
from okf_harness_core.intake import Intake

if TYPE_CHECKING:
    from okf_harness_core.guidance.install import Installation
    from okf_harness_core.keeping.anchoring import Anchoring
    from okf_harness_core.keeping.results import Import, Move, Repair
    from okf_harness_core.pin import Pin
    from okf_harness_core.reading.anchored import RankedPage, StoredPage
    from okf_harness_core.reading.links import Links
    from okf_harness_core.reading.results import (
        BudgetPreset,
        CheckReport,
        Evidence,
        Graph,
        GraphReport,
        Progress,
        ReadResult,
        Seal,
        SearchResult,
        Survey,
    )
    from okf_harness_core.records import Reply
    from okf_harness_core.recovery.compare import Difference
    from okf_harness_core.recovery.history import Completion
    from okf_harness_core.recovery.trees import Change
    from okf_harness_core.scaffold import Scaffold
    from okf_harness_core.status import Status


class Workspace(Intake):
    """A wiki and its sources. It holds no state, so every call sees the disk as it is then.

    Methods raise `OkfError`. Those that write take the workspace's lock, so any number of
    threads and processes may share it. `progress` is called while many pages are being indexed.
    """

    def __repr__(self) -> str:
        return f"Workspace({str(self.root)!r})"

    @classmethod
    def find(cls, start: StrPath = ".", *, progress: Progress | None = None) -> Workspace:
        """The nearest workspace at or above `start`."""
        if root := find_root(Path(start)):
            return cls(root, progress=progress)
        raise absent("WORKSPACE_NOT_FOUND", f"in {os.path.abspath(start)} or above it")

    @classmethod
    def create(cls, root: StrPath, name: str, *, agents: str = "none") -> Workspace:
        """A new workspace in a missing or empty folder."""
        workspace = cls(root)
        workspace.init(name, agents=agents)
        return workspace

    def init(self, name: str, *, agents: str = "none", dry_run: bool = False) -> Reply[Scaffold]:
        """Create this workspace. `agents` is a client's name, `all` or `none`."""
        from okf_harness_core.scaffold import init_workspace

        with reporting("WORKSPACE_WRITE_FAILED"):
            return init_workspace(self.root, name, agents, dry_run)

    def status(self) -> Status:
        """Counts and the check's verdict. A folder that is no workspace is not an error here."""
        from okf_harness_core.status import status

        return status(self._settled() if is_workspace(self.root) else self.root, self._progress)

    def check(self) -> CheckReport:
        return self.survey().check

    def survey(self) -> Survey:
        """The check together with the page counts, in one pass."""
        from okf_harness_core.reading.check import survey

        return survey(self._place("WORKSPACE_NOT_INITIALIZED"), progress=self._progress)

    def search(
        self, query: str, *, limit: int = 10, include_sealed: bool = False
    ) -> Reply[SearchResult]:
        from okf_harness_core.reading.search import search

        root = self._place()
        return search(
            root, query, limit=limit, include_sealed=include_sealed, progress=self._progress
        )

    def read(
        self,
        target: str,
        *,
        section: str | None = None,
        section_id: str | None = None,
        offset: int | None = None,
        limit: int | None = None,
        full: bool = False,
        include_sealed: bool = False,
    ) -> Reply[ReadResult]:
        from okf_harness_core.reading.read import read

        return read(
            self._place(),
            target,
            section=section,
            section_id=section_id,
            offset=offset,
            limit=limit,
            full=full,
            include_sealed=include_sealed,
            progress=self._progress,
        )

    def evidence(
        self, question: str, *, budget: BudgetPreset = "standard", max_chars: int | None = None
    ) -> Reply[Evidence]:
        """Bounded excerpts that bear on the question, from pages whose sources still hold."""
        from okf_harness_core.reading.evidence import evidence

        root = self._place()
        return evidence(root, question, budget=budget, max_chars=max_chars, progress=self._progress)

    def links(self, target: str, *, include_sealed: bool = False) -> Reply[Links]:
        """The links of a page, and the links to it."""
        from okf_harness_core.reading.links import links

        root = self._place()
        return links(root, target, include_sealed=include_sealed, progress=self._progress)

    def graph(self) -> Graph:
        from okf_harness_core.reading.graph import graph

        return graph(self._place(), progress=self._progress)

    def write_graph(self, *, dry_run: bool = False) -> GraphReport:
        """Write the backlinks file and the HTML report."""
        from okf_harness_core.lock import write_lock
        from okf_harness_core.reading.graph import write_graph

        place = self._place()
        root = place if isinstance(place, Path) else place.bare or place.root
        with ExitStack() as held:
            # Both files can be made again, so a cache that cannot hold the lock is no obstacle.
            with suppress(OSError, OkfError):
                if not dry_run:
                    held.enter_context(write_lock(root))
            return write_graph(place, root, dry_run=dry_run, progress=self._progress)

    def import_folder(
        self, folder: StrPath, *, into: str | None = None, dry_run: bool = False
    ) -> Import:
        """Copy in a vault, a docs folder or a bundle, by default under its own name."""
        from okf_harness_core.keeping.importing import import_folder

        with self._writing("WORKSPACE_WRITE_FAILED", dry_run):
            root = self._settled() if dry_run else self.root
            return import_folder(root, Path(folder), into, dry_run, self._progress)

    def fix(self, *, dry_run: bool = False) -> Repair:
        """Make the repairs that take no judgement, and complete the index pages."""
        from okf_harness_core.keeping.fix import fix

        with self._writing("WORKSPACE_WRITE_FAILED", dry_run):
            return fix(self._settled() if dry_run else self.root, dry_run, self._progress)

    def move(self, source: str, target: str, *, dry_run: bool = False) -> Move:
        """Rename a page, a file or a folder of the wiki, and mend every link."""
        from okf_harness_core.keeping.move import move

        with self._writing("WORKSPACE_WRITE_FAILED", dry_run):
            root = self._settled() if dry_run else self.root
            return move(root, source, target, dry_run, self._progress)

    def seals(self) -> list[Seal]:
        """What is withheld now, and why."""
        from okf_harness_core.reading.seals import Support
        from okf_harness_core.reading.wiki import with_wiki

        return with_wiki(self._place(), self._progress, lambda wiki: Support(wiki).seals)

    def pages(self, ids: Collection[str] | None = None) -> list[StoredPage]:
        """Whole concepts, all or those named, each with its anchors and its seal if it has one."""
        from okf_harness_core.reading.anchored import stored_pages
        from okf_harness_core.reading.wiki import with_wiki

        return with_wiki(self._place(), self._progress, lambda wiki: stored_pages(wiki, ids))

    def fresh_pages(
        self, query: str, admits: Callable[[str, str], bool] = lambda _id, _sha256: True
    ) -> list[RankedPage]:
        """The best matches that are neither sealed nor expired, and that `admits` lets pass."""
        from okf_harness_core.reading.anchored import fresh_pages
        from okf_harness_core.reading.wiki import with_wiki

        return with_wiki(self._place(), self._progress, lambda w: fresh_pages(w, query, admits))

    def anchor(
        self,
        target: str,
        add: Sequence[str] = (),
        *,
        remove: Sequence[str] = (),
        accept: bool = False,
        dry_run: bool = False,
    ) -> Anchoring:
        """Bind a page to spans, fill in missing digests and record moves.

        `accept` says that the page still holds for the symbols and files that have changed.
        """
        from okf_harness_core.keeping.anchoring import anchor_page

        with reporting("WORKSPACE_WRITE_FAILED"), self._changing_pages(dry_run):
            config = self.config() if isinstance(place := self._place(), Path) else place
            return anchor_page(config, target, add, remove, accept, dry_run)

    def _place(self, code: str = "WORKSPACE_NOT_FOUND") -> Place:
        self._existing(code)
        return self._settled()

    def _changing_pages(self, dry_run: bool) -> AbstractContextManager[object]:
        return self._writing("WORKSPACE_WRITE_FAILED", dry_run)

    def checkpoint(self, judgment: str) -> Completion:
        """Record everything that Git does not ignore as one completion."""
        from okf_harness_core.recovery.commits import checkpoint

        with self._recording() as git:
            return checkpoint(git, judgment, self._config_if_valid())

    def preview_checkpoint(self, judgment: str) -> list[Change]:
        """What `checkpoint` would record. It refuses in the same cases."""
        from okf_harness_core.recovery.commits import preview_checkpoint

        with self._recording(dry_run=True) as git:
            return preview_checkpoint(git, judgment, self._config_if_valid())

    def history(self, *, limit: int | None = None) -> list[Completion]:
        """The completions, newest first."""
        from okf_harness_core.recovery.git import Git
        from okf_harness_core.recovery.history import commits, completions

        git = Git(self._settled(), "RECOVERY_READ_FAILED")
        return completions(git, (commits(git) or [])[:limit], self._config_if_valid())

    def diff(
        self,
        before: str | None = None,
        after: str | None = None,
        *,
        paths: Sequence[str] = (),
        offset: int = 0,
        limit: int | None = None,
    ) -> Difference:
        """Compare two completions. The defaults are the last commit and the workspace now."""
        from okf_harness_core.recovery.compare import difference
        from okf_harness_core.recovery.git import Git

        git = Git(self._settled(), "RECOVERY_READ_FAILED")
        with reporting("RECOVERY_READ_FAILED"):
            return difference(git, self._config_if_valid(), (before, after), paths, (offset, limit))

    def restore(self, completion_id: str) -> Completion:
        """Take the whole workspace back to a completion. Later ones stay in the history."""
        from okf_harness_core.recovery.commits import restore

        with self._recording() as git:
            return restore(git, completion_id, self._config_if_valid())

    def preview_restore(self, completion_id: str) -> list[Change]:
        """What `restore` would change. It refuses in the same cases."""
        from okf_harness_core.recovery.commits import preview_restore

        with self._recording(dry_run=True) as git:
            return preview_restore(git, completion_id)

    def adopt_runtime(self, *, upgrade: bool = False, dry_run: bool = False) -> Pin:
        """Pin this version if there is no pin or, with `upgrade`, an older one."""
        from okf_harness_core.pin import adopt_runtime

        with self._writing("WORKSPACE_WRITE_FAILED", dry_run):
            return adopt_runtime(self.config(), upgrade, dry_run)

    def install_guidance(
        self, adapter: str, *, force: bool = False, dry_run: bool = False
    ) -> Installation:
        """Install a client's guidance, or `all`. If there are conflicts, nothing is written."""
        from okf_harness_core.guidance.install import install_guidance, refresh_for

        self._existing("WORKSPACE_NOT_INITIALIZED")
        with self._writing("WORKSPACE_WRITE_FAILED", dry_run):
            done = install_guidance(self.root, adapter, force, dry_run)
        if dry_run or done.conflicts:
            return done
        return msgspec.structs.replace(done, refresh=refresh_for(self.root, adapter))
