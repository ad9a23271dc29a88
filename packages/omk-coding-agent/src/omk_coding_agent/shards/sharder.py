"""Runs a command's shards through the `bash` tool, going on from where its journal ends."""

import os
import re
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal

import anyio

from omk_agent_core.execution.executor import Executor
from omk_agent_core.records import JsonObject, Record
from omk_agent_core.tools import Tool, ToolContext, ToolError
from omk_coding_agent.redactor import Redactor
from omk_coding_agent.runner.ports.permits import Permits
from omk_coding_agent.settings.places import Places
from omk_coding_agent.shards.ledger import (
    WORKSPACE_CHANGED,
    CorruptJournalError,
    Ledger,
    Plan,
    Shard,
    digest,
)
from omk_coding_agent.shards.strategies import MAX_SHARDS, Split, UnsupportedError, split
from omk_coding_agent.storage import FileLock, LockedError
from omk_coding_agent.tools.shell.wrappers import Words
from omk_coding_agent.workspace.snapshots import SnapshotError, Snapshots

# Not every variable, or a run could not be resumed from another terminal.
_TOOL_VARIABLE = re.compile(r"PYT(EST|HON)|NODE_|VITEST|JEST|npm_|C?GO|(PATH|VIRTUAL_ENV|CI|TZ)$")
_COLLECTION = re.compile(r"omk-shard collection (\w{8})")
COLLECTIONS_DIFFER = "collection.differs"
MAX_JOURNALS = 100


class Finished(Record, frozen=True):
    """One shard's command, as the `bash` tool reported it."""

    text: str
    exit_code: int | None = None
    """Unset if it was refused, or stopped at its timeout."""
    full_output_path: str | None = None

    def whole_text(self) -> str:
        saved = self.full_output_path
        return Path(saved).read_text(errors="replace") if saved else self.text


class ShardResult(Record, frozen=True, kw_only=True, omit_defaults=False):
    """Evidence about one command, never a verdict on a task."""

    kind: str = "workload_shard_result.v1"
    plan_id: str | None = None
    command_digest: str
    strategy: str
    verdict: Literal["passed", "failed", "blocked"]
    reason_codes: tuple[str, ...]
    shard_count: int = 0
    counts: dict[str, int] = {}
    shards: tuple[Shard, ...] = ()
    skipped: tuple[int, ...] = ()
    """The shards whose result is that of an earlier run on the same files."""
    effective_concurrency: int = 0

    def describe(self) -> str:
        if self.verdict == "blocked":
            return (
                f"The journal of this command's shards is damaged ({self.reason_codes[0]}), so "
                "nothing ran. To start afresh, run: omk shard --clear"
            )
        text = f"{self.counts.get('passed', 0)} of {self.shard_count} shards passed."
        if self.skipped:
            numbers = ", ".join(map(str, self.skipped))
            text += f" Not run again, as no file has changed: {numbers}."
        if COLLECTIONS_DIFFER in self.reason_codes:
            text += (
                " But they collected different tests, so some may not have run. Give the tests"
                " the same ids in every run, or run the command whole."
            )
        if WORKSPACE_CHANGED in self.reason_codes:
            text += " Files changed meanwhile, so these results will not be reused."
        return text


def processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def journal_path(places: Places, words: Words) -> Path:
    return journal_folder(places) / f"{digest(words)[:24]}.jsonl"


def journal_folder(places: Places) -> Path:
    return places.state_dir / "shards"


class Sharder(Record, frozen=True, kw_only=True):
    places: Places
    bash: Tool
    """Each shard is a call of it, and so passes its gates and takes its own permit."""
    arguments: JsonObject = {}
    """For each call, beside the command."""
    redactor: Redactor
    permits: Permits | None
    on_finished: Callable[[int, int, Finished], None]
    """Given the shard's number, the number of shards, and how it ended."""

    async def run(
        self,
        words: Words,
        *,
        count: int | None = None,
        jobs: int | None = None,
        retry_failed: bool = False,
        reuse_finished: bool = True,
    ) -> ShardResult:
        """Raises `UnsupportedError`, or `LockedError` if the same command is already running.

        Without `reuse_finished`, only a run that was cut short is resumed.
        """
        count = count or min(max(2, processors()), MAX_SHARDS)
        parts = await split(words, count, self.places.cwd, self._ask)
        path = journal_path(self.places, words)
        _prune(path)
        with FileLock(path.with_suffix(".lock"), timeout=0):
            try:
                ledger = Ledger(path)
            except CorruptJournalError as error:
                return ShardResult(
                    command_digest=digest(words),
                    strategy=parts.strategy,
                    verdict="blocked",
                    reason_codes=(str(error),),
                )
            with closing(ledger):
                fingerprint = await self._fingerprint()
                shown = tuple(map(self.redactor.text, parts.commands))
                plan = Plan(_plan_id(parts, fingerprint), digest(words), parts.strategy, shown)
                _resume(ledger, plan, retry_failed, reuse_finished)
                skipped = tuple(n for n, shard in ledger.shards.items() if shard.state != "pending")
                width = min(len(parts.commands), jobs or processors())
                if self.permits:
                    width = min(width, (await self.permits.caps()).max_heavy_processes)
                await self._run_pending(ledger, parts, fingerprint, width)
        shards = tuple(ledger.shards.values())
        reasons = {each.reason_code for each in shards if each.reason_code}
        passed = all(each.state == "passed" for each in shards)
        if len({each.collection for each in shards if each.collection}) > 1:
            reasons, passed = reasons | {COLLECTIONS_DIFFER}, False
        return ShardResult(
            plan_id=plan.plan_id,
            command_digest=plan.command_digest,
            strategy=plan.strategy,
            verdict="passed" if passed else "failed",
            reason_codes=tuple(sorted(reasons)),
            shard_count=len(shards),
            counts=dict(Counter(shard.state for shard in shards)),
            shards=shards,
            skipped=skipped,
            effective_concurrency=width,
        )

    async def _run_pending(
        self, ledger: Ledger, parts: Split, fingerprint: str | None, width: int
    ) -> None:
        pending = [number for number, shard in ledger.shards.items() if shard.state == "pending"]
        executor = Executor([()] * len(pending), [()] * len(pending), width)

        async def carry_out(index: int) -> None:
            number = pending[index]
            try:
                async with executor.admitted(index):
                    ledger.move(number, "running")
                    finished = await self._call(parts.commands[number - 1])
                text, code = finished.whole_text(), finished.exit_code
                self.on_finished(number, len(parts.commands), finished)
                if code is None:
                    return ledger.move(number, "aborted", "not_finished")
                reason = f"exit.{code}" if code else None
                if await self._fingerprint() != fingerprint:
                    reason = WORKSPACE_CHANGED
                collection = [None, *_COLLECTION.findall(text)][-1]
                return ledger.move(number, "failed" if code else "passed", reason, collection)
            except anyio.get_cancelled_exc_class():
                if ledger.shards[number].state == "running":
                    ledger.move(number, "aborted")
                raise

        try:
            await executor.run(carry_out)
        except ExceptionGroup as errors:  # a full disk or a closed pipe, for the caller to report
            raise errors.exceptions[0] from None

    async def _call(self, command: str) -> Finished:
        context = ToolContext("shard", self.places.cwd, lambda _: None)
        try:
            result = await self.bash.execute(self.arguments | {"command": command}, context)
            text, details = "".join(getattr(b, "text", "") for b in result.content), result.details
        except ToolError as error:
            text, details = str(error), error.details
        details = details or {}
        if "resource.permit.timeout" in details.get("reasonCodes", ()):
            return await self._call(command)  # most likely, another shard of ours has the permit
        return Finished(text, details.get("exitCode"), details.get("fullOutputPath"))

    async def _ask(self, command: str) -> str | None:
        finished = await self._call(f"{command} 2>/dev/null")
        if finished.exit_code is None:
            raise UnsupportedError(f"its tests could not be listed: {finished.text}")
        return None if finished.exit_code else finished.whole_text().removesuffix("(no output)")

    async def _fingerprint(self) -> str | None:
        """Of the whole repository: tests in one folder depend on the code in others."""
        root = self.places.repository_folders()[-1]
        try:
            return await Snapshots(root, self.places.agent_dir).fingerprint()
        except SnapshotError:
            return None


def _prune(own: Path) -> None:
    """Each command line has a journal. Those written longest ago go, unless they are in use."""
    with suppress(OSError, LockedError):
        others = set(own.parent.glob("*.jsonl")) - {own}
        for path in sorted(others, key=os.path.getmtime)[: 1 - MAX_JOURNALS]:
            with FileLock(path.with_suffix(".lock"), timeout=0):
                path.unlink()


def _plan_id(parts: Split, fingerprint: str | None) -> str:
    """With no fingerprint, nothing shows that an earlier result holds, so no two ids are alike."""
    variables = sorted(item for item in os.environ.items() if _TOOL_VARIABLE.match(item[0]))
    return digest(parts, variables, fingerprint or os.urandom(16).hex())


def _resume(ledger: Ledger, plan: Plan, retry_failed: bool, reuse_finished: bool) -> None:
    """Keep the results that still hold, and make every other shard pending."""
    shards = list(ledger.shards.values())
    is_over = all(shard.state in ("passed", "failed") for shard in shards)
    is_stale = any(shard.reason_code == WORKSPACE_CHANGED for shard in shards)
    is_same = ledger.plan is not None and ledger.plan.plan_id == plan.plan_id
    if not is_same or is_stale or (is_over and not reuse_finished):
        return ledger.begin(plan)
    for shard in shards:
        if shard.state == "running":  # its processes ended with the omk that held the lock
            ledger.move(shard.shard_id, "interrupted")
        if shard.state not in ("pending", "passed") and (shard.state != "failed" or retry_failed):
            ledger.move(shard.shard_id, "pending")
    return None
