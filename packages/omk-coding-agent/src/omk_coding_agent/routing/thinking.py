"""The `/think` command, and the hooks that bring in the router once it is wanted."""

from typing import TYPE_CHECKING, get_args

from omk_agent_core.models import ThinkingLevel
from omk_coding_agent.runner.events import PromptSettled
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.hook_events import BeforeAgentStart, SessionBeforeTree, SessionShutdown
from omk_coding_agent.settings.files import UsageError
from omk_coding_agent.settings.schema import ThinkingChoice

if TYPE_CHECKING:
    from omk_coding_agent.routing.session_router import SessionRouter

_CHOICES: tuple[ThinkingChoice, ...] = (*get_args(ThinkingLevel), "auto")


class Thinking:
    def __init__(self, omk: Extension) -> None:
        self._omk = omk
        self._router: SessionRouter | None = None

    def attach(self) -> None:
        omk = self._omk
        omk.register_command("think", self._think, "Set the thinking level, or auto to route it.")
        omk.on(BeforeAgentStart, self._before_prompt)
        omk.on(PromptSettled, self._after_prompt)
        omk.on(SessionBeforeTree, self._lose_track)
        omk.on(SessionShutdown, self._leave)

    async def _think(self, arguments: str) -> str:
        conversation, choice = self._omk.conversation, arguments.lower()
        if choice:
            if choice not in _CHOICES:
                raise UsageError(f"Usage: /think {'|'.join(_CHOICES)}")
            await conversation.set_thinking_level(_CHOICES[_CHOICES.index(choice)])
        level = conversation.thinking_level
        if not conversation.model.reasoning:
            return f"Thinking: off. {conversation.model.id} does not think."
        if not conversation.auto_thinking:
            nearest = f", the model's nearest to {choice}" if choice not in ("", level) else ""
            return f"Thinking: {level}{nearest}."
        if not choice and self._router and (verdict := self._router.verdict):
            reasons = ", ".join(verdict.reasons)
            return f"Thinking: auto, now {level}. Last prompt: {verdict.task_class} ({reasons})."
        return "Thinking: auto. The level is chosen for each prompt."

    async def _before_prompt(self, start: BeforeAgentStart) -> None:
        conversation = self._omk.conversation
        if not (conversation.auto_thinking and conversation.model.reasoning):
            await self._lose_track(start)
            return
        if self._router is None:
            from omk_coding_agent.routing import session_router

            self._router = session_router.SessionRouter(self._omk)
        await self._router.route(start.prompt)

    def _after_prompt(self, settled: PromptSettled) -> None:
        if self._router and settled.stop and settled.stop.reason == "verification":
            self._router.failed_verification()

    async def _lose_track(self, _: object) -> None:
        if self._router:
            await self._router.lose_track()

    async def _leave(self, _: SessionShutdown) -> None:
        router, self._router = self._router, None
        if router:
            await router.conclude()
