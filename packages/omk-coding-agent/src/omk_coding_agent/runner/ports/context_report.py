"""An account of what the next request would hold, as front ends ask for it."""

from typing import Protocol


class ContextReport(Protocol):
    """Also a record, for JSON."""

    def describe(self) -> str: ...


class ContextReporter(Protocol):
    def __call__(self, prompt: str) -> ContextReport: ...
