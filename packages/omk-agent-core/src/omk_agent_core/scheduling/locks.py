"""The conflict rule, as locks on a tree of resources.

The root of the tree is everything; below it are paths, folder by folder, and the other keys. A call
locks what it claims, and marks every ancestor as read or written *inside*. Two calls conflict
exactly when they hold one resource in modes that clash, so a conflict is found by look-up rather
than by comparing every pair of calls.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from omk_agent_core.claims import READS_ANYTHING, Claim, Claims

# Modes are bits, so that holding a resource twice is their union.
READ_INSIDE = 0b000
READ = 0b001
WRITE_INSIDE = 0b010
WRITE = 0b111

CLASHES: dict[int, tuple[int, ...]] = {
    READ_INSIDE: (WRITE,),
    READ: (WRITE_INSIDE, READ | WRITE_INSIDE, WRITE),
    WRITE_INSIDE: (READ, READ | WRITE_INSIDE, WRITE),
    READ | WRITE_INSIDE: (READ, WRITE_INSIDE, READ | WRITE_INSIDE, WRITE),
    WRITE: (READ_INSIDE, READ, WRITE_INSIDE, READ | WRITE_INSIDE, WRITE),
}

EVERYTHING = ""

Locks: TypeAlias = dict[str, int]
"""The mode in which each resource is held."""


def locks_of(claims: Claims) -> Locks:
    if claims == "exclusive" or any(claim.access == "exclusive" for claim in claims):
        return {EVERYTHING: WRITE}
    locks = {EVERYTHING: READ_INSIDE}
    for claim in claims:
        mode, inside = (READ, READ_INSIDE) if claim.access == "read" else (WRITE, WRITE_INSIDE)
        for *ancestors, resource in _lineages(claim):
            for ancestor in ancestors:
                locks[ancestor] = locks.get(ancestor, 0) | inside
            locks[resource] = locks.get(resource, 0) | mode
    return locks


def clash(first: Locks, second: Locks) -> bool:
    return any(second.get(resource) in CLASHES[mode] for resource, mode in first.items())


def conflicts(first: Claims, second: Claims) -> bool:
    """Whether two calls must not run at the same time."""
    return clash(locks_of(first), locks_of(second))


def _lineages(claim: Claim) -> Iterator[Sequence[str]]:
    """For each name of the claimed resource: its ancestors from the root down, then itself."""
    if (claim.kind, claim.key) == (READS_ANYTHING.kind, READS_ANYTHING.key):
        yield (EVERYTHING,)
    elif claim.kind != "path":
        yield (EVERYTHING, f"{claim.kind}:{claim.key}")
    else:
        yield _path_lineage(claim.key)
        if claim.real_key and claim.real_key != claim.key:
            yield _path_lineage(claim.real_key)
        if claim.inode_key:
            yield (EVERYTHING, f"inode:{claim.inode_key}")


def _path_lineage(path: str) -> list[str]:
    # Some file systems ignore letter case and how accents are composed. On the others, treating
    # two such names as one only makes a call wait.
    lineage = [EVERYTHING, "path:"]
    for segment in unicodedata.normalize("NFD", path).casefold().split("/"):
        if segment:
            lineage.append(f"{lineage[-1]}/{segment}")
    return lineage
