"""One consistent view of a workspace, which every reading command works from."""

import sqlite3
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import cached_property
from typing import TypeVar

from okf_harness_core.config import Config, Place, load_config
from okf_harness_core.errors import OkfError
from okf_harness_core.index.disk import Disk, Progress
from okf_harness_core.index.queries import Index
from okf_harness_core.index.spans import AnchoredFiles
from okf_harness_core.index.store import consult
from okf_harness_core.ledger import Ledger, Revision, dangling_revisions, read_ledger
from okf_harness_core.manifest import Manifest, read_manifest

T = TypeVar("T")

_PATIENCE_PER_PAGE = 0.003
"""Seconds to wait for another command's update: a few times what an index of one's own costs."""


class Wiki:
    """Valid only inside `with_wiki`. Pages go by their paths within the wiki root."""

    def __init__(self, config: Config, manifest: Manifest, index: Index) -> None:
        self.config = config
        self.manifest = manifest
        self.index = index
        self.now = datetime.now(UTC)

    def workspace_path(self, path: str) -> str:
        return f"{self.config.wiki_root}/{path}"

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger({}, {}, {}, []) if self.config.bare else read_ledger(self.config)

    @cached_property
    def dangling(self) -> list[Revision]:
        if self.manifest.issues:
            return []
        return dangling_revisions(self.manifest.sources, self.ledger)

    def require_pages(self) -> None:
        if reason := self.index.tree.failures.get(""):
            root = self.config.wiki_root
            raise OkfError(
                "SCAN_FAILED",
                f"The wiki folder {root} cannot be read: {reason}.",
                {"wikiRoot": root},
                "Bring the folder back, or correct paths.wiki_root in okfh.config.yaml.",
            )


def with_wiki(root: Place, progress: Progress | None, answer: Callable[[Wiki], T]) -> T:
    """Call `answer` on the workspace as it is now. It must only read: it may be called again."""
    config = root if isinstance(root, Config) else load_config(root)
    manifest = Manifest({}, []) if config.bare else read_manifest(config)
    hashed = (source.path for source in manifest.sources.values())
    disk = Disk(
        config.root, config.wiki_root, hashed, AnchoredFiles(config.root, not config.bare), progress
    )

    def answer_from(db: sqlite3.Connection) -> T:
        return answer(Wiki(config, manifest, Index(db, disk.tree)))

    patience = 0.5 + _PATIENCE_PER_PAGE * len(disk.tree.stamps)
    return consult(config.bare or config.root, disk, patience, answer_from)


def in_order(names: Iterable[str]) -> list[str]:
    """Alphabetical whatever the case, and the same in every locale."""
    return sorted(names, key=lambda name: (name.casefold(), name))
