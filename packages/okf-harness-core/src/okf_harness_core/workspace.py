"""One object through which everything is done to a workspace.

Each method imports what it needs, because a command line pays for imports on every run.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import msgspec

from okf_harness_core.config import (
    CONFIG_FILE,
    Config,
    ConfigError,
    find_root,
    is_workspace,
    load_config,
)
from okf_harness_core.errors import OkfError
from okf_harness_core.files import PENDING_COMMIT, PENDING_SOURCE

if TYPE_CHECKING:
    from okf_harness_core.guidance.install import Installation
    from okf_harness_core.ledger import Acknowledgement, Revision
    from okf_harness_core.manifest import Source
    from okf_harness_core.pin import Pin
    from okf_harness_core.reading.results import (
        BudgetPreset,
        CheckReport,
        Evidence,
        Graph,
        GraphReport,
        Progress,
        ReadResult,
        SearchResult,
        Survey,
    )
    from okf_harness_core.records import Reply
    from okf_harness_core.recovery.history import Completion
    from okf_harness_core.scaffold import Scaffold
    from okf_harness_core.sources.ingest import IngestPlan
    from okf_harness_core.sources.register import Registration
    from okf_harness_core.status import Status

StrPath: TypeAlias = "str | os.PathLike[str]"
# Seconds that a reader waits for a write of several steps before it reads what is there.
_READER_PATIENCE = 2.0


class Workspace:
    """A wiki and its sources. It holds no state, so every call sees the disk as it is then.

    Methods raise `OkfError`. Those that write take the workspace's lock, so any number of
    threads and processes may share it. `progress` is called while many pages are being indexed.
    """

    def __init__(self, root: StrPath, *, progress: Progress | None = None) -> None:
        self.root = Path(os.path.abspath(root))
        self._progress = progress

    def __repr__(self) -> str:
        return f"Workspace({str(self.root)!r})"

    @classmethod
    def find(cls, start: StrPath = ".", *, progress: Progress | None = None) -> Workspace:
        """The nearest workspace at or above `start`."""
        if root := find_root(Path(start)):
            return cls(root, progress=progress)
        raise _absent("WORKSPACE_NOT_FOUND", f"in {os.path.abspath(start)} or above it")

    @classmethod
    def create(cls, root: StrPath, name: str, *, agents: str = "none") -> Workspace:
        """A new workspace in a missing or empty folder."""
        workspace = cls(root)
        workspace.init(name, agents=agents)
        return workspace

    def init(self, name: str, *, agents: str = "none", dry_run: bool = False) -> Reply[Scaffold]:
        """Create this workspace. `agents` is a client's name, `all` or `none`."""
        from okf_harness_core.scaffold import init_workspace

        with _reporting("WORKSPACE_WRITE_FAILED"):
            return init_workspace(self.root, name, agents, dry_run)

    def config(self) -> Config:
        return load_config(self._existing())

    def status(self) -> Status:
        """Counts and the check's verdict. A folder that is no workspace is not an error here."""
        from okf_harness_core.status import status

        return status(self._settled() if is_workspace(self.root) else self.root, self._progress)

    def check(self) -> CheckReport:
        return self.survey().check

    def survey(self) -> Survey:
        """The check together with the page counts, in one pass."""
        from okf_harness_core.reading.check import survey

        self._existing("WORKSPACE_NOT_INITIALIZED")
        return survey(self._settled(), progress=self._progress)

    def search(
        self, query: str, *, limit: int = 10, include_sealed: bool = False
    ) -> Reply[SearchResult]:
        from okf_harness_core.reading.search import search

        root = self._settled()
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
            self._settled(),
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

        root = self._settled()
        return evidence(root, question, budget=budget, max_chars=max_chars, progress=self._progress)

    def graph(self) -> Graph:
        from okf_harness_core.reading.graph import graph

        return graph(self._settled(), progress=self._progress)

    def write_graph(self) -> GraphReport:
        """Write the backlinks file and the HTML report."""
        from okf_harness_core.lock import write_lock
        from okf_harness_core.reading.graph import write_graph

        root = self._settled()
        with ExitStack() as held:
            # Both files can be made again, so a cache that cannot hold the lock is no obstacle.
            with suppress(OSError, OkfError):
                held.enter_context(write_lock(root))
            return write_graph(root, progress=self._progress)

    def sources(self) -> list[Source]:
        from okf_harness_core.manifest import registered_sources

        return list(registered_sources(load_config(self._settled())).values())

    def add_source(
        self, location: StrPath, *, revises: str | None = None, dry_run: bool = False
    ) -> Reply[Registration]:
        """Register a file, or the address of a URL. `revises` is an earlier source's ID."""
        from okf_harness_core.sources.inputs import identify
        from okf_harness_core.sources.register import register

        with _reporting("SOURCE_REGISTRATION_FAILED"):
            item = identify(location)
        with self._writing("SOURCE_REGISTRATION_FAILED", dry_run, "SOURCE_ADD_BUSY"):
            return register(self.config(), item, revises, dry_run)

    def open_revisions(self) -> list[Revision]:
        """The revisions that are neither reconciled nor dismissed."""
        from okf_harness_core.ledger import dangling_revisions, read_ledger

        sources = {source.id: source for source in self.sources()}
        return dangling_revisions(sources, read_ledger(self.config()))

    def reconcile(
        self, prior: str, revision: str, note: str, *, dry_run: bool = False
    ) -> Acknowledgement:
        """Record that the wiki now reflects a revision."""
        from okf_harness_core.sources.reconcile import reconcile

        with self._writing("WORKSPACE_WRITE_FAILED", dry_run):
            return reconcile(self.config(), prior, revision, note, dry_run)

    def dismiss(
        self, prior: str, revision: str, note: str, *, dry_run: bool = False
    ) -> Acknowledgement:
        """Record that two sources are not versions of one another."""
        from okf_harness_core.sources.reconcile import dismiss

        with self._writing("WORKSPACE_WRITE_FAILED", dry_run):
            return dismiss(self.config(), prior, revision, note, dry_run)

    def plan_ingest(self, source: str) -> IngestPlan:
        """Where a source's content should go. `source` is an ID, a raw path or its last part."""
        from okf_harness_core.reading.graph import concepts
        from okf_harness_core.sources.ingest import find_source, plan_ingest

        config = load_config(self._settled())
        found = find_source(config, source)
        return plan_ingest(config, found, concepts(self.root, progress=self._progress))

    def checkpoint(self, judgment: str) -> Completion:
        """Record everything that Git does not ignore as one completion."""
        from okf_harness_core.recovery.commits import checkpoint
        from okf_harness_core.recovery.git import Git

        with self._writing("RECOVERY_WRITE_FAILED") as lock:
            config = self._config_if_valid()
            git = Git(self.root, "RECOVERY_WRITE_FAILED", lock)
            return checkpoint(git, judgment, config.created_at if config else None)

    def history(self) -> list[Completion]:
        """The completions, newest first."""
        from okf_harness_core.recovery.git import Git
        from okf_harness_core.recovery.history import completions_by_commit

        git = Git(self._settled(), "RECOVERY_READ_FAILED")
        return list((completions_by_commit(git) or {}).values())

    def restore(self, completion_id: str) -> Completion:
        """Take the whole workspace back to a completion. Later ones stay in the history."""
        from okf_harness_core.recovery.commits import restore
        from okf_harness_core.recovery.git import Git

        with self._writing("RECOVERY_WRITE_FAILED") as lock:
            return restore(Git(self.root, "RECOVERY_WRITE_FAILED", lock), completion_id)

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

    def _existing(self, code: str = "WORKSPACE_NOT_FOUND") -> Path:
        if not is_workspace(self.root):
            raise _absent(code, f"in {self.root}")
        return self.root

    def _config_if_valid(self) -> Config | None:
        """For recovery, which must work when the configuration is what broke."""
        try:
            return self.config()
        except ConfigError:
            return None

    def _settled(self) -> Path:
        """The root, once no write of several steps is half done. Read-only disks stay readable."""
        root = self._existing()
        if os.path.exists(root / PENDING_SOURCE) or os.path.exists(root / PENDING_COMMIT):
            from okf_harness_core.lock import write_lock

            with suppress(OkfError, OSError), write_lock(root, patience=_READER_PATIENCE) as lock:
                self._finish_interrupted(lock)
        return root

    @contextmanager
    def _writing(
        self, failure_code: str, dry_run: bool = False, busy_code: str = "WORKSPACE_BUSY"
    ) -> Iterator[int | None]:
        from okf_harness_core.lock import write_lock

        root = self._existing()
        with _reporting(failure_code):
            if dry_run:
                yield None
                return
            with write_lock(root, busy_code) as lock:
                self._finish_interrupted(lock)
                yield lock

    def _finish_interrupted(self, lock: int) -> None:
        from okf_harness_core.sources.marker import wait_until_clear
        from okf_harness_core.sources.register import undo_unrecorded_copy

        if (self.root / PENDING_COMMIT).exists():
            from okf_harness_core.recovery.commits import finish_interrupted
            from okf_harness_core.recovery.git import Git

            finish_interrupted(Git(self.root, "RECOVERY_WRITE_FAILED", lock))
        if config := self._config_if_valid():
            wait_until_clear(config)
            undo_unrecorded_copy(config)


def _absent(code: str, place: str) -> OkfError:
    return OkfError(
        code,
        f"There is no {CONFIG_FILE} {place}.",
        hint="Name a workspace with --workspace, or create one with okfh init.",
    )


@contextmanager
def _reporting(code: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        raise OkfError(code, f"{error.strerror or error}{place}") from error
