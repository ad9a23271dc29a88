"""Feedback records, and the snapshot of biases that they compile to. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from hashlib import sha256
from typing import Annotated, Literal, TypeAlias

import msgspec

from omk_agent_core.models import ThinkingLevel
from omk_agent_core.records import Record
from omk_coding_agent.routing.classifier import Verdict
from omk_coding_agent.runner.task_kinds import Lane, TaskClass

BIAS_STRONG_THRESHOLD = 5
_MIN_VOTE_SHARE = 0.1
"""Of a cell's records. Without it, any cell in long use would collect five votes and rise."""

Signal: TypeAlias = Literal["s1-override", "s2-accept", "s3-hook-outcome", "s4-regression"]
Outcome: TypeAlias = Literal["up", "down", "same", "accepted", "pass", "fail", "debug-follow-up"]
_Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0)]


class Cell(Record, frozen=True, forbid_unknown_fields=True):
    """A kind of prompt. Nothing finer than this is ever stored."""

    predicted_class: TaskClass
    lane_type: Lane | Literal["none"]
    len_bucket: Annotated[int, msgspec.Meta(ge=0, le=13)]
    had_fence: bool
    had_diff: bool

    @property
    def key(self) -> tuple[TaskClass, Lane | Literal["none"], int, bool, bool]:
        return self.predicted_class, self.lane_type, self.len_bucket, self.had_fence, self.had_diff


class Feedback(Cell, frozen=True):
    router_version: Literal["v4"]
    resolved_level: ThinkingLevel
    accepted_level: ThinkingLevel
    signal: Signal
    outcome: Outcome


class BiasCell(Cell, frozen=True):
    bias_steps: Annotated[int, msgspec.Meta(ge=-2, le=2)]
    n_strong: _Count
    n_total: _Count


class Snapshot(Record, frozen=True, forbid_unknown_fields=True):
    schema_version: Literal["router-bias-snapshot/v1"]
    source_record_digest: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")]
    considered_count: _Count
    dropped_count: _Count
    bias_cells: list[BiasCell]

    def __post_init__(self) -> None:
        if len({cell.key for cell in self.bias_cells}) < len(self.bias_cells):
            raise ValueError("A cell is listed twice")

    def bias(self, cell: Cell) -> int:
        return next((each.bias_steps for each in self.bias_cells if each.key == cell.key), 0)


def cell_of(prompt: str, verdict: Verdict, lane: Lane | None) -> Cell:
    bucket = min(13, (len(prompt) + 1).bit_length() - 1)
    return Cell(verdict.task_class, lane or "none", bucket, verdict.had_fence, verdict.had_diff)


def compile_snapshot(lines: Iterable[bytes]) -> Snapshot:
    """The same for the ledger's lines in any order. One that is not a record is dropped."""
    records: list[Feedback] = []
    dropped = 0
    for line in filter(bytes.strip, lines):
        try:
            records.append(msgspec.json.decode(line, type=Feedback))
        except (msgspec.DecodeError, UnicodeDecodeError):
            dropped += 1
    outcomes: defaultdict[Cell, Counter[Outcome]] = defaultdict(Counter)
    for record in records:
        outcomes[Cell(*record.key)][record.outcome] += 1
    cells = [_tally(cell, outcomes[cell]) for cell in sorted(outcomes, key=lambda cell: cell.key)]
    digest = sha256(b"\n".join(sorted(map(msgspec.json.encode, records)))).hexdigest()
    return Snapshot("router-bias-snapshot/v1", digest, len(records), dropped, cells)


def _tally(cell: Cell, outcomes: Counter[Outcome]) -> BiasCell:
    up, down = outcomes["up"] + outcomes["fail"] + outcomes["debug-follow-up"], outcomes["down"]
    votes, steps = up + down, 0
    if up != down and votes >= max(BIAS_STRONG_THRESHOLD, _MIN_VOTE_SHARE * outcomes.total()):
        steps = (2 if abs(up - down) / votes >= 0.75 else 1) * (1 if up > down else -1)
    return BiasCell(*cell.key, steps, votes, outcomes.total())
