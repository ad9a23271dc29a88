"""Asks before a shell command that contains one of some words. With nobody to ask, it is a no.

omk -e confirm_commands.py --confirm-words 'deploy,publish'
"""

from omk_coding_agent import Extension, hook_events


def setup(omk: Extension) -> None:
    words = str(omk.register_flag("confirm-words", "deploy,publish")).split(",")

    @omk.on("tool_call")
    async def ask(call: hook_events.ToolCallEvent) -> dict[str, object] | None:
        command = call.input["command"] if call.tool_name == "bash" else ""
        listed = any(word in command for word in words if word)
        if listed and not await omk.ui.confirm("Run this command?", command):
            return {"block": True, "reason": "The user did not confirm this command."}
        return None
