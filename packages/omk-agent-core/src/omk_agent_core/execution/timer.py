"""A tool call's time limit, which stands still while a person is being asked."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_timers: ContextVar[tuple["Timer", ...]] = ContextVar("timers", default=())
"""Of the running call, and of the calls around it when a tool runs an agent of its own."""


@contextmanager
def untimed() -> Iterator[None]:
    """Time in this block does not count towards the running call's timeout. An abort still applies.

    It works in a tool's thread too, and does nothing outside a tool call.
    """
    timers = _timers.get()
    for timer in timers:
        timer.loop.call_soon_threadsafe(timer.pause)
    try:
        yield
    finally:
        for timer in timers:
            timer.loop.call_soon_threadsafe(timer.resume)


class Timer:
    """Starts at once, and belongs to the task that makes it."""

    def __init__(self, seconds: float, on_expiry: Callable[[], None]) -> None:
        self.loop = asyncio.get_running_loop()
        self._on_expiry = on_expiry
        self._left = seconds
        self._pauses = 0
        self._alarm = self.loop.call_later(seconds, on_expiry)
        _timers.set((*_timers.get(), self))

    @property
    def paused(self) -> bool:
        return self._pauses > 0

    def pause(self) -> None:
        self._pauses += 1
        if self._pauses == 1:
            self._left = self._alarm.when() - self.loop.time()
            self._alarm.cancel()

    def resume(self) -> None:
        self._pauses -= 1
        if self._pauses == 0:
            self._alarm = self.loop.call_later(self._left, self._on_expiry)
