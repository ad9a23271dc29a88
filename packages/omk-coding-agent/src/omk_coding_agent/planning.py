"""Plan mode: the model may look at anything and write nothing, whatever the tool."""

from omk_agent_core.records import JsonObject
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.hook_events import BeforeAgentStart, SessionStart, ToolCallEvent
from omk_coding_agent.runner.prompt_result import PromptResult
from omk_coding_agent.sessions.entries import CustomEntry
from omk_coding_agent.sessions.messages import CustomMessage

_ENTRY = "omk.plan"
_ON = (
    "Plan mode is on: nothing can be written, and commands run read-only. Investigate, then answer "
    "with a plan. The user ends plan mode when the work is to begin."
)
_OFF = "Plan mode has ended: you may change files again."
_REFUSAL = "Plan mode is on, and this call could write. Describe the change in your plan instead."


def setup(omk: Extension) -> None:
    mode = _PlanMode(omk)
    omk.on(SessionStart, mode.restore)
    omk.on(BeforeAgentStart, mode.remind)
    omk.register_command("plan", mode.command, "Turn plan mode on or off: nothing can be written")


class _PlanMode:
    def __init__(self, omk: Extension) -> None:
        self._omk = omk
        self._on = False
        self._guarding = False

    def restore(self, event: SessionStart) -> None:
        """The mode belongs to the whole session, so that no move in its tree ends it unseen."""
        entries = self._omk.conversation.session.entries.values()
        marks = [e.data for e in entries if isinstance(e, CustomEntry) and e.custom_type == _ENTRY]
        was_on, recorded = self._on, marks[-1:] == [True]
        if recorded != was_on:
            self._take_effect(recorded)
        is_asked_for = event.reason == "startup" and self._omk.services.options.plan
        if is_asked_for or (event.reason in ("fork", "new") and was_on):
            self._switch(True)

    def remind(self, event: BeforeAgentStart) -> None:
        if self._on:
            event.message = CustomMessage(_ENTRY, _ON, display=False)

    async def command(self, arguments: str) -> PromptResult | str:
        """`/plan`, `/plan on`, `/plan off`, or `/plan` and a task to plan."""
        async with self._omk.runtime.exclusive():  # a call under way has passed the guard
            self._switch(arguments != "off" if arguments else not self._on)
        if arguments not in ("", "on", "off"):
            return await self._omk.runtime.prompt(arguments)
        return "Plan mode is on: nothing can be written." if self._on else "Plan mode is off."

    def _switch(self, on: bool) -> None:
        if on != self._on:
            self._omk.append_entry(_ENTRY, on)
            self._take_effect(on)
            if not on:
                self._omk.send_message(CustomMessage(_ENTRY, _OFF, display=False))

    def _take_effect(self, on: bool) -> None:
        self._on = self._omk.runtime.plan_mode = on
        self._omk.ui.set_status("plan", "plan mode" if on else None)
        # Not before it is needed: a guard stops reads from starting early. Added this late, it
        # also sees a call as every extension has left it.
        if on and not self._guarding:
            self._guarding = True
            self._omk.on(ToolCallEvent, self._guard)

    def _guard(self, call: ToolCallEvent) -> None:
        if not self._on:
            return
        if call.tool_name == "bash":
            # Where the sandbox cannot hold a command to this, it still claims to write.
            call.input = call.input | {"readOnly": True}
        if not self._only_reads(call.tool_name, call.input):
            call.block, call.reason = True, _REFUSAL

    def _only_reads(self, name: str, args: JsonObject) -> bool:
        tools, cwd = self._omk.runtime.tools, self._omk.cwd
        if name == "jobs" or tools.is_side_effect_free(name, args):
            return True
        if tools.may_write_files(name, args, cwd):
            return False
        declare = tools.registered[name].resource_claims
        claims = declare(args, cwd) if declare else "exclusive"
        return not isinstance(claims, str) and all(
            claim.access == "read" or (claim.kind, claim.key) == ("session", "todo")
            for claim in claims
        )
