"""The envelope that says how a tool call ended, and the results that the runtime writes."""

from typing import Literal, TypeAlias

import msgspec

from omk_agent_core.messages import Text, ToolResultMessage
from omk_agent_core.records import Record, to_wire
from omk_agent_core.tools import ToolResult

Disposition: TypeAlias = Literal["completed", "failed", "blocked", "skipped", "aborted", "timeout"]

INTERRUPTED = "The call was interrupted while it ran, and may have had some of its effects."
NOT_STARTED = "The call was not started, and had no effect."


class Envelope(Record, frozen=True, tag_field="schema", tag="tool-result/v2"):
    """Kept at `details["omk"]` of every result."""

    disposition: Disposition
    synthetic: bool
    """The runtime wrote the result, not the tool."""
    execution_started: bool
    reason: str | None = None
    timeout_ms: float | None = None

    @classmethod
    def of(cls, details: object) -> "Envelope | None":
        """The envelope in a result's details; none in a result that another program wrote."""
        try:
            return msgspec.convert(details.get("omk"), cls) if isinstance(details, dict) else None
        except msgspec.ValidationError:
            return None


def with_envelope(result: ToolResult, envelope: Envelope) -> ToolResult:
    details = result.details
    if not isinstance(details, dict):
        details = {} if details is None else {"originalDetails": details}
    return ToolResult(result.content, {**details, "omk": to_wire(envelope)}, result.terminate)


def synthetic_result(
    disposition: Disposition,
    reason: str,
    *,
    started: bool = False,
    so_far: ToolResult | None = None,
    timeout_ms: float | None = None,
) -> ToolResult:
    """Tell the model `reason`, after whatever the tool had reported `so_far`."""
    so_far = so_far or ToolResult(())
    result = ToolResult((*so_far.content, Text(reason)), so_far.details)
    return with_envelope(result, Envelope(disposition, True, started, reason, timeout_ms))


def is_error(result: ToolResult) -> bool:
    """Whether a result that has its envelope is anything but completed."""
    return bool(result.details["omk"]["disposition"] != "completed")


def result_message(tool_call_id: str, tool_name: str, result: ToolResult) -> ToolResultMessage:
    return ToolResultMessage(
        tool_call_id, tool_name, result.content, is_error(result), result.details
    )
