"""The agent's own kinds of message, and how a model is shown them."""

from functools import cached_property
from typing import Any

from msgspec import field

from omk_agent_core.messages import (
    AssistantMessage,
    Image,
    Message,
    ModelMessage,
    Text,
    ToolResultMessage,
    UserMessage,
)


class ApplicationMessage(Message, frozen=True, dict=True):
    """A message that reaches the model, if at all, as a user message."""

    @cached_property
    def for_model(self) -> UserMessage | None:
        """The same object every time, so that a provider encodes it once."""
        content = self.model_content()
        return UserMessage(content, timestamp=self.timestamp) if content else None

    def model_content(self) -> tuple[Text | Image, ...]:
        """What the model reads; nothing keeps the message from it."""
        return ()


class BashExecutionMessage(ApplicationMessage, frozen=True, tag="bashExecution"):
    """A command that the user ran."""

    command: str
    output: str
    exit_code: int | None = None
    cancelled: bool = field(default_factory=bool)
    truncated: bool = field(default_factory=bool)
    full_output_path: str | None = None
    exclude_from_context: bool = False

    def model_content(self) -> tuple[Text, ...]:
        if self.exclude_from_context:
            return ()
        lines = [
            f"I ran this command myself:\n<command>\n{self.command}\n</command>",
            f"<output>\n{self.output}\n</output>" if self.output else "It printed nothing.",
        ]
        if self.cancelled:
            lines.append("I cancelled it.")
        elif self.exit_code:
            lines.append(f"Its exit code was {self.exit_code}.")
        if self.truncated:
            rest = f"; all of it is in {self.full_output_path}" if self.full_output_path else ""
            lines.append(f"[The output was cut{rest}.]")
        return (Text("\n".join(lines)),)


class CustomMessage(ApplicationMessage, frozen=True, tag="custom"):
    """What an extension tells the model."""

    custom_type: str
    content: str | tuple[Text | Image, ...]
    display: bool = field(default_factory=lambda: True)
    details: Any = None

    def model_content(self) -> tuple[Text | Image, ...]:
        if isinstance(self.content, str):
            return (Text(self.content),) if self.content else ()
        return self.content


class BranchSummaryMessage(ApplicationMessage, frozen=True, tag="branchSummary"):
    summary: str
    from_id: str

    def model_content(self) -> tuple[Text, ...]:
        lead = "The conversation went down another branch and came back here. What happened there:"
        return (Text(f"{lead}\n<summary>\n{self.summary}\n</summary>"),)


class CompactionSummaryMessage(ApplicationMessage, frozen=True, tag="compactionSummary"):
    summary: str
    tokens_before: int

    def model_content(self) -> tuple[Text, ...]:
        lead = "This summary stands for the earlier part of the conversation:"
        return (Text(f"{lead}\n<summary>\n{self.summary}\n</summary>"),)


def convert_to_llm(message: Message) -> ModelMessage | None:
    """The message as a provider understands it, if the model is to see it."""
    if isinstance(message, (AssistantMessage, ToolResultMessage, UserMessage)):
        return message
    return message.for_model if isinstance(message, ApplicationMessage) else None
