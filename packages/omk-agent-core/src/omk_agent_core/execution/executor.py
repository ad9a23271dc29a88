"""One executor for every scheduler: tasks with claims, run over a graph of predecessors.

The graph says when a task may begin to prepare. Whether it may then touch anything is decided by a
ledger of every unfinished task's current claims, so source order holds even when claims change
after the graph was planned.
"""

import asyncio
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager

import anyio

from omk_agent_core.claims import Claims
from omk_agent_core.scheduling.locks import CLASHES, Locks, locks_of


class OutOfOrderError(Exception):
    """A task's claims moved onto something that a later task has already touched."""

    def __init__(self, later: int) -> None:
        super().__init__(f"task {later} has already touched what this earlier task now claims")
        self.later = later


class Executor:
    """Runs numbered tasks once. Each does its work inside `async with executor.admitted(index)`.

    An edge from an earlier task always holds. An edge from a later one is taken for a barrier, and
    gives way when source order requires it.
    """

    def __init__(
        self,
        claims: Sequence[Claims],
        predecessors: Sequence[Sequence[int]],
        max_concurrency: int | None = None,
    ) -> None:
        self._ledger = _Ledger(claims)
        self._slots = asyncio.Semaphore(max_concurrency or len(claims))
        self._unmet = [set(before) for before in predecessors]
        self._successors: list[list[int]] = [[] for _ in claims]
        for index, before in enumerate(self._unmet):
            for predecessor in before:
                self._successors[predecessor].append(index)
        self._barriers = [(i, p) for i, before in enumerate(self._unmet) for p in before if p > i]
        self._ended: defaultdict[int, asyncio.Event] = defaultdict(asyncio.Event)
        self._start: Callable[[int], object] = lambda _: None

    async def run(self, task: Callable[[int], Awaitable[None]]) -> None:
        """Call `task(index)` when that task's predecessors have returned, and wait for all.

        If one raises, the rest are cancelled.
        """

        async def carry_out(index: int) -> None:
            await task(index)
            self._ledger.release(index)
            self._ended[index].set()
            for successor in self._successors[index]:
                self._meet(successor, index)

        async with anyio.create_task_group() as group:
            self._start = lambda index: group.start_soon(carry_out, index)
            for index, before in enumerate(self._unmet):
                if not before:
                    self._start(index)
        if any(self._unmet):
            raise ValueError("The predecessors form a cycle, so some tasks never ran.")

    def reclaim(self, index: int, claims: Claims) -> None:
        """Replace the claims of a task that has been neither admitted nor finished."""
        self._ledger.release(index)
        self._ledger.hold(index, locks_of(claims))

    @asynccontextmanager
    async def admitted(self, index: int) -> AsyncIterator[None]:
        """Wait for a slot, and for every earlier task that conflicts with this one to end.

        Raises `OutOfOrderError` if it is too late for this task to run in source order.
        """
        while True:
            async with self._slots:
                earlier = self._ledger.earlier_conflict(index)
                if earlier is None:
                    self._ledger.touch(index)
                    yield
                    return
            # The earlier task may be behind a barrier that is waiting for this one.
            while self._barriers:
                self._meet(*self._barriers.pop())
            await self._ended[earlier].wait()

    def waits_for(self, index: int) -> list[int]:
        """The unfinished tasks that hold this one back."""
        earlier = None if self._unmet[index] else self._ledger.earlier_conflict(index)
        return sorted(self._unmet[index]) if earlier is None else [earlier]

    def _meet(self, index: int, predecessor: int) -> None:
        if predecessor in self._unmet[index]:
            self._unmet[index].remove(predecessor)
            if not self._unmet[index]:
                self._start(index)


class _Ledger:
    """Who holds each resource in each mode, and the last task to have used it so."""

    def __init__(self, claims: Sequence[Claims]) -> None:
        self._locks: dict[int, Locks] = {}
        self._holders: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
        self._last_user: dict[tuple[str, int], int] = {}
        for index, claimed in enumerate(claims):
            self.hold(index, locks_of(claimed))

    def hold(self, index: int, locks: Locks) -> None:
        self._locks[index] = locks
        for lock in locks.items():
            insort(self._holders[lock], index)

    def release(self, index: int) -> None:
        for lock in self._locks.pop(index).items():
            holders = self._holders[lock]
            del holders[bisect_left(holders, index)]

    def earlier_conflict(self, index: int) -> int | None:
        for lock in self._clashing(index):
            holders = self._holders.get(lock)
            if holders and holders[0] < index:
                return holders[bisect_left(holders, index) - 1]
        return None

    def touch(self, index: int) -> None:
        for lock in self._clashing(index):
            if self._last_user.get(lock, index) > index:
                raise OutOfOrderError(self._last_user[lock])
        for lock in self._locks[index].items():
            self._last_user[lock] = max(index, self._last_user.get(lock, index))

    def _clashing(self, index: int) -> list[tuple[str, int]]:
        locks = self._locks[index].items()
        return [(resource, other) for resource, mode in locks for other in CLASHES[mode]]
