"""The okfh command: an Open Knowledge Format wiki for any agent."""

import sys
from collections.abc import Sequence

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, by default the process's own, and return its exit status."""
    from okf_harness_cli.app import run

    return run(list(sys.argv[1:] if arguments is None else arguments))
