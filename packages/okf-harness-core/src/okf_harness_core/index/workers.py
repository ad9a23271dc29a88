"""Read many pages on several cores.

The workers are plain subprocesses, because multiprocessing would run the main module of a
program that embeds the library again. Whatever a worker fails to deliver is read here.
"""

import gc
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import IO

import msgspec

from okf_harness_core.index.entries import Batch, Entries, read_entries

MAX_WORKERS = 4
"""One process writes the index, and it cannot keep up with more."""
_SIZE_BYTES = 8


def read_in_parallel(batches: list[Batch]) -> Iterator[Entries]:
    """The entries of each batch, in order."""
    count = min(os.cpu_count() or 1, MAX_WORKERS)
    with ExitStack() as stack:
        streams = [_start(batches[n::count], stack) if count > 1 else None for n in range(count)]
        for number, batch in enumerate(batches):
            yield _receive(streams[number % count]) or read_entries(batch)


def _start(batches: list[Batch], stack: ExitStack) -> IO[bytes] | None:
    if not os.path.basename(sys.executable or "").lower().startswith("python"):
        return None
    with suppress(OSError):
        worker = stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            )
        )
        stack.callback(worker.kill)
        assert worker.stdin
        with worker.stdin:
            worker.stdin.write(msgspec.msgpack.encode(batches))
        return worker.stdout
    return None


def _receive(stream: IO[bytes] | None) -> Entries | None:
    if stream is None or stream.closed:
        return None
    try:
        size = int.from_bytes(stream.read(_SIZE_BYTES))
        return msgspec.msgpack.decode(stream.read(size), type=Entries)
    except (msgspec.DecodeError, MemoryError, OverflowError):
        stream.close()
        return None


def serve() -> None:
    gc.disable()  # Parsing makes no cycles.
    for batch in msgspec.msgpack.decode(sys.stdin.buffer.read(), type=list[Batch]):
        data = msgspec.msgpack.encode(read_entries(batch))
        sys.stdout.buffer.write(len(data).to_bytes(_SIZE_BYTES) + data)
        sys.stdout.buffer.flush()
