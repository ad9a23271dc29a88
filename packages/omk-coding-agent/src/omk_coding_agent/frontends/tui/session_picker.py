"""Picking a stored session, for `/resume` and `omk -r`."""

import time
from itertools import islice
from pathlib import Path

import anyio
import anyio.to_thread

from omk_coding_agent.frontends.tui.dialogs import Picker
from omk_coding_agent.frontends.tui.rows import Choice
from omk_coding_agent.frontends.tui.text import counted, from_home, one_line
from omk_coding_agent.frontends.tui.ui import TerminalUi
from omk_coding_agent.sessions.store import SessionListing, SessionStore

_BATCH = 10
_OTHER_SCOPE = "\0"


async def pick_session(ui: TerminalUi, store: SessionStore) -> Path | None:
    everywhere = False
    while (answer := await _pick(ui, store, everywhere)) == _OTHER_SCOPE:
        everywhere = not everywhere
    return Path(answer) if answer else None


async def _pick(ui: TerminalUi, store: SessionStore, everywhere: bool) -> str | None:
    """The newest are there to choose from while older ones are still being read."""
    listings, choices = store.listings(everywhere=everywhere), list[Choice]()

    async def read_more() -> bool:
        batch = await anyio.to_thread.run_sync(lambda: list(islice(listings, _BATCH)))
        choices.extend(_choice(listing, everywhere) for listing in batch)
        picker.offer(choices, picker.selected)
        return bool(batch)

    async def read_the_rest() -> None:
        while await read_more():
            pass

    picker = Picker(ui.screen, f"Sessions of {'every' if everywhere else 'this'} folder", ())
    picker.on(
        "tab", lambda: picker.close(_OTHER_SCOPE), f"{'this' if everywhere else 'every'} folder"
    )
    await read_more()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(read_the_rest)
        await ui.ask(picker)
        tasks.cancel_scope.cancel()
    return picker.answer


def _choice(listing: SessionListing, with_folder: bool) -> Choice:
    facts = [
        _age(time.time() - listing.modified_ms / 1000),
        counted(listing.message_count, "message"),
    ]
    facts += [from_home(listing.cwd)] if with_folder else []
    label = ": ".join(filter(None, [listing.name, listing.first_prompt])) or listing.id
    return Choice(listing.path, one_line(label), " · ".join(facts))


def _age(seconds: float) -> str:
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{counted(int(seconds // length), unit)} ago"
    return "just now"
