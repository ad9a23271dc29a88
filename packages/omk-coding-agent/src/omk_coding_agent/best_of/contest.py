"""Several attempts at one prompt, the choice among those that passed, and its verification."""

import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Annotated
from uuid import uuid4

import anyio
from msgspec import Meta
from msgspec.structs import replace

from omk_agent_core.events import Event
from omk_agent_core.messages import AssistantMessage, Image, Text, UserMessage
from omk_agent_core.records import Record
from omk_coding_agent.best_of.applying import ApplyError, apply, prepare
from omk_coding_agent.best_of.attempts import Attempt, make_attempt
from omk_coding_agent.best_of.judge import Candidate, Choice, choose_with_advisory_judge
from omk_coding_agent.best_of.model_judge import JudgeSettings, describe_changes, model_judge
from omk_coding_agent.runner.commands import find_command
from omk_coding_agent.runner.conversation import StoppedError
from omk_coding_agent.runner.events import PromptSettled, Stop
from omk_coding_agent.runner.hook_events import BeforeRequest
from omk_coding_agent.runner.ports.verifier import Verifier
from omk_coding_agent.runner.prompt_result import PromptResult
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.sessions.messages import CustomMessage
from omk_coding_agent.settings.files import ConfigError, UsageError
from omk_coding_agent.storage import StorageError
from omk_coding_agent.workspace.snapshots import SnapshotError

_NAME = "omk.best-of"


class BestOfSettings(Record, frozen=True):
    """Our keys of the `verification` settings."""

    best_of: Annotated[int, Meta(ge=1, le=8)] = 1
    parallel_attempts: Annotated[int, Meta(ge=1, le=8)] = 1
    judge: JudgeSettings = JudgeSettings()


class Chosen(Event, frozen=True, tag="best_of_choice"):
    choice: Choice


async def prompt_best_of(runtime: Runtime, text: str, images: Sequence[Image] = ()) -> PromptResult:
    """`runtime.prompt`, made as many times as `verification.bestOf` says."""
    settings = runtime.services.settings.section("verification", BestOfSettings)
    command, _ = find_command(text, runtime.commands)
    if settings.best_of == 1 or runtime.plan_mode or (command and command.run):
        return await runtime.prompt(text, images)
    verifier = runtime.ports.get(Verifier)
    if verifier is None or not (verifier.fixed.checks or verifier.fixed.task):
        raise UsageError("--best-of picks among attempts that pass, so give --verify or --task.")
    contest = _Contest(runtime, verifier, settings, text, images)
    result, started = PromptResult("aborted", error="The attempts were aborted."), time.monotonic()
    async with runtime.exclusive():
        try:
            async with AsyncExitStack() as copies:
                result = await contest.run(copies)
        except StoppedError as error:
            result = _stopped(error.stop)
        except (SnapshotError, StorageError) as error:
            result = PromptResult("failed", error=str(error))
        contest.record(result)
    duration_ms = round((time.monotonic() - started) * 1000)
    await runtime.hooks.emit(
        PromptSettled(f"prompt-run-{uuid4()}", result.outcome, duration_ms, stop=result.stop)
    )
    return result


class _Contest:
    def __init__(
        self,
        runtime: Runtime,
        verifier: Verifier,
        settings: BestOfSettings,
        text: str,
        images: Sequence[Image],
    ) -> None:
        self._runtime = runtime
        self._verifier = verifier
        self._settings = settings
        self._text, self._images = text, images
        self._judge = model_judge(runtime, settings.judge)  # a wrong name fails before any cost
        self._say = runtime.services.ui.notify

    async def run(self, copies: AsyncExitStack) -> PromptResult:
        attempts = await self._attempts(copies)
        passed = [attempt for attempt in attempts if attempt.verdict]
        if not passed:
            return await self._nothing_passed(attempts)
        winner = await self._choose(passed)
        reply = _as_if_here(winner)

        async def take_over() -> None:
            await apply(self._runtime, winner, self._text)
            await copies.aclose()  # so that nothing passes by leaning on a copy

        try:
            await prepare(self._runtime, winner)  # first, or its programs would count as swapped
            verdict = await self._verifier.verify(after=take_over)
        except ApplyError as error:
            winner.copy.keep = True
            where = f"Attempt {winner.number} passed, and is kept in {winner.copy.places.cwd}."
            return PromptResult("failed", error=f"{error} {where}")
        if stop := verdict.stop:
            note = f"Attempt {winner.number} passed in its copy and was applied (see omk undo)."
            return replace(_stopped(Stop(stop.reason, f"{stop.message} {note}")), reply=reply)
        return PromptResult("completed", reply)

    def record(self, result: PromptResult) -> None:
        """The session goes on from the prompt and its outcome. Attempts have their own files."""
        conversation = self._runtime.conversation
        outcome = result.error or "The best one was applied, and the checks pass."
        report = f"\nWhat it reported:\n{result.text}" if result.text else ""
        conversation.add(UserMessage((Text(self._text), *self._images)))
        conversation.add(
            CustomMessage(_NAME, f"This was tried in copies of the workspace. {outcome}{report}")
        )
        conversation.session.sync()

    async def _attempts(self, copies: AsyncExitStack) -> list[Attempt]:
        numbers = iter(range(1, self._settings.best_of + 1))
        attempts: list[Attempt] = []
        failures: list[Exception] = []

        async def work() -> None:
            for number in numbers:
                if failures or await self._limit():
                    return
                self._say(f"Attempt {number} of {self._settings.best_of}")
                try:
                    made = await make_attempt(
                        self._runtime, number, self._text, self._images, copies
                    )
                except (ConfigError, SnapshotError, StorageError) as error:
                    failures.append(error)
                else:
                    attempts.append(made)
                    if made.result.error:
                        self._say(f"Attempt {number} is out. {made.result.error}")

        async with anyio.create_task_group() as tasks:
            for _ in range(self._settings.parallel_attempts):
                tasks.start_soon(work)
        if failures and not any(attempt.verdict for attempt in attempts):
            raise failures[0]
        for failure in failures:
            self._say(f"No further attempt was made. {failure}", "warning")
        return sorted(attempts, key=lambda attempt: attempt.number)

    async def _limit(self) -> Stop | None:
        return (await self._runtime.hooks.run(BeforeRequest(side=True))).stop

    async def _choose(self, passed: list[Attempt]) -> Attempt:
        runtime, settings = self._runtime, self._settings.judge
        ranked = sorted(passed, key=_rank)
        candidates = [
            Candidate(
                attempt.id,
                ranked.index(attempt),
                await describe_changes(runtime, attempt.copy.snapshots, attempt.changes),
                attempt.verdict.evaluation,
            )
            for attempt in passed
            if attempt.verdict
        ]
        choice = await choose_with_advisory_judge(
            task_goal=self._text,
            judge_id=_NAME,
            judge=self._judge,
            rubric=settings.rubric,
            candidates=candidates,
            redactor=runtime.services.redactor,
            timeout_ms=settings.timeout_ms,
        )
        await runtime.hooks.emit(Chosen(choice))
        winner = next(attempt for attempt in passed if attempt.id == choice.selected_candidate_id)
        self._say(f"{len(passed)} passed. Applying attempt {winner.number} ({choice.reason}).")
        return winner

    async def _nothing_passed(self, attempts: list[Attempt]) -> PromptResult:
        stops = [attempt.result.stop for attempt in attempts if attempt.result.stop]
        unverified = [stop for stop in stops if stop.reason == "verification"]
        limit = await self._limit()
        cut_short = limit and (len(unverified) < self._settings.best_of)
        lead = "No attempt passed, so nothing was applied."
        if stop := limit if cut_short else next(iter(unverified or stops), None):
            return _stopped(Stop(stop.reason, f"{lead} {stop.message}"))
        if failed := next((each.result for each in attempts if each.result.error), None):
            return replace(failed, reply=None, error=f"{lead} {failed.error}")
        return _stopped(Stop("verification", f"{lead} The files changed after their checks."))


def _rank(attempt: Attempt) -> tuple[int, int, int, int]:
    """Without the judge: fewest existing tests touched, then fewest rounds, then fewest files."""
    assert attempt.verdict
    touched = sum(not change.startswith("added ") for change in attempt.verdict.changed_tests)
    return touched, attempt.verdict.round, len(attempt.changes), attempt.number


def _as_if_here(attempt: Attempt) -> AssistantMessage | None:
    """Its last reply, naming the user's files and not those of a copy that is about to go."""
    reply, back = attempt.result.reply, attempt.copy.relocation.reversed()
    return reply and replace(reply, content=(Text(back.text(reply.text)),))


def _stopped(stop: Stop) -> PromptResult:
    return PromptResult("failed", stop=stop, error=stop.message)
