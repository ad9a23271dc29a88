"""The pool that bounds how many demanding commands run at once. First come, first served."""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

MAX_WAITERS = 32
MAX_WAIT_SECONDS = 60


class PermitError(Exception):
    """Its text is the code: `queue_overflow` or `timeout`."""


class _Request:
    def __init__(self, weight: int) -> None:
        self.weight = weight
        self.granted = anyio.Event()


class PermitPool:
    def __init__(self, capacity: int) -> None:
        self.used = 0
        self._capacity = capacity
        self._waiting: deque[_Request] = deque()

    def resize(self, capacity: int) -> None:
        """Shrinking takes back nothing that is held."""
        self._capacity = capacity
        self._grant()

    def would_wait(self, weight: int) -> bool:
        return bool(self._waiting) or not self._fits(weight)

    @asynccontextmanager
    async def hold(self, weight: int) -> AsyncIterator[None]:
        if len(self._waiting) >= MAX_WAITERS:
            raise PermitError("queue_overflow")
        request = _Request(weight)
        self._waiting.append(request)
        try:
            self._grant()
            with anyio.move_on_after(MAX_WAIT_SECONDS):
                await request.granted.wait()
            if not request.granted.is_set():
                raise PermitError("timeout")
            yield
        finally:
            if request.granted.is_set():
                self.used -= weight
            else:
                self._waiting.remove(request)
            self._grant()

    def _fits(self, weight: int) -> bool:
        """What outweighs the whole pool runs alone, or it could never run."""
        return self.used == 0 or self.used + weight <= self._capacity

    def _grant(self) -> None:
        while self._waiting and self._fits(self._waiting[0].weight):
            request = self._waiting.popleft()
            self.used += request.weight
            request.granted.set()
