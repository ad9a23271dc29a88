"""Opens the runtime: after trust, a picked session or a first run, and again on a reload."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import NamedTemporaryFile

from msgspec.structs import replace
from rich.text import Text

from omk_coding_agent import __version__
from omk_coding_agent.foundations import load_configuration, session_store
from omk_coding_agent.frontends.process import Process
from omk_coding_agent.frontends.prompts import PromptSource, prompts_from
from omk_coding_agent.frontends.tui import session_picker
from omk_coding_agent.frontends.tui.chat import Chat
from omk_coding_agent.frontends.tui.commands import register_commands
from omk_coding_agent.frontends.tui.login import log_in
from omk_coding_agent.frontends.tui.preferences import terminal_settings
from omk_coding_agent.frontends.tui.screen import Screen
from omk_coding_agent.frontends.tui.ui import TerminalUi
from omk_coding_agent.redactor import Redactor
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.sdk import open_runtime
from omk_coding_agent.settings.files import ConfigError, update_json
from omk_coding_agent.settings.models import Models, NoModelError, reference
from omk_coding_agent.settings.options import Options
from omk_coding_agent.settings.places import Places


class Startup:
    def __init__(self, screen: Screen, process: Process) -> None:
        self._ui = TerminalUi(screen)
        self._process = process
        self._copies = ExitStack()
        """Carry a session that is not saved across a reload."""

    async def run(self, options: Options, prompts: PromptSource, *, pick_session: bool) -> None:
        places, trusted, settings = await load_configuration(options, self._ui)
        if pick_session:
            store = session_store(options, places, settings)
            if not (path := await session_picker.pick_session(self._ui, store)):
                return
            options = replace(options, session=str(path))
        decided = replace(options, trust_project=trusted)  # so that nobody is asked twice
        with self._copies:
            try:
                again = await self._converse(decided, prompts)
            except NoModelError:
                if not await self._first_run(places):
                    raise
                again = await self._converse(decided, prompts)
            while again:
                again = await self._reload(replace(again, trust_project=options.trust_project))

    async def _first_run(self, places: Places) -> bool:
        self._ui.transcript.text(Text.assemble(("Welcome to omk.", "bold"), " It needs a model."))
        model = await log_in(self._ui, Models(places.agent_dir, Redactor()), places.agent_dir)
        if model:
            chosen = {"defaultProvider": model.provider, "defaultModel": model.id}
            update_json(places.agent_dir / "settings.json", chosen)
        return model is not None

    async def _reload(self, options: Options) -> Options | None:
        self._ui.statuses.clear()
        self._ui.widgets.clear()
        try:
            self._ui.screen.keymap.load()
            return await self._converse(options, None)
        except ConfigError as error:
            self._ui.notify(str(error), "error")
            choice = await self._ui.select("Mend that, and then", ("Try again", "Quit"))
            return None if choice == "Quit" else options

    async def _converse(self, options: Options, prompts: PromptSource | None) -> Options | None:
        """Returns what to reload with, if that was asked for. A reload has no `prompts`."""
        ui = self._ui
        async with open_runtime(options, ui=ui) as runtime:
            self._process.runtime = runtime
            first = prompts_from(prompts, runtime) if prompts else []
            settings = terminal_settings(runtime)
            ui.transcript.renderers = runtime.renderers
            if prompts is None:
                ui.transcript.divider("Reloaded")
            else:
                if not settings.quiet_startup:
                    self._greet()
                ui.transcript.replay(runtime.conversation.messages)
            chat = Chat(runtime, ui)
            register_commands(runtime, ui, chat)
            if await chat.run(first):
                return self._going_on(options, runtime)
            if (session := runtime.conversation.session).saved:
                ui.transcript.text(Text(f"To go on: omk --session {session.id}", "dim"))
        return None

    def _greet(self) -> None:
        hints = f" {__version__}  /help lists the commands, /hotkeys the keys"
        self._ui.transcript.text(Text.assemble(("omk", "bold cyan"), (hints, "dim")))

    def _going_on(self, options: Options, runtime: Runtime) -> Options:
        conversation, session = runtime.conversation, runtime.conversation.session
        path = session.path
        if not (session.saved and path):
            copy = self._copies.enter_context(NamedTemporaryFile(prefix="omk-", suffix=".jsonl"))  # noqa: SIM115
            copy.write(session.to_jsonl())
            copy.flush()
            path = Path(copy.name)
        options = replace(
            options,
            continue_latest=False,
            session_id=None,
            name=None,
            session=str(path) if session.saved else None,
            fork=None if session.saved else str(path),
            thinking="auto" if conversation.auto_thinking else conversation.thinking_level,
            plan=False,
        )
        if options.api_key:  # it belongs to the provider that it was given for
            return options
        return replace(options, provider=None, model=reference(conversation.model))
