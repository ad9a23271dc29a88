"""Delivering events."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeAlias

from omk_agent_core.concurrency import Abort
from omk_agent_core.events import AgentEvent
from omk_agent_core.hooks import awaited

Listener: TypeAlias = Callable[[AgentEvent], Awaitable[object] | object]


class ListenerError(Exception):
    """A listener raised, and the run was halted. `__cause__` is what it raised."""

    def __init__(self, event: AgentEvent, cause: Exception) -> None:
        super().__init__(f"A listener failed on {event.type}: {type(cause).__name__}: {cause}")
        self.event = event
        self.__cause__ = cause


class Listeners:
    def __init__(self) -> None:
        self._listeners: dict[object, Listener] = {}
        self._delivering = asyncio.Lock()
        self._failure: ListenerError | None = None
        self._abort: Abort | None = None

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        key = object()
        self._listeners[key] = listener

        def unsubscribe() -> None:
            self._listeners.pop(key, None)

        return unsubscribe

    def begin_run(self, abort: Abort) -> None:
        self._abort = abort
        if not self._delivering.locked():
            self._delivering = asyncio.Lock()  # a lock belongs to one event loop; an agent does not

    async def emit(self, event: AgentEvent) -> None:
        """Await each listener in turn, one event at a time.

        A failure aborts the run instead of being raised here, so that the run still closes its
        calls and every listener still hears the end of it.
        """
        async with self._delivering:
            for listener in tuple(self._listeners.values()):
                try:
                    if (pending := listener(event)) is not None:
                        await awaited(pending)
                except Exception as error:
                    self._failure = self._failure or ListenerError(event, error)
                    if self._abort:
                        self._abort.set(self._failure)

    async def offer(self, event: AgentEvent, wanted: Callable[[], bool]) -> None:
        """Deliver an event that may be lost: out of turn, ignoring errors, while it is `wanted`."""
        for listener in tuple(self._listeners.values()):
            if wanted():
                with suppress(Exception):
                    await awaited(listener(event))

    def raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure:
            raise failure
