"""How full the context is, and when that calls for a compaction. A turn costs what it added."""

from typing import Literal, TypeAlias

from omk_agent_core.messages import AssistantMessage, Message, UserMessage
from omk_agent_core.providers.catalogue import window_for
from omk_coding_agent.compaction.settings import CompactionSettings
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.sessions.messages import CompactionSummaryMessage
from omk_coding_agent.sessions.stats import estimate_tokens, reported_tokens
from omk_coding_agent.storage import encode_json

Urgency: TypeAlias = Literal["threshold", "emergency", "filled", "rejected"]
"""`filled`: the last reply says that the window is full. `rejected`: the request was refused."""


class Trigger:
    def __init__(self, runtime: Runtime) -> None:
        settings = runtime.services.settings
        self.settings = (
            settings.section("compaction", CompactionSettings)
            if "compaction" in settings.merged
            else CompactionSettings()
        )
        self.automatic = self.settings.enabled
        self.armed = True
        self._runtime = runtime
        self._prompt_tokens = 0
        self._counted = 0
        self._ends: tuple[Message, Message] | None = None
        """The first and the last message counted, by which a replaced transcript is noticed."""
        self._tokens = self._least = 0
        self._measured: AssistantMessage | None = None
        """The last reply whose usage or overflow is about this context."""

    def expect(self, prompt: str) -> None:
        """A prompt joins the messages only after the check for its first request."""
        self._prompt_tokens = estimate_tokens([UserMessage(prompt)])

    def check(self) -> Urgency | None:
        prompt_tokens, self._prompt_tokens = self._prompt_tokens, 0
        agent = self._runtime.conversation.agent
        if not self.automatic or not agent.messages:
            return None
        tokens = self.tokens() + prompt_tokens + estimate_tokens(agent.steering)
        window, reply = window_for(agent.model, tokens), self._measured
        self.armed |= tokens <= self.settings.rearm_at(window)
        if reply and reply.failure and reply.model == agent.model.id:
            return "filled"
        if tokens >= self.settings.emergency_ratio * window:
            return "emergency"
        return "threshold" if self.armed and tokens >= self.settings.threshold(window) else None

    def tokens(self) -> int:
        """The last usage reported since the last compaction, and an estimate of what followed."""
        messages = self._runtime.conversation.messages
        if not messages:
            return self.overhead()
        first, counted = messages[0], self._counted
        if counted > len(messages) or self._ends != (first, messages[counted - 1]):
            counted, self._tokens, self._measured = 0, self.overhead(), None
            self._least = self._tokens // 4
        since = first.timestamp if isinstance(first, CompactionSummaryMessage) else -1
        for message in messages[counted:]:
            is_news = message.timestamp > since
            reported = reported_tokens(message) if is_news else 0
            # A figure too small even for the tools is a server's placeholder.
            is_real = reported > self._least
            self._tokens = reported if is_real else self._tokens + estimate_tokens([message])
            if is_news and isinstance(message, AssistantMessage) and message.stop_reason != "error":
                self._measured = message
        self._counted, self._ends = len(messages), (first, messages[-1])
        return self._tokens

    def overhead(self) -> int:
        """What every request holds besides the messages."""
        tools = [(t.name, t.description, t.parameters) for t in self._runtime.tools.active]
        prompt = UserMessage(self._runtime.conversation.agent.system_prompt)
        return len(encode_json(tools)) // 4 + estimate_tokens([prompt])
