"""Checks what a user's handler left in an event, so that a slip is reported as that handler's and
does not fail the run, or spoil the session, somewhere else."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from msgspec.structs import asdict

from omk_coding_agent.runner.hook_events import HookEvent, MessageFinal

_types_of = cache(get_type_hints)


@contextmanager
def checked(event: HookEvent) -> Iterator[None]:
    """If the block fails, or sets a field to the wrong type, the event is put back as it was."""
    before = asdict(event)
    for name, value in before.items():
        if isinstance(value, list):  # so that a change in place is checked, and can be undone
            setattr(event, name, list(value))
    try:
        yield
        for name, old in before.items():
            value, annotation = getattr(event, name), _types_of(type(event))[name]
            if value is not old and not _fits(value, annotation):
                raise TypeError(f"{name} must be {annotation}, not {value!r:.100}.")
        if isinstance(event, MessageFinal) and type(event.message) is not type(before["message"]):
            raise TypeError("A message must keep its role.")
    except Exception:
        for name, value in before.items():
            setattr(event, name, value)
        raise


def _fits(value: object, annotation: Any) -> bool:
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return any(_fits(value, choice) for choice in inner)
    if origin is Literal:
        return value in inner
    if origin in (list, Sequence):
        return isinstance(value, list | tuple) and all(_fits(item, inner[0]) for item in value)
    return annotation is Any or isinstance(value, origin or annotation)
