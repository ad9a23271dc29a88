"""The `dag-v2` plan as data, for tools that show, compare or cache plans."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence

from omk_agent_core.claims import Claim, Claims
from omk_agent_core.records import Record, to_wire
from omk_agent_core.scheduling.locks import CLASHES, locks_of
from omk_agent_core.scheduling.schedulers import eager, levels_of


class DagPlan(Record, frozen=True):
    levels: list[list[int]]
    plan_key: str
    """Equal for two batches exactly when their claims are."""


def assign_dag_levels(batch: Sequence[Claims]) -> list[list[int]]:
    """Each call goes one level above the highest earlier call that it conflicts with."""
    return levels_of(eager(batch))


def assign_dag_dependencies(batch: Sequence[Claims]) -> list[list[int]]:
    """For each call, every earlier call that it conflicts with, in ascending order."""
    holders: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
    dependencies = []
    for index, claims in enumerate(batch):
        earlier: set[int] = set()
        for resource, mode in locks_of(claims).items():
            for other in CLASHES[mode]:
                earlier.update(holders.get((resource, other), ()))
            holders[resource, mode].append(index)
        dependencies.append(sorted(earlier))
    return dependencies


def schedule_dag_levels(batch: Sequence[Claims], cap: float | None = None) -> DagPlan:
    """The levels, each cut into chunks of at most `cap` calls, and the batch's key."""
    levels = assign_dag_levels(batch)
    if cap is not None and 0 < cap < math.inf:
        size = max(1, math.floor(cap))
        levels = [level[at : at + size] for level in levels for at in range(0, len(level), size)]
    return DagPlan(levels, "".join(map(_key, batch)))


def _key(claims: Claims) -> str:
    if claims == "exclusive":
        return "E,"
    wire = [to_wire(claim) for claim in sorted(claims, key=_order)]
    return f"C{json.dumps(wire, separators=(',', ':'), ensure_ascii=False)},"


def _order(claim: Claim) -> tuple[str, ...]:
    return claim.kind, claim.key, claim.access, claim.real_key or "", claim.inode_key or ""
