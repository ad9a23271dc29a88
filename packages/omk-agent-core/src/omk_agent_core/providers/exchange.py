"""One reply, over as many requests as it takes: retries, remedies and continuations."""

import json
import random
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from functools import partial

import anyio

from omk_agent_core.messages import Cost, Failure, Usage, UserMessage
from omk_agent_core.models import Request
from omk_agent_core.providers import catalogue
from omk_agent_core.providers.apis.base import Finished, Unfinished, encode
from omk_agent_core.providers.builder import ReplyBuilder
from omk_agent_core.providers.endpoint import Endpoint
from omk_agent_core.providers.faults import Fault
from omk_agent_core.providers.history import Histories, History
from omk_agent_core.providers.omissions import Omissions
from omk_agent_core.providers.reader import BodyReader
from omk_agent_core.providers.retry import RetryPolicy
from omk_agent_core.providers.transport import Response, Transport
from omk_agent_core.reply_events import ReplyEvent

MAX_CONTINUATIONS = 16
MAX_REASKS = 2
_FULL_WINDOW = 0.99


class Exchange:
    """Every request writes into one builder, so the consumer sees a single reply."""

    def __init__(
        self,
        request: Request,
        transport: Transport,
        histories: Histories,
        retry: RetryPolicy,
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
        for event in self._builder.take():
            yield event
        again = True
        while again:
            silent = True
            async with aclosing(self._send()) as events:
                async for event in events:
                    silent = False
                    yield event
            if isinstance(self._outcome, Fault):
                again = silent and await self._recover(self._outcome)
                continue
            if self._remedies:
                self._histories.omissions[self._route] = self._omissions
            again = isinstance(self._outcome, Unfinished) and self._go_on(self._outcome)
        self._end()
        for event in self._builder.take():
            yield event

    async def _send(self) -> AsyncGenerator[ReplyEvent, None]:
        """Make one request, and set its outcome."""
        try:
            response, reader = await self._open()
        except Fault as fault:
            self._outcome = fault
            return
        try:
            if self._request.on_response:
                with _calling("on_response"):
                    await self._request.on_response(response.status, response.headers)
            while reader.wants_more:
                reader.feed(await response.read())
                for event in self._builder.take():
                    yield event
            await response.drain()
        except Fault as fault:
            reader.interrupt(fault)
        finally:
            await response.aclose()
        self._outcome = reader.outcome()
        await self._count(reader.decoder.usage)

    async def _open(self) -> tuple[Response, BodyReader]:
        request = self._request
        try:
            history = self._histories.get(request, self._omissions)
            body = self._body(history)
        except (TypeError, ValueError, RecursionError) as error:
            raise Fault.of("invalid_request", str(error)) from None
        url, headers = self._endpoint.url(history.wire), self._endpoint.headers(history.wire)
        if request.on_payload:
            with _calling("on_payload"):
                body = encode(await request.on_payload(json.loads(body)))
        on_sent = partial(catalogue.preload, request.model)
        response = await self._transport.post(url, headers, body, on_sent)
        self._builder.tool_names = history.tool_names
        decoder = history.wire.decoder(self._builder)
        return response, BodyReader(decoder, response.status, response.headers)

    def _body(self, history: History) -> bytes:
        builder, messages = self._builder, self._request.messages
        latest = self._unfinished[-1] if self._unfinished else Unfinished(fields={})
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
            self._retries += 1
            delay = self._retry.delay_ms(fault.failure, self._retries, random.random())
            if delay is not None:
                await anyio.sleep(delay / 1000)
            return delay is not None
        if fault.failure.status is None and not fault.codes:
            return False  # No server said this.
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


@contextmanager
def _calling(hook: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise Fault.of("invalid_request", f"The {hook} hook failed: {error!r}") from error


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
