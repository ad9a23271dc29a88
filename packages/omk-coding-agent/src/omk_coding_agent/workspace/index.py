"""Bringing the private index up to date with the workspace."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress

import anyio
import anyio.to_thread
import msgspec

from omk_coding_agent.workspace.disk import open_file
from omk_coding_agent.workspace.git import (
    Git,
    SnapshotError,
    ask_users_git,
    join_paths,
    split_paths,
)
from omk_coding_agent.workspace.ignored import IgnoredFiles, is_storable
from omk_coding_agent.workspace.records import Snapshot, stamp_of

MAX_FILE_BYTES = 32 << 20
MAX_NEW_BYTES = 512 << 20
MAX_NEW_FILES = 250_000
_BLOCK_BYTES = 4096
_PACKED_FROM = 200
_PACK_BYTES = 16 << 20
# Or glibc returns zlib's buffers to the kernel after every file, which is most of the time taken.
_KEEP_HEAP = {"MALLOC_TOP_PAD_": str(16 << 20)}
_ADD = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
_UNTRACKED = ("ls-files", "-z", "--others", "--exclude-standard")


class TooManyFilesError(SnapshotError):
    pass


class IndexState(msgspec.Struct):
    """What is remembered beside the index."""

    root: str
    """The work tree: the top of the user's repository, or the workspace."""
    large: dict[str, str] = {}
    watched: list[str] = []
    """Ignored files that the user's git tracks, while they are out of the index."""
    added_bytes: int = 0
    """An estimate of the growth since the last compaction."""


class Index:
    def __init__(self, git: Git, state: IndexState, left_out: tuple[str, ...]) -> None:
        self._git = git
        self._state = state
        self._left_out = left_out
        self._prefix = "".join(f"{part}/" for part in git.workspace.relative_to(git.root).parts)
        self._real_folders: dict[str, bool] = {}

    async def refresh(self, *, rules_changed: bool) -> Snapshot:
        """Record every file that is not ignored."""
        modified, new = await self._differences()
        nested = [path for path in new if path.endswith("/")]
        new += await self._inside(nested)
        found = dict.fromkeys([*modified, *new, *self._state.watched])
        paths = [path for path in found if not path.endswith("/") and self._wanted(path)]
        if len(paths) > MAX_NEW_FILES:
            raise TooManyFilesError(
                f"{self._git.workspace} has over {MAX_NEW_FILES:,} new files that are not ignored."
            )
        stored, self._state.large = await anyio.to_thread.run_sync(self._admit, paths)
        dropped = list({*modified, *self._state.watched}.intersection(paths).difference(stored))
        await self._git.forget(dropped)
        self._state.watched = await self._ignored_among(dropped)
        await self._store(stored)
        if rules_changed or any(path.rpartition("/")[2] == ".gitignore" for path in paths):
            await self._forget_newly_ignored()
        return Snapshot(await self._write_tree(), self._state.large)

    async def with_ignored(self, snapshot: Snapshot) -> Snapshot:
        """Add the rest. Right after a refresh, all that the index lacks is ignored or large."""
        rest = await self._git.paths("ls-files", "-z", "--others", "--directory")
        if rest == ["./"]:  # how git lists a subfolder of which it holds nothing
            with os.scandir(self._git.workspace) as entries:
                rest = [e.name + "/" * e.is_dir(follow_symlinks=False) for e in entries]

        def wanted(path: str) -> bool:
            return self._wanted(path) and path not in snapshot.large

        ignored = await anyio.to_thread.run_sync(IgnoredFiles, self._git.workspace, rest, wanted)
        scratch = self._git.directory / "ignored-index"
        scratch.unlink(missing_ok=True)
        env = {"GIT_INDEX_FILE": str(scratch)}
        if ignored.kept:
            await self._git.run(*_ADD, stdin=join_paths(ignored.kept), env=env)
        self._state.added_bytes += ignored.size
        return msgspec.structs.replace(
            snapshot,
            ignored_tree=await self._write_tree(env),
            ignored_large=ignored.stamps,
            empty_folders=tuple(sorted(ignored.empty_folders)),
        )

    def _wanted(self, path: str) -> bool:
        return not path.startswith(self._left_out)

    async def _differences(self) -> tuple[list[str], list[str]]:
        """The two sweeps of `git status`, side by side."""
        modified: list[str] = []
        new: list[str] = []

        async def collect(paths: list[str], *arguments: str) -> None:
            paths += await self._git.paths(*arguments)

        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(collect, modified, "diff-files", "-z", "--name-only", "--relative")
                tasks.start_soon(collect, new, *_UNTRACKED)
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        return modified, new

    async def _inside(self, repositories: list[str]) -> list[str]:
        """Git enters a nested repository only if the index has a path in it, so put one there."""
        repositories = list(filter(self._wanted, repositories))
        if not repositories:
            return []
        nothing = (await self._git.run("hash-object", "-w", "--stdin")).decode().strip()
        decoys = [f"{folder}.omk-decoy" for folder in repositories]
        entries = (f"100644 {nothing}\t{self._prefix}{decoy}" for decoy in decoys)
        await self._git.paths("update-index", "--replace", "-z", "--index-info", stdin=entries)
        found = await self._git.paths("--literal-pathspecs", *_UNTRACKED, "--", *repositories)
        deeper = [path for path in found if path.endswith("/") and path not in repositories]
        found += await self._inside(deeper)
        await self._git.forget(decoys)
        return found

    def _admit(self, paths: list[str]) -> tuple[list[str], dict[str, str]]:
        """The files to store, smallest first while there is room, and stamps for the others."""
        present = []
        for path in paths:
            if (status := self._status(path)) and not stat.S_ISDIR(status.st_mode):
                present.append((status.st_size, path, status))
        stored, stamps, room = [], {}, MAX_NEW_BYTES
        for size, path, status in sorted(present):
            # A file left out for lack of room stays out until it changes, as must the fingerprint.
            left_out = self._state.large.get(path) == stamp_of(status)
            fits = size <= min(MAX_FILE_BYTES, room) and not left_out
            if fits and is_storable(f"{self._git.workspace}/{path}", status):
                stored.append(path)
                room -= size
                self._state.added_bytes += size + 2 * _BLOCK_BYTES
            else:
                stamps[path] = stamp_of(status)
        return sorted(stored), stamps

    def _status(self, path: str) -> os.stat_result | None:
        """None if it is gone, which includes lying behind a link that has replaced its folder."""
        try:
            return os.lstat(f"{self._git.workspace}/{path}") if self._is_direct(path) else None
        except OSError:
            return None

    def _is_direct(self, path: str) -> bool:
        folder = os.path.dirname(os.path.join(self._git.workspace, path))
        if folder not in self._real_folders:
            self._real_folders[folder] = os.path.realpath(folder) == folder
        return self._real_folders[folder]

    async def _store(self, paths: list[str]) -> None:
        # One pack is far quicker and smaller than a file for each object. Git then finds that it
        # has them already, and stores whatever has changed meanwhile in the usual way.
        waiting = iter(paths if len(paths) >= _PACKED_FROM else ())
        while blobs := await anyio.to_thread.run_sync(self._next_blobs, waiting):
            await self._git.run("fast-import", "--quiet", "--depth=0", stdin=blobs, env=_KEEP_HEAP)
        if paths:
            await self._git.paths(*_ADD, stdin=paths)

    def _next_blobs(self, paths: Iterator[str]) -> bytes:
        blobs = bytearray()
        for path in paths:
            with suppress(OSError), open_file(self._git.workspace / path) as file:
                content = file.read(min(os.fstat(file.fileno()).st_size, MAX_FILE_BYTES))
                blobs += b"blob\ndata %d\n%b\n" % (len(content), content)
            if len(blobs) >= _PACK_BYTES:
                break
        return bytes(blobs)

    async def _ignored_among(self, paths: list[str]) -> list[str]:
        # Each is given as ./path, since a leading colon would be read as pathspec magic.
        real = [f"./{path}" for path in paths if self._is_direct(path)]
        if not real:
            return []
        ignored = await self._git.paths("check-ignore", "--no-index", "-z", "--stdin", stdin=real)
        return await self._tracked_among([path.removeprefix("./") for path in ignored])

    async def _forget_newly_ignored(self) -> None:
        ignored = await self._git.paths("ls-files", "-z", "-c", "--ignored", "--exclude-standard")
        await self._git.forget(list(set(ignored).difference(await self._tracked_among(ignored))))

    async def _tracked_among(self, paths: list[str]) -> list[str]:
        if not paths:
            return []
        tracked = split_paths(await ask_users_git(self._git.workspace, "ls-files", "-z"))
        return sorted(set(paths).intersection(tracked))

    async def _write_tree(self, env: dict[str, str] | None = None) -> str:
        tree = (await self._git.run("write-tree", env=env)).decode().strip()
        if not self._prefix:
            return tree
        below = await self._git.run("rev-parse", "--quiet", "--verify", f"{tree}:{self._prefix}")
        return (below or await self._git.run("mktree")).decode().strip()
