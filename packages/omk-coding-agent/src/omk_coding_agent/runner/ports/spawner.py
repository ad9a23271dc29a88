"""Child runs, as the composition root offers them to features."""

from collections.abc import Sequence
from typing import Protocol

from omk_agent_core.records import Record
from omk_coding_agent.runner.prompt_result import PromptResult


class ChildResult(Record, frozen=True):
    result: PromptResult
    session_file: str | None
    """Its transcript; unset if the parent keeps no session."""


class Spawner(Protocol):
    async def spawn_run(
        self, prompt: str, *, instructions: str, read: Sequence[str] | None, write: Sequence[str]
    ) -> ChildResult:
        """Run one prompt in a fresh context, on the parent's model and under its sandbox,
        permissions, tool hooks, cost limit and permits. The child cannot spawn.

        `instructions` join its system prompt. `read` and `write` name files and folders in the
        workspace; a `read` of None is all of it, and a `write` that ends in `/` is created.
        Raises `DeniedError` for a scope that the parent itself lacks. Cancelling aborts the child.
        """
