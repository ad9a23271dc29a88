"""The four schedulers. Each maps a batch's claims, in source order, to each call's predecessors."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

from omk_agent_core.claims import Claims
from omk_agent_core.scheduling.locks import (
    CLASHES,
    READ,
    READ_INSIDE,
    WRITE,
    Locks,
    clash,
    locks_of,
)

Predecessors: TypeAlias = list[tuple[int, ...]]
"""For each call, the calls that must end before it starts."""
SchedulerName: TypeAlias = Literal["eager", "dag-v2", "waves-v1", "sequential"]


def sequential(batch: Sequence[Claims]) -> Predecessors:
    """One call at a time."""
    return [(index - 1,) if index else () for index in range(len(batch))]


def waves_v1(batch: Sequence[Claims]) -> Predecessors:
    """Each call waits for the whole wave before its own."""
    return _barriers(assign_waves(batch))


def dag_v2(batch: Sequence[Claims]) -> Predecessors:
    """Each call waits for the whole level before its own."""
    return _barriers(levels_of(eager(batch)))


def eager(batch: Sequence[Claims]) -> Predecessors:
    """Each call waits only for earlier calls that it conflicts with, directly or through others."""
    holders: defaultdict[str, _Holders] = defaultdict(_Holders)
    predecessors = []
    for index, claims in enumerate(batch):
        before: set[int] = set()
        for resource, mode in locks_of(claims).items():
            before.update(holders[resource].join(index, mode))
        predecessors.append(tuple(sorted(before)))
    return predecessors


SCHEDULERS: dict[SchedulerName, Callable[[Sequence[Claims]], Predecessors]] = {
    "eager": eager,
    "dag-v2": dag_v2,
    "waves-v1": waves_v1,
    "sequential": sequential,
}


def assign_waves(batch: Sequence[Claims]) -> list[list[int]]:
    """Cut the batch into consecutive runs, at each conflict and each second read of one path."""
    waves: list[list[int]] = []
    held: Locks = {}
    for index, claims in enumerate(batch):
        locks = locks_of(claims)
        rereads = any(
            mode & held.get(resource, 0) & READ and resource.startswith("path:")
            for resource, mode in locks.items()
        )
        if not waves or rereads or clash(locks, held):
            waves.append([])
            held = {}
        waves[-1].append(index)
        for resource, mode in locks.items():
            held[resource] = held.get(resource, 0) | mode
    return waves


def levels_of(predecessors: Predecessors) -> list[list[int]]:
    """Group calls by the length of the longest chain of earlier calls that leads to them."""
    depths: list[int] = []
    levels: list[list[int]] = []
    for index, before in enumerate(predecessors):
        depths.append(max((depths[earlier] + 1 for earlier in before), default=0))
        if depths[index] == len(levels):
            levels.append([])
        levels[depths[index]].append(index)
    return levels


def _barriers(groups: list[list[int]]) -> Predecessors:
    predecessors: Predecessors = [()] * sum(map(len, groups))
    previous: tuple[int, ...] = ()
    for group in groups:
        for index in group:
            predecessors[index] = previous
        previous = tuple(group)
    return predecessors


class _Holders:
    """The calls that hold one resource, reduced to those that a newcomer must wait for.

    Calls that may share the resource form a phase, and each phase follows the one before. So a
    newcomer never looks further back than one phase, which keeps planning near linear.
    """

    __slots__ = ("mode", "phase", "previous_phase", "since_writer", "writer")

    def __init__(self) -> None:
        self.writer: Sequence[int] = ()
        self.since_writer: list[int] = []
        self.mode = WRITE
        self.phase: list[int] = []
        self.previous_phase: Sequence[int] = ()

    def join(self, index: int, mode: int) -> Sequence[int]:
        """Add a call, and return the calls that it must wait for here."""
        if mode == WRITE:
            before = self.since_writer or self.writer
            self.writer, self.since_writer = (index,), []
            self.mode, self.phase = WRITE, [index]
            return before
        self.since_writer.append(index)
        if mode == READ_INSIDE:
            return self.writer
        if self.mode in CLASHES[mode]:
            self.mode, self.previous_phase, self.phase = mode, self.phase, []
        self.phase.append(index)
        return self.previous_phase
