"""Work packets and the state machine that they move through. Every function is pure."""

from typing import Final, Literal, TypeAlias

from pydantic import Field, JsonValue, NonNegativeInt, PositiveInt

from omk_adaptorch_wpl.errors import TransitionError
from omk_adaptorch_wpl.model import Model, Omissible
from omk_protocol import Timestamp, canonical_json

PacketState: TypeAlias = Literal[
    "DRAFTED",
    "ROUTED",
    "AWAITING_APPROVAL",
    "DISPATCHED",
    "ACTIVE",
    "HALTING",
    "RAW_TERMINAL",
    "UNDER_REVIEW",
    "ADJUDICATION_FAILED",
    "CONFIRMED",
    "DECLINED",
    "RETRY_QUEUED",
    "ESCALATED",
    "CLOSED",
]
Topology: TypeAlias = Literal[
    "parallel", "sequential", "hierarchical", "hybrid", "multi_model_ensemble", "multi_turn_debate"
]
CardinalityMode: TypeAlias = Literal["single_call", "fanout_n"]

TRANSITIONS: Final[dict[PacketState, tuple[PacketState, ...]]] = {
    "DRAFTED": ("ROUTED",),
    "ROUTED": ("AWAITING_APPROVAL", "DISPATCHED"),
    "AWAITING_APPROVAL": ("DISPATCHED", "CLOSED"),
    "DISPATCHED": ("ACTIVE", "RAW_TERMINAL", "CLOSED"),
    "ACTIVE": ("RAW_TERMINAL", "HALTING", "CLOSED"),
    "HALTING": ("RAW_TERMINAL", "CLOSED"),
    "RAW_TERMINAL": ("UNDER_REVIEW", "ADJUDICATION_FAILED"),
    "UNDER_REVIEW": ("CONFIRMED", "DECLINED", "ADJUDICATION_FAILED"),
    "ADJUDICATION_FAILED": ("UNDER_REVIEW", "ESCALATED"),
    "CONFIRMED": ("CLOSED",),
    "DECLINED": ("RETRY_QUEUED", "ESCALATED", "CLOSED"),
    "RETRY_QUEUED": ("ROUTED",),
    "ESCALATED": ("RETRY_QUEUED", "CLOSED"),
    "CLOSED": (),
}


class TopologyDecision(Model):
    classification: Topology
    decided_at: Timestamp
    raw_route_response: JsonValue = None


class DispatchRecord(Model):
    """One submission of a packet, which may have started several runs."""

    attempt_n: PositiveInt
    cardinality_mode: CardinalityMode
    run_ids: tuple[str, ...]
    submitted_at: Timestamp
    mode: Literal["blocking", "polling"]
    terminal_status: Omissible[str] = None
    terminal_at: Omissible[Timestamp] = None


class Transition(Model):
    from_state: PacketState = Field(validation_alias="from", serialization_alias="from")
    to: PacketState
    at: Timestamp
    cause: str


class AttemptBudget(Model):
    max_dispatch_attempts: PositiveInt
    dispatch_attempts_used: NonNegativeInt = 0


class WorkPacket(Model):
    """A unit of work for the service, with all that has happened to it."""

    packet_id: str
    kind: str
    created_at: Timestamp
    payload: JsonValue
    topology_decision: TopologyDecision | None = None
    dispatch_records: tuple[DispatchRecord, ...] = ()
    state: PacketState = "DRAFTED"
    retry_count: NonNegativeInt = 0
    transition_log: tuple[Transition, ...] = ()
    last_adjudication_ref: str | None = None
    attempt_budget: AttemptBudget
    last_human_approved_payload: JsonValue = None

    @property
    def dispatches_made(self) -> int:
        """The most that any part of the packet shows, so a counter left behind frees no budget."""
        logged = sum(entry.to == "DISPATCHED" for entry in self.transition_log)
        return max(self.attempt_budget.dispatch_attempts_used, len(self.dispatch_records), logged)


class CapacityThresholds(Model):
    saturation_threshold: float
    sustained_duration_ms: NonNegativeInt
    reduced_concurrency_ceiling: NonNegativeInt


class LoopConfig(Model):
    """A loop's settings. This package acts on `pre_approved_batch`; the rest are the caller's."""

    loop_instance_id: str
    max_dispatch_attempts_per_packet: PositiveInt
    max_loop_duration_ms: PositiveInt
    max_total_dispatch_calls: PositiveInt
    stagnation_repeat_threshold: PositiveInt
    capacity_governor_thresholds: CapacityThresholds
    pre_approved_batch: bool
    observed_cardinality_mode: CardinalityMode


def can_transition(from_state: PacketState, to: PacketState) -> bool:
    return to in TRANSITIONS[from_state]


def is_terminal_state(state: PacketState) -> bool:
    return not TRANSITIONS[state]


def apply_transition(packet: WorkPacket, to: PacketState, cause: str, now: str) -> WorkPacket:
    """A copy in state `to`, with one more log entry and every counter as it was."""
    if not can_transition(packet.state, to):
        allowed = ", ".join(TRANSITIONS[packet.state]) or "nothing"
        raise TransitionError(
            f"packet {packet.packet_id!r} cannot go from {packet.state} to {to}; allowed: {allowed}"
        )
    entry = Transition(from_state=packet.state, to=to, at=now, cause=cause)
    log = (*packet.transition_log, entry)
    return packet.model_copy(update={"state": to, "transition_log": log})


def record_dispatch(packet: WorkPacket, record: DispatchRecord) -> WorkPacket:
    """Move to `DISPATCHED`, keep `record` and spend one attempt, if the budget has one."""
    used, limit = packet.dispatches_made, packet.attempt_budget.max_dispatch_attempts
    if used >= limit:
        raise TransitionError(f"packet {packet.packet_id!r} has used all {limit} of its dispatches")
    moved = apply_transition(packet, "DISPATCHED", f"dispatch {used + 1}", record.submitted_at)
    budget = AttemptBudget(max_dispatch_attempts=limit, dispatch_attempts_used=used + 1)
    records = (*packet.dispatch_records, record)
    return moved.model_copy(update={"dispatch_records": records, "attempt_budget": budget})


def queue_retry(packet: WorkPacket, cause: str, now: str) -> WorkPacket:
    """Move to `RETRY_QUEUED` and count the retry."""
    moved = apply_transition(packet, "RETRY_QUEUED", cause, now)
    return moved.model_copy(update={"retry_count": packet.retry_count + 1})


def requires_human_approval(
    packet: WorkPacket, new_payload: JsonValue, new_topology: Topology | None, config: LoopConfig
) -> bool:
    """Whether sending `new_payload` by `new_topology` goes beyond what a person approved."""
    if config.pre_approved_batch:
        return False
    approved, decision = packet.last_human_approved_payload, packet.topology_decision
    # Compared as JSON: key order means nothing, but `true` is not `1`.
    if approved is None or canonical_json(new_payload) != canonical_json(approved):
        return True
    return decision is not None and new_topology not in (None, decision.classification)
