"""`omk acp`: the Agent Client Protocol, for editors."""

import os
import sys

from acp import stdio_streams

from omk_coding_agent.frontends.acp.server import serve
from omk_coding_agent.frontends.process import Process
from omk_coding_agent.settings.files import UsageError
from omk_coding_agent.settings.options import Options


def run_acp(options: Options) -> int:
    if os.isatty(0):
        raise UsageError("An editor starts omk acp, and talks to it through pipes.")

    async def main() -> int:
        try:
            reader, writer = await stdio_streams()
        except ValueError:
            raise UsageError("omk acp needs pipes as its standard input and output.") from None
        # The streams have descriptors of their own. What an extension or its child prints goes to
        # stderr, and neither can take a message that is meant for us.
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        await serve(options, writer, reader)
        return 0

    return Process().run(main)
