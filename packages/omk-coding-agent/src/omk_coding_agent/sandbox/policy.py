"""What one command may do: the session's bounds, with what was approved for it."""

import os
from collections.abc import Iterable
from itertools import filterfalse
from pathlib import Path

from omk_agent_core.records import Record
from omk_coding_agent.bounds import Bounds
from omk_coding_agent.permissions import Ask
from omk_coding_agent.sandbox.scope import Scope


class Access(Record, frozen=True):
    """How a command wants to differ from the default."""

    read_only: bool = False
    network: bool = False
    ports: tuple[int, ...] = ()
    write: tuple[Path, ...] = ()
    git_config: bool = False
    unsandboxed: bool = False
    scope: Scope | None = None


class Policy(Record, frozen=True):
    """Of the paths that hold a file, the deepest decides."""

    roots: tuple[Path, ...]
    """What a writer may change. A reader sees them."""
    writable: tuple[Path, ...]
    protected: tuple[Path, ...]
    """Some are absent, and must stay so."""
    hidden: tuple[Path, ...]
    visible: tuple[Path, ...]
    network: bool


def network_ask() -> Ask:
    return Ask("network", "", "A command wants to use the network.")


def port_ask(port: int) -> Ask:
    return Ask("port", str(port), f"A command wants to reach port {port} of this machine.")


def git_config_ask() -> Ask:
    reason = "A command wants to change git's configuration, which can make git run programs."
    return Ask("git-config", "", reason)


def is_lifted(path: Path, access: Access) -> bool:
    """Whether a protected path was opened for this command."""
    is_config = path.name in ("config", "config.worktree") and any(
        folder.name.endswith(".git") for folder in path.parents
    )
    return access.unsandboxed or path in access.write or (access.git_config and is_config)


def make_policy(
    bounds: Bounds, access: Access, protected: Iterable[Path], git_dirs: Iterable[Path], cache: Path
) -> Policy:
    roots = _existing([*bounds.writable_roots(), *git_dirs, *access.write])
    hidden = [path for path in bounds.hidden_paths() if path not in access.write]
    visible = bounds.visible_paths()
    if access.scope:
        workspace, scope = bounds.workspace, access.scope.without_links()
        own_git_dirs = git_dirs if workspace in scope.write else ()
        roots = _existing([*scope.write, bounds.temp_dir, *own_git_dirs])
        if workspace not in scope.readable:
            hidden.append(workspace)
            visible = [path for path in visible if workspace not in path.parents] + [*scope.read]
    locked = [path for path in protected if not is_lifted(path, access)]
    for barrier in (each for each in bounds.barriers if each.commands):
        # The deepest path decides, so nothing inside a barrier may stay listed.
        roots = tuple(filterfalse(barrier.holds, roots))
        if barrier.access == "read":
            visible = list(filterfalse(barrier.holds, visible))
        (hidden if barrier.access == "read" else locked).extend(barrier.paths)
    return Policy(
        roots=roots,
        writable=(cache,) if access.read_only else (cache, *roots),
        protected=tuple(locked),
        hidden=_existing(hidden),
        visible=(*_existing(visible), *roots),
        network=access.network,
    )


def within(path: Path, folders: Iterable[Path]) -> bool:
    text = f"{path}/"
    return any(text.startswith(f"{str(folder).rstrip('/')}/") for folder in folders)


def _existing(paths: Iterable[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(filter(os.path.exists, paths)))
