"""One prompt's verification: its rounds of checks, their verdicts, and the record of both."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal, TypeAlias

from msgspec.structs import replace

import omk_protocol as protocol
from omk_agent_core.records import to_wire
from omk_coding_agent.runner.conversation import StoppedError
from omk_coding_agent.runner.events import Stop
from omk_coding_agent.runner.ports.verifier import CheckStart, Receipt, Verdict
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.verification.checks import CheckRun, Checks
from omk_coding_agent.verification.judging import Judgement, Seen, judge
from omk_coding_agent.verification.ledger import Ledger
from omk_coding_agent.verification.plan import Plan, now
from omk_coding_agent.verification.programs import words
from omk_coding_agent.verification.protected import is_test_or_runner, unmatched
from omk_coding_agent.verification.watch import Watch, describe
from omk_coding_agent.workspace.snapshots import Change, Snapshot, SnapshotError

Ending: TypeAlias = Literal["completed", "aborted", "failed"]

_LISTED_CHANGES = 100


class Run:
    """Every async method raises `StoppedError` if the workspace cannot be recorded."""

    def __init__(self, runtime: Runtime, plan: Plan, owner: str) -> None:
        self.plan = plan
        self.verdict: Verdict | None = None
        self._runtime = runtime
        self._services = runtime.services
        self._watch = Watch(self._services.places, plan.protected, owner)
        self._ledger = Ledger(self._services.places)
        self._checks = Checks(self._services, self._watch, plan.timeout_ms, self._keep)
        prefix = self._services.settings.shell_command_prefix
        self._scripts = [*plan.commands, prefix] if prefix and plan.commands else plan.commands
        """All the shell text that the checks run."""
        self._runs: dict[str, CheckRun] = {}
        self._before_checks: dict[str, Change] = {}
        self._rewritten: list[str] = []
        self._seen: Seen | None = None
        self._round = self._evaluations = 0
        self._round_started = now()

    async def start(self) -> None:
        conversation, file = getattr(self._runtime, "conversation", None), self.plan.task_file
        records = {
            "taskSpec": self.plan.task.to_wire(),
            "waivers": [waiver.to_wire() for waiver in file.waivers] if file else [],
        }
        self._ledger.append(
            "task",
            startedAt=self._round_started,
            sessionId=conversation.session.id if conversation else None,
            **self._services.redactor.data(records),
        )
        with _snapshots_needed():
            await self._watch.start(self._scripts)
        for written in await unmatched(self.plan.protected, self._services.places.cwd):
            notice = f"No file matches the protected `{written}`, so it only forbids adding one."
            self._services.ui.notify(notice, "warning")

    async def check(self, *, may_retry: bool = False) -> Verdict:
        """One round. A check whose receipt is not about the final files is run once more."""
        self._round += 1
        self._runs = {}
        await self._services.shell.aclose()  # a background job could change what is checked
        with _snapshots_needed():
            await self._watch.update()
            self._before_checks = dict(self._watch.changes)  # a planted file may remove itself
            fingerprint = self._watch.snapshot.fingerprint
            for command in self.plan.commands * 2:
                run = self._runs.get(command)
                if run and (run.refusal or run.receipt.describes(fingerprint)):
                    continue
                shown = self._services.redactor.text(command)
                await self._runtime.hooks.emit(CheckStart(self._ledger.run_id, self._round, shown))
                run = self._runs[command] = await self._checks.run(command, fingerprint)
                fingerprint = run.receipt.workspace_after or fingerprint
            written = await self._watch.update()
            self._rewritten = [describe(change) for change in written if not change.ignored]
            for path in self._watch.outputs_among(written):
                self._before_checks.pop(path, None)
                self._watch.changes.pop(path, None)
            return await self._conclude(self._see(), "completed", may_retry)

    async def review(self, ending: Ending) -> Verdict:
        """The verdict on the files as they are now, from the checks that have been run."""
        with _snapshots_needed():
            await self._watch.update()
            seen = self._see()
            if self.verdict is None or seen != self._seen:
                return await self._conclude(seen, ending, may_retry=False)
        return self.verdict

    async def fingerprint(self) -> str:
        with _snapshots_needed():
            return await self._watch.snapshots.fingerprint()

    async def finish(self) -> None:
        """What changes from now on is not held against a later run."""
        self._watch.finish()
        with suppress(SnapshotError):
            await self._watch.snapshots.prune()

    def _see(self) -> Seen:
        changes = self._changes
        violations = {
            glob.written: [describe(changes[path]) for path in glob.select(changes)]
            for glob in self.plan.protected
        }
        return Seen(self._watch.snapshot.fingerprint, dict(self._runs), violations, self._rewritten)

    @property
    def _changes(self) -> dict[str, Change]:
        return self._before_checks | self._watch.changes

    async def _conclude(self, seen: Seen, ending: Ending, may_retry: bool) -> Verdict:
        self._evaluations += 1
        attempt = self._attempt(ending)
        judgement = judge(self.plan, seen, attempt, self._evaluations, may_retry=may_retry)
        redact = self._services.redactor.text
        verdict = Verdict(
            run_id=self._ledger.run_id,
            round=attempt.sequence,
            verdict=judgement.evaluation.semantic_verdict,
            action="retry" if judgement.decision.action == "retry" else "stop",
            fingerprint=seen.fingerprint,
            claims=tuple(
                replace(claim, statement=redact(claim.statement), detail=redact(claim.detail))
                for claim in judgement.findings
            ),
            receipts=tuple(run.receipt for run in seen.runs.values()),
            changed_tests=await self._changed_tests(),
            evaluation=judgement.evaluation.to_wire(),
        )
        self._record(verdict, attempt, judgement)
        self.verdict, self._seen, self._round_started = verdict, seen, attempt.finished_at
        return verdict

    def _attempt(self, ending: Ending) -> protocol.ExecutionAttempt:
        sequence = max(self._round, 1)
        conversation = getattr(self._runtime, "conversation", None)
        model = conversation.model if conversation else None
        outcomes = {
            "completed": {"kind": "completed"},
            "aborted": {"kind": "cancelled", "code": "aborted"},
            "failed": {"kind": "failed", "code": "stopped"},
        }
        return protocol.parse_execution_attempt(
            {
                "schemaVersion": protocol.SCHEMA_VERSION,
                "attemptId": f"round-{sequence}",
                "taskId": self.plan.task.task_id,
                "sequence": sequence,
                "trigger": "retry" if sequence > 1 else "initial",
                **({"previousAttemptId": f"round-{sequence - 1}"} if sequence > 1 else {}),
                "startedAt": self._round_started,
                "finishedAt": max(now(), self._round_started),
                "executor": {"kind": "omk"}
                | ({"provider": model.provider, "model": model.id} if model else {}),
                "outcome": outcomes[ending],
            }
        )

    async def _changed_tests(self) -> tuple[str, ...]:
        workspace, file = self._services.places.cwd, self.plan.task_file
        named = {workspace / word for script in self._scripts for word in words(script)}
        named |= {file.path} if file else set()
        listed = [
            describe(change)
            for path, change in sorted(self._changes.items())
            if is_test_or_runner(path) or workspace / path in named
        ]
        if len(listed) > _LISTED_CHANGES:
            listed[_LISTED_CHANGES:] = [f"and {len(listed) - _LISTED_CHANGES} more"]
        folders = await self._watch.changed_dependencies()
        return (*listed, *(f"modified {folder} (ignored by git)" for folder in folders))

    def _keep(self, receipt: Receipt) -> None:
        self._ledger.append("receipt", round=self._round, receipt=to_wire(receipt))

    def _record(
        self, verdict: Verdict, attempt: protocol.ExecutionAttempt, judgement: Judgement
    ) -> None:
        claims = tuple(replace(claim, output="") for claim in verdict.claims)
        snapshot = self._watch.snapshot
        self._ledger.append(
            "verdict",
            verdict=to_wire(replace(verdict, claims=claims)),
            attempt=attempt.to_wire(),
            observations=self._services.redactor.data(
                [o.to_wire() for o in judgement.observations]
            ),
            decision=judgement.decision.to_wire(),
            snapshot=to_wire(Snapshot(snapshot.tree, snapshot.large)),
        )


@contextmanager
def _snapshots_needed() -> Iterator[None]:
    try:
        yield
    except SnapshotError as error:
        raise StoppedError(Stop("verification", f"Not verified: {error}")) from error
