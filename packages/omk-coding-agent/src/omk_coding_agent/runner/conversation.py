"""An agent and its session, kept in step."""

from collections.abc import Sequence
from contextlib import aclosing

from omk_agent_core.agent import Agent
from omk_agent_core.hooks import NextTurn
from omk_agent_core.messages import AssistantMessage, Message, ModelMessage
from omk_agent_core.models import Model, Request, ThinkingLevel
from omk_agent_core.providers.traits import clamp_thinking_level
from omk_agent_core.records import to_wire
from omk_agent_core.reply_events import ReplyDone, ReplyError
from omk_coding_agent.runner.events import SessionInfoChanged, Stop, ThinkingLevelChanged
from omk_coding_agent.runner.hook_events import (
    BeforeRequest,
    ModelSelect,
    Spent,
    ThinkingLevelSelect,
)
from omk_coding_agent.runner.hooks import HookRegistry
from omk_coding_agent.runner.services import Services
from omk_coding_agent.runner.toolbox import Toolbox
from omk_coding_agent.sessions.context import Context, build_context
from omk_coding_agent.sessions.entries import CustomEntry, ModelChange, ThinkingLevelChange
from omk_coding_agent.sessions.recorder import Recorder
from omk_coding_agent.sessions.session import Session
from omk_coding_agent.sessions.stats import SIDE_USAGE
from omk_coding_agent.settings.schema import ThinkingChoice


class StoppedError(Exception):
    """A request on the side was not made, because the run has reached a limit."""

    def __init__(self, stop: Stop) -> None:
        super().__init__(stop.message)
        self.stop = stop


def recover(session: Session, services: Services, tools: Toolbox) -> tuple[Recorder, Context]:
    """Make a session ready to go on, mending it first if its last run crashed."""
    try:
        recorder = Recorder(
            session, side_effect_free=tools.is_side_effect_free, redactor=services.redactor
        )
    except BaseException:
        session.close()
        raise
    for warning in session.warnings:
        services.ui.notify(warning, "warning")
    return recorder, build_context(session)


class Conversation:
    recorder: Recorder

    def __init__(
        self, agent: Agent, services: Services, hooks: HookRegistry, tools: Toolbox
    ) -> None:
        self.agent = agent
        self.auto_thinking = False
        """The router chooses the thinking level for each prompt."""
        self._services = services
        self._hooks = hooks
        self._tools = tools
        self._wanted_level = agent.thinking_level
        self._stale = False
        self._held_back: list[Message] = []
        agent.thinking_level = clamp_thinking_level(agent.model, agent.thinking_level)

    @property
    def session(self) -> Session:
        return self.recorder.session

    @property
    def model(self) -> Model:
        return self.agent.model

    @property
    def thinking_level(self) -> ThinkingLevel:
        return self.agent.thinking_level

    @property
    def messages(self) -> Sequence[Message]:
        return self.agent.messages

    def enter(self, recorder: Recorder, context: Context) -> None:
        self.recorder = recorder
        self.agent.messages = context.messages
        self.agent.session_id = recorder.session.id
        self._services.seen_files.restore(context.messages)

    def reload(self) -> None:
        """Take the messages from the session again, after a compaction or a move in its tree."""
        if self.agent.is_streaming:
            self._stale = True
        else:
            self.agent.messages = build_context(self.session).messages

    def next_turn(self) -> NextTurn:
        """What has changed under a run since its last turn."""
        stale, self._stale = self._stale, False
        messages = build_context(self.session).messages if stale else None
        tools = self._tools.active
        changed_tools = None if tools == self.agent.tools else tools
        return NextTurn(messages=messages, tools=changed_tools, forget=stale)

    def add(self, message: Message) -> None:
        """Add a message that asks for no reply. It waits for the end of an attempt under way."""
        self._held_back.append(message)
        if not self.agent.is_streaming:
            self.catch_up()

    def catch_up(self) -> None:
        """Apply what had to wait while the agent was running."""
        if self._stale:
            self._stale = False
            self.reload()
        while self._held_back:
            message = self._held_back.pop(0)
            self.agent.append(message)
            self.session.append_message(message)

    async def set_model(self, model: Model) -> None:
        """For this session only: the saved default stays."""
        await self.adopt(model, self._wanted_level)

    async def set_thinking_level(self, level: ThinkingChoice) -> None:
        """The model gets the nearest level that it supports. Choosing one ends `auto`."""
        self.auto_thinking = level == "auto"
        if level != "auto":
            await self.adopt(self.model, level)

    async def adopt(
        self, model: Model, level: ThinkingLevel, recorded: Context | None = None
    ) -> None:
        """Store and announce what changes. `recorded` is what a session just entered says."""
        previous_model, previous_level = self.model, self.thinking_level
        stored = recorded or Context([], (self.model.provider, self.model.id), previous_level)
        self._wanted_level, level = level, clamp_thinking_level(model, level)
        self.agent.model, self.agent.thinking_level = model, level
        if stored.model != (model.provider, model.id):
            self.session.append(ModelChange(provider=model.provider, model_id=model.id))
        if stored.thinking_level != level:
            self.session.append(ThinkingLevelChange(thinking_level=level))
        if model != previous_model:
            await self._hooks.run(ModelSelect(model, previous_model))
        if level != previous_level:
            await self._hooks.run(ThinkingLevelSelect(level, previous_level))
            await self._hooks.emit(ThinkingLevelChanged(level))

    async def set_name(self, name: str) -> None:
        self.session.set_name(name)
        await self._hooks.emit(SessionInfoChanged(self.session.name))

    async def complete(
        self,
        system_prompt: str,
        messages: Sequence[ModelMessage],
        *,
        model: Model | None = None,
        max_tokens: int | None = None,
    ) -> AssistantMessage:
        """One reply outside the conversation, with no tools and no retry. Its cost counts towards
        the session's and towards the limits; at a limit it raises `StoppedError`."""
        if stop := (await self._hooks.run(BeforeRequest(side=True))).stop:
            raise StoppedError(stop)
        model = model or self.model
        credentials = await self._services.models.keys.credentials(model)
        request = Request(
            model,
            messages,
            system_prompt,
            max_tokens=max_tokens,
            credentials=credentials,
            cache=False,
        )
        async with aclosing(self._services.provider.stream(request)) as events:
            async for event in events:
                if isinstance(event, ReplyDone | ReplyError):
                    reply = event.message if isinstance(event, ReplyDone) else event.error
        self.session.append(CustomEntry(custom_type=SIDE_USAGE, data=to_wire(reply.usage)))
        await self.count(reply, is_turn=False)
        return reply

    async def count(self, reply: AssistantMessage, *, is_turn: bool) -> None:
        failed = reply.stop_reason in ("error", "aborted")
        if not failed or reply.usage.total_tokens:
            model = f"{reply.provider}/{reply.model}"
            await self._hooks.run(Spent(model, reply.usage, is_turn and not failed, not is_turn))
