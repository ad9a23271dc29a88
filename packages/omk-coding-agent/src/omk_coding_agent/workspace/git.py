"""Git as a storage engine: our directory and our configuration, so nothing of the user's runs."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

import anyio

# Bytes are stored as they are on disk, whatever the workspace's .gitattributes say.
RAW_ATTRIBUTES = b"* -text -eol -filter -ident -working-tree-encoding\n"
_SETTINGS = {
    "core.bare": "false",
    "core.hooksPath": os.devnull,
    "core.excludesFile": os.devnull,
    "core.attributesFile": os.devnull,
    "core.fileMode": "true",
    "core.symlinks": "true",
    "core.protectNTFS": "false",
    "core.untrackedCache": "false",
    "core.compression": "1",
    "index.skipHash": "true",
}
_NO_USER_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class SnapshotError(Exception):
    """The workspace could not be recorded, or a record could not be read. The message says why."""


class Git:
    """Runs in `workspace`, which is `root` or lies below it. Paths are relative to `workspace`."""

    def __init__(self, directory: Path, root: Path, workspace: Path) -> None:
        self.directory = directory
        self.root = root
        self.workspace = workspace
        self._options = [f"--git-dir={directory}", f"--work-tree={root}"]
        self._options += [part for pair in _SETTINGS.items() for part in ("-c", "=".join(pair))]

    async def run(
        self, *arguments: str, stdin: bytes = b"", env: dict[str, str] | None = None
    ) -> bytes:
        command = [*self._options, *arguments]
        done = await _spawn(command, self.workspace, stdin, _NO_USER_SETTINGS | (env or {}))
        if done.returncode not in (0, 1):  # 1 is "none found"; failures are 128 and up
            problem = done.stderr.decode(errors="replace").strip() or f"status {done.returncode}"
            raise SnapshotError(f"git failed on the snapshots in {self.directory}: {problem}")
        return done.stdout

    async def paths(self, *arguments: str, stdin: Iterable[str] = ()) -> list[str]:
        return split_paths(await self.run(*arguments, stdin=join_paths(stdin)))

    async def forget(self, paths: list[str]) -> None:
        if paths:
            await self.paths("update-index", "--force-remove", "-z", "--stdin", stdin=paths)


async def ask_users_git(workspace: Path, *arguments: str) -> bytes:
    """Only for commands that write nothing and start no program. Empty if there is no answer."""
    keep = {name: os.environ[name] for name in ("GIT_CONFIG_GLOBAL",) if name in os.environ}
    passive = ["-c", "core.fsmonitor=", "-c", "protocol.allow=never"]
    done = await _spawn([*passive, *arguments], workspace, b"", keep)
    return done.stdout if done.returncode == 0 else b""


async def create_directory(directory: Path, object_format: str) -> None:
    arguments = ["init", "--quiet", "--bare", "--template=", f"--object-format={object_format}"]
    done = await _spawn(arguments, directory, b"", _NO_USER_SETTINGS)
    if done.returncode:
        raise SnapshotError(f"git could not create {directory}: {os.fsdecode(done.stderr).strip()}")
    (directory / "info").mkdir(exist_ok=True)


def split_paths(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def join_paths(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


async def _spawn(
    arguments: list[str], cwd: Path, stdin: bytes, variables: Mapping[str, str]
) -> subprocess.CompletedProcess[bytes]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    inherited["PATH"] = _search_path(cwd)
    try:
        return await anyio.run_process(
            ["git", *arguments],
            input=stdin or None,
            stdin=None if stdin else subprocess.DEVNULL,
            cwd=cwd,
            env={**inherited, "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", **variables},
            check=False,
            start_new_session=True,  # Ctrl-C is for omk, which may still want this snapshot
        )
    except FileNotFoundError as error:
        raise SnapshotError(f"Snapshots need git: {error.filename} was not found.") from error
    except ExceptionGroup as error:
        raise SnapshotError("git ended before it had read its input.") from error


def _search_path(workspace: Path) -> str:
    """Without the folders, such as `.venv/bin`, where a sandboxed command could plant a git."""
    folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
    outside = [folder for folder in folders if not Path(folder).is_relative_to(workspace)]
    return os.pathsep.join(outside) or os.defpath
