"""Keeps a decision fresh, and holds commands to it."""

import math
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import anyio

from omk_agent_core.tools import ToolError
from omk_coding_agent.resources.admission import CPU_BUSY, RECOVERING, Admissions, Decision
from omk_coding_agent.resources.mode import ENFORCING
from omk_coding_agent.resources.observations import Observations
from omk_coding_agent.resources.permits import PermitError, PermitPool
from omk_coding_agent.resources.policy import read_policy
from omk_coding_agent.resources.probe import Snapshot, probe
from omk_coding_agent.runner.ports.permits import Caps
from omk_coding_agent.settings.places import Places

FRESH_SECONDS = 2.0
_FREE_SOMETHING = (
    "Go on with lighter work, stop background jobs or free some space, and try again; "
    "or tell the user."
)
_WAIT = "Other demanding commands are running. Try again when they have ended."


class Governor:
    def __init__(self, section: object, places: Places) -> None:
        self.policy = read_policy(section)
        self.enforcing = self.policy.mode in ENFORCING
        self.journal = Observations(places)
        self.snapshot = Snapshot()
        """What the last decision was made from."""
        self._workspace = places.cwd
        self._admissions = Admissions(self.policy.thresholds)
        self._pool = PermitPool(1)
        self._decision: Decision | None = None
        self._decided_at = -math.inf
        self._recorded: tuple[str | None, Decision] | None = None
        self._probing = anyio.Lock()

    async def decide(self) -> Decision:
        """Probes, unless it has just done so."""
        async with self._probing:
            if self._decision is None or time.monotonic() - self._decided_at >= FRESH_SECONDS:
                limits = self.policy.thresholds
                self.snapshot = await probe(
                    self._workspace,
                    deadline_ms=limits.max_probe_ms,
                    cpu_sample_ms=limits.cpu_sample_ms,
                )
                self._decision = self._admissions.decide(self.snapshot)
                self._decided_at = time.monotonic()
                self._pool.resize(self._decision.caps.max_heavy_processes)
            self._record(self._decision)
            return self._decision

    async def caps(self) -> Caps:
        return (await self.decide()).caps

    @asynccontextmanager
    async def admit(self, command: str) -> AsyncIterator[None]:
        """The bash gate. Unless the mode enforces, it only takes note."""
        from omk_coding_agent.resources.workload import classify

        workload, record = classify(command), self.journal.record
        record("workload_classification", workload=workload.kind, complex=workload.is_complex)
        async with AsyncExitStack() as held:
            if self.enforcing and workload.needs_permit:
                decision = await self._let_pass(workload.is_deferrable)
                waits = self._pool.would_wait(workload.weight)
                if waits:
                    record("workload_permit_wait", weight=workload.weight)
                try:
                    await held.enter_async_context(self._pool.hold(workload.weight))
                except PermitError as error:
                    raise _refusal(decision, (f"resource.permit.{error}",), _WAIT) from None
                record("workload_permit_acquired", weight=workload.weight)
                held.callback(record, "workload_permit_released", weight=workload.weight)
                if waits:  # the machine may be in another state by now
                    await self._let_pass(workload.is_deferrable)
            yield

    async def _let_pass(self, deferrable: bool) -> Decision:
        decision = await self.decide()
        # A busy processor makes work slow; anything else can make it fail, or is not known.
        in_doubt = self.policy.mode == "strict" and set(decision.reasons) - {CPU_BUSY, RECOVERING}
        if deferrable and (decision.pressure == "critical" or in_doubt):
            raise _refusal(decision, decision.reasons, _FREE_SOMETHING)
        return decision

    def _record(self, decision: Decision) -> None:
        """Once for each prompt, and again when it changes."""
        if self._recorded == (self.journal.prompt_run_id, decision):
            return
        self._recorded = (self.journal.prompt_run_id, decision)
        self.journal.record("resource_snapshot", diagnostics=",".join(self.snapshot.diagnostics))
        self.journal.record(
            "resource_admission",
            mode=self.policy.mode,
            pressure=decision.pressure,
            action=decision.action,
            reasons=",".join(decision.reasons),
        )


def _refusal(decision: Decision, reasons: tuple[str, ...], advice: str) -> ToolError:
    return ToolError(
        f"[resource_pressure] The command did not run ({', '.join(reasons)}). {advice}",
        {
            "kind": "resource_pressure",
            "pressure": decision.pressure,
            "action": "defer-heavy",
            "reasonCodes": list(reasons),
            "requiredAction": advice,
        },
    )
