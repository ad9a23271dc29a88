"""The names by which an extension advises the reasoning router."""

from typing import Literal, TypeAlias

TaskClass: TypeAlias = Literal[
    "debug", "refactor", "review", "plan", "simple-edit", "code-gen", "trivial"
]
Lane: TypeAlias = Literal["planner", "security", "explorer", "reviewer", "coder", "tester"]
