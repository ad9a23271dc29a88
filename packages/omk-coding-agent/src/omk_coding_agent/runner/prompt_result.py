"""How a prompt ended."""

from typing import Literal

from omk_agent_core.messages import AssistantMessage
from omk_agent_core.records import Record
from omk_coding_agent.runner.events import Stop
from omk_coding_agent.sessions.termination import Termination


class PromptResult(Record, frozen=True):
    outcome: Literal["completed", "aborted", "failed"]
    reply: AssistantMessage | None = None
    """The last one; unset when a command or an extension took the input."""
    termination: Termination | None = None
    stop: Stop | None = None
    error: str | None = None
    """What to tell the user, for every outcome but `completed`."""

    @property
    def text(self) -> str:
        return self.reply.text if self.reply else ""

    @property
    def exit_code(self) -> int:
        if self.stop:
            return 3 if self.stop.reason == "verification" else 4
        return 0 if self.outcome == "completed" else 1
