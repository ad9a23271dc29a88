"""How much may run at once. Provided only while the resource governor enforces its decisions.

Nobody takes a permit by hand: each command of the `bash` tool takes its own, in a child run too,
and so does each check.
"""

from typing import Protocol

from omk_agent_core.records import Record


class Caps(Record, frozen=True):
    max_tool_concurrency: int
    max_parallel_lanes: int
    max_heavy_processes: int


class Permits(Protocol):
    async def caps(self) -> Caps:
        """For the machine as it is now: it is probed again if the last probe is stale."""
