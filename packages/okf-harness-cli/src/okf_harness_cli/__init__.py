"""The okfh command: an Open Knowledge Format wiki for any agent."""

import gc
import sys
from collections.abc import Sequence

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, by default the process's own, and return its exit status."""
    owns_process = arguments is None
    # Searching freshly imported modules for cycles, again at exit, is a large part of a short run.
    if owns_process:
        gc.set_threshold(100_000)
    from okf_harness_cli.app import run

    status = run(list(sys.argv[1:] if arguments is None else arguments))
    if owns_process:
        gc.freeze()
    return status
