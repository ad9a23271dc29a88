"""Turns what a server says went wrong into a typed failure.

Codes and statuses decide. Wording is read only where a provider offers nothing else: for an
overflow, and for a bad key, an empty balance or a lost call reported as an ordinary 400 or 403.
"""

import json
import re
import time
from collections.abc import Mapping

from omk_agent_core.messages import Failure, FailureKind
from omk_agent_core.records import JsonObject

MAX_MESSAGE_CHARS = 2000
TRANSIENT: tuple[FailureKind, ...] = ("rate_limit", "overloaded", "network")

_CODES: dict[FailureKind, set[str]] = {
    "quota": {"insufficient_quota", "billing_error", "billing_hard_limit_reached"},
    "auth": {"authentication_error", "permission_error", "invalid_api_key", "api_key_invalid"},
    "context_overflow": {
        "context_length_exceeded",
        "exceed_context_size_error",
        "request_too_large",
        "too_many_prompt_tokens",
    },
    "refusal": {"content_filter", "content_policy_violation"},
    "rate_limit": {"rate_limit_error", "rate_limit_exceeded", "resource_exhausted"},
    "overloaded": {"overloaded_error", "server_is_overloaded", "unavailable"},
}
_SERVER_CODES = {"api_error", "server_error", "internal", "internal_error", "timeout_error"}
_OVERFLOW_WORDING = (
    r"prompt (is )?too long|exceeds the (context window|available context size)"
    r"|maximum (context|prompt) length is|input token count.{0,80}exceeds the maximum"
    r"|reduce the length of the messages|too large for model with|exceed context limit"
)
_QUOTA_WORDING = r"credit balance|insufficient (balance|credits)|usage limit|spending limit"
_AUTH_WORDING = r"(incorrect|invalid) api key|api key (not valid|expired)"
# No request holds a result without its call, so it is the server that has lost track of one.
_UNKNOWN_CALL_WORDING = (
    r"(unknown|unexpected) \W?tool[_ ](call|use)[_ ]id|no tool call found for"
    r"|tool[_ ](call|use)[_ ]id.{0,120}(not found|does not exist)"
)
# llama.cpp answers 500 to requests that can never succeed.
_PERMANENT_WORDING = r"not supported|unsupported param|requires --jinja|failed to parse messages"


class Fault(Exception):  # noqa: N818
    """A failed request, on its way to becoming the reply's last event."""

    def __init__(self, message: str, failure: Failure, codes: frozenset[str] = frozenset()) -> None:
        super().__init__(message)
        self.message = message
        self.failure = failure
        self.codes = codes

    @classmethod
    def of(cls, kind: FailureKind, message: str, *, retryable: bool = False) -> "Fault":
        return cls(message, Failure(kind, retryable or kind in TRANSIENT))


def http_fault(status: int, headers: Mapping[str, str], body: bytes) -> Fault:
    """For a response that is not an event stream. Header names are in lower case."""
    text = body.decode(errors="replace")
    try:
        payload = json.loads(text)
    except (ValueError, RecursionError):
        payload = " ".join(text.split())
    if 300 <= status < 400:
        message = "The server redirects, and a key never follows a redirect. Correct the base URL."
        return Fault(message, Failure("invalid_request", False, status))
    if status < 300 and not (isinstance(payload, dict) and payload.get("error")):
        message = f"The server did not answer with an event stream. Check the base URL. {payload}"
        return Fault(message, Failure("protocol", False, status))
    return reported_fault(payload, status if status >= 400 else None, headers)


def reported_fault(
    payload: object, status: int | None = None, headers: Mapping[str, str] | None = None
) -> Fault:
    """For an error body or an error event, in any provider's shape."""
    headers = headers or {}
    error = _error_object(payload)
    listed = error.get("details")
    details = [d for d in listed if isinstance(d, dict)] if isinstance(listed, list) else []
    labels = [error.get(key) for key in ("code", "status_code", "type", "status")]
    labels += [detail.get("reason") for detail in details]
    codes = frozenset(label.lower() for label in labels if isinstance(label, str))
    status = status or next(
        (int(str(label)) for label in labels if re.fullmatch(r"[45]\d\d", str(label))), None
    )
    message = _message(error)
    kind = _kind(status, codes, message)
    retryable = {"true": True, "false": False}.get(
        headers.get("x-should-retry", ""), kind in (*TRANSIENT, "protocol")
    )
    wait = _retry_after_ms(headers, details)
    failure = Failure(kind, retryable and kind != "context_overflow", status, wait)
    return Fault(message, failure, codes)


def _error_object(payload: object) -> JsonObject:
    if isinstance(payload, list) and payload:
        payload = payload[0]
    if not isinstance(payload, dict):
        return {"message": payload}
    inner = payload.get("error")
    if isinstance(inner, dict):
        return inner
    return {"message": inner, **payload} if inner else payload


def _message(error: JsonObject) -> str:
    message = error.get("message", error.get("detail", error)) or "The server gave no reason."
    # OpenRouter wraps the error of the provider behind it.
    metadata = error.get("metadata")
    upstream = metadata.get("raw") if isinstance(metadata, dict) else None
    return f"{message}: {upstream}" if upstream else str(message)


def _kind(status: int | None, codes: frozenset[str], message: str) -> FailureKind:
    def says(wording: str) -> bool:
        return re.search(wording, message, re.IGNORECASE) is not None

    by_code = next((kind for kind, known in _CODES.items() if codes & known), None)
    if status == 402 or by_code == "quota" or (status in (400, 403) and says(_QUOTA_WORDING)):
        return "quota"
    if status == 429:
        return "rate_limit"
    if status == 413 or says(_OVERFLOW_WORDING):
        return "context_overflow"
    if by_code:
        return by_code
    if status in (401, 403) or (status == 400 and says(_AUTH_WORDING)):
        return "auth"
    if status in (400, None) and says(_UNKNOWN_CALL_WORDING):
        return "protocol"
    if status == 529:
        return "overloaded"
    if status is None:
        # The request was accepted, so an error that blames nothing in it is the server's.
        blames_request = not codes & _SERVER_CODES and any(
            code.startswith(("invalid", "not_found", "tool_use")) or code.endswith("_policy")
            for code in codes
        )
        return "invalid_request" if blames_request else "network"
    transient = status in (408, 409) or (status >= 500 and not says(_PERMANENT_WORDING))
    return "network" if transient else "invalid_request"


def _retry_after_ms(headers: Mapping[str, str], details: list[JsonObject]) -> int | None:
    hints = [(headers.get("retry-after-ms"), 1), (headers.get("retry-after"), 1000)]
    hints += [(str(d["retryDelay"]).removesuffix("s"), 1000) for d in details if "retryDelay" in d]
    for hint, unit_ms in hints:
        if hint and 0 < (wait := _amount(hint) * unit_ms) < 1e15:
            return round(wait)
    return None


def _amount(hint: str) -> float:
    """A number, or the seconds until an HTTP date, or 0."""
    try:
        return float(hint)
    except ValueError:
        from email.utils import mktime_tz, parsedate_tz

        date = parsedate_tz(hint)
        return mktime_tz(date) - time.time() if date and date[0] < 10_000 else 0
