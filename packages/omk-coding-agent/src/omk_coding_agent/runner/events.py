"""The events that a runtime adds to those of its agent."""

from typing import Literal

from msgspec import field

from omk_agent_core.events import AgentEnd, Event
from omk_agent_core.models import ThinkingLevel
from omk_agent_core.records import JsonObject, Record
from omk_coding_agent.sessions.termination import Termination


class Stop(Record, frozen=True):
    """Why a prompt that met no error still did not succeed."""

    reason: Literal["limit", "verification"]
    message: str


class AttemptEnd(AgentEnd, frozen=True, tag="agent_end"):
    """Not final: a retry, a compaction or a queued message may follow."""

    will_retry: bool


class QueueUpdate(Event, frozen=True, tag="queue_update"):
    steering: tuple[str, ...]
    follow_up: tuple[str, ...]


class AutoRetryStart(Event, frozen=True, tag="auto_retry_start"):
    attempt: int
    max_attempts: int
    delay_ms: int
    error_message: str


class AutoRetryEnd(Event, frozen=True, tag="auto_retry_end"):
    success: bool
    attempt: int
    final_error: str | None = None


class ThinkingLevelChanged(Event, frozen=True, tag="thinking_level_changed"):
    level: ThinkingLevel


class SessionInfoChanged(Event, frozen=True, tag="session_info_changed"):
    name: str | None


class SessionTermination(Event, frozen=True, tag="session_termination"):
    """One for each attempt."""

    termination: Termination


class WorkspaceMutation(Event, frozen=True, tag="workspace_mutation"):
    """A call that could write ended only after its result was given."""

    tool_call_id: str
    tool_name: str
    payload: JsonObject
    source: str = field(default_factory=lambda: "tool_late_settlement")


class PromptSettled(Event, frozen=True, tag="prompt_settled"):
    """The last event of a prompt. It says that the work has stopped, not that it is right."""

    prompt_run_id: str
    outcome: Literal["completed", "aborted", "failed"]
    duration_ms: int
    termination_kind: str | None = None
    stop: Stop | None = None


class ExtensionError(Event, frozen=True, tag="extension_error"):
    extension_path: str
    event: str
    error: str

    @property
    def summary(self) -> str:
        return f"{self.extension_path} failed on {self.event}: {self.error}"
