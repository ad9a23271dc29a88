"""How an attempt ended: one table from the cause to what it means and what to do."""

from typing import Literal, NamedTuple, TypeAlias

from msgspec import field

from omk_agent_core.messages import AssistantMessage, FailureKind
from omk_agent_core.records import Record
from omk_coding_agent.redactor import Redactor
from omk_coding_agent.sessions.entries import now_iso

SideEffects: TypeAlias = Literal["none", "possible", "confirmed"]
_MAX_MESSAGE = 512


class Cause(Record, frozen=True):
    code: str
    """`area.code`, such as `provider.rate_limit`."""
    message: str
    retry_after_ms: int | None = None
    tool_call_id: str | None = None
    tool_name: str | None = None
    process_signal: str | None = None


class Termination(Record, frozen=True, kw_only=True):
    schema_version: int = field(default_factory=lambda: 1)
    session_id: str
    run_id: str
    kind: str
    phase: str
    source: Literal["observed", "inferred_on_resume"]
    message: str
    cause_code: str
    next_action: str
    retryable: bool
    safe_to_auto_retry: bool
    side_effects: SideEffects
    timestamp: str
    retry_after_ms: int | None = None
    provider: str | None = None
    model: str | None = None
    tool_call_id: str | None = None
    tool_name: str | None = None
    process_signal: str | None = None
    transcript_issue: str | None = None


class _Row(NamedTuple):
    kind: str
    phase: str
    retryable: bool
    next_action: str


# By cause code, or by its area where all of an area's codes mean the same.
_TABLE = {
    "session.completed": _Row("completed", "completed", False, "Nothing to do."),
    "session.user_abort": _Row("user_abort", "control", False, "Send a prompt to go on."),
    "provider.abort": _Row("provider_abort", "provider", True, "Send the prompt again."),
    "provider.auth": _Row("provider_auth", "provider", False, "Check the provider's API key."),
    "provider.rate_limit": _Row(
        "provider_rate_limit", "provider", True, "Wait, check the quota, or use another model."
    ),
    "provider.network": _Row(
        "provider_network", "provider", True, "Check the connection and the base URL, and retry."
    ),
    "provider.protocol": _Row(
        "provider_protocol", "provider", True, "Retry; if it persists, run omk provider doctor."
    ),
    "provider.refusal": _Row("provider_refusal", "provider", True, "Reword the request."),
    "provider.context_overflow": _Row(
        "context_overflow", "provider", True, "Compact the session, or use a larger model."
    ),
    "tool.timeout": _Row(
        "tool_timeout", "tool", True, "Check what the tool left behind, then go on."
    ),
    "tool.fatal": _Row("tool_fatal", "tool", False, "Fix the tool before going on."),
    "compaction": _Row("compaction", "compaction", True, "Compact the session again."),
    "persistence": _Row(
        "persistence", "persistence", True, "Free disk space or fix permissions, then go on."
    ),
    "process.signal": _Row("process_signal", "process", False, "Continue with omk -c."),
    "process.crash": _Row(
        "process_crash", "resume", True, "Check what the interrupted calls left, then go on."
    ),
    "transcript": _Row("transcript_invalid", "preflight", False, "Run omk session doctor."),
    "configuration.invalid": _Row(
        "configuration", "preflight", False, "Check the model and its settings."
    ),
    "internal.unclassified": _Row(
        "internal_error", "preflight", False, "Run again with OMK_LOG set, and report the error."
    ),
}
_SAFE_TO_REPEAT = ("provider_rate_limit", "provider_network", "provider_refusal")
_PROVIDER_CAUSES: dict[FailureKind, str] = {
    "auth": "provider.auth",
    "quota": "provider.rate_limit",
    "rate_limit": "provider.rate_limit",
    "overloaded": "provider.rate_limit",
    "network": "provider.network",
    "context_overflow": "provider.context_overflow",
    "invalid_request": "configuration.invalid",
    "protocol": "provider.protocol",
    "refusal": "provider.refusal",
}

COMPLETED = Cause("session.completed", "The run completed.")
USER_ABORT = Cause("session.user_abort", "The user stopped the run.")
CRASH = Cause("process.crash", "The process ended in the middle of this run.")


def cause_of_reply(reply: AssistantMessage) -> Cause:
    """What an attempt's last reply says about its end."""
    if reply.stop_reason == "aborted":
        return USER_ABORT
    if reply.stop_reason != "error":
        return COMPLETED
    message = reply.error_message or "The request failed."
    if reply.failure is None:
        return Cause("internal.unclassified", message)
    return Cause(_PROVIDER_CAUSES[reply.failure.kind], message, reply.failure.retry_after_ms)


def classify(
    cause: Cause,
    *,
    session_id: str,
    run_id: str,
    side_effects: SideEffects,
    redactor: Redactor,
    provider: str | None = None,
    model: str | None = None,
) -> Termination:
    area, _, detail = cause.code.partition(".")
    row = _TABLE.get(cause.code) or _TABLE[area]
    # Redacted before it is cut, or half a key would stay. Our own two sentences hold no secret.
    message = cause.message if cause in (COMPLETED, CRASH) else redactor.text(cause.message)
    if len(message) > _MAX_MESSAGE:
        message = message[: _MAX_MESSAGE - 1] + "…"
    return Termination(
        session_id=session_id,
        run_id=run_id,
        kind=row.kind,
        phase=row.phase,
        source="inferred_on_resume" if cause.code == CRASH.code else "observed",
        message=message.strip() or cause.code,
        cause_code=cause.code,
        next_action=row.next_action,
        retryable=row.retryable,
        safe_to_auto_retry=side_effects == "none" and row.kind in _SAFE_TO_REPEAT,
        side_effects=side_effects,
        timestamp=now_iso(),
        retry_after_ms=cause.retry_after_ms,
        provider=provider,
        model=model,
        tool_call_id=cause.tool_call_id,
        tool_name=cause.tool_name,
        process_signal=cause.process_signal,
        transcript_issue=detail if area == "transcript" else None,
    )
