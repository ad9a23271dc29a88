"""The session's namespaces, and each command's own view of the files inside them."""

import fcntl
import os
import signal
import socket
import stat
import struct
from contextlib import suppress
from typing import NoReturn

from .linux import NEW_IPC, NEW_MOUNT, NEW_NET, NEW_PID, NEW_USER, call
from .wire import Mount

_HERE, _EMPTY_PATH, _RECURSIVE = -100, 0x1000, 0x8000
_CLONE_TREE, _FROM_DESCRIPTOR = 1, 4
_NOSUID, _NODEV, _NOEXEC, _ALL_BELOW, _SLAVE = 2, 4, 8, 1 << 14, 1 << 19
_READ_ONLY = struct.pack("4Q", 1, 0, 0, 0)
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_DEVICE_LINKS = {
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
    "ptmx": "pts/ptmx",
}


class Namespaces:
    """Moves this process into new namespaces; its later children get their own process numbers.

    It stays on the host's network, which a child leaves with `join_network`. When `lifeline`
    closes, the anchor ends, and the kernel kills everything else in its PID namespace.
    """

    def __init__(self, bubblewrap: str | None) -> None:
        self.lifeline, anchor = socket.socketpair()
        with anchor:
            pid = _start_bubblewrap(bubblewrap, anchor) if bubblewrap else _start_anchor(anchor)
        self._await_anchor()
        self._network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
        if bubblewrap:
            kinds = ("user", "ipc", "pid", "mnt")
            for entry in [os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in kinds]:
                call("setns", entry, 0)
                os.close(entry)

    def join_network(self) -> None:
        """Moves only the calling thread."""
        call("setns", self._network, NEW_NET)

    def _await_anchor(self) -> None:
        with suppress(OSError):
            self.lifeline.sendall(b"\0")
        if (answer := self.lifeline.recv(4096)) != b"\0":
            raise OSError(os.fsdecode(answer).strip() or "its first process ended")


def _start_anchor(lifeline: socket.socket) -> int:
    _enter_user_namespace()
    call("unshare", NEW_MOUNT | NEW_PID | NEW_IPC)
    call("mount", None, "/", None, _ALL_BELOW | _SLAVE, None)
    if os.fork() == 0:
        _anchor(lifeline)
    return 1  # once it answers, /proc is the new namespace's


def _anchor(lifeline: socket.socket) -> NoReturn:
    try:
        os.closerange(3, lifeline.fileno())
        os.closerange(lifeline.fileno() + 1, 1024)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel then reaps orphans
        greeting = lifeline.recv(1)
        call("mount", "proc", "/proc", "proc", _NOSUID | _NODEV | _NOEXEC, None)
        call("unshare", NEW_NET)
        with socket.socket() as control:
            fcntl.ioctl(control, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        lifeline.sendall(greeting)
        lifeline.recv(1)
    except OSError as error:
        lifeline.sendall(os.fsencode(str(error)))
    finally:
        os._exit(0)


def _start_bubblewrap(program: str, lifeline: socket.socket) -> int:
    """`cat` is the anchor: it answers the greeting, and ends with its input."""
    report, reporting = os.pipe()
    os.set_inheritable(reporting, True)
    options = "--unshare-user --unshare-pid --unshare-net --unshare-ipc --as-pid-1 --cap-drop ALL"
    view = f"--dev-bind / / --proc /proc --chdir / --info-fd {reporting}"
    streams = [(os.POSIX_SPAWN_DUP2, lifeline.fileno(), stream) for stream in (0, 1, 2)]
    argv = [program, *options.split(), *view.split(), "cat"]
    os.posix_spawn(program, argv, os.environ, file_actions=streams)
    os.close(reporting)
    with open(report) as lines:
        found = [line.split(":")[1].strip(" ,\n") for line in lines if '"child-pid"' in line]
    if not found:
        raise OSError("bwrap may not make namespaces here")
    return int(found[0])


def _enter_user_namespace() -> None:
    """Everyone keeps their number. Root takes all users along, to reach the files they own."""
    user, group = os.geteuid(), os.getegid()
    if user != 0:
        call("unshare", NEW_USER)
        _write("/proc/self/setgroups", "deny")
        _write("/proc/self/uid_map", f"{user} {user} 1")
        _write("/proc/self/gid_map", f"{group} {group} 1")
        return
    # Only a process that stays outside may map more than one user.
    entered, entering = os.pipe()
    pid = os.getpid()
    if (helper := os.fork()) == 0:
        os.close(entering)
        os.read(entered, 1)
        _map_everyone(pid)
    try:
        call("unshare", NEW_USER)
    finally:
        os.close(entering)
        os.close(entered)
        failed = os.waitpid(helper, 0)[1]
    if failed:
        raise OSError("users cannot be mapped into a new namespace")


def _map_everyone(pid: int) -> NoReturn:
    try:
        for name in ("uid_map", "gid_map"):
            with open(f"/proc/self/{name}") as lines:
                ranges = [f"{first} {first} {count}" for first, _, count in map(str.split, lines)]
            _write(f"/proc/{pid}/{name}", "\n".join(ranges))
        os._exit(0)
    finally:
        os._exit(1)


def _write(path: str, text: str) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(text.encode())


def enter_view(mounts: list[Mount]) -> None:
    """Make everything read-only, then apply `mounts` in order.

    A user namespace for each command keeps it from tracing another command, or from reaching
    that one's wider view through /proc/<pid>/root.
    """
    _enter_user_namespace()
    call("unshare", NEW_MOUNT)
    trees = {
        target: _clone(source, kind) for kind, source, target in mounts if kind in ("ro", "rw")
    }
    devices = {name: _clone(f"/dev/{name}", "ro") for name in _DEVICES}
    if ("rw", "/", "/") not in mounts:
        _make_read_only(_HERE, "/", _RECURSIVE)
    for kind, source, target in mounts:
        if kind == "link":
            with suppress(FileExistsError):
                os.symlink(source, target)
        elif kind == "dev":
            _mount_devices(devices)
        elif kind in ("empty", "scratch"):
            _mount_memory(target)
        elif target != "/":
            _attach(trees[target], target)
    for kind, _, target in mounts:
        if kind == "empty":
            _make_read_only(_HERE, target, 0)


def _clone(source: str, kind: str) -> int:
    tree = call("open_tree", _HERE, source, _CLONE_TREE | _RECURSIVE | os.O_CLOEXEC)
    if kind == "ro":
        _make_read_only(tree, "", _EMPTY_PATH | _RECURSIVE)
    return tree


def _make_read_only(base: int, path: str, flags: int) -> None:
    call("mount_setattr", base, path, flags, _READ_ONLY, len(_READ_ONLY))


def _attach(tree: int, target: str) -> None:
    if not os.path.lexists(target):
        if stat.S_ISDIR(os.fstat(tree).st_mode):
            os.makedirs(target)
        else:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.close(os.open(target, os.O_CREAT))
    call("move_mount", tree, "", _HERE, target, _FROM_DESCRIPTOR)


def _mount_memory(target: str) -> None:
    os.makedirs(target, exist_ok=True)
    call("mount", "tmpfs", target, "tmpfs", _NOSUID | _NODEV, None)


def _mount_devices(devices: dict[str, int]) -> None:
    """No disks and no terminals of the host. A read-only device still takes writes, not chmod."""
    _mount_memory("/dev")
    os.chmod("/dev", 0o755)  # in a sticky folder, only its owner could redirect to /dev/null
    for name, tree in devices.items():
        _attach(tree, f"/dev/{name}")
    for name, destination in _DEVICE_LINKS.items():
        os.symlink(destination, f"/dev/{name}")
    os.mkdir("/dev/shm")
    os.chmod("/dev/shm", 0o1777)
    os.mkdir("/dev/pts")
    call("mount", "devpts", "/dev/pts", "devpts", _NOSUID | _NOEXEC, b"newinstance,ptmxmode=0666")
