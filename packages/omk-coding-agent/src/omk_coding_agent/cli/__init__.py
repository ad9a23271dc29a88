"""The `omk` command."""

import gc
import sys

from omk_coding_agent import __version__


def main() -> None:
    if sys.argv[1:] in (["--version"], ["-v"]):
        print(__version__)
        return
    # Start-up makes many objects and little garbage; collecting it costs a tenth of a short run.
    gc.set_threshold(100_000)
    from omk_coding_agent.cli.dispatch import dispatch

    try:
        dispatch(sys.argv[1:])
    finally:
        gc.freeze()  # nor is anything gained by collecting on the way out
