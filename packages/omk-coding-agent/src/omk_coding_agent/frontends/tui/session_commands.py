"""The commands that name, show, leave, copy and move inside a session."""

import os
from functools import partial
from pathlib import Path
from typing import get_args

import anyio.to_thread

from omk_agent_core.messages import AssistantMessage
from omk_coding_agent.frontends.tui import desktop
from omk_coding_agent.frontends.tui.dialogs import Field, Picker
from omk_coding_agent.frontends.tui.footer import cost_of
from omk_coding_agent.frontends.tui.preferences import TreeFilter, terminal_settings
from omk_coding_agent.frontends.tui.rows import Choice
from omk_coding_agent.frontends.tui.session_picker import pick_session
from omk_coding_agent.frontends.tui.text import from_home, one_line
from omk_coding_agent.frontends.tui.tree import tree_choices
from omk_coding_agent.frontends.tui.ui import TerminalUi
from omk_coding_agent.runner import navigation
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.sessions.parsing import read_session
from omk_coding_agent.sessions.stats import session_stats
from omk_coding_agent.settings.files import UsageError
from omk_coding_agent.storage import write_atomic

_LEAVING = ("Leave it", "Summarise it", "Summarise it, with a focus")


class SessionCommands:
    def __init__(self, runtime: Runtime, ui: TerminalUi) -> None:
        self._runtime = runtime
        self._conversation = runtime.conversation
        self._store = runtime.services.sessions
        self._ui = ui

    async def new(self, _: str) -> None:
        await navigation.new_session(self._runtime)

    async def clone(self, _: str) -> None:
        await navigation.clone_session(self._runtime)

    async def resume(self, wanted: str) -> None:
        path = self._store.find(wanted) if wanted else await pick_session(self._ui, self._store)
        if path:
            await navigation.switch_session(self._runtime, path)

    async def name(self, name: str) -> str:
        if name:
            await self._conversation.set_name(name)
        name = self._conversation.session.name or ""
        return f"This session is named {name}." if name else "Name this session with /name NAME."

    def show(self, _: str) -> None:
        session = self._conversation.session
        stats = session_stats(session)
        tokens = stats.tokens
        self._ui.transcript.table(
            [
                ("Name", session.name or "none"),
                ("Id", session.id),
                ("File", from_home(session.path) if session.path else "not saved"),
                ("Messages", f"{stats.user_messages} yours, {stats.assistant_messages} replies"),
                ("Tool calls", str(stats.tool_calls)),
                ("Tokens", f"{tokens.input:,} in, {tokens.output:,} out"),
                ("Cache", f"{tokens.cache_read:,} read, {tokens.cache_write:,} written"),
                ("Cost", cost_of(stats)),
            ]
        )

    async def fork(self, _: str) -> str | None:
        prompts = self._conversation.session.prompts()
        if not prompts:
            return "There is no message to fork from yet."
        choices = [Choice(entry_id, one_line(text)) for entry_id, text in prompts.items()]
        title = "Go on in a new session from before"
        if entry_id := await self._ui.pick(title, choices, choices[-1].value):
            self._take_back(await navigation.fork_session(self._runtime, entry_id))
        return None

    async def tree(self, _: str) -> str | None:
        session = self._conversation.session
        if not self._conversation.messages and not tree_choices(session, "default")[0]:
            return "This session is empty."
        if not (entry_id := await self._pick_entry()) or entry_id == session.leaf_id:
            return None
        way, focus = _LEAVING[0], None
        skips = self._runtime.services.settings.merged.get("branchSummary", {}).get("skipPrompt")
        if not skips and any(
            left.to_message() for left in session.destination(entry_id).left_behind
        ):
            way = (
                await self._ui.select("The branch that you leave stays in the tree.", _LEAVING)
                or ""
            )
        if way == _LEAVING[2]:
            focus = await self._ui.input("What should the summary keep?")
        if way and (way != _LEAVING[2] or focus is not None):
            moved = await navigation.navigate(
                self._runtime, entry_id, summarize=way != _LEAVING[0], instructions=focus or None
            )
            self._take_back(moved)
        return None

    async def export(self, target: str) -> str:
        from omk_coding_agent.export import export_html

        session, path = self._conversation.session, self._path(target)
        if path.suffix == ".jsonl":
            if path.exists():
                raise UsageError(f"{path} exists already; give the copy another name.")
            write_atomic(path, session.to_jsonl())
        else:
            redactor = self._runtime.services.redactor
            async with self._runtime.exclusive():  # nothing is added while a thread reads it
                path = await anyio.to_thread.run_sync(export_html, session, path, redactor)
        return f"Exported to {os.path.relpath(path, self._runtime.services.places.cwd)}."

    async def import_(self, source: str) -> None:
        """The file stays as it is: the session goes on in a copy."""
        if not source:
            raise UsageError("Name a session file: /import FILE.jsonl.")
        path = self._path(source)
        if self._store.persist:
            with self._store.copy(read_session(path)) as copy:
                if not (copy.saved and copy.path):
                    raise UsageError(f"{path} holds no messages.")
                path = copy.path
        await navigation.switch_session(self._runtime, path)

    async def copy(self, _: str) -> str:
        for message in reversed(self._conversation.messages):
            if isinstance(message, AssistantMessage) and message.text:
                await desktop.copy(message.text, self._ui.screen)
                return "The last reply was sent to the clipboard."
        return "There is no reply to copy yet."

    async def _pick_entry(self) -> str | None:
        session, filters = self._conversation.session, get_args(TreeFilter)
        shown: TreeFilter = terminal_settings(self._runtime).tree_filter_mode
        selected = None
        while True:
            choices, here = tree_choices(session, shown)
            picker = Picker(
                self._ui.screen, f"Go on from (showing: {shown})", choices, selected or here
            )
            picker.on("tab", partial(picker.close, "\0filter"), "filter")
            picker.on("ctrl+l", partial(picker.close, "\0label"), "label")
            answer, selected = await self._ui.ask(picker), picker.selected
            if answer == "\0filter":
                shown, selected = filters[(filters.index(shown) + 1) % len(filters)], None
            elif answer != "\0label":
                return answer
            elif selected:
                field = Field(self._ui.screen, "Label", text=session.labels.get(selected, ""))
                if (label := await self._ui.ask(field)) is not None:
                    session.set_label(selected, label.strip() or None)

    def _take_back(self, text: str | None) -> None:
        if text:
            self._ui.screen.editor.put_back([text])

    def _path(self, written: str) -> Path:
        return self._runtime.services.places.cwd / Path(written.strip("\"'")).expanduser()
