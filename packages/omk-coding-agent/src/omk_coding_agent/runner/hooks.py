"""The hook registry: who hears each event, in which order, and what their failures do."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from traceback import walk_tb
from typing import Any, TypeAlias, TypeVar

from omk_agent_core.events import Event
from omk_agent_core.hooks import awaited
from omk_agent_core.messages import Message
from omk_agent_core.records import Record
from omk_coding_agent.runner.answers import checked
from omk_coding_agent.runner.events import ExtensionError
from omk_coding_agent.runner.hook_events import BeforeAgentStart, HookEvent, ToolCallEvent
from omk_coding_agent.sessions.messages import CustomMessage

H = TypeVar("H", bound=HookEvent)
Handler: TypeAlias = Callable[[Any], object]
Listener: TypeAlias = Callable[[Event], object]
EventName: TypeAlias = str | type[HookEvent] | type[Event]

_PLUMBING = ("omk_coding_agent.", "omk_agent_core.", "importlib", "contextlib")


class _Registration(Record, frozen=True):
    handler: Handler
    extension: str | None
    """Unset for a built-in feature, whose failure fails the prompt instead of being reported."""


class HookRegistry:
    def __init__(self) -> None:
        self._handlers: dict[type[HookEvent] | str, tuple[_Registration, ...]] = {}
        self._listeners: tuple[Listener, ...] = ()

    def on(self, name: EventName, handler: Handler, extension: str | None) -> None:
        key = _key(name)
        self._handlers[key] = (*self._handlers.get(key, ()), _Registration(handler, extension))

    def forget(self, extension: str | None) -> None:
        self._handlers = {
            key: kept
            for key, registrations in self._handlers.items()
            if (kept := tuple(each for each in registrations if each.extension != extension))
        }

    def handles(self, kind: type[HookEvent]) -> bool:
        return kind in self._handlers

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Hear every event of the JSON stream. Returns a function that unsubscribes."""
        self._listeners += (listener,)

        def unsubscribe() -> None:
            self._listeners = tuple(each for each in self._listeners if each is not listener)

        return unsubscribe

    async def emit(self, event: Event) -> None:
        for registration in self._handlers.get(event.type, ()):
            await self._call(registration, event)
        for listener in self._listeners:
            if (result := listener(event)) is not None:
                await awaited(result)

    async def run(self, event: H) -> H:
        """Pass the event through its handlers in load order, and return it as they left it."""
        for registration in self._handlers.get(type(event), ()):
            await self._call(registration, event)
            if isinstance(event, BeforeAgentStart) and event.message is not None:
                event.messages.append(as_message(event.message, registration.extension))
                event.message = None
            if event.decided:
                break
        return event

    async def report(self, extension: str, during: str, error: BaseException) -> None:
        await self.emit(ExtensionError(extension, during, describe_failure(error, extension)))

    async def _call(self, registration: _Registration, event: HookEvent | Event) -> None:
        try:
            if not isinstance(event, HookEvent):
                await awaited(registration.handler(event))
                return
            with checked(event) if registration.extension else nullcontext():
                if isinstance(changes := await awaited(registration.handler(event)), Mapping):
                    event.apply(changes)
        except (Exception, SystemExit) as error:
            if registration.extension is None:
                raise
            if isinstance(event, ToolCallEvent):
                event.block, event.reason = True, f"An extension failed on this call: {error}"
            if not isinstance(event, ExtensionError):
                await self.report(registration.extension, event.type, error)


def describe_failure(error: BaseException, extension: str) -> str:
    """The error and where it arose: in the extension's own folder if it passed through there."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{type(error).__name__}: {error.msg} ({error.filename}, line {error.lineno})"
    frames = [
        (frame.f_code.co_filename, line)
        for frame, line in walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith(_PLUMBING)
    ]
    own = [frame for frame in frames if os.path.dirname(frame[0]) == os.path.dirname(extension)]
    place = " ({}, line {})".format(*(own or frames)[-1]) if frames else ""
    return f"{type(error).__name__}: {error}{place}"


def as_message(message: Message | str, extension: str | None = None) -> Message:
    """Text from code is kept apart from what the user typed."""
    if not isinstance(message, Message | str):
        raise TypeError(f"A message is text or a Message, not {type(message).__name__}.")
    return CustomMessage(extension or "omk", message) if isinstance(message, str) else message


def _key(name: EventName) -> type[HookEvent] | str:
    if not isinstance(name, str):
        return name if issubclass(name, HookEvent) else str(name.__struct_config__.tag)
    known = {kind.__struct_config__.tag: kind for kind in _kinds(Event, HookEvent)}
    if name not in known:
        names = ", ".join(sorted(tag for tag in known if isinstance(tag, str)))
        raise ValueError(f"There is no event named {name!r}. The events are: {names}.")
    return _key(known[name])


def _kinds(*bases: Any) -> Iterator[Any]:
    for base in bases:
        yield base
        yield from _kinds(*base.__subclasses__())
