"""The count of what is still running for a prompt. It settles only at zero."""

from collections.abc import Iterator
from contextlib import contextmanager

import anyio


class LiveWork:
    def __init__(self) -> None:
        self.count = 0
        self._idle = anyio.Event()

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Keep the prompt from settling while work outside a tool call goes on."""
        if self.count == 0:
            self._idle = anyio.Event()
        self.count += 1
        try:
            yield
        finally:
            self.count -= 1
            if self.count == 0:
                self._idle.set()

    async def wait(self) -> None:
        while self.count:
            await self._idle.wait()
