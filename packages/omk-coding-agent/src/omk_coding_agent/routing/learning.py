"""The files of opt-in learning: a private ledger of feedback, and the snapshot made from it."""

import os
from hashlib import sha256
from pathlib import Path

import msgspec

from omk_agent_core.records import Record
from omk_coding_agent.routing.bias import Feedback, Snapshot, compile_snapshot
from omk_coding_agent.settings.places import Places
from omk_coding_agent.settings.schema import Settings
from omk_coding_agent.storage import (
    FileLock,
    StorageError,
    WriteError,
    encode_json,
    open_private,
    read_bytes,
    split_lines,
    write_atomic,
)


class _Section(Record, frozen=True):
    enabled: bool = False
    bias_snapshot_path: str | None = None
    feedback_ledger_path: str | None = None


class Learning:
    """Every failure is a `StorageError`."""

    def __init__(self, settings: Settings, places: Places) -> None:
        section = settings.section("reasoningRouterLearning", _Section)
        repository = sha256(os.fsencode(places.repository_folders()[-1])).hexdigest()[:24]

        def path(chosen: str | None, name: str) -> Path:
            default = f"router-feedback/repositories/{repository}/{name}"
            return places.agent_dir / Path(chosen or default).expanduser()

        self.enabled = section.enabled
        self.ledger_path = path(section.feedback_ledger_path, "ledger.jsonl")
        self.snapshot_path = path(section.bias_snapshot_path, "router-bias-snapshot.v4.json")

    def record(self, feedback: Feedback) -> None:
        path = self.ledger_path
        with FileLock(path.with_name(f"{path.name}.lock"), timeout=1):
            if path.is_symlink():
                raise StorageError(f"The router's ledger {path} must not be a symbolic link.")
            try:
                descriptor = open_private(path, os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW)
                with open(descriptor, "ab") as file:
                    os.fchmod(descriptor, 0o600)
                    torn = file.tell() and os.pread(descriptor, 1, file.tell() - 1) != b"\n"
                    file.write((b"\n" if torn else b"") + encode_json(feedback) + b"\n")
            except OSError as error:
                raise WriteError(path, error) from error

    def load(self) -> Snapshot | None:
        if not self.enabled or not self.snapshot_path.exists():
            return None
        try:
            return msgspec.json.decode(read_bytes(self.snapshot_path), type=Snapshot)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise StorageError(f"{self.snapshot_path} is not a bias snapshot: {error}.") from error

    def compile(self) -> Snapshot:
        if not self.ledger_path.exists():
            raise StorageError(
                f"There is no feedback in {self.ledger_path}. Sessions record it while thinking is "
                "auto and reasoningRouterLearning.enabled is true in the global settings."
            )
        lines, torn_tail = split_lines(read_bytes(self.ledger_path))
        snapshot = compile_snapshot([*lines, torn_tail])
        write_atomic(self.snapshot_path, encode_json(snapshot) + b"\n")
        return snapshot
