"""The provider for every model that is served over HTTP."""

from collections.abc import AsyncGenerator
from typing import Literal

from omk_agent_core.models import Request
from omk_agent_core.providers.exchange import Exchange
from omk_agent_core.providers.history import Histories
from omk_agent_core.providers.retry import RetryPolicy
from omk_agent_core.providers.transport import Transport
from omk_agent_core.reply_events import ReplyEvent

_DEFAULT_RETRY = RetryPolicy()


class HttpProvider:
    """Speaks all four wire APIs; each request's model says which.

    One instance serves any number of conversations, also at the same time. A time limit of None
    or 0 is no limit. `retry` covers failures that come before any content: after that a failure
    ends the reply, and says whether it is retryable.
    """

    def __init__(
        self,
        *,
        idle_timeout_ms: float | None = 300_000,
        timeout_ms: float | None = None,
        retry: RetryPolicy | None = _DEFAULT_RETRY,
        cache_retention: Literal["short", "long"] = "short",
    ) -> None:
        self._transport = Transport(idle_timeout_ms, timeout_ms)
        self._retry = retry or RetryPolicy(max_retries=0)
        self._histories = Histories(long_cache=cache_retention == "long")

    def stream(self, request: Request) -> AsyncGenerator[ReplyEvent, None]:
        return Exchange(request, self._transport, self._histories, self._retry).events()

    async def aclose(self) -> None:
        await self._transport.aclose()
