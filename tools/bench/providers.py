"""The provider layer's own CPU time: per turn as a conversation grows, and per streamed delta.

    python tools/bench/providers.py [--turns 2000]

The scripted model runs in another process, so its work is not counted.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import get_args

import anyio

from omk_agent_core.messages import (
    AssistantMessage,
    Text,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
)
from omk_agent_core.models import Api, Model, Request
from omk_agent_core.providers import HttpProvider, ReplyBuilder
from omk_agent_core.providers.apis import wire_for
from omk_agent_core.providers.apis.base import encode
from omk_agent_core.providers.history import History
from omk_agent_core.providers.omissions import Omissions
from omk_agent_core.providers.reader import BodyReader

SCRIPTED_MODEL = Path(__file__).parent.parent / "scripted_model.py"
FILE = (Text("a line of the file that was read\n" * 8),)


def encoding_times(api: Api, turns: int, *, kept: bool) -> list[float]:
    model = Model("m", "bench", api, "")
    request = Request(model, messages := [UserMessage("go")], "rules")
    history, times = History(wire_for(model), request, Omissions()), []
    for turn in range(turns):
        call = ToolCall(f"call_{turn}", "read", {"path": "a.py"})
        messages.append(AssistantMessage((call,), api, "bench", "m", Usage(), "toolUse"))
        messages.append(ToolResultMessage(call.id, "read", FILE, False))
        if not kept:
            if 20 <= turn < turns - 20:
                continue
            history = History(history.wire, request, Omissions())
        started = time.process_time()
        encode(history.wire.body(request, history.prefix(messages)))
        times.append(time.process_time() - started)
    return times


async def http_times(url: str, turns: int) -> list[float]:
    provider, times = HttpProvider(), []
    request = Request(
        Model("m", "bench", "openai-completions", url), messages := [UserMessage("go")]
    )
    for _ in range(turns):
        started = time.process_time()
        reply = [event async for event in provider.stream(request)][-1].message
        times.append(time.process_time() - started)
        messages += [reply, ToolResultMessage(reply.tool_calls[0].id, "read", FILE, False)]
    await provider.aclose()
    return times


def served_times(turns: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.json")
        script.write_text('[{"tool_calls": [{"name": "read", "arguments": {"path": "a.py"}}]}]')
        command = [sys.executable, SCRIPTED_MODEL, script, "--loop"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                return anyio.run(http_times, server.stdout.readline().strip(), turns)
            finally:
                server.terminate()


def decoding_time(deltas: int) -> float:
    """Per delta of one call's arguments, each of which ends in a brace inside a string."""

    def event(arguments: str) -> bytes:
        call = {"index": 0, "id": "a", "function": {"name": "write", "arguments": arguments}}
        return f"data: {json.dumps({'choices': [{'delta': {'tool_calls': [call]}}]})}\n\n".encode()

    model = Model("m", "bench", "openai-completions", "")
    builder = ReplyBuilder(model)
    reader = BodyReader(wire_for(model).decoder(builder), 200, {})
    chunks = [event('{"text": "'), *[event("f() {}")] * deltas, event('"}')]
    started = time.process_time()
    for chunk in chunks:
        reader.feed(chunk)
        builder.take()
    builder.finish()
    return (time.process_time() - started) / deltas


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--turns", type=int, default=2000)
    turns = parser.parse_args().turns
    rows = {f"Encode, {api}": encoding_times(api, turns, kept=True) for api in get_args(Api)}
    rows["Encode from scratch"] = encoding_times("openai-completions", turns, kept=False)
    rows["Whole request over loopback"] = served_times(turns)
    print(f"| CPU per turn (ms) | First 20 turns | Last 20 of {turns:,} |\n|---|---|---|")
    for name, times in rows.items():
        print(f"| {name} | {median(times[:20]) * 1e3:.2f} | {median(times[-20:]) * 1e3:.2f} |")
    print("\n| Deltas in one call | CPU per delta (µs) |\n|---|---|")
    for deltas in (10_000, 100_000):
        print(f"| {deltas:,} | {decoding_time(deltas) * 1e6:.1f} |")


if __name__ == "__main__":
    main()
