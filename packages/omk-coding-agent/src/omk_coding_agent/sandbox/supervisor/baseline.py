"""Puts back the protected files that no mount could hold still.

omk does so after each command. The supervisor does it last of all, even if omk was killed.
What a command left is moved to a folder of ours, never deleted: it may have been the user's work.
"""

import fcntl
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias, TypedDict

Saved: TypeAlias = "tuple[int, bytes | str | dict[str, Saved] | None] | None"
"""The mode, with a file's bytes, a link's destination or a folder's entries. None if absent."""

# The lines that `git init`, `git clone` and naming an author write. None makes git run a program.
_HARMLESS_SETTINGS = {
    "core": "repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks"
    "|precomposeunicode|autocrlf",
    "extensions": "objectformat|refstorage",
    "user": "name|email",
    "remote": "url|fetch|tagopt|promisor|partialclonefilter",
    "branch": "remote|merge",
    "submodule": "url|active",
    "commit": "gpgsign",
    "init": "defaultbranch",
}
_SECTION = r'\[(\w+)( "[^"\\\r]*")?\]'


class Baseline(TypedDict):
    saved: dict[str, Saved]
    new_repository: str | None
    """An absent `.git`, which a command may create, but with no hook or risky setting."""
    placeholders: list[str]
    set_aside: str


def save(path: Path) -> Saved:
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISDIR(mode):
        return mode, {entry.name: save(entry) for entry in path.iterdir()}
    if stat.S_ISLNK(mode):
        return mode, os.readlink(path)
    return mode, path.read_bytes() if stat.S_ISREG(mode) else None


def expected(baseline: Baseline) -> dict[str, Saved]:
    new = baseline["new_repository"]
    harmless = _harmless_repository(Path(new)) if new else {}
    return baseline["saved"] | {str(path): saved for path, saved in harmless.items()}


def restore(wanted: dict[str, Saved], set_aside: str) -> list[str]:
    """A sentence for each path that had changed."""
    reports = []
    for path, saved in wanted.items():
        try:
            if changed := _put_back(Path(path), saved, Path(set_aside)):
                reports.append(f"{changed} is protected, so the change to it was undone.")
        except OSError as error:
            reports.append(f"{path} is protected and could not be restored: {error}.")
    return reports


def _put_back(path: Path, saved: Saved, set_aside: Path) -> Path | None:
    for folder in reversed(path.parents):
        if folder.is_symlink():  # it was a real folder when the baseline was taken
            _move_aside(folder, set_aside)
            return folder
        _regain(folder, os.X_OK)
    if not path.parent.is_dir() or _matches(path, saved):
        return None
    _regain(path.parent, os.W_OK)
    if os.path.lexists(path):
        _move_aside(path, set_aside)
    _recreate(path, saved)
    return path


def _matches(path: Path, saved: Saved) -> bool:
    """Reads no more than was saved, whatever a command has left there."""
    try:
        found = path.lstat()
    except FileNotFoundError:
        return saved is None
    if saved is None:
        return is_placeholder(path)
    mode, content = saved
    # A hard link elsewhere would be a way around the mount that later locks a new config.
    if found.st_mode != mode or (path.name == "config" and path.is_file() and found.st_nlink > 1):
        return False
    if isinstance(content, dict):
        same_names = set(os.listdir(path)) == content.keys()
        return same_names and all(_matches(path / name, content[name]) for name in content)
    if isinstance(content, bytes) and found.st_size != len(content):
        return False
    return save(path) == saved


def _move_aside(path: Path, set_aside: Path) -> None:
    set_aside.mkdir(parents=True, exist_ok=True)
    _regain(path, os.W_OK)
    keeping = Path(tempfile.mkdtemp(dir=set_aside))
    # Renamed first, so that it is out of use even if it cannot be copied to another disk.
    shutil.move(path.rename(f"{path}.{keeping.name}"), keeping / path.name)


def _regain(folder: Path, right: int) -> None:
    """A command cannot hold on to a change by taking away the user's rights to a folder."""
    if folder.is_dir() and not folder.is_symlink() and not os.access(folder, right):
        folder.chmod(folder.stat().st_mode | stat.S_IRWXU)


def _recreate(path: Path, saved: Saved) -> None:
    match saved:
        case (_, str(destination)):
            path.symlink_to(destination)
        case (mode, bytes(content)):
            with path.open("xb") as file:
                file.write(content)
                os.fchmod(file.fileno(), stat.S_IMODE(mode))
        case (mode, dict(entries)):
            path.mkdir()
            for name, entry in entries.items():
                _recreate(path / name, entry)
            path.chmod(stat.S_IMODE(mode))


def _harmless_repository(git_dir: Path) -> dict[Path, Saved]:
    """What a new repository's control files must become."""
    hooks, config = git_dir / "hooks", git_dir / "config"
    wanted: dict[Path, Saved] = dict.fromkeys([git_dir / "commondir", git_dir / "config.worktree"])
    try:
        if git_dir.is_symlink() or not git_dir.is_dir():
            return {git_dir: None}
        if hooks.is_dir() and not hooks.is_symlink():
            samples = {hook.name: save(hook) for hook in hooks.glob("*.sample")}
            wanted[hooks] = hooks.stat().st_mode, samples
        else:
            wanted[hooks] = None
        if config.is_file() and not config.is_symlink():
            wanted[config] = config.stat().st_mode, _harmless_config(config.read_bytes())
        else:
            wanted[config] = None
    except PermissionError:
        return {git_dir: None}
    return wanted


def _harmless_config(config: bytes) -> bytes:
    kept, keys = [], None
    for line in os.fsdecode(config).split("\n"):
        if line.lstrip().startswith("["):
            header = re.fullmatch(_SECTION, line)
            keys = _HARMLESS_SETTINGS.get(header[1].lower()) if header else None
            harmless = keys is not None
        else:
            setting = rf"\t({keys}) = (?!.*\w::\w)[^\\\r]*"  # `helper::address` runs a program
            harmless = not line or bool(keys and re.fullmatch(setting, line, re.IGNORECASE))
        if harmless:
            kept.append(line)
    return os.fsencode("\n".join(kept))


def hold_placeholder(path: Path) -> int:
    """An empty folder to mount over, marked by the sticky bit. The result is a shared lock on it,
    which keeps another session from removing it."""
    while True:
        with suppress(FileExistsError):
            path.mkdir(0o1755)
        with suppress(FileNotFoundError):
            if path.is_symlink():
                raise NotADirectoryError(f"{path} has become a link")
            lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            if os.fstat(lock).st_nlink:
                return lock
            os.close(lock)


def is_placeholder(path: Path) -> bool:
    try:
        mode = path.lstat().st_mode
        return stat.S_ISDIR(mode) and bool(mode & stat.S_ISVTX) and not os.listdir(path)
    except OSError:
        return False


def remove_placeholders(paths: Iterable[str]) -> None:
    for path in paths:
        with suppress(OSError):  # another session holds it, or the user has filled it
            lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.rmdir(path)
            finally:
                os.close(lock)
