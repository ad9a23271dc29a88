"""The budget at work in a session: on the system prompt, and on each request's tool results."""

from collections.abc import Sequence

from omk_agent_core.messages import Message
from omk_agent_core.providers.catalogue import context_window, window_for
from omk_coding_agent.budget import count_tokens
from omk_coding_agent.context import recall
from omk_coding_agent.context.cache import ExtractCache, cache_path
from omk_coding_agent.context.prompt_items import Selection
from omk_coding_agent.context.results import ResultView
from omk_coding_agent.context.settings import BudgetSettings, PromptBudget
from omk_coding_agent.runner import hook_events as on
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.ports.context_report import ContextPlanned
from omk_coding_agent.runner.ports.context_source import ContextItem, render_items
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.runner.system_prompt import build_system_prompt


class Governor:
    def __init__(self, runtime: Runtime, settings: BudgetSettings) -> None:
        self.cache = ExtractCache(cache_path(runtime.services.places.project_dir))
        self._runtime = runtime
        self._settings = settings
        self._budget = PromptBudget()
        self._selection: Selection | None = None
        self._plan_hit = False
        self._view: ResultView | None = None

    def selection(self, offered: Sequence[ContextItem], prompt: str) -> Selection:
        """The one in use, unless this prompt needs something that it lacks."""
        base = count_tokens(base_prompt(self._runtime))
        entries = sum(count_tokens(each.render()) for each in offered)
        frames = count_tokens(render_items(offered)) - entries
        tokens = max(0, self._tokens(base + entries) - base - max(0, frames))
        fresh, current = Selection(offered, prompt, tokens, self.cache), self._selection
        return current if current and not fresh.improves_on(current) else fresh

    def choose(self, offered: Sequence[ContextItem], prompt: str) -> list[ContextItem]:
        selection = self.selection(offered, prompt)
        self._plan_hit, self._selection = selection is self._selection, selection
        return selection.items()

    async def announce(self, _start: on.BeforeAgentStart) -> None:
        planned = ContextPlanned(self._plan_hit, self.cache.hits, self.cache.misses)
        self.cache.hits = self.cache.misses = 0
        await self._runtime.hooks.emit(planned)

    def view(self, transcript: Sequence[Message]) -> ResultView | None:
        """None if the model could not follow a pointer."""
        if all(tool.name != recall.NAME for tool in self._runtime.tools.active):
            return None
        messages = list(transcript)
        most = self._tokens(None if len(messages) > 1 else 0) // 2
        limits = (min(self._settings.tool_result_tokens, most // 4), most)
        if not (self._view and self._view.limits == limits and self._view.follows(messages)):
            self._view = ResultView(*limits, self.cache)
        self._view.extend(messages)
        return self._view

    def shorten(self, context: on.Context) -> None:
        """A result that an extension rewrote is left alone: its pointer would undo that."""
        if (view := self.view(self._runtime.conversation.messages)) and view.choices:
            shorter = {id(view.messages[index]): view.shown[index] for index in view.choices}
            context.messages = [shorter.get(id(each), each) for each in context.messages]

    def _tokens(self, needed: int | None) -> int:
        model = self._runtime.conversation.model
        window = context_window(model) if needed is None else window_for(model, needed)
        return self._budget.tokens(model, window)


def base_prompt(runtime: Runtime) -> str:
    """The system prompt without context files and skills."""
    started = runtime.conversation.session.header.timestamp
    sections = (get() for get in runtime.prompt_sections)
    return build_system_prompt(runtime.services, started, sections)


def attach(omk: Extension) -> Governor | None:
    settings = omk.services.settings.section("contextBudget", BudgetSettings)
    if not settings.is_on:
        return None
    governor = Governor(omk.runtime, settings)
    omk.runtime.context_sources.choose = governor.choose
    omk.register_tool(recall.recall_tool(lambda: omk.conversation.messages))
    omk.on(on.BeforeAgentStart, governor.announce)
    omk.on(on.Context, governor.shorten)
    omk.on(on.PromptEnd, lambda _: governor.cache.save())
    return governor
