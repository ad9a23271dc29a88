"""Installing guidance in a workspace. All is planned first, and a conflict stops every write."""

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Literal, TypeAlias

from okf_harness_core.clock import backup_folder
from okf_harness_core.config import ConfigError, load_config
from okf_harness_core.errors import OkfError
from okf_harness_core.files import inside, move_into_place, write_atomic
from okf_harness_core.guidance import render
from okf_harness_core.guidance.clients import CLIENTS, SKILL_NAME, Client, adapter_clients
from okf_harness_core.records import Record

# The line by which a workspace of OKF Harness 0.8 marks a root file that has no guidance yet.
_PLACEHOLDER = b"Placeholder. Install agent guidance with okfh init or okfh agent."
_RETIRED_SKILLS = ("init", "ingest", "query", "maintain")

BlockAction: TypeAlias = Literal["created", "replaced", "inserted", "unchanged"]


class Conflict(Record, frozen=True):
    path: str
    reason: str


class ManagedBlock(Record, frozen=True):
    path: str
    action: BlockAction


class Refresh(Record, frozen=True):
    """How to get a session in which the new guidance is loaded."""

    agent_client: str
    workspace_path: Path
    message: str
    commands: list[str] | None = None


class Installation(Record, frozen=True):
    adapter: str
    dry_run: bool
    written_files: list[str]
    planned_files: list[str]
    replaced_files: list[str]
    removed_files: list[str]
    backup_directories: list[str]
    skipped_files: list[str]
    conflicts: list[Conflict]
    managed_blocks: list[ManagedBlock]
    refresh: Refresh | None = None


def install_guidance(root: Path, adapter: str, force: bool, dry_run: bool) -> Installation:
    if adapter != "all" and adapter not in CLIENTS:
        raise OkfError(
            "INVALID_AGENT_ADAPTER",
            f"There is no client called {adapter}.",
            hint=f"Choose one of {', '.join(CLIENTS)}, or all.",
        )
    plan = _Plan(root, force, Installation(adapter, dry_run, [], [], [], [], [], [], [], []))
    for client in adapter_clients(adapter):
        plan.add_root_file(client)
        plan.add_skill(client)
    if not dry_run and not plan.report.conflicts:
        plan.carry_out()
    return plan.report


def refresh_for(root: Path, adapter: str) -> Refresh | None:
    if not (client := CLIENTS.get(adapter)):
        return None
    message = f"Start a new {client.label} session in {root} to load the {SKILL_NAME} skill."
    folder = f'"{root}"' if sys.platform == "win32" else shlex.quote(str(root))
    commands = [f"cd {folder}", client.name] if shutil.which(client.name) else None
    return Refresh(client.name, root, message, commands)


class _Plan:
    def __init__(self, root: Path, force: bool, report: Installation) -> None:
        self.root = root
        self.force = force
        self.report = report
        self.writes: dict[str, bytes] = {}
        self.backups: dict[str, str] = {}
        self.backup_root = backup_folder("agent-skills")

    def add_root_file(self, client: Client) -> None:
        path = client.root_file
        if self._obstructed(path):
            return
        before = self._read(path)
        try:
            after, action = _with_block(before, self._block())
        except ValueError as problem:
            self.report.conflicts.append(Conflict(path, str(problem)))
            return
        self.report.managed_blocks.append(ManagedBlock(path, action))
        self._write(path, None if action == "unchanged" else after)

    def add_skill(self, client: Client) -> None:
        folder = client.workspace_skill
        folder_is_ours = render.is_managed(self._read(f"{folder}/{render.SKILL_FILE}") or b"")
        for name, text in render.workspace_skill().items():
            path = f"{folder}/{name}"
            if self._obstructed(path):
                continue
            before = self._read(path)
            if before is not None and render.same_text(before, text):
                self._write(path, None)
            elif before is None or folder_is_ours or render.is_managed(before):
                self._write(path, text.encode())
            elif self.force:
                self._back_up(path, folder)
                self._write(path, text.encode())
            else:
                reason = "okfh did not write this file. --force replaces it and keeps a backup."
                self.report.conflicts.append(Conflict(path, reason))
        for suffix in _RETIRED_SKILLS:
            retired = f"{folder}-{suffix}"
            if (self.root / retired).is_dir():
                self._back_up(retired, retired)

    def carry_out(self) -> None:
        for path, backup in self.backups.items():
            folder, _, name = path.rpartition("/")
            place = inside(self.root, folder) / name
            if path not in self.writes:
                self.report.removed_files.append(path)
            # Two clients' skill folders may be one folder, already cleared.
            if os.path.lexists(place):
                move_into_place(place, inside(self.root, backup))
        for path, content in self.writes.items():
            place = inside(self.root, path)
            existed = place.exists() or path in self.backups
            write_atomic(place, content)
            (self.report.replaced_files if existed else self.report.written_files).append(path)

    def _block(self) -> bytes:
        try:
            config = load_config(self.root)
        except ConfigError:
            # Guidance is most needed when something is broken.
            return render.root_block("wiki", "raw/sources").encode()
        return render.root_block(config.wiki_root, config.raw_sources).encode()

    def _read(self, path: str) -> bytes | None:
        place = inside(self.root, path)
        return place.read_bytes() if place.is_file() else None

    def _obstructed(self, path: str) -> bool:
        place = inside(self.root, path)
        nearest = next(p for p in (place, *place.parents) if p.exists())
        if nearest.is_file() if nearest == place else nearest.is_dir():
            return False
        needed = "file" if nearest == place else "folder"
        self.report.conflicts.append(Conflict(path, f"{nearest.name} would have to be a {needed}."))
        return True

    def _write(self, path: str, content: bytes | None) -> None:
        if content is None:
            self.report.skipped_files.append(path)
        else:
            self.writes[path] = content
            self.report.planned_files.append(path)

    def _back_up(self, path: str, folder: str) -> None:
        self.backups[path] = f"{self.backup_root}/{path}"
        if (directory := f"{self.backup_root}/{folder}") not in self.report.backup_directories:
            self.report.backup_directories.append(directory)


def _with_block(before: bytes | None, block: bytes) -> tuple[bytes, BlockAction]:
    """A root file with the block in it, and every byte of the user's as it was."""
    if before is None:
        return block + b"\n", "created"
    if b"\0" in before:
        raise ValueError("The file is not UTF-8 text. Save it as UTF-8.")
    newline = b"\r\n" if b"\r\n" in before else b"\n"
    block = block.replace(b"\n", newline)
    start, end = render.BLOCK_START.encode(), render.BLOCK_END.encode()
    if start in before or end in before:
        head, _, rest = before.partition(start)
        _, closed, tail = rest.partition(end)
        if not closed or before.count(start) != 1 or before.count(end) != 1:
            raise ValueError("The OKF Harness markers are not one start and then one end.")
        after = head + block + tail
        return after, "unchanged" if after == before else "replaced"
    if _PLACEHOLDER in before:
        return before.replace(_PLACEHOLDER, block, 1), "replaced"
    gap = newline * (0 if not before else 1 if before.endswith(b"\n") else 2)
    # A lone import is the scaffold's. It stays, because it brings in the user's own rules.
    action: BlockAction = "replaced" if before.strip() == b"@AGENTS.md" else "inserted"
    return before + gap + block + newline, action
