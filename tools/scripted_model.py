#!/usr/bin/env python3
"""A loopback OpenAI-compatible chat server that plays a script and records requests.

    scripted_model.py script.json [--port N] [--loop] [--log FILE]  # prints its base URL
    with ScriptedModel([{"text": "hi"}]) as model: ...  # model.url, model.requests

A script is a JSON list of turns, one per request. Every key is optional:
    text, text_after   content streamed before, and after, the tool calls
    tool_calls         [{"name", "arguments", "id"}]; string arguments are sent verbatim
    chunk_size, delay  characters per chunk (64); seconds before each chunk
    hold               seconds between the last content chunk and the end of the message
    disconnect_after   drop the connection after this many chunks
    status, headers    HTTP status (not 200: send `body` as JSON); extra headers
    finish_reason, usage   override the defaults
    repeat             play this turn that many times
Requests without "stream": true get one JSON reply. Times are time.monotonic().
"""

from __future__ import annotations

import argparse
import contextlib
import json
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

Json = dict[str, Any]
TURN_KEYS = {
    *("text", "text_after", "tool_calls", "chunk_size", "delay", "hold", "repeat"),
    *("disconnect_after", "status", "headers", "body", "finish_reason", "usage"),
}


@dataclass
class Request:
    """One request. Client time per turn is the next `arrived` minus this `finished`."""

    body: Json
    size: int
    client_port: int  # unchanged while the client reuses its connection
    arrived: float  # the whole request had been read
    finished: float | None = None  # the last write began; None if the client left first


def _tool_calls(turn: Json, number: int) -> Iterator[Json]:
    for index, call in enumerate(turn.get("tool_calls", [])):
        given = call.get("arguments", {})
        arguments = given if isinstance(given, str) else json.dumps(given)
        function = {"name": call["name"], "arguments": arguments}
        call_id = call.get("id", f"call_{number}_{index}")
        yield {"id": call_id, "type": "function", "function": function}


def _deltas(turn: Json, calls: list[Json]) -> Iterator[Json]:
    def split(text: str) -> list[str]:
        size = turn.get("chunk_size", 64)
        return [text[start : start + size] for start in range(0, len(text), size)]

    yield {"role": "assistant", "content": ""}
    yield from ({"content": piece} for piece in split(turn.get("text", "")))
    for index, call in enumerate(calls):
        opening = {**call["function"], "arguments": ""}
        yield {"tool_calls": [{**call, "index": index, "function": opening}]}
        for piece in split(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
    yield from ({"content": piece} for piece in split(turn.get("text_after", "")))


def _event(payload: Json | str) -> bytes:
    text = payload if isinstance(payload, str) else json.dumps(payload)
    data = f"data: {text}\n\n".encode()
    return b"%x\r\n%b\r\n" % (len(data), data)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ScriptedModel

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet: requests are recorded instead."""

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # clients may cancel at any point
            super().handle()

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        arrived = time.monotonic()
        if self.path != "/v1/chat/completions":
            return self.send_error(404)
        try:
            request = Request({**json.loads(raw)}, len(raw), self.client_address[1], arrived)
        except (TypeError, ValueError):
            return self.send_error(400, "expected a JSON object with a Content-Length")
        number, turn = self.server.next_turn(request)
        last_bytes = b""
        try:
            last_bytes = self._play(turn, number, request)
            request.finished = time.monotonic()
        finally:
            self.server.write_log(request)
        self.wfile.write(last_bytes)
        return None

    def _begin(self, turn: Json, headers: dict[str, str]) -> None:
        self.send_response(turn.get("status", 200))
        for name, value in {**headers, **turn.get("headers", {})}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _json(self, turn: Json, payload: Json) -> bytes:
        data = json.dumps(payload).encode()
        self._begin(turn, {"Content-Type": "application/json", "Content-Length": str(len(data))})
        return data

    def _play(self, turn: Json, number: int, request: Request) -> bytes:
        """Send the reply up to its last bytes, and return those."""
        if turn.get("status", 200) != 200:
            return self._json(turn, turn.get("body", {"error": {"message": "scripted error"}}))
        calls = list(_tool_calls(turn, number))
        reason = turn.get("finish_reason", "tool_calls" if calls else "stop")
        end = {"index": 0, "finish_reason": reason}
        usage = turn.get("usage", {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2})
        head = {"id": f"chatcmpl-{number}", "created": 1, "model": request.body.get("model")}
        if not request.body.get("stream"):
            text = turn.get("text", "") + turn.get("text_after", "")
            message = {"role": "assistant", "content": text or None, "tool_calls": calls or None}
            head |= {"object": "chat.completion", "usage": usage}
            return self._json(turn, {**head, "choices": [{**end, "message": message}]})
        head["object"] = "chat.completion.chunk"
        self._begin(turn, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for delta in list(_deltas(turn, calls))[: turn.get("disconnect_after")]:
            if "delay" in turn:
                time.sleep(turn["delay"])
            choice = {"index": 0, "delta": delta, "finish_reason": None}
            self.wfile.write(_event({**head, "choices": [choice]}))
        if "hold" in turn:
            time.sleep(turn["hold"])
        if "disconnect_after" in turn:
            self.close_connection = True
            return b""
        closing = _event({**head, "choices": [{**end, "delta": {}}]})
        totals = _event({**head, "choices": [], "usage": usage})
        return closing + totals + _event("[DONE]") + b"0\r\n\r\n"


class ScriptedModel(ThreadingHTTPServer):
    """The server. In a `with` block it serves from a background thread."""

    def __init__(
        self, script: Iterable[Json], port: int = 0, *, loop: bool = False, log: Path | None = None
    ) -> None:
        self._turns = [turn for turn in script for _ in range(turn.get("repeat", 1))]
        if unknown := {key for turn in self._turns for key in turn} - TURN_KEYS:
            raise ValueError(f"unknown turn keys: {sorted(unknown)}")
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests: list[Request] = []
        self._loop, self._log, self._lock = loop, log, threading.Lock()

    def next_turn(self, request: Request) -> tuple[int, Json]:
        with self._lock:
            number = len(self.requests)
            self.requests.append(request)
        if number < len(self._turns) or (self._loop and self._turns):
            return number, self._turns[number % len(self._turns)]
        return number, {"status": 400, "body": {"error": {"message": "script exhausted"}}}

    def write_log(self, request: Request) -> None:
        if self._log:
            with self._lock, self._log.open("a", encoding="utf-8") as file:
                print(json.dumps(vars(request)), file=file)

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.shutdown()
        self.server_close()


if __name__ == "__main__":
    cli = argparse.ArgumentParser(usage=__doc__)
    cli.add_argument("script", type=Path)
    cli.add_argument("--port", type=int, default=0, help="default: any free port")
    cli.add_argument("--loop", action="store_true", help="start the script again at its end")
    cli.add_argument("--log", type=Path, help="append each request as a JSON line")
    args = cli.parse_args()
    turns = json.loads(args.script.read_bytes())
    model = ScriptedModel(turns, args.port, loop=args.loop, log=args.log)
    print(model.url, flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        model.serve_forever()
