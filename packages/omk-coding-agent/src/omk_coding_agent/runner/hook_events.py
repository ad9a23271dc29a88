"""What hook handlers are given. A handler answers by setting fields, or by returning a dict of
the fields to set; the next handler sees the result."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from omk_agent_core.messages import AssistantMessage, Image, Message, Text, Usage
from omk_agent_core.models import Model, ThinkingLevel
from omk_agent_core.records import JsonObject
from omk_coding_agent.runner.events import Stop
from omk_coding_agent.runner.task_kinds import Lane, TaskClass
from omk_coding_agent.sessions.entries import Compaction, Entry
from omk_coding_agent.tools.shell import ShellResult


class HookEvent(msgspec.Struct):
    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def decided(self) -> bool:
        """Whether later handlers are skipped."""
        return False

    def apply(self, changes: Mapping[str, Any]) -> None:
        """Take the dict that a handler returned."""
        for name, value in changes.items():
            if name not in self.__struct_fields__:
                fields = ", ".join(self.__struct_fields__)
                raise ValueError(f"{self.type} has no field {name!r}. Its fields are: {fields}.")
            setattr(self, name, value)


class Cancellable(HookEvent, kw_only=True):
    cancel: bool = False

    @property
    def decided(self) -> bool:
        return self.cancel


class ResourcesDiscover(HookEvent, tag="resources_discover"):
    skill_paths: list[Path | str] = []
    prompt_paths: list[Path | str] = []

    def apply(self, changes: Mapping[str, Any]) -> None:
        """Returned paths join those of earlier handlers."""
        super().apply(
            {
                name: [*getattr(self, name, ()), *([new] if isinstance(new, str | Path) else new)]
                for name, new in changes.items()
            }
        )


class Input(HookEvent, tag="input"):
    """What the user sent, before skills and templates are expanded."""

    text: str
    images: Sequence[Image]
    action: Literal["continue", "transform", "handled"] = "continue"

    @property
    def decided(self) -> bool:
        return self.action == "handled"


class BeforeAgentStart(HookEvent, tag="before_agent_start"):
    """Once for each prompt."""

    prompt_run_id: str
    prompt: str
    system_prompt: str
    """A replacement holds for this prompt only."""
    message: Message | str | None = None
    """Added after the prompt."""
    messages: list[Message] = []
    """Those that earlier handlers added."""


class BeforeRoute(HookEvent, tag="before_route"):
    """Thinking is `auto`, and the router is about to choose a level. A handler may advise it."""

    prompt: str
    lane: Lane | None = None
    judge_vote: TaskClass | None = None
    hint: ThinkingLevel | None = None
    hint_confidence: float | int = 1


class BeforeRequest(HookEvent, tag="before_request"):
    """Between turns, so a handler may compact the session or change the model."""

    side: bool = False
    """The request is not part of the conversation: a summary, for example."""
    stop: Stop | None = None
    """Ends the prompt without making the request."""

    @property
    def decided(self) -> bool:
        return self.stop is not None


class Context(HookEvent, tag="context"):
    messages: Sequence[Message]
    """A replacement is sent in this request only."""


class BeforeProviderRequest(HookEvent, tag="before_provider_request"):
    payload: JsonObject


class AfterProviderResponse(HookEvent, tag="after_provider_response"):
    status: int
    headers: Mapping[str, str]


class Spent(HookEvent, tag="spent"):
    """A request was answered, for the conversation, on the side, or in a child run."""

    model: str
    usage: Usage
    is_turn: bool
    is_aside: bool = False
    """This run asked on the side, as for a summary: no `turn_end` tells of it."""


class ToolCallEvent(HookEvent, tag="tool_call"):
    """A handler that raises blocks the call."""

    tool_call_id: str
    tool_name: str
    input: JsonObject
    block: bool = False
    reason: str | None = None

    @property
    def decided(self) -> bool:
        return self.block


class ToolResultEvent(HookEvent, tag="tool_result"):
    tool_call_id: str
    tool_name: str
    input: JsonObject
    content: Sequence[Text | Image] | str
    details: Any
    is_error: bool


class MessageFinal(HookEvent, tag="message_end"):
    message: Message
    """A replacement keeps the role."""


class UserBash(HookEvent, tag="user_bash"):
    """The user runs a command. A handler may run it elsewhere, and give the `result`."""

    command: str
    exclude_from_context: bool
    result: ShellResult | None = None

    @property
    def decided(self) -> bool:
        return self.result is not None


class ContextOverflow(HookEvent, tag="context_overflow"):
    """The request was too large. It is sent again, once, if a handler sets `recovered`."""

    reply: AssistantMessage
    recovered: bool = False


class BeforeSettle(HookEvent, tag="before_settle"):
    """The model has finished and nothing is queued."""

    prompt_run_id: str
    continue_with: Message | str | None = None
    """Sends the model back to work, within the same prompt."""
    stop: Stop | None = None

    @property
    def decided(self) -> bool:
        return self.continue_with is not None or self.stop is not None


class PromptEnd(HookEvent, tag="prompt_end"):
    """The work has stopped, however it ended, and `prompt_settled` is about to be sent."""

    prompt_run_id: str
    outcome: Literal["completed", "aborted", "failed"]
    stop: Stop | None = None
    """Keeps a prompt that has completed from counting as a success."""


class FilesChanged(HookEvent, tag="files_changed"):
    """What a prompt changed in the workspace by any means, as undo recorded it."""

    paths: Mapping[str, Literal["added", "changed", "removed"]]


class SessionStart(HookEvent, tag="session_start"):
    reason: Literal["startup", "new", "resume", "fork"]


class SessionShutdown(HookEvent, tag="session_shutdown"):
    """The session is about to be left: for good if `final`, else for another one."""

    final: bool


class SessionBeforeSwitch(Cancellable, tag="session_before_switch"):
    target: Path | None
    """Unset for a new session."""


class SessionBeforeFork(Cancellable, tag="session_before_fork"):
    entry_id: str | None
    """Unset for a clone."""


class SessionBeforeCompact(Cancellable, tag="session_before_compact"):
    entries: Sequence[Entry]
    """Those to be summarised."""
    first_kept_entry_id: str | None
    custom_instructions: str | None
    compaction: Compaction | None = None


class SessionCompact(HookEvent, tag="session_compact"):
    entry: Compaction


class SessionBeforeTree(Cancellable, tag="session_before_tree"):
    target_id: str
    left_behind: Sequence[Entry]
    wants_summary: bool
    custom_instructions: str | None = None
    summary: str | None = None
    details: Any = None


class SessionTreeMoved(HookEvent, tag="session_tree"):
    old_leaf_id: str | None
    new_leaf_id: str | None


class ModelSelect(HookEvent, tag="model_select"):
    model: Model
    previous_model: Model


class ThinkingLevelSelect(HookEvent, tag="thinking_level_select"):
    level: ThinkingLevel
    previous_level: ThinkingLevel
