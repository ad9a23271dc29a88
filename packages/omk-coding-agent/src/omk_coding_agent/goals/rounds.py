"""While a goal is active, each prompt is a round of it, and its settlement starts the next."""

from omk_agent_core.messages import UserMessage
from omk_coding_agent.goals import transitions
from omk_coding_agent.goals.actions import Goals
from omk_coding_agent.goals.records import Goal, GoalError
from omk_coding_agent.runner.events import PromptSettled
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.hook_events import BeforeAgentStart
from omk_coding_agent.runner.ports.verifier import Requirements, Verdict, Verifier
from omk_coding_agent.runner.prompt_result import PromptResult
from omk_coding_agent.sessions.messages import CustomMessage
from omk_coding_agent.storage import FileLock, LockedError, StorageError

_OUTPUT_LINES = 200


class Rounds:
    def __init__(self, omk: Extension) -> None:
        services = omk.services
        self.goals = Goals(services.places, services.redactor)
        self.typed_checkpoints: set[str] = set()
        """Digests. Only these reach a prompt as text."""
        self._omk = omk
        self._generations: dict[str, str] = {}
        """Of the goal, when each running prompt began."""
        self._failures: dict[str, Verdict] = {}
        """The last round's, under the generation that it opened."""
        self._warned = ""
        self._driver = FileLock(services.places.state_dir / "goal-rounds.lock", timeout=0)
        omk.runtime.cleanup.callback(self._driver.release)

    @property
    def verifier(self) -> Verifier:
        verifier = self._omk.runtime.ports.get(Verifier)
        assert verifier
        return verifier

    async def run(self) -> PromptResult:
        """Start the next round now."""
        goal = self.goals.store.load()
        transitions.require_allowed(goal, transitions.AdvanceRound)
        if not goal.wants_a_round:
            raise GoalError("round-limit", _out_of_rounds(goal))
        if self._omk.runtime.plan_mode:
            raise GoalError("illegal-transition", "A goal does not run in plan mode.")
        self._take_the_lead()
        return await self._omk.runtime.send(_next_round(goal))

    def begin(self, event: BeforeAgentStart) -> None:
        """Where the goal cannot be acted on, the prompt is an ordinary one."""
        try:
            goal = self.goals.store.find()
            if not (goal and goal.wants_a_round) or self._omk.runtime.plan_mode:
                self._driver.release()
                return
            goal = self.goals.store.load()
            self._take_the_lead()
        except GoalError as error:
            if self._warned != str(error):
                self._warned = str(error)
                self._omk.ui.notify(self._warned, "warning")
            return
        # A failure goes back in the goal's next round, so that only one count of rounds applies.
        self.verifier.require(Requirements(checks=goal.checks, max_rounds=1))
        self.verifier.series = goal.created_at
        self._generations[event.prompt_run_id] = goal.generation
        event.message = CustomMessage("omk.goal", self._briefing(goal, event.prompt), display=False)
        self._omk.ui.notify(f"Goal, round {goal.completed_rounds + 1} of {goal.max_rounds}.")

    def settled(self, event: PromptSettled) -> None:
        if (generation := self._generations.pop(event.prompt_run_id, None)) is None:
            return
        goal = None
        try:
            goal = self._after_round(event, generation)
        except (GoalError, StorageError) as error:
            self._omk.ui.notify(f"The goal does not go on: {error}", "error")
        if goal is None or not goal.wants_a_round:
            if not self._generations:
                self._driver.release()
        elif not self._omk.runtime.busy:  # else the user's own prompt is the next round
            self._omk.runtime.send_later(_next_round(goal), "followUp")

    def _after_round(self, event: PromptSettled, generation: str) -> Goal | None:
        """A round that was aborted, failed or reached a limit is not counted, and none follows."""
        unverified = event.stop is not None and event.stop.reason == "verification"
        if event.outcome != "completed" and not unverified:
            return None
        goal, verdict, notify = self.goals.store.load(), self.verifier.latest, self._omk.ui.notify
        if goal.status != "active" or goal.generation != generation:  # the user changed it
            return goal
        if goal.checks and verdict and not unverified:
            goal = self.goals.attach(goal, verdict)
            goal = self.goals.store.apply(goal.ref, transitions.Complete(verdict.fingerprint))
            notify(f"The goal is complete: its checks passed in round {goal.completed_rounds + 1}.")
        elif event.stop and (not verdict or any(r.status == "refused" for r in verdict.receipts)):
            goal = self.goals.block(event.stop.message[: transitions.MAX_TEXT_CHARS // 2])
            notify("The goal is blocked, since its checks cannot run.", "warning")
        else:
            goal = self.goals.store.apply(goal.ref, transitions.AdvanceRound())
            self._failures = {goal.generation: verdict} if verdict and unverified else {}
            if not goal.wants_a_round:
                notify(_out_of_rounds(goal), "warning")
        return goal

    def _take_the_lead(self) -> None:
        """Two processes would count each other's rounds."""
        try:
            self._driver.acquire()
        except LockedError:
            raise GoalError("stale-ref", "Another omk is working on this folder's goal.") from None

    def _briefing(self, goal: Goal, prompt: str) -> str:
        number = f"round {goal.completed_rounds + 1} of {goal.max_rounds}"
        said = prompt == _next_round(goal).text
        lines = [] if said else [f"This is {number} of the user's standing goal: {goal.objective}"]
        if goal.checkpoint and goal.checkpoint.digest in self.typed_checkpoints:
            lines += ["The user's checkpoint:", *goal.checkpoint_lines()]
        elif goal.checkpoint:
            lines.append(f"A checkpoint is on record: {goal.checkpoint.digest}.")
        if failure := self._failures.get(goal.generation):
            lines += ["The last round ended so:", failure.describe(_OUTPUT_LINES)]
        return "\n".join(lines) or "Start from the files as they are now."


def _next_round(goal: Goal) -> UserMessage:
    number = f"round {goal.completed_rounds + 1} of {goal.max_rounds}"
    return UserMessage(f"Work on the goal, {number}: {goal.objective}")


def _out_of_rounds(goal: Goal) -> str:
    return f"The goal has used its {goal.max_rounds} rounds. Give it more: /goal --max-rounds N."
