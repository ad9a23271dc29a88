"""Stopping a run, and the tasks that cannot live in a task group.

A tool that ignores its timeout outlives the run that started it, so it cannot be a child of that
run. Such tasks are plain asyncio tasks, which the agent tracks and waits for when it closes.
"""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from functools import cache
from typing import TypeVar

import anyio

T = TypeVar("T")

_tasks: set[asyncio.Task[object]] = set()
"""The event loop holds its tasks only weakly."""


def spawn(coroutine: Coroutine[object, None, T]) -> asyncio.Task[T]:
    task = asyncio.create_task(coroutine)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


def call_in_task(loop: asyncio.AbstractEventLoop, act: Callable[[], object]) -> None:
    """Call it now if this is a task of `loop`, and otherwise soon, unless the loop has closed.

    anyio works in no other thread and, where sniffio is installed, in no plain callback either.
    """
    try:
        task = asyncio.current_task()
    except RuntimeError:
        task = None
    if task and task.get_loop() is loop:
        act()
        return

    async def call() -> None:
        act()

    with suppress(RuntimeError):
        loop.call_soon_threadsafe(lambda: spawn(call()))


class Abort:
    """Set once, when a run must stop: at the user's wish, or because of `error`."""

    def __init__(self) -> None:
        self.is_set = False
        self.error: Exception | None = None
        self._callbacks: list[Callable[[], None]] = []
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()

    def set(self, error: Exception | None = None) -> None:
        """May be called from any thread."""
        if threading.get_ident() != self._thread:
            self._loop.call_soon_threadsafe(self.set, error)
            return
        self.is_set = True
        self.error = self.error or error
        for callback in self._callbacks:
            callback()

    @contextmanager
    def calling(self, callback: Callable[[], None]) -> Iterator[None]:
        """Call back at once if the abort comes, or has come, while the block runs."""
        if self.is_set:
            callback()
        self._callbacks.append(callback)
        try:
            yield
        finally:
            self._callbacks.remove(callback)

    @contextmanager
    def scope(self) -> Iterator[anyio.CancelScope]:
        """An abort cancels the block, and execution goes on after it."""
        with anyio.CancelScope() as scope, self.calling(scope.cancel):
            yield scope


def run_blocking(coroutine: Coroutine[object, None, T], interrupt: Callable[[], None]) -> T:
    """Run the coroutine from synchronous code. Ctrl-C calls `interrupt` and lets it wind down.

    It runs on a loop in another thread: that loop outlasts the call, as unsettled work needs it
    to, and it works where the caller's thread already has one, as in a notebook.
    """
    loop, thread = _background_loop(os.getpid())
    if thread is threading.current_thread():
        coroutine.close()
        raise RuntimeError("A blocking call would stop the event loop here: await prompt().")
    future = asyncio.run_coroutine_threadsafe(coroutine, loop)
    try:
        return future.result()
    except KeyboardInterrupt:
        loop.call_soon_threadsafe(interrupt)
        wait([future])
        raise


@cache
def _background_loop(_pid: int) -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
    """One for each process, since a thread does not survive a fork."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="omk-agent", daemon=True)
    thread.start()
    return loop, thread
