"""The provider for every model that is served over HTTP."""

import json
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from functools import partial
from typing import Literal

import anyio

from omk_agent_core.messages import Cost, Failure, Usage, UserMessage
from omk_agent_core.models import Request
from omk_agent_core.providers import catalogue
from omk_agent_core.providers.apis import wire_for
from omk_agent_core.providers.apis.base import Decoder, Finished, Unfinished, encode
from omk_agent_core.providers.builder import ReplyBuilder
from omk_agent_core.providers.endpoint import Endpoint
from omk_agent_core.providers.faults import Fault, http_fault
from omk_agent_core.providers.history import History
from omk_agent_core.providers.omissions import Omissions
from omk_agent_core.providers.retry import RetryPolicy
from omk_agent_core.providers.sse import SseDecoder
from omk_agent_core.providers.transport import Response, Transport
from omk_agent_core.reply_events import ReplyEvent

MAX_RESPONSE_BYTES = 512 * 1024 * 1024
MAX_CONTINUATIONS = 16
MAX_REASKS = 2
_MAX_ERROR_BYTES = 64 * 1024
_KEPT_HISTORIES = 16
_FULL_WINDOW = 0.99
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
        self._retry = retry
        self._histories = _Histories(long_cache=cache_retention == "long")

    def stream(self, request: Request) -> AsyncGenerator[ReplyEvent, None]:
        return _Exchange(request, self._transport, self._histories, self._retry).events()

    async def aclose(self) -> None:
        await self._transport.aclose()


class _Histories:
    """The conversations most recently encoded, and what each model has rejected."""

    def __init__(self, *, long_cache: bool) -> None:
        self.long_cache = long_cache
        self.omissions: dict[tuple[str, str], Omissions] = {}
        self._recent: list[History] = []

    def get(self, request: Request, omissions: Omissions) -> History:
        for index, history in enumerate(self._recent):
            if history.serves(request, omissions):
                del self._recent[index]
                break
        else:
            wire = wire_for(request.model, long_cache=self.long_cache)
            history = History(wire, request, omissions)
        self._recent = [history, *self._recent[: _KEPT_HISTORIES - 1]]
        return history


class _Exchange:
    """One reply, over as many requests as it takes."""

    def __init__(
        self,
        request: Request,
        transport: Transport,
        histories: _Histories,
        retry: RetryPolicy | None,
    ) -> None:
        self._request = request
        self._transport = transport
        self._histories = histories
        self._retry = retry
        self._builder = ReplyBuilder(request.model)
        self._endpoint = Endpoint(request.model, request.credentials)
        self._route = request.model.provider, request.model.id
        self._omissions = histories.omissions.get(self._route, Omissions())
        self._remedies: Iterator[Omissions] | None = None
        self._unfinished: list[Unfinished] = []
        self._retries = 0
        self._outcome: Finished | Unfinished | Fault = Finished()
        """Of the latest request."""

    async def events(self) -> AsyncGenerator[ReplyEvent, None]:
        builder = self._builder
        for event in builder.take():
            yield event
        again = True
        while again:
            silent = True
            async with aclosing(self._send()) as steps:
                async for _ in steps:
                    for event in builder.take():
                        silent = False
                        yield event
            if isinstance(self._outcome, Fault):
                again = silent and await self._recover(self._outcome)
            else:
                self._histories.omissions[self._route] = self._omissions
                again = isinstance(self._outcome, Unfinished) and self._go_on(self._outcome)
        self._end()
        for event in builder.take():
            yield event

    async def _send(self) -> AsyncGenerator[None, None]:
        """Make one request and set its outcome. Yields whenever the builder may have events."""
        try:
            decoder, response = await self._open()
        except Fault as fault:
            self._outcome = fault
            return
        try:
            async with aclosing(_decode(response, decoder)) as steps:
                async for _ in steps:
                    yield
            self._outcome = decoder.outcome()
        except Fault as fault:
            # Only usage can follow a finish reason, so the reply is whole without the rest.
            complete = decoder.stop is not None and fault.failure.kind == "network"
            self._outcome = decoder.outcome() if complete else fault
        finally:
            await response.aclose()
        yield
        await self._count(decoder.usage)

    async def _open(self) -> tuple[Decoder, Response]:
        request = self._request
        try:
            history = self._histories.get(request, self._omissions)
            body = self._body(history)
        except (TypeError, ValueError) as error:
            raise Fault.of("invalid_request", str(error)) from None
        wire = history.wire
        url, headers = self._endpoint.url(wire), self._endpoint.headers(wire)
        if request.on_payload:
            try:
                body = encode(await request.on_payload(json.loads(body)))
            except Exception as error:
                raise _HookFault("on_payload", error) from error
        on_sent = partial(catalogue.preload, request.model)
        response = await self._transport.post(url, headers, body, on_sent)
        if request.on_response:
            try:
                await request.on_response(response.status, response.headers)
            except BaseException as error:
                await response.aclose()
                if isinstance(error, Exception):
                    raise _HookFault("on_response", error) from error
                raise
        self._builder.tool_names = history.tool_names
        return wire.decoder(self._builder), response

    def _body(self, history: History) -> bytes:
        builder, messages = self._builder, self._request.messages
        latest = self._unfinished[-1] if self._unfinished else Unfinished("", fields={})
        if latest.fields is None:
            messages = [*messages, builder.message("stop")]
        if latest.malformed:
            note = f"Your tool call was rejected: {latest.malformed.message}\nMake the call again."
            messages = [*messages, UserMessage(note)]
        prefix = history.prefix(messages, open_ended=latest.fields is None)
        if not self._unfinished:
            builder.prefix_digest = prefix.digest
        body = history.wire.body(self._request, prefix) | (latest.fields or {})
        return encode({key: value for key, value in body.items() if value is not None})

    async def _recover(self, fault: Fault) -> bool:
        """Whether to send the request again, after a failure that showed nothing."""
        if fault.failure.retryable:
            import random

            self._retries += 1
            policy = self._retry
            delay = (
                policy.delay_ms(fault.failure, self._retries, random.random()) if policy else None
            )
            if delay is not None:
                await anyio.sleep(delay / 1000)
            return delay is not None
        if fault.failure.status is None:
            return False
        self._remedies = self._remedies or self._omissions.remedies(fault, self._request.messages)
        remedy = next(self._remedies, None)
        self._omissions = remedy or self._omissions
        return remedy is not None

    def _go_on(self, unfinished: Unfinished) -> bool:
        """Whether to ask for the rest of the reply. If not, this sets the final outcome."""
        self._unfinished.append(unfinished)
        reasks = sum(step.malformed is not None for step in self._unfinished)
        if self._builder.has_calls and unfinished.fields is None:
            # A reply with calls can be sent back only with their results.
            self._outcome = Finished()
        elif unfinished.malformed and reasks > MAX_REASKS:
            self._outcome = unfinished.malformed
        elif len(self._unfinished) > MAX_CONTINUATIONS:
            self._outcome = Finished(cut_off=True)
        return self._outcome is unfinished

    async def _count(self, usage: Usage) -> None:
        if usage.unknown:
            return
        model = self._request.model
        await catalogue.wait_until_loaded(model)
        usage = catalogue.priced(usage, model, long_cache=self._histories.long_cache)
        so_far = self._builder.usage
        self._builder.usage = usage if so_far.unknown else _added(so_far, usage)

    def _end(self) -> None:
        builder, outcome = self._builder, self._outcome
        if isinstance(outcome, Fault):
            builder.fail(self._endpoint.explain(outcome), outcome.failure)
            return
        assert isinstance(outcome, Finished)
        window, usage = catalogue.known_window(self._request.model), builder.usage
        prompt = 0 if self._unfinished else usage.total_tokens - usage.output
        share = prompt / window if window else 0
        full = outcome.window_full or share > 1 or (outcome.cut_off and share >= _FULL_WINDOW)
        overflow = Failure("context_overflow", False) if full else None
        if overflow and outcome.cut_off and not any(block.parts for block in builder.blocks):
            fault = Fault("The prompt fills the context window, and no reply fits.", overflow)
            builder.fail(self._endpoint.explain(fault), overflow)
        else:
            builder.finish(cut_off=outcome.cut_off, failure=overflow)


class _HookFault(Fault):
    def __init__(self, hook: str, error: Exception) -> None:
        super().__init__(f"The {hook} hook failed: {error!r}", Failure("invalid_request", False))


async def _decode(response: Response, decoder: Decoder) -> AsyncGenerator[None, None]:
    """Feed the body to the decoder, yielding after each piece. Raises `Fault`."""
    framing, size = SseDecoder(), 0
    streaming = False
    head = b""
    """The body so far, until an event shows that it is a stream."""
    while not decoder.done and len(head) < _MAX_ERROR_BYTES:
        try:
            chunk = await response.read()
        except Fault:
            if response.status < 300:
                raise
            break
        size += len(chunk)
        try:
            if size > MAX_RESPONSE_BYTES:
                raise ValueError(f"the response is larger than {MAX_RESPONSE_BYTES >> 20} MiB")
            # Some servers close without the blank line that ends their last event.
            for event in framing.feed(chunk or b"\n\n") if response.status < 300 else ():
                streaming = True
                decoder.feed(event)
        except ValueError as error:
            if not chunk:
                break
            raise Fault.of("protocol", f"Unreadable reply: {error}", retryable=True) from None
        if not streaming:
            head += chunk
            streaming = response.status < 300 and head.startswith((b":", b"data:", b"event:"))
        if not chunk:
            break
        yield
    if response.status >= 300 or (head.strip() and not streaming):
        raise http_fault(response.status, response.headers, head)
    await response.drain()


def _added(first: Usage, last: Usage) -> Usage:
    """Every request is paid for, but only the last one's total is the size of the context."""
    a, b = first.cost, last.cost
    return Usage(
        input=first.input + last.input,
        output=first.output + last.output,
        cache_read=first.cache_read + last.cache_read,
        cache_write=first.cache_write + last.cache_write,
        total_tokens=last.total_tokens,
        cost=Cost(
            input=a.input + b.input,
            output=a.output + b.output,
            cache_read=a.cache_read + b.cache_read,
            cache_write=a.cache_write + b.cache_write,
            total=a.total + b.total,
            unknown=a.unknown or b.unknown,
        ),
        reasoning=(first.reasoning or 0) + (last.reasoning or 0) or last.reasoning,
    )
