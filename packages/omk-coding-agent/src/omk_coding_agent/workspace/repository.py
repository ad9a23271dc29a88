"""Where a git repository keeps its parts, found without running git."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from omk_coding_agent.workspace.disk import real_path

# `commondir` and `gitdir` would send git to another folder for its hooks and configuration.
_GIT_CONTROL_FILES = ("hooks", "config", "config.worktree", "commondir", "gitdir")
_WORK_TREE = re.compile(r"^\s*worktree\s*=\s*(.*\S)", re.M)
_GIT_CONFIG_PATH = re.compile(r'^\s*(hookspath|path)\s*=\s*"?([^"#;\n]*[^"#;\s])', re.I | re.M)
MAX_SEARCHED_ENTRIES = 20_000
MAX_NESTED_REPOSITORIES = 50
# Tools clone into these, and must be able to remove what they cloned.
_MADE_BY_TOOLS = re.compile(r"\..*|node_modules|_?build.*|_?deps|target|venv|site-packages")


def repository_root(workspace: Path) -> Path:
    """The top of the work tree that holds `workspace`, or else `workspace` itself."""
    folders = (workspace, *workspace.parents)
    return next((folder for folder in folders if os.path.lexists(folder / ".git")), workspace)


def nested_repositories(workspace: Path) -> list[Path]:
    """The work trees below `workspace`, nearest first, as far as a short search finds them."""
    found: list[Path] = []
    waiting, searched = deque([str(workspace)]), 0
    while waiting and searched < MAX_SEARCHED_ENTRIES:
        with suppress(OSError), os.scandir(waiting.popleft()) as entries:
            for entry in entries:
                searched += 1
                if entry.is_dir(follow_symlinks=False) and not _MADE_BY_TOOLS.fullmatch(entry.name):
                    waiting.append(entry.path)
                    if os.path.exists(f"{entry.path}/.git"):
                        found.append(Path(entry.path))
    return found[:MAX_NESTED_REPOSITORIES]


def git_directories(root: Path) -> Iterator[Path]:
    """The work tree's own git directory, then the one it shares with other worktrees."""
    own = root / ".git"
    if own.is_file():
        own = root / _text(own).removeprefix("gitdir:").strip()
    if os.path.isfile(own / "HEAD"):
        yield real_path(own)
        if common := _text(own / "commondir").strip():
            yield real_path(own / common)


def owns_git_directory(root: Path) -> bool:
    """Whether its git directory points back at `root`. Anyone can write a `.git` file or link."""
    match list(git_directories(root)):
        case [own, common] if own.parent == common / "worktrees":
            return real_path(own / _text(own / "gitdir").strip()) == root / ".git"
        case [own]:
            work_trees = _WORK_TREE.findall(_text(own / "config"))
            return own == root / ".git" or any(real_path(own / t) == root for t in work_trees)
        case _:
            return False


def git_controls(root: Path) -> Iterator[Path]:
    """The files through which the repository at `root`, or a submodule, makes git run code."""
    if (root / ".git").is_file():
        yield root / ".git"
    for git_dir in git_directories(root):
        for folder in (git_dir, *git_dir.glob("worktrees/*"), *_module_directories(git_dir)):
            yield from (folder / name for name in _GIT_CONTROL_FILES)
        for key, value in _GIT_CONFIG_PATH.findall(_text(git_dir / "config")):
            yield (git_dir if key.lower() == "path" else root) / os.path.expanduser(value)
        yield from filter(Path.is_symlink, git_dir.glob("hooks/*"))
    for _, value in _GIT_CONFIG_PATH.findall(_text(root / ".gitmodules")):
        module = real_path(root / value)
        if root in module.parents and os.path.lexists(module / ".git"):
            yield from git_controls(module)


def _module_directories(git_dir: Path) -> Iterator[Path]:
    for folder, subfolders, files in os.walk(git_dir / "modules"):
        if "HEAD" in files:
            subfolders[:] = [name for name in subfolders if name == "modules"]
            yield Path(folder)


def _text(path: Path) -> str:
    with suppress(PermissionError):  # another user's repository
        if path.is_file():
            return os.fsdecode(path.read_bytes())
    return ""
