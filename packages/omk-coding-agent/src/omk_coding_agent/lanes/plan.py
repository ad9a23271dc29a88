"""From the tool's arguments to lanes in an order that the executor can take."""

import re
from collections.abc import Sequence

from msgspec import convert
from msgspec.structs import replace

from omk_agent_core.claims import Claim, Claims, reads, writes
from omk_agent_core.records import JsonObject, Record
from omk_agent_core.scheduling import Predecessors, eager
from omk_agent_core.tools import ToolError

_WITHOUT_A_SPAWN_PLAN = 4


class Lane(Record, frozen=True):
    id: str
    task: str
    role: str | None = None
    depends_on: tuple[str, ...] = ()
    read_scope: tuple[str, ...] = ()
    """If empty, the whole workspace."""
    write_scope: tuple[str, ...] = ()
    acceptance: tuple[str, ...] = ()

    @property
    def claims(self) -> list[Claim]:
        """A writer with no read scope claims only what it writes, or no two could ever overlap."""
        return [*map(reads, self.read_scope), *map(writes, self.write_scope)] or [reads(".")]


def plan_lanes(args: JsonObject) -> list[Lane]:
    """As written, except that each lane follows those it depends on. Raises `ToolError`."""
    waiting = [
        replace(lane, read_scope=_paths(lane.read_scope), write_scope=_paths(lane.write_scope))
        for lane in convert(args["lanes"], list[Lane])
    ]
    ids = [lane.id for lane in waiting]
    if len(ids) > _WITHOUT_A_SPAWN_PLAN and not args.get("spawnPlan", "").strip():
        raise ToolError(f"More than {_WITHOUT_A_SPAWN_PLAN} lanes need a spawnPlan that says why.")
    for lane in waiting:
        if ids.count(lane.id) > 1:
            raise ToolError(f"Two lanes have the id {lane.id!r}.")
        if unknown := set(lane.depends_on) - set(ids):
            raise ToolError(f"Lane {lane.id!r} depends on {min(unknown)!r}, which is no lane.")
    placed: dict[str, Lane] = {}
    while waiting:
        ready = next((lane for lane in waiting if placed.keys() >= set(lane.depends_on)), None)
        if ready is None:
            names = ", ".join(lane.id for lane in waiting)
            raise ToolError(f"The dependencies form a cycle, so these could never start: {names}.")
        placed[ready.id] = ready
        waiting.remove(ready)
    return list(placed.values())


def predecessors(lanes: Sequence[Lane], claims: Sequence[Claims]) -> Predecessors:
    """Each lane waits for its dependencies, and for the earlier lanes that it conflicts with."""
    position = {lane.id: index for index, lane in enumerate(lanes)}
    return [
        tuple(sorted({*conflicting, *(position[name] for name in lane.depends_on)}))
        for lane, conflicting in zip(lanes, eager(claims), strict=True)
    ]


def _paths(scope: tuple[str, ...]) -> tuple[str, ...]:
    """`folder/**` is the folder. No other pattern can be enforced on a command."""
    paths = tuple(re.sub(r"(^|/)(\*\*/)?\*+$", "/", f"./{p}" if p[0] == "*" else p) for p in scope)
    for written, path in zip(scope, paths, strict=True):
        if "*" in path or "\0" in path or not path.strip():
            raise ToolError(f"A scope names files and folders, and {written!r} is neither.")
    return paths
