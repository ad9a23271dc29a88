"""Runs planned lanes on the core's executor, and gathers their reports."""

from typing import Literal

import anyio
from msgspec.structs import replace

from omk_agent_core.execution.executor import Executor
from omk_agent_core.execution.resolve import locate_claims
from omk_agent_core.records import JsonObject, Record, to_wire
from omk_agent_core.tools import ToolContext, ToolError, ToolResult
from omk_coding_agent.lanes.plan import Lane, plan_lanes, predecessors
from omk_coding_agent.permissions import DeniedError
from omk_coding_agent.runner.ports import Ports
from omk_coding_agent.runner.ports.compactor import Compactor
from omk_coding_agent.runner.ports.permits import Permits
from omk_coding_agent.runner.ports.spawner import ChildResult, Spawner
from omk_coding_agent.storage import StorageError
from omk_coding_agent.tools.output import MAX_BYTES, with_notes

_FAILED = "FAILED"
_INSTRUCTIONS = """\
You are one lane of a larger job, started by another agent. Other lanes may be changing other \
files meanwhile. Nobody can answer questions.
You can read: {read}. You can change: {write}. A file that is named there by itself can be \
created or replaced only with the write and edit tools, not by a command.
Your last message is your report, and all that is passed on: keep it short and complete. If you \
could not do the task, begin it with {failed}."""


class Outcome(Record, frozen=True):
    lane_id: str
    status: Literal["pending", "running", "completed", "failed", "skipped-dependency"]
    diagnostic: str | None = None
    """A fixed code, never the text of an error."""
    session_file: str | None = None


async def launch(
    ports: Ports, args: JsonObject, context: ToolContext, slots: anyio.CapacityLimiter, width: int
) -> ToolResult:
    """Raises `ToolError`, with the same text and details, unless every lane completed."""
    lanes, spawner = plan_lanes(args), ports.get(Spawner)
    assert spawner
    if permits := ports.get(Permits):
        slots.total_tokens = min(width, (await permits.caps()).max_parallel_lanes)
    compactor = ports.get(Compactor)
    rules = compactor.standing_rules() if compactor else []
    return await _Launch(lanes, rules, spawner, context, slots).run()


class _Launch:
    def __init__(
        self,
        lanes: list[Lane],
        rules: list[str],
        spawner: Spawner,
        context: ToolContext,
        slots: anyio.CapacityLimiter,
    ) -> None:
        self._lanes = lanes
        self._rules = rules
        self._spawner = spawner
        self._context = context
        self._slots = slots
        self._outcomes = {lane.id: Outcome(lane.id, "pending") for lane in lanes}
        self._reports: dict[str, str] = {}
        self._most_at_once = 0
        claims = [locate_claims(lane.claims, context.cwd) for lane in lanes]
        self._executor = Executor(claims, predecessors(lanes, claims))

    async def run(self) -> ToolResult:
        await self._executor.run(self._carry_out)
        text, details = self._summary()
        if any(outcome.status != "completed" for outcome in self._outcomes.values()):
            raise ToolError(text, details)
        return ToolResult.of(text, details)

    async def _carry_out(self, index: int) -> None:
        lane = self._lanes[index]
        if unmet := [
            name for name in lane.depends_on if self._outcomes[name].status != "completed"
        ]:
            report = f"It did not run, because {', '.join(unmet)} did not complete."
            return self._note(Outcome(lane.id, "skipped-dependency"), report)
        async with self._executor.admitted(index), self._slots:
            self._note(Outcome(lane.id, "running"), "")
            try:
                child = await self._spawner.spawn_run(
                    self._prompt(lane),
                    instructions=_instructions(lane, self._rules),
                    read=lane.read_scope or None,
                    write=lane.write_scope,
                )
            except (DeniedError, ValueError) as refusal:
                self._note(Outcome(lane.id, "failed", "scope_refused"), str(refusal))
            except (OSError, StorageError) as error:
                self._note(Outcome(lane.id, "failed", "not_started"), str(error))
            else:
                self._note(*_judge(lane, child))
        return None

    def _prompt(self, lane: Lane) -> str:
        parts = [lane.task]
        if lane.acceptance:
            parts.append("\n- ".join(("It is done when:", *lane.acceptance)))
        parts += [f"The report of lane {name}:\n{self._reports[name]}" for name in lane.depends_on]
        return "\n\n".join(parts)

    def _note(self, outcome: Outcome, report: str) -> None:
        """After an abort, the last of these updates is the call's result."""
        room = MAX_BYTES // len(self._lanes)
        data = report.encode(errors="replace")
        if len(data) > room:
            whole = f"The whole is in {outcome.session_file}." if outcome.session_file else ""
            report = with_notes(data[:room].decode(errors="ignore"), "The report was cut.", whole)
        self._outcomes[outcome.lane_id], self._reports[outcome.lane_id] = outcome, report
        running = sum(each.status == "running" for each in self._outcomes.values())
        self._most_at_once = max(self._most_at_once, running)
        self._context.update(ToolResult.of(*self._summary()))

    def _summary(self) -> tuple[str, JsonObject]:
        sections = []
        for name, outcome in self._outcomes.items():
            why = f" ({outcome.diagnostic})" if outcome.diagnostic else ""
            sections.append(f"## {name}: {outcome.status}{why}\n{self._reports.get(name, '')}")
        return "\n\n".join(map(str.strip, sections)), {
            "outcomes": [to_wire(outcome) for outcome in self._outcomes.values()],
            "effectiveLaneWidth": min(len(self._lanes), int(self._slots.total_tokens)),
            "maxObservedConcurrency": self._most_at_once,
        }


def _instructions(lane: Lane, rules: list[str]) -> str:
    readable = (*lane.read_scope, *lane.write_scope) if lane.read_scope else ()
    text = _INSTRUCTIONS.format(
        read=", ".join(readable) or "the whole project",
        write=", ".join(lane.write_scope) or "nothing",
        failed=_FAILED,
    )
    if rules:
        text += "\n".join(["\nThe user's rules for the whole job:", *rules])
    return f"{text}\nYour role: {lane.role}" if lane.role else text


def _judge(lane: Lane, child: ChildResult) -> tuple[Outcome, str]:
    result = child.result
    failed = Outcome(lane.id, "failed", session_file=child.session_file)
    if result.stop:
        return replace(failed, diagnostic=result.stop.reason), result.stop.message
    if result.outcome != "completed":
        kind = result.termination.kind if result.termination else "completed"
        return replace(failed, diagnostic="internal" if kind == "completed" else kind), ""
    if result.text.lstrip("*# \n").startswith(_FAILED):
        return replace(failed, diagnostic="reported"), result.text
    return replace(failed, status="completed"), result.text
