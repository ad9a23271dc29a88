"""A passing copy of a workspace, with everything in it, that shares no file with the original."""

import fcntl
import os
import re
import shutil
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
import anyio.from_thread
import anyio.to_thread

from omk_coding_agent.best_of.relocation import Relocation
from omk_coding_agent.sandbox.policy import within
from omk_coding_agent.settings.places import Places
from omk_coding_agent.storage import (
    FileLock,
    StorageError,
    make_private_dir,
    remove_abandoned,
    remove_folder,
)
from omk_coding_agent.workspace.disk import real_path
from omk_coding_agent.workspace.git import ask_users_git
from omk_coding_agent.workspace.repository import git_directories, repository_root
from omk_coding_agent.workspace.snapshots import Snapshots

_FICLONE = 0x40049409
# These tie a git directory to work trees, which must not be the user's.
_GIT_TIES = re.compile(r"worktrees|modules|commondir|gitdir|locked|.*\.lock")
_GIT_PER_WORK_TREE = re.compile(r"[A-Z_]+|index|config\.worktree|rebase-.*|sequencer")
_GIT_CONFIG_TIES = re.compile(rb"^\s*(worktree|bare)\s*=.*\n", re.I | re.M)
_HOLDS_PACKAGES = re.compile(r"lib|python3.*|site-packages|\.?bin|@.*|\.pnpm")


class CopyError(StorageError):
    pass


class Copy:
    def __init__(self, original: Places, relocation: Relocation) -> None:
        self.relocation = relocation
        self.places = Places(relocation.path(original.cwd), original.agent_dir)
        self.snapshots = Snapshots(self.places.cwd, original.agent_dir)
        self.keep = False
        """Leave the files for the user."""


def copies_folder() -> Path:
    """Not the agent's folder, which commands cannot see, nor /tmp, which is often in memory."""
    return real_path(
        Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "omk/copies"
    )


@asynccontextmanager
async def copied(original: Places, *, source: Copy | None = None) -> AsyncIterator[Copy]:
    """The files come from `source`, an earlier copy, if it is given. Raises `CopyError`."""
    root = source.relocation.old if source else await _root(original.cwd)
    folder = copies_folder() / os.urandom(6).hex()
    copy = Copy(original, Relocation(root, folder / root.name))
    with FileLock(folder.with_suffix(".lock")):
        try:
            await anyio.to_thread.run_sync(_make, copy, source.relocation.new if source else root)
            yield copy
        finally:
            with anyio.CancelScope(shield=True):
                own = [copy.snapshots.store, copy.places.state_dir]
                for each in own if copy.keep else [*own, folder]:
                    await anyio.to_thread.run_sync(remove_folder, each)


def bring_back_packages(copy: Copy, protected: Sequence[Path]) -> None:
    """Add what was installed in the copy to the original. Nothing that is there is replaced."""
    back = copy.relocation.reversed()
    copier = _Copier(back, set(), shutil.disk_usage(back.new).free // 2)
    for entry in list(os.scandir(copy.places.cwd)):
        if entry.name == "node_modules" or os.path.isfile(f"{entry.path}/pyvenv.cfg"):
            for new in _new_packages(entry, back):
                if not within(target := back.path(Path(new.path)), protected):
                    copier.entry(new, target, installed=True)


def _new_packages(entry: os.DirEntry[str], back: Relocation) -> Iterator[os.DirEntry[str]]:
    target = back.path(Path(entry.path))
    if not os.path.lexists(target):
        yield entry
    elif entry.is_dir(follow_symlinks=False) and target.is_dir() and not target.is_symlink():
        inside = {each.name: each for each in os.scandir(entry)}
        # One that is gone was upgraded, and two versions of a package must not be mixed.
        if inside.keys() >= set(os.listdir(target)):
            for name, each in inside.items():
                if _HOLDS_PACKAGES.fullmatch(name) or not os.path.lexists(target / name):
                    yield from _new_packages(each, back)


async def _root(workspace: Path) -> Path:
    """A workspace comes with the whole of its repository, unless that tracks nothing in it."""
    return repository_root(workspace) if await ask_users_git(workspace, "ls-files") else workspace


def _make(copy: Copy, source: Path) -> None:
    relocation = Relocation(source, copy.relocation.new)
    remove_abandoned(copies_folder(), copies_folder())
    try:
        room = shutil.disk_usage(make_private_dir(relocation.new.parent)).free // 2
        _Copier(relocation, {copies_folder(), copy.places.agent_dir}, room).folder(
            relocation.old, relocation.new
        )
    except OSError as error:
        raise CopyError(f"{relocation.old} could not be copied: {error}.") from error


class _Copier:
    def __init__(self, relocation: Relocation, left_out: set[Path], room: int) -> None:
        self._relocation = relocation
        self._left_out = left_out
        self._room = room
        self._shares_blocks = sys.platform == "linux"  # until the file system says otherwise

    def folder(
        self,
        source: Path,
        target: Path,
        *,
        installed: bool = False,
        skip: Callable[[str], object] = lambda _: False,
    ) -> None:
        anyio.from_thread.check_cancelled()
        target.mkdir(exist_ok=True)
        entries = list(os.scandir(source))
        names = {entry.name for entry in entries}
        installed = installed or "pyvenv.cfg" in names or source.name == "node_modules"
        for entry in entries:
            # What vanishes meanwhile, or what this user cannot read, no command would see either.
            with suppress(FileNotFoundError, PermissionError):
                if not skip(entry.name):
                    self.entry(entry, target / entry.name, installed)

    def entry(self, entry: os.DirEntry[str], target: Path, installed: bool) -> None:
        source = Path(entry.path)
        if entry.name == ".git":
            self._git_directory(source.parent, target)
        elif entry.is_symlink():
            target.unlink(missing_ok=True)
            target.symlink_to(self._relocation.link(source))
        elif entry.is_dir():
            # Compiled modules hold the paths of their sources.
            if source not in self._left_out and (installed or entry.name != "__pycache__"):
                self.folder(source, target, installed=installed)
        elif entry.is_file():
            self._room -= entry.stat().st_size
            if self._room < 0:
                raise CopyError(
                    f"A copy of {self._relocation.old} would take over half of the free space in "
                    f"{copies_folder()}. Set XDG_CACHE_HOME to a folder on a larger disk."
                )
            self._file(source, target)
            if installed:
                self._relocation.installed_file(target)

    def _git_directory(self, work_tree: Path, target: Path) -> None:
        """A linked worktree or a submodule becomes a repository of its own."""
        directories = list(git_directories(work_tree))
        if not directories:
            return
        own, common = directories[0], directories[-1]
        if own != common:
            self.folder(
                common,
                target,
                skip=lambda name: _GIT_TIES.fullmatch(name) or _GIT_PER_WORK_TREE.fullmatch(name),
            )
        self.folder(own, target, skip=_GIT_TIES.fullmatch)
        for config in target.glob("config*"):
            if config.is_file():
                text = _GIT_CONFIG_TIES.sub(b"", config.read_bytes())
                config.unlink()  # it may be a link to the user's
                config.write_bytes(text)

    def _file(self, source: Path, target: Path) -> None:
        """Never a hard link, through which a command could change the original."""
        if self._shares_blocks:
            with source.open("rb") as old, target.open("wb") as new:
                try:
                    fcntl.ioctl(new, _FICLONE, old.fileno())
                except OSError:
                    self._shares_blocks = False
        (shutil.copystat if self._shares_blocks else shutil.copy2)(source, target)
