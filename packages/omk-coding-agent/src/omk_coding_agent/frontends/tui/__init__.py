"""The interactive `omk`. It draws inline, so the terminal's own scrollback, selection and search
keep working."""

import sys
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from typing import TYPE_CHECKING

import anyio.to_thread

from omk_coding_agent.frontends.process import Process
from omk_coding_agent.frontends.tui.editor import Editor
from omk_coding_agent.frontends.tui.keys import Keymap
from omk_coding_agent.frontends.tui.screen import Screen, StrayOutput
from omk_coding_agent.settings.options import Options
from omk_coding_agent.settings.places import Places

if TYPE_CHECKING:
    from omk_coding_agent.frontends.prompts import PromptSource


def run_interactive(options: Options, prompts: "PromptSource", *, pick_session: bool) -> int:
    places = Places.find(options.cwd, options.agent_dir)
    keymap = Keymap(places.agent_dir / "keybindings.json")
    screen = Screen(Editor(places), keymap)
    process = Process(screen.give_back)

    async def converse() -> int:
        # Only the editor has loaded so far. It takes typing while a thread loads the rest.
        await anyio.to_thread.run_sync(import_module, f"{__name__}.startup")
        from omk_coding_agent.frontends.tui.startup import Startup

        await Startup(screen, process).run(options, prompts, pick_session=pick_session)
        return 0

    with (
        redirect_stdout(StrayOutput(screen, sys.stdout)),
        redirect_stderr(StrayOutput(screen, sys.stderr)),
    ):
        return process.run(lambda: screen.run(converse))
