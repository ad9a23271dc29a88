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
    try:
        from omk_coding_agent.cli.dispatch import dispatch

        dispatch(sys.argv[1:])
    except KeyboardInterrupt:  # before anything listens for signals
        sys.exit(130)
    finally:
        gc.freeze()  # nor is anything gained by collecting on the way out
