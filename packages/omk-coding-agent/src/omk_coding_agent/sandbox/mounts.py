"""A policy as a list of mounts, which both backends with namespaces apply."""

import os
import re
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from omk_coding_agent.sandbox.policy import Policy, within
from omk_coding_agent.sandbox.protection import cleans_with_git
from omk_coding_agent.sandbox.supervisor.baseline import is_placeholder
from omk_coding_agent.sandbox.supervisor.wire import Mount, MountKind

_IN_SHARED_TEMP = re.compile(r"(?<![\w./-])(?:/var)?/tmp/(?!\.\.?(?![\w.-]))[\w.@+-]+")
_NAMED_SOCKET = re.compile(rb"^\S+(?: +\S+){6} (/.*)$", re.MULTILINE)


class _View:
    """Mounts by target. A later one replaces an earlier one at the same place."""

    def __init__(self) -> None:
        self.mounts: dict[str, Mount] = {}

    def add(self, kind: MountKind, target: str, source: Path | str | None = None) -> None:
        self.mounts[target] = (kind, str(source or target), target)

    def holder(self, path: str) -> Mount:
        while path not in self.mounts:
            path = os.path.dirname(path)
        return self.mounts[path]

    def shows(self, path: str) -> MountKind | None:
        """How the host's own file at `path` is mounted, if it is in view."""
        kind, source, target = self.holder(path)
        return kind if kind in ("ro", "rw") and source == target else None

    def pin_parents(self, path: str) -> None:
        """A mount point cannot be renamed, so what it holds cannot be moved from under a mount."""
        for folder in map(str, reversed(Path(path).parents)):
            if self.shows(folder) == "rw" and os.path.isdir(folder):
                self.add("rw", folder)


class MountPlanner:
    def __init__(self, temp_dir: Path, state_dir: Path) -> None:
        self._temp_dir = temp_dir
        self._host_temp_entries: set[str] = set()
        self._empty_file = state_dir / "empty"
        self._ignored_folder = state_dir / "ignored"
        if not self._empty_file.exists():
            self._ignored_folder.mkdir(exist_ok=True)
            (self._ignored_folder / ".gitignore").write_text("*\n")
            self._empty_file.touch()

    def plan(self, policy: Policy, command: str, env: Mapping[str, str]) -> list[Mount]:
        view = _View()
        view.add("ro", "/")
        view.add("dev", "/dev")
        # Root owns the kernel's settings. Others need /proc to make namespaces, as browsers do.
        view.add("ro" if os.geteuid() == 0 else "rw", "/proc")
        self._cover_run(view, env)
        if not within(Path("/tmp"), policy.roots):
            self._cover_temp(view, policy, "\n".join((*env.values(), command)))
        protected = (*policy.protected, "/sys")
        # Parents first, so that the deepest rule decides; at one path, the last of these does.
        rules: list[tuple[str, Callable[[_View, str], None]]] = [
            *((str(path), _show) for path in policy.visible),
            *((str(path), _open) for path in policy.writable),
            *((str(path), partial(self._protect, command)) for path in protected),
            *((str(path), self._hide) for path in (*policy.hidden, *self._host_sockets())),
        ]
        for path, apply in sorted(rules, key=lambda rule: rule[0]):
            apply(view, path)
        return sorted(view.mounts.values(), key=lambda mount: mount[2])

    def is_the_hosts(self, name: str) -> bool:
        """Whether a command that named /tmp/`name` would be shown the host's entry."""
        entry = f"/tmp/{name}"
        taken = entry not in self._host_temp_entries and os.path.lexists(self._temp_dir / name)
        return os.path.lexists(entry) and not taken

    def _protect(self, command: str, view: _View, path: str) -> None:
        if view.shows(path) != "rw":
            return
        view.pin_parents(path)
        if cleans_with_git(command) and is_placeholder(Path(path)):
            view.add("ro", path, self._ignored_folder)  # git passes over what is ignored
        elif os.path.exists(path) and not os.path.islink(path):
            view.add("ro", path)

    def _hide(self, view: _View, path: str) -> None:
        if not view.shows(path):
            return
        view.pin_parents(path)
        if os.path.isdir(path):
            view.add("empty", path)
        else:
            view.add("ro", path, self._empty_file)

    def _cover_run(self, view: _View, env: Mapping[str, str]) -> None:
        """Services keep their sockets in /run. Name resolution and programs are let through."""
        if not os.path.isdir("/run"):
            return
        view.add("empty", "/run")
        for entry in os.scandir("/run"):
            if entry.is_symlink():
                view.add("link", entry.path, os.readlink(entry.path))
        for path in (os.path.realpath("/etc/resolv.conf"), *env.get("PATH", "").split(":")):
            if (
                path.startswith("/run/")
                and view.holder(path)[0] == "empty"
                and os.path.exists(path)
            ):
                view.add("ro", os.path.normpath(path))

    def _cover_temp(self, view: _View, policy: Policy, text: str) -> None:
        """/tmp is the session's temp folder, as many programs insist on writing there.

        The host's own entries appear in it, read-only, once something has named them.
        """
        view.add("rw" if self._temp_dir in policy.writable else "ro", "/tmp", self._temp_dir)
        if os.path.realpath("/var/tmp") == "/var/tmp" and os.path.isdir("/var/tmp"):
            view.add("scratch", "/var/tmp")  # where programs turn when the others are read-only
        entries = set(_IN_SHARED_TEMP.findall(text))
        needed = (path.parts for path in (*policy.visible, *policy.writable))
        entries |= {f"/tmp/{parts[2]}" for parts in needed if parts[1:2] == ("tmp",) and parts[2:]}
        for entry in entries - self._host_temp_entries:
            with suppress(OSError):  # the host has none, or a command has made its own
                self._make_mount_point(entry)
                self._host_temp_entries.add(entry)
        for entry in self._host_temp_entries:
            if os.path.exists(entry) and not os.path.islink(entry):
                view.add("ro", entry)

    def _make_mount_point(self, entry: str) -> None:
        mode = os.lstat(entry).st_mode
        if not entry.startswith("/tmp/"):
            return
        point = self._temp_dir / os.path.basename(entry)
        if stat.S_ISLNK(mode):
            point.symlink_to(os.readlink(entry))
        elif not stat.S_ISDIR(mode):
            point.touch(exist_ok=False)
        elif not is_placeholder(point):
            point.mkdir(0o1755)

    def _host_sockets(self) -> Iterator[str]:
        """A read-only mount does not stop a connection, so each socket has to be covered."""
        listed = map(os.fsdecode, _NAMED_SOCKET.findall(Path("/proc/net/unix").read_bytes()))
        # One that a container was handed is not on that list.
        handed = (os.environ.get(name, "") for name in ("SSH_AUTH_SOCK", "DOCKER_HOST"))
        for path in {*listed, *(value.removeprefix("unix://") for value in handed)}:
            with suppress(OSError):
                if stat.S_ISSOCK(os.stat(path).st_mode):
                    real = os.path.realpath(path)
                    if not real.startswith(f"{self._temp_dir}/"):
                        yield real


def _show(view: _View, path: str) -> None:
    if not view.shows(path) and path not in view.mounts:
        view.add("ro", path)


def _open(view: _View, path: str) -> None:
    view.pin_parents(path)
    view.add("rw", path)


def bubblewrap_options(mounts: list[Mount], cwd: str) -> list[str]:
    options = ["--unshare-user", "--cap-drop", "ALL", "--chdir", cwd]
    for kind, source, target in mounts:
        options += {
            "ro": ["--ro-bind", source, target],
            "rw": ["--dev-bind" if target.startswith("/dev/") else "--bind", source, target],
            "empty": ["--tmpfs", target],
            "scratch": ["--tmpfs", target],
            "link": ["--symlink", source, target],
            "dev": ["--dev", target],
        }[kind]
    for kind, _, target in mounts:
        if kind == "empty":
            options += ["--remount-ro", target]
    return options
