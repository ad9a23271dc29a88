"""The one record of a workspace's files, behind undo, fingerprints and lists of changed files."""

import hashlib
import json
import os
import re
import shutil
from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
import anyio.to_thread
import msgspec

from omk_coding_agent.storage import FileLock, LockedError, StorageError, make_private_dir
from omk_coding_agent.workspace import pruning
from omk_coding_agent.workspace.disk import real_path
from omk_coding_agent.workspace.git import (
    RAW_ATTRIBUTES,
    Git,
    SnapshotError,
    ask_users_git,
    create_directory,
)
from omk_coding_agent.workspace.ignored import BY_PRODUCTS
from omk_coding_agent.workspace.index import Index, IndexState, TooManyFilesError
from omk_coding_agent.workspace.records import Change, Snapshot, Version
from omk_coding_agent.workspace.repository import git_directories, repository_root
from omk_coding_agent.workspace.seeding import seed, users_git_file

__all__ = ["Change", "Snapshot", "SnapshotError", "Snapshots", "Version"]

_LOCK_POLL_SECONDS = 0.02
_READ_BYTES = 16 << 20
LARGE_INDEX_BYTES = 512 << 10
_DIFF_ROW = re.compile(r":(\d+) (\d+) (\w+) (\w+) \w+\0([^\0]*)\0")


class Snapshots:
    """Creating one costs nothing. Every method may raise `SnapshotError`."""

    def __init__(self, workspace: Path, agent_dir: Path, *, to_restore: bool = True) -> None:
        """Snapshots that are only compared borrow a large repository's objects, which is far
        quicker than taking hold of them. A gc can damage them, so they have a store apart."""
        self.workspace = real_path(workspace)
        self._borrows = not to_restore and _has_large_index(repository_root(self.workspace))
        agent_dir = real_path(agent_dir)
        name = hashlib.sha256(os.fsencode(self.workspace)).hexdigest()[:24]
        self.store = agent_dir / "snapshots" / (f"{name}-borrowed" if self._borrows else name)
        self._directory = self.store / "git"
        own = [self.workspace / ".omk", agent_dir]
        inside = [path for path in own if path.is_relative_to(self.workspace)]
        self._left_out = tuple(f"{path.relative_to(self.workspace)}/" for path in inside)

    async def fingerprint(self) -> str:
        """The `fingerprint` that a snapshot would have now, at less cost."""
        async with self._locked():
            return (await self._record(with_ignored=False)).fingerprint

    async def take(self) -> Snapshot:
        async with self._locked():
            snapshot = await self._record(with_ignored=True)
            for tree in snapshot.trees:
                pruning.keep(self._git(), tree)
            return snapshot

    def holds(self, snapshot: Snapshot) -> bool:
        """False once it has been pruned."""
        return all(pruning.is_kept(self._git(), tree) for tree in snapshot.trees)

    async def changes(self, old: Snapshot, new: Snapshot) -> list[Change]:
        """What differs, ignored files included, in the order of the paths."""
        before: dict[str, Version] = {}
        after: dict[str, Version] = {}
        seen = await self._compare(old.tree, new.tree, before, after)
        if old.ignored_tree and new.ignored_tree:
            await self._compare(old.ignored_tree, new.ignored_tree, before, after)
        for snapshot, versions in ((old, before), (new, after)):
            stamps = snapshot.ignored_large | snapshot.large
            versions.update((path, Version("stamp", stamp)) for path, stamp in stamps.items())
            seen.update(snapshot.large)
        changes = (
            Change(path, _lookup(old, before, path), _lookup(new, after, path), path not in seen)
            for path in sorted(before.keys() | after.keys())
        )
        return [change for change in changes if change.old != change.new]

    async def read(self, versions: Sequence[Version]) -> AsyncIterator[bytes]:
        """The content of each stored version, a bounded amount at a time."""
        git = self._git()
        names = [f"{version.id}\n".encode() for version in versions]
        sizes = await git.run("cat-file", "--batch-check=%(objectsize)", stdin=b"".join(names))
        if b"missing" in sizes:
            raise SnapshotError(f"The snapshots in {self.store} have lost a file's content.")
        for batch in _batches(names, list(map(int, sizes.split()))):
            wanted = b"".join(name for name, _ in batch)
            output, position = await git.run("cat-file", "--batch=", stdin=wanted), 0
            for _, size in batch:
                yield output[position + 1 : position + 1 + size]
                position += size + 2

    async def prune(self) -> None:
        """Cheap, except after much has been added. Call it when nobody is waiting."""
        async with self._locked():
            if state := self._load_state():
                trees = pruning.release_old(self._git(), pruning.MAX_TREES)
                if state.added_bytes >= pruning.COMPACT_AFTER_BYTES:
                    await pruning.compact(self._git(Path(state.root)), trees)
                    state.added_bytes = 0
                    self._save_state(state)
            await anyio.to_thread.run_sync(pruning.remove_unused_stores, self.store.parent)

    def _git(self, root: Path | None = None) -> Git:
        return Git(self._directory, root or self.workspace, self.workspace)

    @asynccontextmanager
    async def _locked(self) -> AsyncIterator[None]:
        async with holding(self.store / "snapshots.lock"):
            for leftover in self._directory.glob("*.lock"):  # of a git that was killed
                leftover.unlink()
            yield

    async def _record(self, *, with_ignored: bool) -> Snapshot:
        """A failed index is replaced by a copy of the user's, and that by an empty one."""
        saved = self._load_state()
        for state in (saved, None) if saved else (None,):
            try:
                return await self._refresh(state or await self._start(seeded=True), with_ignored)
            except TooManyFilesError:
                raise
            except (SnapshotError, OSError):
                continue
        return await self._refresh(await self._start(seeded=False), with_ignored)

    async def _refresh(self, state: IndexState, with_ignored: bool) -> Snapshot:
        git = self._git(Path(state.root))
        index = Index(git, state, self._left_out)
        snapshot = await index.refresh(rules_changed=await self._copy_ignore_rules(git))
        if with_ignored:
            snapshot = await index.with_ignored(snapshot)
        self._save_state(state)
        return snapshot

    async def _start(self, *, seeded: bool) -> IndexState:
        """A new index. The objects stay, and with them the earlier snapshots."""
        for name in ("state.json", "index", "info/attributes", "info/exclude"):
            (self._directory / name).unlink(missing_ok=True)
        root = repository_root(self.workspace)
        # A repository that tracks nothing here, such as one of dotfiles, has no say over us.
        if root != self.workspace and not await ask_users_git(self.workspace, "ls-files"):
            root = self.workspace
        if not (self._directory / "info").is_dir():
            shutil.rmtree(self._directory, ignore_errors=True)
            used = await ask_users_git(root, "config", "--local", "extensions.objectFormat")
            await create_directory(
                make_private_dir(self._directory), used.decode().strip() or "sha1"
            )
        if seeded and (directories := list(git_directories(root))):
            await seed(self._git(root), directories, borrow=self._borrows)
        (self._directory / "info/attributes").write_bytes(RAW_ATTRIBUTES)
        return IndexState(str(root))

    async def _copy_ignore_rules(self, git: Git) -> bool:
        """The user's rules that lie outside the work tree. Returns whether they have changed."""
        named = await ask_users_git(git.root, "config", "--path", "core.excludesFile")
        files = [git.root / os.fsdecode(named.strip()) if named else users_git_file("ignore")]
        files += [folder / "info/exclude" for folder in git_directories(git.root)]
        theirs = (file.read_bytes().removeprefix(BOM_UTF8) for file in files if file.is_file())
        rules = b"\n".join([*map(str.encode, BY_PRODUCTS), *theirs])
        copy = self._directory / "info/exclude"
        earlier = copy.read_bytes() if copy.exists() else None
        if rules != earlier:
            copy.write_bytes(rules)
        return earlier not in (None, rules)

    def _load_state(self) -> IndexState | None:
        with suppress(OSError, ValueError):
            saved = json.loads((self._directory / "state.json").read_bytes())
            return msgspec.convert(saved, IndexState)
        return None

    def _save_state(self, state: IndexState) -> None:
        """A torn file only costs a new index, so this neither syncs nor renames."""
        (self._directory / "state.json").write_text(json.dumps(msgspec.to_builtins(state)))

    async def _compare(
        self, old: str, new: str, before: dict[str, Version], after: dict[str, Version]
    ) -> set[str]:
        if old == new:
            return set()
        output = await self._git().run("diff-tree", "-r", "-z", "--no-renames", old, new)
        paths = set()
        for old_mode, new_mode, old_id, new_id, path in _DIFF_ROW.findall(os.fsdecode(output)):
            paths.add(path)
            for versions, mode, name in ((before, old_mode, old_id), (after, new_mode, new_id)):
                if mode == "120000":
                    versions[path] = Version("link", name)
                elif mode != "000000":
                    versions[path] = Version("executable" if mode == "100755" else "file", name)
        return paths


@asynccontextmanager
async def holding(path: Path) -> AsyncIterator[None]:
    """Wait for a lock without blocking; within it, failures of the disk become `SnapshotError`."""
    lock = FileLock(path, timeout=0)
    try:
        while not try_lock(lock):
            await anyio.sleep(_LOCK_POLL_SECONDS)
        yield
    except (OSError, StorageError) as error:
        raise SnapshotError(f"The snapshots in {path.parent} cannot be used: {error}") from error
    finally:
        lock.release()


def try_lock(lock: FileLock) -> bool:
    try:
        lock.acquire()
    except LockedError:
        return False
    return True


def _has_large_index(root: Path) -> bool:
    indexes = (folder / "index" for folder in git_directories(root))
    return any(file.is_file() and file.stat().st_size > LARGE_INDEX_BYTES for file in indexes)


def _lookup(snapshot: Snapshot, versions: dict[str, Version], path: str) -> Version | None:
    if path in versions:
        return versions[path]
    folders = (path[: slash.end()] for slash in re.finditer("/", path))
    return Version("unknown") if any(f in snapshot.ignored_large for f in folders) else None


def _batches(names: list[bytes], sizes: list[int]) -> Iterator[list[tuple[bytes, int]]]:
    batch: list[tuple[bytes, int]] = []
    total = 0
    for name, size in zip(names, sizes, strict=True):
        batch.append((name, size))
        total += size
        if total >= _READ_BYTES:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch
