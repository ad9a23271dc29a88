"""The decisions between an adjudication and a packet's next state. The loop is the caller's."""

import math
import struct
from typing import Literal

import anyio

from omk_adaptorch_wpl.adjudication import adjudicate, describe_error
from omk_adaptorch_wpl.client import AdaptOrchClient
from omk_adaptorch_wpl.model import CamelModel, Model, Omissible
from omk_adaptorch_wpl.packets import PacketState, WorkPacket
from omk_adaptorch_wpl.verdicts import Adjudication, AdjudicationRequest, Registry


class Disposition(CamelModel):
    """Where a packet goes from `UNDER_REVIEW`, and what should happen to it there."""

    target_state: Literal["CONFIRMED", "DECLINED"]
    next_action_kind: Literal["none", "escalate", "reroute", "retry_same_topology"]


class AdjudicationOutcome(Model):
    """A `result`, whatever its verdict, or the `error` that `ADJUDICATION_FAILED` stands for."""

    ok: bool
    result: Omissible[Adjudication] = None
    error: Omissible[str] = None


def project_verdict_to_disposition(result: Adjudication, packet: WorkPacket) -> Disposition:
    match result.verdict, result.reason_code:
        case "CONFIRMED", _:
            return Disposition(target_state="CONFIRMED", next_action_kind="none")
        case ("INDETERMINATE" | "VERIFIER-ERROR", _) | ("CONTRADICTED", "SCOPE_VIOLATION"):
            return Disposition(target_state="DECLINED", next_action_kind="escalate")
        case "CONTRADICTED", "SCHEMA_DRIFT" | "CONTENT_CHECK_FAILED" if packet.retry_count >= 1:
            return Disposition(target_state="DECLINED", next_action_kind="reroute")
        case _:
            return Disposition(target_state="DECLINED", next_action_kind="retry_same_topology")


def decide_next_transition(packet: WorkPacket, disposition: Disposition) -> PacketState:
    """`CONFIRMED`, or the state that follows `DECLINED`."""
    if disposition.next_action_kind == "escalate":
        return "ESCALATED"
    if disposition.target_state == "CONFIRMED":
        return "CONFIRMED"
    # A packet under judgement was sent once, and once more for each retry.
    dispatches = max(packet.dispatches_made, packet.retry_count + 1)
    return "RETRY_QUEUED" if dispatches < packet.attempt_budget.max_dispatch_attempts else "CLOSED"


async def run_adjudication_with_timeout(
    request: AdjudicationRequest,
    client: AdaptOrchClient,
    registry: Registry | None,
    timeout_ms: float,
) -> AdjudicationOutcome:
    """Adjudicate, cancelling whatever is still under way when the time is up."""
    with anyio.move_on_after(timeout_ms / 1000):
        try:
            return AdjudicationOutcome(ok=True, result=await adjudicate(request, client, registry))
        except Exception as error:  # The payload builder is the caller's code.
            return AdjudicationOutcome(ok=False, error=describe_error(error))
    return AdjudicationOutcome(ok=False, error=f"no verdict within {timeout_ms:g} ms")


def handle_adjudication_failure(attempts: int, max_attempts: int) -> PacketState:
    """The state after `ADJUDICATION_FAILED`. These attempts spend no dispatch budget."""
    return "UNDER_REVIEW" if attempts < max_attempts else "ESCALATED"


def backoff_delay_ms(
    packet_id: str, attempt: int, *, initial_ms: int = 2000, max_ms: int = 120_000
) -> int:
    """An exponential delay, spread by a factor from 0.5 to 1.5 that is fixed for each packet."""
    if attempt < 0:
        raise ValueError(f"attempts count from 0, not {attempt}")
    fnv1a = 0x811C9DC5
    for (unit,) in struct.iter_unpack("<H", packet_id.encode("utf-16-le", "surrogatepass")):
        fnv1a = (fnv1a ^ unit) * 0x01000193 % 2**32
    delay = min(max_ms, initial_ms << min(attempt, max_ms.bit_length()))
    return math.floor(delay * (0.5 + fnv1a / 2**32) + 0.5)
