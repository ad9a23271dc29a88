"""`omk acp`."""

import sys
from collections import defaultdict
from typing import Any

import click

from omk_coding_agent.cli.flags import GROUPS, options_from

_FLAGS = [
    option
    for group in ("Model", "Bounds", "Verification", "Tools", "Resources")
    for option in GROUPS[group]
    if option.name != "best_of"
]


@click.command("acp", params=[*_FLAGS])
def command(**flags: Any) -> None:
    """Serve an editor over the Agent Client Protocol, on standard input and output.

    The editor starts this command. The options hold for every session that it opens.
    """
    from omk_coding_agent.frontends.acp import run_acp

    sys.exit(run_acp(options_from(defaultdict(lambda: None, flags), {})))
