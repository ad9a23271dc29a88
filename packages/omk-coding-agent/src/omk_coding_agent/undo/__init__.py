"""Takes a snapshot before a prompt's first possible writer, and offers `/undo` and `/redo`."""

from functools import cache
from typing import TYPE_CHECKING

import anyio

from omk_agent_core.events import ToolExecutionEnd, ToolExecutionStart
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.hook_events import BeforeAgentStart, FilesChanged, PromptEnd
from omk_coding_agent.sessions.messages import CustomMessage

if TYPE_CHECKING:
    from omk_coding_agent.undo.history import Undo


def setup(omk: Extension) -> None:
    prompt = ""
    writers: set[str] = set()

    @cache
    def history() -> "Undo":
        from omk_coding_agent.undo.history import Undo

        agent_dir = omk.services.places.agent_dir
        return Undo(omk.cwd, agent_dir, warn=lambda text: omk.ui.notify(text, "warning"))

    @omk.on(BeforeAgentStart)
    def begin(event: BeforeAgentStart) -> None:
        nonlocal prompt
        prompt = event.prompt
        writers.clear()

    @omk.on(ToolExecutionStart)
    async def before_call(call: ToolExecutionStart) -> None:
        if omk.runtime.tools.may_write_files(call.tool_name, call.args, omk.cwd):
            writers.add(call.tool_call_id)
            await history().before_writer(prompt, omk.conversation.session.id)

    @omk.on(ToolExecutionEnd)
    def after_call(call: ToolExecutionEnd) -> None:
        if call.tool_call_id in writers:
            history().after_writer()

    @omk.on(PromptEnd)
    async def end(_: PromptEnd) -> None:
        if writers and (changes := await history().settle()):
            await omk.runtime.hooks.run(FilesChanged({each.path: each.kind for each in changes}))

    async def step(*, back: bool) -> str:
        async with omk.runtime.exclusive():
            with anyio.CancelScope(shield=True):
                report = await (history().undo() if back else history().redo())
        what = "undid" if back else "redid"
        note = f"The user {what} the file changes of a prompt.\n{report.describe()}"
        omk.send_message(CustomMessage("omk", note, display=False))
        return report.describe()

    omk.register_command("undo", lambda _: step(back=True), "Reverse the last prompt's changes")
    omk.register_command("redo", lambda _: step(back=False), "Bring back what /undo reversed")
