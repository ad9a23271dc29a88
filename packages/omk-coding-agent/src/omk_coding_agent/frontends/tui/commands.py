"""The slash commands that need a terminal. They join those that every front end has."""

import os
from collections.abc import Callable
from pathlib import Path

from omk_coding_agent.frontends.tui.chat import Chat
from omk_coding_agent.frontends.tui.keys import ACTIONS
from omk_coding_agent.frontends.tui.model_commands import ModelCommands
from omk_coding_agent.frontends.tui.preferences import edit_settings
from omk_coding_agent.frontends.tui.session_commands import SessionCommands
from omk_coding_agent.frontends.tui.ui import TerminalUi
from omk_coding_agent.runner.commands import Command
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.settings.trust import ProjectTrust

_INPUT = (
    ("@path", "Mention a file; an image is attached"),
    ("!command", "Run a command, and show the model its output"),
    ("!!command", "Run a command, and keep it from the model"),
)


def register_commands(runtime: Runtime, ui: TerminalUi, chat: Chat) -> None:
    models, sessions = ModelCommands(runtime, ui), SessionCommands(runtime, ui)
    table: tuple[tuple[str, str, Callable[[str], object]], ...] = (
        ("model [name]", "Choose the model", models.model),
        ("scoped-models", "Choose the models that a key steps through", models.scoped_models),
        ("think [level|auto]", "Choose the thinking level", models.think),
        ("login", "Add a provider's key, or a server of your own", models.login),
        ("logout", "Remove a stored key", models.logout),
        ("settings", "Change common settings", lambda _: edit_settings(runtime, ui)),
        (
            "trust",
            "Decide whether this folder's settings load",
            lambda _: _trust(runtime, ui, chat),
        ),
        ("new", "Start a new session", sessions.new),
        ("resume [id]", "Go on with another session", sessions.resume),
        ("name [name]", "Name this session", sessions.name),
        ("session", "Show this session's file, tokens and cost", sessions.show),
        ("tree", "Go on from another point of this session", sessions.tree),
        ("fork", "Go on in a new session from an earlier message", sessions.fork),
        ("clone", "Go on in a copy of this branch", sessions.clone),
        ("export [file]", "Write this session as .html or .jsonl", sessions.export),
        ("import <file>", "Go on in a copy of a session file", sessions.import_),
        ("copy", "Copy the last reply", sessions.copy),
        ("reload", "Load settings, keys and extensions again", lambda _: _reload(runtime, chat)),
        ("hotkeys", "List the keys", lambda _: _list_keys(runtime, ui)),
        ("changelog", "Show what has changed in omk", lambda _: _changelog(ui)),
        ("help", "List the commands", lambda _: _list_commands(runtime, ui)),
        ("quit", "Leave omk", lambda _: chat.end()),
    )
    for usage, description, run in table:
        name, _, hint = usage.partition(" ")
        if (taken := runtime.commands.get(name)) and taken.source != "builtin":
            ui.notify(f"/{name} of {taken.path} is left out: it is one of omk's own.", "warning")
        runtime.commands[name] = Command(
            name=name,
            description=description,
            source="builtin",
            run=run,
            argument_hint=hint or None,
        )


async def _reload(runtime: Runtime, chat: Chat) -> None:
    async with runtime.exclusive():
        chat.end(reload=True)


async def _trust(runtime: Runtime, ui: TerminalUi, chat: Chat) -> str | None:
    places = runtime.services.places
    trust = ProjectTrust(places)
    if not (names := [os.path.relpath(path, places.cwd) for path in trust.resources()]):
        return "This folder has no settings, extensions or skills of its own to trust."
    title = f"This folder's {', '.join(names)} can run code as you. Now: {trust.state()}."
    if choice := await ui.select(title, ("Never", "Trust")):
        trust.record(choice == "Trust")
        await _reload(runtime, chat)
    return None


def _list_keys(runtime: Runtime, ui: TerminalUi) -> None:
    names = ui.screen.keymap.names
    rows = [(", ".join(names[action]) or "(no key)", what) for action, (_, what) in ACTIONS.items()]
    rows += [("tab", "Complete"), ("up, down, ctrl+r", "Step through, or search, earlier prompts")]
    rows += [(key, shortcut.description) for key, shortcut in runtime.shortcuts.items()]
    ui.transcript.table(rows)


def _list_commands(runtime: Runtime, ui: TerminalUi) -> None:
    commands = sorted(runtime.commands.values(), key=lambda c: (c.source != "builtin", c.name))
    rows = [
        (f"/{each.name} {each.argument_hint or ''}", each.description.rstrip("."))
        for each in commands
    ]
    ui.transcript.table([*rows, *_INPUT])


def _changelog(ui: TerminalUi) -> None:
    ui.transcript.markdown(Path(__file__).with_name("CHANGELOG.md").read_text("utf-8"))
