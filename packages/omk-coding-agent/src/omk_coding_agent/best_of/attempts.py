"""One attempt: a whole run, with its rounds of verification, in a copy of the workspace."""

import os
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Literal

from msgspec.structs import replace

from omk_agent_core.events import Event
from omk_agent_core.messages import Image
from omk_agent_core.records import Record
from omk_coding_agent.best_of.copies import Copy, copied
from omk_coding_agent.runner.events import AutoRetryStart, ExtensionError
from omk_coding_agent.runner.ports.verifier import Verdict, Verifier
from omk_coding_agent.runner.prompt_result import PromptResult
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.runner.services import Services
from omk_coding_agent.runner.spending import charge_to
from omk_coding_agent.sdk import open_runtime
from omk_coding_agent.settings.files import merge
from omk_coding_agent.settings.options import Options
from omk_coding_agent.workspace.snapshots import Change, Snapshot

_IN_A_COPY = (
    "You work in {0}, a passing copy of {1}. Where a message names a path in the original, use the "
    "same path in the copy, and never write the copy's location into a file."
)


class AttemptEnd(Event, frozen=True, kw_only=True, tag="best_of_attempt"):
    attempt: int
    outcome: Literal["completed", "aborted", "failed"]
    error: str | None = None
    verdict: Verdict | None = None
    changed_files: tuple[str, ...]
    session_file: str | None = None
    """Its transcript."""


class Attempt(Record, frozen=True):
    number: int
    result: PromptResult
    copy: Copy
    verdict: Verdict | None = None
    """Set only if it passed, on the files that `changes` lead to."""
    changes: Sequence[Change] = ()
    span: tuple[Snapshot, Snapshot] | None = None
    """Its copy before and after."""

    @property
    def id(self) -> str:
        return f"attempt-{self.number}"


def options_in(copy: Copy, services: Services) -> Options:
    """The run that `services` belong to, with its trust, rules and checks, moved to the copy."""
    options, settings, moved = services.options, services.settings, copy.relocation
    permissions, cwd = services.permissions, services.places.cwd
    denied = [f"{rule.kind}:{rule.pattern}" for rule in permissions.deny]
    # A rule about the workspace now means the copy, and the original must stay as closed as it was.
    closed = [
        f"read:{cwd / rule.pattern}"
        for rule in permissions.deny
        if rule.kind == "read" and not rule.pattern.startswith("~")
    ]
    verification = settings.merged.get("verification", {})
    task = verification.get("task")
    overrides = {
        "permissions": {
            "allow": moved.data([f"{rule.kind}:{rule.pattern}" for rule in permissions.allow]),
            "deny": [*moved.data(denied), *denied, *closed],
        },
        "verification": moved.data(verification)
        | {"task": task and str(cwd / os.path.expanduser(task))},
        "undo": {"enabled": False},
    }
    return replace(
        options,
        cwd=copy.places.cwd,
        agent_dir=services.places.agent_dir,
        copy_of=options.copy_of or cwd,
        settings=merge(options.settings, overrides),
        shell_environ=moved.environ(options.shell_environ or os.environ),
        trust_project=services.trusted,
        append_system_prompt=[
            *options.append_system_prompt,
            _IN_A_COPY.format(moved.new, moved.old),
        ],
        continue_latest=False,
        session=None,
        session_id=None,
        fork=None,
        name=None,
    )


async def _pass_on_trouble(parent: Runtime, event: Event) -> None:
    if isinstance(event, AutoRetryStart | ExtensionError):
        await parent.hooks.emit(event)


async def make_attempt(
    parent: Runtime, number: int, text: str, images: Sequence[Image], kept: AsyncExitStack
) -> Attempt:
    """The copy of an attempt that passed goes to `kept`; any other is removed at once."""
    services, conversation = parent.services, parent.conversation
    async with AsyncExitStack() as cleanup:
        copy = await cleanup.enter_async_context(copied(services.places))
        before = await copy.snapshots.take()
        options = options_in(copy, services)
        folder = {"sessionDir": str(services.places.state_dir / "attempts")}
        async with open_runtime(
            replace(options, settings=options.settings | folder),
            ui=services.ui,
            provider=services.provider,
            extensions=[partial(charge_to, parent)],
        ) as runtime:
            runtime.subscribe(partial(_pass_on_trouble, parent))
            await runtime.conversation.adopt(conversation.model, conversation.thinking_level)
            runtime.conversation.auto_thinking = conversation.auto_thinking
            for message in conversation.messages:
                runtime.conversation.add(message)
            result = await runtime.prompt(text, images)
            await runtime.wait_for_idle()
            result = await runtime.confirmed(result)
            verifier, session = runtime.ports.get(Verifier), runtime.conversation.session
        # Only now that its background jobs have ended are the files final.
        after = await copy.snapshots.take()
        changes = [each for each in await copy.snapshots.changes(before, after) if not each.ignored]
        verdict = verifier.latest if verifier else None
        await parent.hooks.emit(
            AttemptEnd(
                attempt=number,
                outcome=result.outcome,
                error=result.error,
                verdict=verdict,
                changed_files=tuple(change.path for change in changes),
                session_file=str(session.path) if session.saved else None,
            )
        )
        if result.exit_code or verdict is None or verdict.fingerprint != after.fingerprint:
            return Attempt(number, result, copy)
        await kept.enter_async_context(cleanup.pop_all())
        return Attempt(number, result, copy, verdict, changes, (before, after))
