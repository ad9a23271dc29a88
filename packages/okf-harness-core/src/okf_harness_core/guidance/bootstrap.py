"""The host skill: guidance in a client's own folder, for work that starts outside a workspace."""

import os
import shutil
from pathlib import Path
from typing import Literal, TypeAlias

from okf_harness_core.errors import OkfError
from okf_harness_core.files import remove_empty_folders, write_atomic
from okf_harness_core.guidance import render
from okf_harness_core.guidance.clients import CLIENTS, SKILL_NAME
from okf_harness_core.guidance.install import Conflict
from okf_harness_core.records import Record
from okf_harness_core.version import VERSION, compare_versions

State: TypeAlias = Literal[
    "missing", "installed", "version-drifted", "unmanaged-conflict", "unwritable-target"
]
_DRIFT: dict[int | None, Literal["older", "newer"]] = {-1: "older", 1: "newer"}
_RETIRED_FILES = (
    render.SKILL_FILE,
    "references/setup.md",
    "references/discovery.md",
    "references/repair.md",
)


class Executable(Record, frozen=True):
    command: str
    detected: bool
    path: str | None = None


class StateDirectory(Record, frozen=True):
    path: Path
    detected: bool


class Detection(Record, frozen=True):
    agent: str
    label: str
    detected: bool
    executable: Executable
    user_state_directory: StateDirectory


class HostStatus(Record, frozen=True):
    agent: str
    skill_name: str
    target_directory: Path
    skill_directory: Path
    skill_path: Path
    state: State
    expected_version: str
    managed: bool
    detection: Detection
    next: list[str]
    actual_version: str | None = None
    entrypoint: str | None = None
    version_drift: Literal["older", "newer", "unknown"] | None = None
    reason: str | None = None
    conflict_path: Path | None = None
    blocked_path: Path | None = None


class HostChange(Record, frozen=True):
    agent: str
    dry_run: bool
    status: HostStatus
    planned_writes: list[Path]
    planned_removals: list[Path]
    written_files: list[Path]
    replaced_files: list[Path]
    removed_files: list[Path]
    skipped_files: list[Path]
    conflicts: list[Conflict]


class HostSkill:
    """One client's host skill. What okfh did not write there is never changed."""

    def __init__(self, agent: str) -> None:
        if agent not in CLIENTS:
            raise OkfError(
                "INVALID_BOOTSTRAP_AGENT",
                f"There is no client called {agent}.",
                hint=f"Choose one of {', '.join(CLIENTS)}, or all.",
            )
        self._client = CLIENTS[agent]
        self._skills = self._client.host_folder() / "skills"
        self._folder = self._skills / SKILL_NAME
        self._entry = self._folder / render.SKILL_FILE
        self._files = {self._folder / n: t for n, t in render.host_skill(self._client).items()}

    def detect(self) -> Detection:
        client = self._client
        path, home = shutil.which(client.name), client.home()
        executable = Executable(client.name, path is not None, path)
        directory = StateDirectory(home, os.path.isdir(home))
        detected = executable.detected or directory.detected
        return Detection(client.name, client.label, detected, executable, directory)

    def status(self) -> HostStatus:
        metadata = render.skill_metadata(_read(self._entry) or b"")
        state, reason, path = self._judge(metadata)
        version = metadata.get("version")
        if state == "installed":
            hint = f"Ask {self._client.label} to use the {SKILL_NAME} skill, in a new session."
        elif path:
            hint = f"Clear the way at {path}, then run this command again."
        else:
            hint = f"Run okfh bootstrap install --agents {self._client.name}"
        drift = _DRIFT.get(compare_versions(version or ""))
        return HostStatus(
            agent=self._client.name,
            skill_name=SKILL_NAME,
            target_directory=self._skills.parent,
            skill_directory=self._folder,
            skill_path=self._entry,
            state=state,
            expected_version=VERSION,
            managed=metadata.get("managed") == "true",
            detection=self.detect(),
            next=[hint],
            actual_version=version,
            entrypoint=metadata.get("entrypoint"),
            version_drift=(drift or "unknown") if state == "version-drifted" else None,
            reason=reason,
            conflict_path=path if state == "unmanaged-conflict" else None,
            blocked_path=path if state == "unwritable-target" else None,
        )

    def install(self, *, dry_run: bool = False) -> HostChange:
        """Install the skill, or bring it up to date."""
        return self._change(self._outdated(), [], dry_run)

    def uninstall(self, *, dry_run: bool = False) -> HostChange:
        """Remove the generated files, and the folders that this leaves empty."""
        # The entry goes last: it is what marks the other files as ours.
        return self._change([], [p for p in reversed(self._files) if os.path.isfile(p)], dry_run)

    def _change(self, writes: list[Path], removals: list[Path], dry_run: bool) -> HostChange:
        agent, status = self._client.name, self.status()
        if obstacle := status.conflict_path or status.blocked_path:
            conflict = Conflict(str(obstacle), status.reason or "")
            return HostChange(agent, dry_run, status, [], [], [], [], [], [], [conflict])
        skipped = [] if removals else [p for p in self._files if p not in writes and p.exists()]
        removals = [*removals, *self._retired()]
        if dry_run:
            return HostChange(agent, True, status, writes, removals, [], [], [], skipped, [])
        replaced = [path for path in writes if path.exists()]
        written = [path for path in writes if path not in replaced]
        for path in writes:
            write_atomic(path, self._files[path].encode())
        for path in removals:
            path.unlink()
            remove_empty_folders(path.parent, self._skills)
        status = self.status()
        return HostChange(
            agent, False, status, writes, removals, written, replaced, removals, skipped, []
        )

    def _judge(self, metadata: dict[str, str]) -> tuple[State, str | None, Path | None]:
        if obstacle := self._obstacle():
            reason = f"{obstacle} is a symbolic link or the wrong kind of file."
            return "unmanaged-conflict", reason, obstacle
        present = [path for path in self._files if os.path.exists(path)]
        ours = (
            metadata.get("managed") == "true"
            and metadata.get("entrypoint", "host") == "host"
            and metadata.get("agent", self._client.name) == self._client.name
        )
        if present and not ours:
            reason = f"{present[0]} is not a host skill that okfh wrote for {self._client.label}."
            return "unmanaged-conflict", reason, present[0]
        outdated = self._outdated()
        for path in outdated:
            folder = next(filter(os.path.exists, path.parents))
            if not os.access(folder, os.W_OK | os.X_OK):
                return "unwritable-target", f"{folder} cannot be written to.", folder
        if not outdated:
            return "installed", None, None
        return "version-drifted" if present else "missing", None, None

    def _obstacle(self) -> Path | None:
        for file in self._files:
            for path in (*reversed(file.parents), file):
                if not os.path.lexists(path):
                    break
                right_kind = path.is_file() if path == file else path.is_dir()
                # The client's own folder may well be a link, as dotfile managers make it.
                if not right_kind or (path.is_symlink() and path.is_relative_to(self._skills)):
                    return path
        return None

    def _outdated(self) -> list[Path]:
        return [p for p, text in self._files.items() if not render.same_text(_read(p) or b"", text)]

    def _retired(self) -> list[Path]:
        folder = self._skills / f"{SKILL_NAME}-bootstrap"
        if not render.is_managed(_read(folder / render.SKILL_FILE) or b""):
            return []
        paths = (folder / name for name in reversed(_RETIRED_FILES))
        real = self._skills.resolve() / folder.name
        return [path for path in paths if path.is_file() and path.resolve().is_relative_to(real)]


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if os.path.isfile(path) else None
