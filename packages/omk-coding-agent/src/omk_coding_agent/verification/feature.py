"""The `Verifier`: gives each prompt that has claims a run, and acts on its verdicts.

A prompt without claims imports nothing more, and takes no fingerprint.
"""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from omk_agent_core.records import JsonObject
from omk_coding_agent.runner.conversation import StoppedError
from omk_coding_agent.runner.events import Stop
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.hook_events import BeforeAgentStart, BeforeSettle, PromptEnd
from omk_coding_agent.runner.ports.verifier import Requirements, Verdict
from omk_coding_agent.runner.prompt_result import PromptResult
from omk_coding_agent.sessions.messages import CustomMessage
from omk_coding_agent.settings.files import UsageError, convert

if TYPE_CHECKING:
    from omk_coding_agent.verification.plan import Part
    from omk_coding_agent.verification.run import Run

_BEST_OF_KEYS = ("bestOf", "parallelAttempts", "judge")
_MESSAGE_TYPE = "omk.verification"
_BRIEFING = (
    "When you stop, omk ends your background jobs and judges these claims itself, on the files as "
    "you leave them. Meet them by doing the work, not by weakening a test or a tool:"
)
_GO_ON = "The work is not done. Mend what these checks report; they run again when you stop."
_LINES_FOR_THE_MODEL = 200
_LINES_FOR_THE_USER = 20


class Verification:
    def __init__(self, omk: Extension) -> None:
        settings = omk.services.settings
        self.fixed = Requirements()
        if "verification" in settings.merged:
            section = settings.section("verification", JsonObject)
            own = {key: value for key, value in section.items() if key not in _BEST_OF_KEYS}
            self.fixed = convert(own, Requirements, "settings.json: verification")
        self.latest: Verdict | None = None
        self.series: str | None = None
        self._omk = omk
        self._fixed_part = self._read(self.fixed) if self.fixed.has_claims else None
        self._waiting: dict[object, Part] = {}
        self._run: Run | None = None
        """That of the last prompt, or of `verify`."""
        self._in_prompt = False
        self._failed_rounds = 0

    @property
    def goal(self) -> str | None:
        file = self._fixed_part.task_file if self._fixed_part else None
        return file.task.goal if file else None

    def require(self, extra: Requirements) -> Callable[[], None]:
        key = object()
        if extra.task and self.fixed.task:
            raise UsageError(f"This run already has a task file, {self.fixed.task}.")
        if extra != Requirements():
            self._waiting[key] = self._read(extra)

        def withdraw() -> None:
            self._waiting.pop(key, None)

        return withdraw

    async def verify(
        self,
        extra: Requirements | None = None,
        *,
        after: Callable[[], Awaitable[object]] | None = None,
    ) -> Verdict:
        if self._in_prompt and extra:
            raise UsageError("The claims of a prompt are fixed when it starts.")
        if not self._in_prompt:
            await self._start([self._read(extra)] if extra else [], "")
        if self._run is None:
            raise UsageError("There is nothing to verify: give a check, as with --verify COMMAND.")
        try:
            if after:
                await after()
            verdict = await self._run.check()
        finally:
            if not self._in_prompt:
                await self._run.finish()
        return await self._announce(verdict)

    async def is_current(self, verdict: Verdict) -> bool:
        return self._run is not None and await self._run.fingerprint() == verdict.fingerprint

    async def confirm(self) -> Stop | None:
        try:
            if self._run is None:
                return (await self.verify()).stop if self.fixed.has_claims else None
            verdict = await self._run.review("completed")
            if verdict.verdict == "inconclusive":
                verdict = await self._run.check()
            if verdict is not self.latest:
                await self._run.finish()
            return (await self._announce(verdict)).stop
        except StoppedError as error:
            return error.stop

    async def begin(self, event: BeforeAgentStart) -> None:
        extras, self._waiting = list(self._waiting.values()), {}
        self._run = self.latest = None
        if self._omk.runtime.plan_mode:
            return
        if run := await self._start(extras, event.prompt):
            self._in_prompt, self._failed_rounds = True, 0
            event.message = CustomMessage(_MESSAGE_TYPE, _briefing(run), display=False)

    async def settle(self, event: BeforeSettle) -> None:
        if not (self._in_prompt and self._run):
            return
        may_retry = self._failed_rounds + 1 < self._run.plan.max_rounds
        verdict = await self._announce(await self._run.check(may_retry=may_retry))
        if verdict.action == "retry":
            self._failed_rounds += 1
            text = f"{verdict.describe(_LINES_FOR_THE_MODEL)}\n{_GO_ON}"
            event.continue_with = CustomMessage(_MESSAGE_TYPE, text, display=False)
        else:
            event.stop = verdict.stop

    async def end(self, event: PromptEnd) -> None:
        """However the prompt ended, its last verdict is about the files as it leaves them."""
        was_verified, self._in_prompt = self._in_prompt, False
        if not (was_verified and self._run):
            return
        completed = event.outcome == "completed"
        try:
            stop = (await self._announce(await self._run.review(event.outcome))).stop
            await self._run.finish()
        except StoppedError as error:
            stop = error.stop
        if completed:
            event.stop = event.stop or stop

    async def command(self, arguments: str) -> PromptResult:
        """`/verify`, or `/verify COMMAND` for one more check."""
        async with self._omk.runtime.exclusive():
            verdict = await self.verify(Requirements(checks=(arguments,)) if arguments else None)
            if stop := verdict.stop:
                return PromptResult("failed", stop=stop, error=stop.message)
            return PromptResult("completed")
        return PromptResult("aborted", error="The checks were aborted.")

    def _read(self, requirements: Requirements) -> "Part":
        from omk_coding_agent.verification.plan import read_part

        return read_part(requirements, self._omk.cwd)

    async def _start(self, extras: "list[Part]", prompt: str) -> "Run | None":
        series, self.series = self.series, None
        self._run = self.latest = None
        if self._fixed_part or any(part.requirements.has_claims for part in extras):
            from omk_coding_agent.verification.plan import Part, Plan
            from omk_coding_agent.verification.run import Run

            plan = Plan([self._fixed_part or Part(self.fixed), *extras], prompt, self._omk.cwd)
            conversation = getattr(self._omk.runtime, "conversation", None)
            owner = series or (conversation.session.id if conversation else plan.task.created_at)
            run = Run(self._omk.runtime, plan, owner)
            await run.start()
            self._run = run
        return self._run

    async def _announce(self, verdict: Verdict) -> Verdict:
        if verdict is not self.latest:
            self.latest = verdict
            await self._omk.runtime.hooks.emit(verdict)
            summary = verdict.describe(_LINES_FOR_THE_USER if verdict.action == "stop" else 0)
            self._omk.ui.notify(self._omk.services.redactor.text(summary))
        return verdict


def _briefing(run: "Run") -> str:
    task = run.plan.task
    lines = [f"The task: {task.goal}"] if run.plan.task_file else []
    lines += [_BRIEFING, *(f"- {claim.statement} ({claim.requirement})" for claim in task.claims)]
    if run.plan.task_file and run.plan.commands:
        lines.append(f"It runs: {', '.join(f'`{command}`' for command in run.plan.commands)}")
    return "\n".join(lines)
