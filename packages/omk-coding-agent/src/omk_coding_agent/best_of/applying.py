"""Bringing the chosen attempt's changes into the user's workspace, or else touching nothing."""

from collections.abc import Iterable

import anyio

from omk_coding_agent.best_of.attempts import Attempt
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.sandbox.policy import within
from omk_coding_agent.undo.history import Undo
from omk_coding_agent.undo.restoring import Restoration

_MOST_NAMED = 10


class ApplyError(Exception):
    """The message says what was not applied, and why."""


async def apply(runtime: Runtime, attempt: Attempt, prompt: str) -> None:
    """The files are recorded for undo first, and each is replaced whole or not at all."""
    if not (attempt.changes and attempt.span):
        return
    places, copy, changes = runtime.services.places, attempt.copy, list(attempt.changes)
    protected = runtime.services.bounds.protected_paths()
    forbidden = [each.path for each in changes if within(places.cwd / each.path, protected)]
    troubles: list[str] = []
    history = Undo(places.cwd, places.agent_dir, warn=troubles.append)
    await history.before_writer(prompt, runtime.conversation.session.id)
    with anyio.CancelScope(shield=True):
        try:
            work = Restoration(
                copy.snapshots,
                copy.snapshots.store / "unapplied",
                into=places.cwd,
                after_write=history.after_writer,
            )
            in_the_way = work.obstacles(changes) | dict.fromkeys(forbidden, "protected")
            if obstacles := troubles or _listed(in_the_way.items()):
                raise ApplyError(f"Nothing was applied: {' '.join(obstacles)}")
            await work.run(changes, *attempt.span, ())
            late = dict.fromkeys(work.changed_since, "changed meanwhile") | work.not_restored
            if late:
                left = " ".join(_listed(late.items()))
                raise ApplyError(f"Only a part was applied, which omk undo reverses. Left: {left}")
        finally:
            await history.settle()


def _listed(reasons: Iterable[tuple[str, str]]) -> list[str]:
    return [f"{path} ({reason})." for path, reason in reasons][:_MOST_NAMED]
