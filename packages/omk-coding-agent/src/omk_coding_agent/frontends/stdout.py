"""Standard output as a channel that only the front end writes to."""

import os
import select
import sys

from omk_agent_core.events import Event, to_delta_wire
from omk_agent_core.records import JsonObject, to_wire
from omk_coding_agent.storage import encode_json


class Stdout:
    """Whatever else prints, an extension or its child process, goes to stderr from now on."""

    def __init__(self, *, deltas: bool = False) -> None:
        self._descriptor = os.dup(1)
        self._wire = to_delta_wire if deltas else to_wire
        self.is_terminal = os.isatty(self._descriptor)
        self.failure: OSError | None = None
        os.dup2(2, 1)
        sys.stdout = sys.stderr

    def write(self, data: bytes) -> None:
        """Raises once when the reader has gone or the disk is full, and is silent after that."""
        unwritten = memoryview(data)
        while unwritten and not self.failure:
            try:
                unwritten = unwritten[os.write(self._descriptor, unwritten) :]
            except BlockingIOError:  # the parent left its pipe non-blocking
                select.select([], [self._descriptor], [])
            except OSError as error:
                self.failure = error
                raise

    def line(self, record: JsonObject) -> None:
        self.write(encode_json(record) + b"\n")

    def event(self, event: Event) -> None:
        self.line(self._wire(event))
