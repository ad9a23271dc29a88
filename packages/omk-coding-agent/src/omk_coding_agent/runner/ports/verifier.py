"""Verification, as other features and front ends ask for it, and the records that it gives."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Literal, Protocol

from msgspec import Meta

from omk_agent_core.events import Event
from omk_agent_core.records import JsonObject, Record
from omk_coding_agent.runner.events import Stop


class Requirements(Record, frozen=True, forbid_unknown_fields=True):
    """What must hold when the model stops. A misspelt key must not leave a run unverified."""

    checks: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()
    task: str | None = None
    """The path of a `TaskSpec` file."""
    max_rounds: Annotated[int, Meta(ge=1)] | None = None
    timeout_ms: Annotated[int, Meta(ge=1, le=2**31 - 1)] | None = None
    """For each check."""

    @property
    def has_claims(self) -> bool:
        return bool(self.checks or self.protect or self.task)


class Receipt(Record, frozen=True, kw_only=True):
    """One run of one check. It holds no output and no credential."""

    receipt_id: str
    command: str
    status: Literal["passed", "failed", "timeout", "aborted", "refused"]
    exit_code: int | None = None
    started_at: str
    finished_at: str
    duration_ms: int
    workspace_before: str
    workspace_after: str | None = None
    output_sha256: str
    output_bytes: int

    def describes(self, fingerprint: str) -> bool:
        """Whether the check ran to an end on exactly these files, and left them as they were."""
        return self.workspace_before == self.workspace_after == fingerprint


class Finding(Record, frozen=True, kw_only=True):
    """How one claim came out."""

    claim_id: str
    statement: str
    requirement: Literal["required", "advisory"]
    result: Literal["satisfied", "violated", "inconclusive"]
    waiver_id: str | None = None
    detail: str = ""
    output: str = ""
    """The end of what its checks printed, unless it is satisfied. Never stored."""

    @property
    def blocks(self) -> bool:
        return self.requirement == "required" and self.result != "satisfied" and not self.waiver_id

    def describe(self) -> str:
        notes = (
            self.detail,
            "advisory" if self.requirement == "advisory" else "",
            f"waived by {self.waiver_id}" if self.waiver_id else "",
        )
        said = "; ".join(filter(None, notes))
        return f"{self.claim_id} {self.result}: {self.statement}" + (f" ({said})" if said else "")


class CheckStart(Event, frozen=True, tag="verification_check_start"):
    run_id: str
    round: int
    command: str


class Verdict(Event, frozen=True, kw_only=True, tag="verification_verdict"):
    """One for each round, and one more if the files have changed by the end of the prompt."""

    run_id: str
    """What `omk evidence` takes."""
    round: int
    verdict: Literal["pass", "fail", "inconclusive"]
    action: Literal["retry", "stop"]
    fingerprint: str
    """Of the files that it is about."""
    claims: tuple[Finding, ...]
    receipts: tuple[Receipt, ...]
    """The last one of each check."""
    changed_tests: tuple[str, ...]
    """Tests and runner configuration that differ from the start, each as `modified PATH`."""
    evaluation: JsonObject
    """The `EvaluationResult`, in the form that `omk_protocol.parse_evaluation_result` reads."""

    @property
    def stop(self) -> Stop | None:
        """How a prompt ends on this verdict."""
        if self.verdict == "pass":
            return None
        reasons = "; ".join(claim.describe() for claim in self.claims if claim.blocks)
        return Stop("verification", f"Not verified: {reasons or 'no claim is required'}.")

    def describe(self, output_lines: int = 0) -> str:
        """A line for each claim, and below one that is not satisfied the end of its output."""
        only_round = self.round == 1 and self.action == "stop"
        lines = [f"Verification{'' if only_round else f', round {self.round}'}: {self.verdict}"]
        for claim in self.claims:
            lines.append(f"  {claim.describe()}")
            end = claim.output.splitlines()[-output_lines:] if output_lines else ()
            lines += (f"    | {line}" for line in end)
        if self.changed_tests:
            lines.append("  Tests and runner configuration that changed:")
            lines += (f"    {change}" for change in self.changed_tests)
        return "\n".join(lines)


class Verifier(Protocol):
    fixed: Requirements
    """From the settings and flags. They hold for every prompt."""
    latest: Verdict | None
    """Unset again when a prompt starts."""
    series: str | None
    """Set it for the next run, which then takes over the violations of the last one so named, in
    any process. Otherwise a run takes over those of its session."""

    @property
    def goal(self) -> str | None:
        """That of the fixed task file."""

    def require(self, extra: Requirements) -> Callable[[], None]:
        """Add claims to the prompt that starts next, or that is in `before_agent_start` now.

        Returns a function that withdraws them if no prompt took them. Raises `ConfigError`.
        """

    async def verify(
        self,
        extra: Requirements | None = None,
        *,
        after: Callable[[], Awaitable[object]] | None = None,
    ) -> Verdict:
        """Run the checks now, once. What `after` changes first is held against protected files.

        Ends the model's background jobs. Within a prompt that has claims, it judges those and
        takes no `extra`. Raises `StoppedError` if the workspace cannot be fingerprinted.
        """

    async def is_current(self, verdict: Verdict) -> bool:
        """Whether the files are still those that it is about."""

    async def confirm(self) -> Stop | None:
        """Before exit 0: the checks run once more unless they passed on the files as they are."""
