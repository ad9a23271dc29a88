"""Bringing the chosen attempt's changes into the user's workspace, or else touching nothing."""

from contextlib import suppress

import anyio
import anyio.to_thread

from omk_coding_agent.best_of.attempts import Attempt
from omk_coding_agent.best_of.copies import CopyError, bring_back_packages
from omk_coding_agent.runner.hook_events import FilesChanged
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.sandbox.policy import within
from omk_coding_agent.undo.history import Undo
from omk_coding_agent.undo.restoring import Restoration

_MOST_NAMED = 10


class ApplyError(Exception):
    """The message says what was not applied, and why."""


async def prepare(runtime: Runtime, attempt: Attempt) -> None:
    """Unless the attempt cannot be applied, add the packages that it installed."""
    protected = runtime.services.bounds.protected_paths()
    _require_a_clear_way(runtime, attempt)
    with suppress(OSError, CopyError):  # the last verification says if any is missed
        await anyio.to_thread.run_sync(bring_back_packages, attempt.copy, protected)


async def apply(runtime: Runtime, attempt: Attempt, prompt: str) -> None:
    """The files are recorded for undo first, and each is replaced whole or not at all."""
    if not (attempt.changes and attempt.span):
        return
    places, changes = runtime.services.places, list(attempt.changes)
    troubles: list[str] = []
    history = Undo(places.cwd, places.agent_dir, warn=troubles.append)
    await history.before_writer(prompt, runtime.conversation.session.id, changes)
    with anyio.CancelScope(shield=True):
        try:
            if troubles:
                raise ApplyError(f"Nothing was applied: {' '.join(troubles)}")
            work = _require_a_clear_way(runtime, attempt)
            await work.run(changes, *attempt.span, ())
            late = dict.fromkeys(work.changed_since, "changed meanwhile") | work.not_restored
            if late:
                left = _listed(late)
                raise ApplyError(f"Only a part was applied, which omk undo reverses. Left: {left}")
        finally:
            if made := await history.settle():
                await runtime.hooks.run(FilesChanged({each.path: each.kind for each in made}))


def _require_a_clear_way(runtime: Runtime, attempt: Attempt) -> Restoration:
    cwd, snapshots = runtime.services.places.cwd, attempt.copy.snapshots
    protected = runtime.services.bounds.protected_paths()
    forbidden = [each.path for each in attempt.changes if within(cwd / each.path, protected)]
    work = Restoration(snapshots, snapshots.store / "unapplied", into=cwd)
    if obstacles := work.obstacles(list(attempt.changes)) | dict.fromkeys(forbidden, "protected"):
        raise ApplyError(f"Nothing was applied: {_listed(obstacles)}")
    return work


def _listed(reasons: dict[str, str]) -> str:
    return " ".join([f"{path} ({reason})." for path, reason in reasons.items()][:_MOST_NAMED])
