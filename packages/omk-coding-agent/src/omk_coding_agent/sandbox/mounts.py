"""A policy as a list of mounts, which both backends with namespaces apply."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from omk_coding_agent.sandbox.policy import Policy
from omk_coding_agent.sandbox.supervisor.baseline import is_placeholder
from omk_coding_agent.sandbox.supervisor.wire import Mount, MountKind

_IN_SHARED_TEMP = re.compile(r"(?<![\w./-])(?:/var)?/tmp/(?!\.\.?(?![\w.-]))[\w.@+-]+")
_NAMED_SOCKET = re.compile(rb"^\S+(?: +\S+){6} (/.*)$", re.MULTILINE)


class _View:
    """Mounts by target. A later one replaces an earlier one at the same place."""

    def __init__(self) -> None:
        self.mounts: dict[str, Mount] = {}

    def add(self, kind: MountKind, target: Path | str, source: Path | str | None = None) -> None:
        self.mounts[str(target)] = (kind, str(source or target), str(target))

    def holder(self, path: Path | str) -> Mount:
        place = str(path)
        while place not in self.mounts:
            place = os.path.dirname(place)
        return self.mounts[place]

    def shows(self, path: Path | str) -> MountKind | None:
        """How the host's own file at `path` is mounted, if it is in view."""
        kind, source, target = self.holder(path)
        return kind if kind in ("ro", "rw") and source == target else None

    def pin_parents(self, path: Path | str) -> None:
        """A mount point cannot be renamed, so what it holds cannot be moved from under a mount."""
        for folder in reversed(Path(path).parents):
            if self.shows(folder) == "rw" and os.path.isdir(folder):
                self.add("rw", folder)


class MountPlanner:
    def __init__(self, temp_dir: Path, state_dir: Path) -> None:
        self._temp_dir = temp_dir
        self._host_temp_entries: set[str] = set()
        # One empty file covers hidden files. Its folder covers placeholders, and the .gitignore
        # keeps `git clean` and `git stash -u` from trying to remove those.
        self._cover = state_dir / "cover"
        self._cover.mkdir(exist_ok=True)
        if not (self._cover / "empty").exists():
            (self._cover / ".gitignore").write_text("*\n")
            (self._cover / "empty").touch()

    def plan(self, policy: Policy, command: str, env: Mapping[str, str]) -> list[Mount]:
        view = _View()
        view.add("ro", "/")
        view.add("dev", "/dev")
        if os.geteuid() != 0:  # root owns the kernel's settings there
            view.add("rw", "/proc")
        self._cover_run(view, env)
        named = [*map(str, (*policy.visible, *policy.writable)), *env.values(), command]
        self._cover_temp(view, policy, named)
        for path in policy.visible:
            view.add("ro", path)
        for path in policy.writable:
            view.add("rw", path)
        self._protect(view, policy.protected)
        self._hide(view, [*map(str, policy.hidden), *self._host_sockets()])
        return sorted(view.mounts.values(), key=lambda mount: mount[2].split("/"))

    def _protect(self, view: _View, paths: Iterable[Path]) -> None:
        for path in sorted(paths):
            if view.shows(path) != "rw":
                continue
            view.pin_parents(path)
            if is_placeholder(path):
                view.add("ro", path, self._cover)
            elif os.path.exists(path) and not os.path.islink(path):
                view.add("ro", path)

    def _hide(self, view: _View, paths: Iterable[str]) -> None:
        for path in sorted(paths):
            if not view.shows(path):
                continue
            view.pin_parents(path)
            if os.path.isdir(path):
                view.add("empty", path)
            else:
                view.add("ro", path, self._cover / "empty")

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

    def _cover_temp(self, view: _View, policy: Policy, named: list[str]) -> None:
        """/tmp is the session's temp folder, as many programs insist on writing there.

        The host's own entries appear in it, read-only, once something has named them.
        """
        view.add("rw" if self._temp_dir in policy.writable else "ro", "/tmp", self._temp_dir)
        if os.path.realpath("/var/tmp") == "/var/tmp" and os.path.isdir("/var/tmp"):
            view.add("scratch", "/var/tmp")  # where programs turn when the others are read-only
        entries = set(_IN_SHARED_TEMP.findall("\n".join(named)))
        entries |= {f"/tmp/{path.parts[2]}" for path in policy.visible if _is_in_tmp(path)}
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
                if not path.startswith("/run/") and stat.S_ISSOCK(os.stat(path).st_mode):
                    real = os.path.realpath(path)
                    if not real.startswith(f"{self._temp_dir}/"):
                        yield real


def _is_in_tmp(path: Path) -> bool:
    return len(path.parts) > 2 and path.parts[1] == "tmp"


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
