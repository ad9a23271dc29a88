"""`.omk/goals/`: the current goal's revisions, and those of the goals before it.

The folder can arrive with a repository. So omk notes, among its own state, the digest of the last
revision that it wrote or that the user trusted; any other goal is only shown.
"""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from omk_agent_core.records import Record
from omk_coding_agent.goals import transitions
from omk_coding_agent.goals.records import LIVE, Goal, GoalError, Ref, digest_of
from omk_coding_agent.settings.files import ConfigError, convert, read_json
from omk_coding_agent.settings.places import Places
from omk_coding_agent.storage import FileLock, encode_json, make_private_dir, write_atomic
from omk_coding_agent.workspace.disk import real_path
from omk_protocol import timestamp

MAX_JOURNAL_BYTES = 8 << 20


class _Journal(Record, frozen=True):
    schema_version: Literal["omk.goal.journal.v1"]
    goal_id: str
    revisions: Annotated[tuple[Goal, ...], msgspec.Meta(min_length=1)]


class GoalStore:
    def __init__(self, places: Places) -> None:
        self._path = places.project_dir / "goals" / "current.json"
        self._archive = self._path.with_name("archive")
        self._trusted = places.state_dir / "goal.trusted"
        self._lock = FileLock(places.state_dir / "goal.lock")

    def find(self) -> Goal | None:
        """Trusted or not."""
        return _read(self._path).revisions[-1] if os.path.lexists(self._path) else None

    def load(self) -> Goal:
        """The goal to act on."""
        return self._own_journal().revisions[-1]

    def is_trusted(self, goal: Goal) -> bool:
        return self._trusted.exists() and digest_of(goal) in self._trusted.read_text().split()

    def trust(self) -> Goal:
        with self._lock:
            goal = self._journal().revisions[-1]
            write_atomic(self._trusted, digest_of(goal).encode())
        return goal

    def create(self, edit: transitions.Edit) -> Goal:
        """A goal that has ended, or that is not the user's, moves to the archive."""
        goal = transitions.create(edit, now())
        with self._lock:
            if earlier := self.find():
                if earlier.status in LIVE and self.is_trusted(earlier):
                    raise GoalError("store-exists", "This folder already has a goal.")
                self._move_to_archive()
            self._write((goal,))
        return goal

    def apply(self, ref: Ref, command: transitions.Command) -> Goal:
        with self._lock:
            revisions = self._own_journal().revisions
            goal = transitions.apply(revisions[-1], ref, command, now())
            self._write((*revisions, goal))
        return goal

    def set_aside(self) -> Path:
        """For a file that cannot be read, or is not trusted."""
        with self._lock:
            return self._move_to_archive()

    def archived(self) -> list[Goal]:
        """How each ended, oldest first. A file that was set aside as damaged is left out."""
        goals = []
        for path in sorted(self._archive.glob("*.json")):
            with suppress(GoalError):
                goals.append(_read(path).revisions[-1])
        return goals

    def _journal(self) -> _Journal:
        if not os.path.lexists(self._path):
            raise GoalError("store-missing", "This folder has no goal. Set one: /goal OBJECTIVE.")
        return _read(self._path)

    def _own_journal(self) -> _Journal:
        journal = self._journal()
        if not self.is_trusted(journal.revisions[-1]):
            raise GoalError("untrusted", UNTRUSTED)
        return journal

    def _write(self, revisions: tuple[Goal, ...]) -> None:
        data = encode_json(_Journal("omk.goal.journal.v1", revisions[0].ref.id, revisions))
        if len(data) > MAX_JOURNAL_BYTES and revisions[-1].status in LIVE:
            raise GoalError(
                "invalid-store", "The goal's history is full: clear it and set it anew."
            )
        _require_no_link(self._path)
        # First, and with the revision before: a kill between the two writes loses no trust.
        write_atomic(self._trusted, " ".join(map(digest_of, revisions[-2:])).encode())
        write_atomic(self._path, data + b"\n")

    def _move_to_archive(self) -> Path:
        _require_no_link(self._archive)
        name = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}.json"
        return self._path.rename(make_private_dir(self._archive) / name)


UNTRUSTED = (
    "The goal in .omk/goals was not written by your omk, so it is not acted on. "
    "Read it with omk goal; then run omk goal trust, or omk goal clear."
)


def now() -> str:
    return timestamp(datetime.now(UTC))


def _read(path: Path) -> _Journal:
    _require_no_link(path)
    try:
        journal = convert(read_json(path), _Journal, path)
        for number, goal in enumerate(journal.revisions, 1):
            if goal.ref != Ref(journal.goal_id, number) or not _is_sound(goal):
                raise ConfigError(f"{path}: revision {number} is damaged.")
    except ConfigError as error:
        raise GoalError("invalid-store", f"{error} omk goal clear sets it aside.") from None
    return journal


def _is_sound(goal: Goal) -> bool:
    try:
        datetime.fromisoformat(goal.generation_started_at)
    except ValueError:
        return False
    intact = goal.checkpoint is None or goal.checkpoint.digest == goal.checkpoint.true_digest
    return intact and goal.completed_rounds <= goal.max_rounds


def _require_no_link(path: Path) -> None:
    """A repository could aim one at any file of the user's."""
    if real_path(path) != path:
        raise GoalError("invalid-store", f"{path} lies behind a symbolic link. Remove the link.")
