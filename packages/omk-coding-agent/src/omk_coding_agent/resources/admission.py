"""From a probe to a decision. Worse input never gives a better result."""

from typing import Literal, TypeAlias

from msgspec.structs import fields

from omk_agent_core.records import Record
from omk_coding_agent.resources.policy import Thresholds
from omk_coding_agent.resources.probe import Snapshot
from omk_coding_agent.runner.ports.permits import Caps

Pressure: TypeAlias = Literal["normal", "constrained", "critical"]

PRESSURES: tuple[Pressure, ...] = ("normal", "constrained", "critical")
ACTIONS = ("allow", "throttle", "defer-heavy")
CPU_BUSY = "resource.cpu.busy"
RECOVERING = "resource.recovering"
_BETTER_PROBES_PER_STEP = 2


class Decision(Record, frozen=True):
    pressure: Pressure
    action: str
    caps: Caps
    reasons: tuple[str, ...]


class Admissions:
    """Pressure rises at once, and falls one step for every two better probes in a row."""

    def __init__(self, thresholds: Thresholds) -> None:
        self._thresholds = thresholds
        self._level = 0
        self._better_probes = 0

    def decide(self, snapshot: Snapshot) -> Decision:
        levels = _signals(snapshot, self._thresholds)
        measured = max(levels.values(), default=0)
        self._better_probes = self._better_probes + 1 if measured < self._level else 0
        if self._better_probes == _BETTER_PROBES_PER_STEP:
            self._level, self._better_probes = self._level - 1, 0
        level = self._level = max(self._level, measured)
        reasons = (*levels, *[RECOVERING] * (level > measured))
        return Decision(PRESSURES[level], ACTIONS[level], caps_at(level, self._thresholds), reasons)


def caps_at(level: int, thresholds: Thresholds) -> Caps:
    """No cap is above that of a lower pressure, whatever the settings say."""
    return Caps(
        *(
            min(
                getattr(thresholds, f"{pressure}_{cap.name}") for pressure in PRESSURES[: level + 1]
            )
            for cap in fields(Caps)
        )
    )


def _signals(snapshot: Snapshot, limits: Thresholds) -> dict[str, int]:
    """Each reason that applies, with the index of the pressure that it stands for."""
    levels = {}
    for name, left, constrained, critical in (
        ("memory", snapshot.memory, limits.constrained_memory, limits.critical_memory),
        ("disk", snapshot.disk, limits.constrained_disk, limits.critical_disk),
    ):
        if left is not None and left < critical:
            levels[f"resource.{name}.critical"] = 2
        elif left is not None and left < constrained:
            levels[f"resource.{name}.low"] = 1
    if (snapshot.heap_ratio or 0) >= limits.critical_heap_ratio:
        levels["resource.heap.critical"] = 2
    elif (snapshot.heap_ratio or 0) >= limits.constrained_heap_ratio:
        levels["resource.heap.high"] = 1
    if (snapshot.cpu_percent or 0) >= limits.busy_cpu_percent:
        levels[CPU_BUSY] = 1
    if None in (snapshot.memory, snapshot.disk, snapshot.heap_ratio):
        levels["resource.probe.partial"] = 1
    if snapshot.timed_out:
        levels["resource.probe.timeout"] = 1
    return levels
