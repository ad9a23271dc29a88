"""Measuring a turn from its events. Every run passes through here, so it builds plain dicts."""

import re
import time
from collections import Counter

from omk_agent_core.events import ToolExecutionEnd, ToolExecutionStart
from omk_agent_core.messages import AssistantMessage, Usage, now_ms
from omk_agent_core.records import JsonObject
from omk_agent_core.results import Envelope
from omk_coding_agent.runner.ports.context_report import ContextPlanned

SCHEMA_VERSION = "omk-turn-metrics-2"
_BY_DISPOSITION = {
    "timeout": "timeout",
    "aborted": "aborted",
    "skipped": "aborted",
    "blocked": "permission",
}
_BY_WORDS = {
    "permission": r"\A\[[\w-]+\] |permission denied|not permitted|read-only file system",
    "timeout": r"timed out",
    "not_found": r"not found|no such file|does not exist",
}
_END_CHARACTERS = 500


class TurnMeter:
    def __init__(self) -> None:
        self._turns = Counter[str]()
        self._started = time.monotonic()
        self._first_chunk_ms: int | None = None
        self._running: dict[str, float] = {}
        self._calls: list[JsonObject] = []
        self._retrying = False
        self._since_last: JsonObject = {}
        """What happened between turns counts towards the next one."""

    def turn_started(self, _: object) -> None:
        self._started, self._first_chunk_ms, self._retrying = time.monotonic(), None, False

    def chunk_arrived(self, _: object) -> None:
        if self._first_chunk_ms is None:
            self._first_chunk_ms = _ms_since(self._started)

    def call_started(self, call: ToolExecutionStart) -> None:
        self._running[call.tool_call_id] = time.monotonic()

    def call_ended(self, call: ToolExecutionEnd) -> None:
        started = self._running.pop(call.tool_call_id, None)
        # What a model wrote in place of a tool's name could be anything.
        name = call.tool_name if re.fullmatch(r"[\w.:-]{1,128}", call.tool_name) else "?"
        duration = 0 if started is None else _ms_since(started)
        line: JsonObject = {"name": name, "durationMs": duration, "ok": not call.is_error}
        self._calls.append(line | {"errorClass": error_class(call)} if call.is_error else line)

    def retry_planned(self, _: object) -> None:
        self._retrying = True

    def model_changed(self, _: object) -> None:
        if self._retrying:
            self._since_last["failovers"] = self._since_last.get("failovers", 0) + 1

    def compacted(self, _: object) -> None:
        self._since_last["compacted"] = True

    def context_planned(self, plan: ContextPlanned) -> None:
        counts = {"planHit": plan.plan_hit, "hits": plan.hits, "misses": plan.misses}
        self._since_last["contextCache"] = counts

    def finish(self, session_id: str, reply: AssistantMessage) -> JsonObject:
        calls, self._calls = self._calls, []
        since_last, self._since_last = self._since_last, {}
        ended, duration = now_ms(), _ms_since(self._started)
        line = {
            "schemaVersion": SCHEMA_VERSION,
            "sessionId": session_id,
            "turnIndex": self._turns[session_id],
            "provider": reply.provider,
            "model": reply.model,
            "startedAtEpochMs": ended - duration,
            "endedAtEpochMs": ended,
            "durationMs": duration,
            "timeToFirstChunkMs": self._first_chunk_ms,
            "usage": usage_figures(reply.usage),
            "stopReason": reply.stop_reason,
            "toolCalls": calls,
            "toolCallCount": len(calls),
            "toolFailureCount": sum(not call["ok"] for call in calls),
        }
        self._turns[session_id] += 1
        return {key: value for key, value in line.items() if value is not None} | since_last


def error_class(call: ToolExecutionEnd) -> str:
    if envelope := Envelope.of(call.result.details):
        if envelope.disposition in _BY_DISPOSITION:
            return _BY_DISPOSITION[envelope.disposition]
        if not envelope.execution_started:
            return "invalid_input"
    text = call.to_message().text
    ends = f"{text[:_END_CHARACTERS]}\n{text[-_END_CHARACTERS:]}".lower()
    return next((name for name, words in _BY_WORDS.items() if re.search(words, ends)), "unknown")


def usage_figures(usage: Usage) -> JsonObject | None:
    if usage.unknown:
        return None
    tokens: JsonObject = {
        "input": usage.input,
        "output": usage.output,
        "cacheRead": usage.cache_read,
        "cacheWrite": usage.cache_write,
    }
    return tokens if usage.cost.unknown else tokens | {"costUsd": usage.cost.total}


def _ms_since(start: float) -> int:
    return round((time.monotonic() - start) * 1000)
