"""The router in one session: its history, its pinned snapshot, and the feedback that it gathers."""

from collections import deque

import anyio.to_thread
from msgspec.structs import replace

from omk_agent_core.providers.catalogue import context_window
from omk_agent_core.providers.traits import thinking_levels
from omk_coding_agent.routing.bias import Feedback, Snapshot, cell_of
from omk_coding_agent.routing.classifier import (
    HISTORY,
    Pressure,
    Signals,
    Verdict,
    classify,
    pressure_bucket,
)
from omk_coding_agent.routing.learning import Learning
from omk_coding_agent.routing.resolver import Hint, rank, resolve
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.hook_events import BeforeRoute
from omk_coding_agent.runner.task_kinds import TaskClass
from omk_coding_agent.sessions.stats import reported_tokens
from omk_coding_agent.storage import StorageError

_REPLAYED_PROMPTS = 64
_WRITES_CODE = ("simple-edit", "code-gen", "refactor")


class SessionRouter:
    def __init__(self, omk: Extension) -> None:
        self.verdict: Verdict | None = None
        """Of the last prompt that was routed."""
        self._omk = omk
        self._conversation = omk.conversation
        self._learning = Learning(omk.services.settings, omk.services.places)
        self._history: deque[TaskClass] | None = None
        self._pending: Feedback | None = None
        """Kept until the user's next move shows what they made of the level."""
        self._routed_model = self._conversation.model
        self._snapshot: Snapshot | None = None
        try:
            self._snapshot = self._learning.load()
        except StorageError as error:
            omk.ui.notify(f"{error} The router goes on without it.", "warning")

    async def route(self, prompt: str) -> None:
        conversation = self._conversation
        advice = await self._omk.runtime.hooks.run(BeforeRoute(prompt))
        if self._history is None:
            self._history = self._replay()
        signals = Signals(tuple(self._history), advice.lane, self._pressure(), advice.judge_vote)
        self.verdict = verdict = classify(prompt, signals)
        self._history.appendleft(verdict.task_class)
        await self.conclude(verdict.task_class)

        cell = cell_of(prompt, verdict, advice.lane)
        level = resolve(
            verdict,
            thinking_levels(conversation.model),
            lane=advice.lane,
            bias=self._snapshot.bias(cell) if self._snapshot else 0,
            hint=Hint(advice.hint, advice.hint_confidence) if advice.hint else None,
        )
        await conversation.adopt(conversation.model, level)
        if self._learning.enabled:
            self._routed_model = conversation.model
            self._pending = Feedback(*cell.key, "v4", level, level, "s2-accept", "accepted")

    def failed_verification(self) -> None:
        if self._pending:
            self._pending = replace(self._pending, signal="s3-hook-outcome", outcome="fail")

    async def lose_track(self) -> None:
        """A prompt went unrouted, or the session moves: its history must be read again."""
        self._history = None
        await self.conclude()

    async def conclude(self, next_class: TaskClass | None = None) -> None:
        """Write the one record of the last routed prompt."""
        feedback, self._pending = self._pending, None
        if feedback is None:
            return
        conversation = self._conversation
        chosen = conversation.thinking_level
        # The user may have chosen a level and gone back to `auto` since.
        overridden = not conversation.auto_thinking or chosen != feedback.resolved_level
        if overridden and conversation.model == self._routed_model:
            steps = rank(chosen) - rank(feedback.resolved_level)
            outcome = "up" if steps > 0 else "down" if steps < 0 else "same"
            feedback = replace(
                feedback, accepted_level=chosen, signal="s1-override", outcome=outcome
            )
        elif next_class == "debug" and feedback.predicted_class in _WRITES_CODE:
            feedback = replace(feedback, signal="s4-regression", outcome="debug-follow-up")
        try:
            await anyio.to_thread.run_sync(self._learning.record, feedback)
        except StorageError as error:
            self._learning.enabled = False
            self._omk.ui.notify(f"{error} This session records no more feedback.", "warning")

    def _replay(self) -> deque[TaskClass]:
        """From the prompts themselves, so it also covers those sent before `auto` was chosen."""
        history: deque[TaskClass] = deque(maxlen=HISTORY)
        for prompt in list(self._conversation.session.prompts().values())[-_REPLAYED_PROMPTS:]:
            history.appendleft(classify(prompt, Signals(tuple(history))).task_class)
        return history

    def _pressure(self) -> Pressure:
        tokens = next(filter(None, map(reported_tokens, reversed(self._conversation.messages))), 0)
        return pressure_bucket(tokens, context_window(self._conversation.model)) if tokens else 0
