"""What `/goal` and `omk goal` do, beyond a single transition."""

from msgspec.structs import replace

from omk_coding_agent.goals import transitions
from omk_coding_agent.goals.checkpoints import parse_checkpoint
from omk_coding_agent.goals.records import LIVE, Evidence, Goal, GoalError, digest_of
from omk_coding_agent.goals.store import UNTRUSTED, GoalStore, now
from omk_coding_agent.redactor import Redactor
from omk_coding_agent.runner.ports.verifier import Requirements, Verdict, Verifier
from omk_coding_agent.settings.places import Places


class Goals:
    def __init__(self, places: Places, redactor: Redactor) -> None:
        self.store = GoalStore(places)
        self._redactor = redactor

    def show(self) -> str:
        if (goal := self.store.find()) is None:
            return "There is no goal."
        waits = goal.status in LIVE and not self.store.is_trusted(goal)
        return f"{goal.describe()}\n{UNTRUSTED}" if waits else goal.describe()

    def history(self) -> str:
        rows = (f"{g.created_at} {g.headline}: {g.objective}" for g in self.store.archived())
        return "\n".join(rows) or "No goal has been archived."

    def set(self, edit: transitions.Edit, default_checks: tuple[str, ...] = ()) -> Goal:
        """Edit the live goal, or create one."""
        if edit.objective:
            edit = replace(edit, objective=self._redactor.text(edit.objective))
        goal = self.store.find()
        is_live = goal and goal.status in LIVE and self.store.is_trusted(goal)
        if edit.objective is None or is_live:
            return self.change(self._without_secrets(edit))
        checks = default_checks if edit.checks is None else edit.checks
        return self.store.create(self._without_secrets(replace(edit, checks=checks)))

    def change(self, command: transitions.Command) -> Goal:
        return self.store.apply(self.store.load().ref, command)

    def block(self, reason: str) -> Goal:
        return self.change(transitions.Block(self._redactor.text(reason)))

    def clear(self) -> str:
        try:
            self.store.load()
        except GoalError as error:
            if error.code == "store-missing":
                raise
            return f"The goal's file was moved to {self.store.set_aside()}."
        return self.change(transitions.Clear()).headline

    def checkpoint(self, text: str) -> Goal:
        goal = self.store.load()
        checkpoint = parse_checkpoint(text, goal, now(), self._redactor)
        return self.store.apply(goal.ref, transitions.RecordCheckpoint(checkpoint))

    async def prove(self, verifier: Verifier, *, complete: bool) -> tuple[Goal, Verdict]:
        """Run the goal's checks now, and attach the receipts of those that pass."""
        goal = self.store.load()
        transitions.require_allowed(
            goal, transitions.Complete if complete else transitions.AttachEvidence
        )
        if not goal.checks:
            advice = "Add one with --verify COMMAND, or clear the goal."
            raise GoalError("evidence-required", f"The goal has no check to prove it. {advice}")
        verifier.series = goal.created_at
        verdict = await verifier.verify(Requirements(checks=goal.checks))
        goal = self.attach(goal, verdict)
        if complete and verdict.verdict == "pass":
            goal = self.store.apply(goal.ref, transitions.Complete(verdict.fingerprint))
        return goal, verdict

    def attach(self, goal: Goal, verdict: Verdict) -> Goal:
        """`verdict` has just been given, and its checks began in this generation of `goal`."""
        captured = max(now(), goal.updated_at)
        evidence = tuple(
            Evidence(
                r.receipt_id, digest_of(r), captured, goal.generation, check, verdict.fingerprint
            )
            for check in goal.checks
            for r in verdict.receipts
            if r.command == self._redactor.text(check)
            and r.status == "passed"
            and r.describes(verdict.fingerprint)
        )
        return (
            self.store.apply(goal.ref, transitions.AttachEvidence(evidence)) if evidence else goal
        )

    def _without_secrets(self, edit: transitions.Edit) -> transitions.Edit:
        if any(self._redactor.text(check) != check for check in edit.checks or ()):
            problem = "A check holds a credential, and the goal is stored in the project."
            raise GoalError("invalid-input", f"{problem} Take it from a variable or a file.")
        return edit
