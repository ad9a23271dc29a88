"""A loopback server for all four wire APIs, and replies in each of their formats."""

import contextlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from omk_agent_core.messages import (
    AssistantMessage,
    Image,
    Text,
    ToolResultMessage,
    Usage,
    UserMessage,
)
from omk_agent_core.models import Model, Request, ToolSpec
from omk_agent_core.providers import ReplyBuilder
from omk_agent_core.providers.apis import wire_for
from omk_agent_core.providers.apis.base import encode
from omk_agent_core.providers.history import History
from omk_agent_core.providers.omissions import Omissions
from omk_agent_core.providers.reader import BodyReader
from omk_agent_core.reply_events import ReplyDone

CHAT, RESPONSES = "openai-completions", "openai-responses"
ANTHROPIC, GEMINI = "anthropic-messages", "google-generative-ai"
APIS = (CHAT, RESPONSES, ANTHROPIC, GEMINI)
READ = ToolSpec("read", "Read a file", {"type": "object", "properties": {"path": {}}})
PNG = Image("iVBORw0KGgo=", "image/png")
SIGNATURE = "c2lnbmVk"


def model_for(api, url="http://127.0.0.1", **changes):
    fields = {"id": "m", "provider": "test", "reasoning": True, "input": ("text", "image")}
    return Model(api=api, base_url=url, **fields | changes)


def said(model, *content, stop="stop"):
    blocks = tuple(Text(block) if isinstance(block, str) else block for block in content)
    return AssistantMessage(blocks, model.api, model.provider, model.id, Usage(), stop)


def result(call, *content, is_error=False):
    blocks = tuple(Text(block) if isinstance(block, str) else block for block in content)
    return ToolResultMessage(call.id, call.name, blocks, is_error)


def body_of(model, messages=None, *, long_cache=False, **options):
    """The body that a fresh encoder makes."""
    request = Request(model, [UserMessage("hi")] if messages is None else messages, **options)
    wire = wire_for(model, long_cache=long_cache)
    prefix = History(wire, request, Omissions()).prefix(request.messages)
    body = json.loads(encode(wire.body(request, prefix)))
    return {key: value for key, value in body.items() if value is not None}


def decode(api, chunks, status=200, headers=None):
    """Feed a body to the decoder. Returns the reader's outcome, the builder and the usage."""
    model = model_for(api)
    builder = ReplyBuilder(model)
    reader = BodyReader(wire_for(model).decoder(builder), status, headers or {})
    for chunk in [*filter(None, [chunks] if isinstance(chunks, bytes) else chunks), b""]:
        if reader.wants_more:
            reader.feed(chunk)
    return reader.outcome(), builder, reader.decoder.usage


async def events_of(provider, model, messages=None, **options):
    request = Request(model, [UserMessage("hi")] if messages is None else messages, **options)
    return [event async for event in provider.stream(request)]


async def ask(provider, model, messages=None, **options):
    last = (await events_of(provider, model, messages, **options))[-1]
    return last.message if isinstance(last, ReplyDone) else last.error


def sse(*events):
    texts = (e if isinstance(e, str) else json.dumps(e, ensure_ascii=False) for e in events)
    return "".join(f"data: {text}\n\n" for text in texts).encode()


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def _chat(text, thinking, calls, stop):
    if thinking:
        detail = {"type": "reasoning.text", "index": 0, "text": thinking, "signature": SIGNATURE}
        yield chunk(reasoning=thinking, reasoning_details=[detail])
    yield from (chunk(content=piece) for piece in (text[:2], text[2:]))
    for index, (call_id, name, arguments) in enumerate(calls):
        yield chunk(tool_calls=[{"index": index, "id": call_id, "function": {"name": name}}])
        for piece in (arguments[:3], arguments[3:]):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    yield chunk(stop or "stop")
    usage = {"prompt_tokens": 100, "completion_tokens": 20}
    yield {"choices": [], "usage": usage | {"prompt_tokens_details": {"cached_tokens": 60}}}
    yield "[DONE]"


def _responses(text, thinking, calls, stop):
    items = []
    if thinking:
        summary = [{"type": "summary_text", "text": thinking}]
        item = {"type": "reasoning", "id": "rs_1", "summary": summary}
        items.append((item | {"encrypted_content": SIGNATURE}, "reasoning_summary_text", thinking))
    if text:
        content = [{"type": "output_text", "text": text}]
        item = {"type": "message", "id": "msg_1", "phase": "commentary", "content": content}
        items.append((item, "output_text", text))
    for number, (call_id, name, arguments) in enumerate(calls):
        item = {"type": "function_call", "id": f"fc_{number}", "call_id": call_id, "name": name}
        items.append((item | {"arguments": arguments}, "function_call_arguments", arguments))
    for index, (item, kind, streamed) in enumerate(items):
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        for piece in (streamed[:2], streamed[2:]):
            yield {"type": f"response.{kind}.delta", "output_index": index, "delta": piece}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    usage = {"input_tokens": 100, "output_tokens": 20}
    response = {"usage": usage | {"input_tokens_details": {"cached_tokens": 60}}}
    if stop:
        response["incomplete_details"] = {"reason": stop}
    yield {"type": "response.incomplete" if stop else "response.completed", "response": response}


def _anthropic(text, thinking, calls, stop):
    usage = {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 1}
    yield {"type": "message_start", "message": {"id": "msg_1", "usage": usage}}
    blocks = [({"type": "thinking"}, "thinking", thinking)] if thinking else []
    blocks += [({"type": "text"}, "text", text)] if text else []
    blocks += [({"type": "tool_use", "id": i, "name": n}, "partial_json", a) for i, n, a in calls]
    for index, (block, key, streamed) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        deltas = [{key: streamed[:2]}, {key: streamed[2:]}]
        for delta in deltas + ([{"signature": SIGNATURE}] if key == "thinking" else []):
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": stop or "end_turn"}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": 20}}
    yield {"type": "message_stop"}


def _gemini(text, thinking, calls, stop):
    parts = [{"text": thinking, "thought": True}] if thinking else []
    answer = [{"text": piece} for piece in (text[:2], text[2:]) if piece]
    answer += [{"functionCall": {"id": i, "name": n, "args": json.loads(a)}} for i, n, a in calls]
    if thinking and answer:
        answer[-len(calls)]["thoughtSignature"] = SIGNATURE
    yield from ({"candidates": [{"content": {"parts": [part]}}]} for part in parts + answer)
    usage = {"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 20}
    ending = {"finishReason": stop or "STOP", "continuationToken": "dG9rZW4="}
    yield {"candidates": [ending], "usageMetadata": usage}


def reply_events(api, text="", *, thinking="", calls=(), stop=None):
    """Usage is always 40 uncached, 60 cached and 20 output. Calls are (id, name, JSON text)."""
    write = {CHAT: _chat, RESPONSES: _responses, ANTHROPIC: _anthropic, GEMINI: _gemini}[api]
    return list(write(text, thinking, calls, stop))


def reply(api, text="", **options):
    return sse(*reply_events(api, text, **options))


@dataclass
class Served:
    body: bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    then: str = "end"
    """Or "cut" to drop the connection, or "hang" to stay silent until the client leaves."""
    chunk_size: int = 1 << 20


def error(status, message, headers=None, **fields):
    body = json.dumps({"error": {"message": message, **fields}}).encode()
    return Served(body, status, headers or {})


@dataclass
class Received:
    path: str
    headers: dict
    raw: bytes
    port: int

    @property
    def body(self):
        return json.loads(self.raw)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        received = Received(self.path, headers, raw, self.client_address[1])
        served = self.server.answer(received)
        self.send_response(served.status)
        for name, value in {"Transfer-Encoding": "chunked", **served.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for start in range(0, len(served.body), served.chunk_size):
            piece = served.body[start : start + served.chunk_size]
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        if served.then == "end":
            self.wfile.write(b"0\r\n\r\n")
            return
        self.close_connection = True
        if served.then == "hang":
            self.rfile.read(1)
            self.server.abandoned.set()


class Server(ThreadingHTTPServer):
    """Gives each request the next answer, and repeats the last one.

    An answer is a body, a `Served`, or a function from the `Received` request to either.
    """

    def __init__(self, *answers):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.requests = answers, []
        self.abandoned = threading.Event()

    def answer(self, received):
        self.requests.append(received)
        answer = self.answers[min(len(self.requests), len(self.answers)) - 1]
        answer = answer(received) if callable(answer) else answer
        return Served(answer) if isinstance(answer, bytes) else answer

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
