"""From what a tool, a timer or a hook did to the call's result."""

from msgspec import UNSET

from omk_agent_core.execution.work import Work
from omk_agent_core.hooks import ResultChange
from omk_agent_core.messages import Image, Text
from omk_agent_core.results import INTERRUPTED, Envelope, synthetic_result, with_envelope
from omk_agent_core.tools import ToolError, ToolResult

_UNANSWERED = "The call was interrupted while it waited for the user, and went no further."


def describe(error: BaseException) -> str:
    """A `ToolError` is written for the model. Other messages mean little without their type."""
    if isinstance(error, ToolError):
        return str(error)
    if isinstance(error, BaseExceptionGroup):
        return "\n".join(map(describe, error.exceptions))
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


def interrupted(work: Work) -> ToolResult:
    """The result of work that lost to its timer or to an abort."""
    if work.ending.result() == "aborted":
        reason = _UNANSWERED if work.was_asking else INTERRUPTED
        return synthetic_result("aborted", reason, started=True, so_far=work.last_report)
    reason = f"The call timed out after {(work.timeout_ms or 0) / 1000:g} s and was cancelled."
    return synthetic_result(
        "timeout", reason, started=True, so_far=work.last_report, timeout_ms=work.timeout_ms
    )


def returned(work: Work) -> ToolResult:
    """What work that ended by itself has to say. Raises `ToolError` if that is malformed."""
    if work.error is None:
        return _well_formed(work.value)
    details = work.error.details if isinstance(work.error, ToolError) else None
    return ToolResult.of(describe(work.error), details)


def finished(result: ToolResult, failed: bool, change: ResultChange | None) -> ToolResult:
    """The tool's own result, with the after-hook's change and its envelope."""
    if change is not None:
        failed = failed if change.is_error is None else change.is_error
        result = _well_formed(
            ToolResult(
                result.content if change.content is None else change.content,
                result.details if change.details is UNSET else change.details,
                result.terminate if change.terminate is None else change.terminate,
            )
        )
    return with_envelope(result, Envelope("failed" if failed else "completed", False, True))


def _well_formed(value: object) -> ToolResult:
    if not isinstance(value, ToolResult):
        raise ToolError(f"The tool ran, but gave a {type(value).__name__}, not a ToolResult.")
    if not isinstance(value.content, tuple | list) or not all(map(_is_block, value.content)):
        raise ToolError("The tool ran, but its result's content is not text and image blocks.")
    return ToolResult(tuple(value.content), value.details, bool(value.terminate))


def _is_block(block: object) -> bool:
    return isinstance(block, Text | Image) and isinstance(
        block.text if isinstance(block, Text) else block.data, str
    )
