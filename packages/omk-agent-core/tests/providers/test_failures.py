import json
import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omk_agent_core.messages import Failure
from omk_agent_core.providers import RetryPolicy
from omk_agent_core.providers.faults import http_fault


def failure_of(status, problem="x", headers=None):
    return http_fault(status, headers or {}, json.dumps({"error": problem}).encode()).failure


@pytest.mark.parametrize(
    ("status", "problem", "kind", "retryable"),
    [
        *((status, "x", "network", True) for status in (408, 409, 500, 502, 503, 504)),
        (529, "x", "overloaded", True),
        (429, "Please reduce the length of the messages", "rate_limit", True),
        (
            429,
            {"status": "RESOURCE_EXHAUSTED", "message": "exceeded your quota"},
            "rate_limit",
            True,
        ),
        (429, {"code": "insufficient_quota"}, "quota", False),
        (402, "x", "quota", False),
        (403, "You have reached your usage limit", "quota", False),
        (400, "Your credit balance is too low", "quota", False),
        (401, "x", "auth", False),
        (403, "x", "auth", False),
        (400, "Incorrect API key provided", "auth", False),
        (400, {"details": [{"reason": "API_KEY_INVALID"}]}, "auth", False),
        (400, "max_tokens must be below 500", "invalid_request", False),
        (400, "Invalid request: tool_call_id read:3 is not found", "protocol", True),
        (400, "unexpected `tool_use_id` found in `tool_result` blocks", "protocol", True),
        (400, "No tool call found for function call output with call_id a", "protocol", True),
        (400, "tool_call_id must have 9 characters", "invalid_request", False),
        (404, "no such model", "invalid_request", False),
        (500, "image input is not supported", "invalid_request", False),
        (400, {"code": "content_filter"}, "refusal", False),
        (413, "x", "context_overflow", False),
        (400, {"code": "context_length_exceeded"}, "context_overflow", False),
        (400, {"type": "too_many_prompt_tokens"}, "context_overflow", False),
    ],
)
def test_a_failure_is_typed_by_status_and_code(status, problem, kind, retryable):
    assert failure_of(status, problem) == Failure(kind, retryable, status)


@pytest.mark.parametrize(
    "message",
    [
        "Prompt is too long: 9 tokens > 8",
        "Your input exceeds the context window of this model",
        "This model's maximum context length is 8 tokens",
        "The input token count (9) exceeds the maximum number of tokens allowed (8)",
        "This model's maximum prompt length is 8",
        "Please reduce the length of the messages",
        "Prompt contains 9 tokens, too large for model with 8 maximum context length",
        "prompt too long; exceeded max context length",
        "request exceeds the available context size",
    ],
)
def test_an_overflow_is_recognised_and_never_retried(message):
    failure = failure_of(400, {"message": message}, {"x-should-retry": "true"})
    assert (failure.kind, failure.retryable) == ("context_overflow", False)


def test_the_server_can_overrule_whether_to_retry():
    assert failure_of(400, headers={"x-should-retry": "true"}).retryable
    assert not failure_of(503, headers={"x-should-retry": "false"}).retryable


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"retry-after-ms": "250", "retry-after": "9"}, 250),
        ({"retry-after-ms": "0", "retry-after": "1.5"}, 1500),
        *(({"retry-after": junk}, None) for junk in ("0", "-1", "soon", "nan", "inf", "")),
    ],
)
def test_delay_hints_are_read_in_order(headers, wait):
    assert failure_of(429, headers=headers).retry_after_ms == wait


def test_a_delay_can_be_a_date_or_a_detail_of_the_body():
    date = formatdate(time.time() + 3600, usegmt=True)
    wait = failure_of(429, headers={"retry-after": date}).retry_after_ms
    assert wait == pytest.approx(3_600_000, rel=0.1)
    assert failure_of(429, {"details": [{"retryDelay": "4.5s"}]}).retry_after_ms == 4500


@pytest.mark.parametrize(
    "body",
    [
        b'{"detail": "why"}',
        b'{"message": "why"}',
        b'{"error": "why"}',
        b'[{"error": {"message": "why"}}]',
        b"\n why\n",
    ],
)
def test_the_reason_is_found_in_every_shape_of_body(body):
    assert http_fault(400, {}, body).message == "why"


@given(st.integers(1, 5000), st.floats(0, 1), st.integers(0, 120_000))
def test_a_wait_is_a_jittered_backoff_but_never_less_than_the_server_asked(attempt, jitter, asked):
    policy = RetryPolicy(max_retries=5000, base_delay_ms=2000)
    backoff = min(2000 * 2 ** (attempt - 1), 60_000)
    delay = policy.delay_ms(Failure("rate_limit", True, 429, asked), attempt, jitter)
    assert max(0.75 * backoff, asked) <= delay <= max(backoff, asked)


def test_the_policy_gives_up_on_permanent_failures_spent_budgets_and_long_waits():
    slow = Failure("rate_limit", True, 429, 600_000)
    assert RetryPolicy().delay_ms(Failure("auth", False), 1, 0) is None
    assert RetryPolicy().delay_ms(Failure("network", True), 3, 1) == 1500
    assert RetryPolicy().delay_ms(Failure("network", True), 4, 0) is None
    assert RetryPolicy().delay_ms(slow, 1, 0) is None
    assert RetryPolicy(max_retry_after_ms=0).delay_ms(slow, 1, 0) == 600_000
