"""A YAML document before its scalars are given types, and the limits on one."""

from typing import TypeAlias


class Plain(str):
    """An unquoted scalar: the only kind that can stand for a null, a boolean or a number."""

    __slots__ = ()


Node: TypeAlias = "str | list[Node] | dict[str, Node]"

MAX_DEPTH = 64
MAX_ALIASED_SIZE = 1_000_000
"""How many characters and values all the aliases of one document may stand for."""

NULLS = frozenset(("", "~", "null", "Null", "NULL"))


class YamlError(ValueError):
    """Text that is not YAML, or that passes a limit. `line` counts from 1."""

    def __init__(self, problem: str, line: int) -> None:
        super().__init__(problem, line)
        self.problem = problem
        self.line = line
