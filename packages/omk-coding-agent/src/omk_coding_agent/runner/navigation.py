"""Moving between sessions, and inside one's tree. Each move says whether it was made: an
extension may cancel it."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import anyio

from omk_coding_agent.runner import hook_events as on
from omk_coding_agent.runner.conversation import recover
from omk_coding_agent.runner.model_choice import restore_choices
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.sessions.context import build_context
from omk_coding_agent.sessions.parsing import read_session
from omk_coding_agent.sessions.session import Session
from omk_coding_agent.sessions.store import SessionStore


def open_existing(store: SessionStore, path: Path) -> Session:
    """Where nothing is to be saved, go on in a copy."""
    return Session.open(path) if store.persist else store.copy(read_session(path))


async def new_session(runtime: Runtime, parent: Path | None = None) -> bool:
    store = runtime.services.sessions
    asked = on.SessionBeforeSwitch(None)
    return await _switch(runtime, asked, "new", lambda: store.create(parent=parent))


async def switch_session(runtime: Runtime, path: Path) -> bool:
    if path.resolve() == runtime.conversation.session.path:
        return True
    asked = on.SessionBeforeSwitch(path)
    return await _switch(
        runtime, asked, "resume", lambda: open_existing(runtime.services.sessions, path)
    )


async def clone_session(runtime: Runtime) -> bool:
    """Go on in a new session that holds the active branch."""
    store, source = runtime.services.sessions, runtime.conversation.session
    return await _switch(runtime, on.SessionBeforeFork(None), "fork", lambda: store.clone(source))


async def fork_session(runtime: Runtime, entry_id: str) -> str | None:
    """Go on in a new session from just before a user message, and return that message's text."""
    store, source = runtime.services.sessions, runtime.conversation.session
    text = source.destination(entry_id).editor_text
    asked = on.SessionBeforeFork(entry_id)
    moved = await _switch(runtime, asked, "fork", lambda: store.fork(source, entry_id)[0])
    return text if moved else None


async def navigate(
    runtime: Runtime, entry_id: str, *, summarize: bool = False, instructions: str | None = None
) -> str | None:
    """Go on from another entry. Returns a picked user message's text, "" for any other entry."""
    conversation, session = runtime.conversation, runtime.conversation.session
    async with runtime.exclusive():
        destination, old_leaf = session.destination(entry_id), session.leaf_id
        asked = await runtime.hooks.run(
            on.SessionBeforeTree(entry_id, destination.left_behind, summarize, instructions)
        )
        if asked.cancel:
            return None
        session.move_to(destination.leaf_id, asked.summary, details=asked.details)
        session.sync()
        conversation.reload()
        runtime.services.seen_files.restore(conversation.messages)
        await restore_choices(runtime, build_context(session))
        await runtime.hooks.run(on.SessionTreeMoved(old_leaf, session.leaf_id))
        return destination.editor_text or ""
    return None


async def _switch(
    runtime: Runtime,
    asked: on.Cancellable,
    reason: Literal["new", "resume", "fork"],
    open_session: Callable[[], Session],
) -> bool:
    conversation = runtime.conversation
    async with runtime.exclusive() as scope:
        if (await runtime.hooks.run(asked)).cancel:
            return False
        # First, so that a failure leaves the present session in use.
        recorder, context = recover(open_session(), runtime.services, runtime.tools)
        with anyio.CancelScope(shield=True):
            await runtime.hooks.run(on.SessionShutdown(final=False))
            left = conversation.recorder
            conversation.enter(recorder, context)
            left.close()
            await runtime.clear_queues()
            await restore_choices(runtime, context)
    if not scope.cancelled_caught:
        await runtime.hooks.run(on.SessionStart(reason))
    return not scope.cancelled_caught
