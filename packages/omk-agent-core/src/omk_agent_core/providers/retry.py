"""How long to wait before a failed request is sent again."""

from omk_agent_core.messages import Failure
from omk_agent_core.records import Record


class RetryPolicy(Record, frozen=True):
    max_retries: int = 3
    base_delay_ms: float = 500
    max_delay_ms: float = 60_000
    """The backoff stops growing here."""
    max_retry_after_ms: float = 120_000
    """A server that asks for a longer wait is not retried. 0 means no cap."""

    def delay_ms(self, failure: Failure, attempt: int, jitter: float) -> float | None:
        """The wait before retry number `attempt` (from 1), or None to give up.

        `jitter` is a random number from 0 to 1. It takes up to a quarter off the backoff, and
        nothing off the wait that the server asked for.
        """
        requested = failure.retry_after_ms or 0
        if not failure.retryable or attempt > self.max_retries:
            return None
        if self.max_retry_after_ms and requested > self.max_retry_after_ms:
            return None
        backoff = min(self.base_delay_ms * 2.0 ** min(attempt - 1, 64), self.max_delay_ms)
        return max(backoff * (1 - jitter / 4), requested)
