"""Keeping the snapshots of all workspaces within bounds of age, number and size."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from omk_coding_agent.workspace.git import Git

MAX_AGE_SECONDS = 30 * 24 * 3600
MAX_TREES = 400
MAX_STORE_BYTES = 2 << 30
COMPACT_AFTER_BYTES = 256 << 20
_FEWEST_TREES = 4
"""Those before and after the last prompt."""


def keep(git: Git, tree: str) -> None:
    """A ref of its own keeps a tree alive, and the ref's time says when it was last taken."""
    folder = git.directory / "refs/snapshots"
    folder.mkdir(exist_ok=True)
    (git.directory / "new-ref").write_text(f"{tree}\n")
    os.replace(git.directory / "new-ref", folder / tree)


def is_kept(git: Git, tree: str) -> bool:
    return (git.directory / "refs/snapshots" / tree).exists()


def release_old(git: Git, most: int) -> int:
    """Let go of the trees beyond the newest `most`, and of old ones. Returns how many are left."""
    refs = [(ref.stat().st_mtime, ref) for ref in git.directory.glob("refs/snapshots/*")]
    left = 0
    for taken, ref in sorted(refs, reverse=True):
        if left < most and taken > time.time() - MAX_AGE_SECONDS:
            left += 1
        else:
            ref.unlink()
    return left


async def compact(git: Git, trees: int) -> None:
    """Delete what nothing keeps; while the store is too large, halve what is kept."""
    while True:
        await git.run("repack", "-a", "-d", "-q", "-n", "--window=0", "--no-write-bitmap-index")
        await git.run("prune")
        size = sum(file.stat().st_size for file in git.directory.glob("objects/pack/*"))
        if size <= MAX_STORE_BYTES or trees <= _FEWEST_TREES:
            return
        trees = release_old(git, max(trees // 2, _FEWEST_TREES))


def remove_unused_stores(stores: Path) -> None:
    """Taking a store's lock creates a file in it, so its time is that of its last use."""
    for store in stores.iterdir():
        with suppress(FileNotFoundError):
            if store.stat().st_mtime < time.time() - MAX_AGE_SECONDS:
                shutil.rmtree(store, ignore_errors=True)
