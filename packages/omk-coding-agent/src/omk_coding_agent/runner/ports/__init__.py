"""How one feature uses another without importing it. Each port is a class in this package: one
feature provides it, and others ask for it when they need it."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar, cast

P = TypeVar("P")


class Ports:
    def __init__(self) -> None:
        self._makers: dict[object, Callable[[], object]] = {}

    def provide(self, port: Callable[..., P], make: Callable[[], P]) -> None:
        """`make` is called once, at first use, so it can hold a slow import."""
        self._makers[port] = cache(make)

    def get(self, port: Callable[..., P]) -> P | None:
        make = self._makers.get(port)
        return cast(P, make()) if make else None
