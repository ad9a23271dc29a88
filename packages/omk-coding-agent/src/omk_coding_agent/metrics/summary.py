"""Summing up the file of turns."""

from codecs import BOM_UTF8
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, TypeAlias, TypeVar

import msgspec

from omk_agent_core.records import Record
from omk_coding_agent.metrics.log import ASIDES, TURNS, log_files
from omk_coding_agent.storage import decode_object, read_bytes

T = TypeVar("T")
_Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
_Amount: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=2**53)]


class _Usage(Record, frozen=True):
    input: _Count
    output: _Count
    cache_read: _Count
    cache_write: _Count
    cost_usd: _Amount | None = None


class _Call(Record, frozen=True):
    name: str
    duration_ms: _Amount
    ok: bool
    error_class: str = "unknown"


class _ContextCache(Record, frozen=True):
    plan_hit: bool


class _Turn(Record, frozen=True):
    schema_version: Literal["omk-turn-metrics-1", "omk-turn-metrics-2"]
    session_id: str
    duration_ms: _Amount
    provider: str = "unknown"
    model: str = "unknown"
    time_to_first_chunk_ms: _Amount | None = None
    usage: _Usage | None = None
    stop_reason: str | None = None
    tool_calls: tuple[_Call, ...] = ()
    compacted: bool = False
    failovers: _Count = 0
    context_cache: _ContextCache | None = None
    failed_writes: _Count = 0


class _Aside(Record, frozen=True):
    model: str
    usage: _Usage | None = None


class Times(Record, frozen=True):
    """Milliseconds; the percentiles are by nearest rank."""

    p50: int
    p95: int
    total: int


class ToolSummary(Record, frozen=True):
    name: str
    calls: int
    failures: int
    error_classes: dict[str, int]
    duration_ms: Times | None


class Summary(Record, frozen=True):
    turns: int
    asides: int
    """Requests that are no turn. They count in `tokens` and `cost_usd`."""
    sessions: int
    models: dict[str, int]
    """Turns by `provider/model`."""
    duration_ms: Times | None
    time_to_first_chunk_ms: Times | None
    tokens: dict[str, int]
    cost_usd: float
    unpriced_turns: int
    """Answered turns and asides whose cost is unknown, and so missing from `cost_usd`."""
    cache_read_share: float | None
    compactions: int
    failovers: int
    plan_hit_rate: float | None
    tools: list[ToolSummary]
    malformed_lines: int
    failed_writes: int


def summarize(folder: Path) -> Summary:
    turns, malformed_turns = _read(folder, TURNS, _Turn)
    asides, malformed_asides = _read(folder, ASIDES, _Aside)
    answered = [turn.usage for turn in turns if turn.stop_reason not in ("error", "aborted")]
    aside_usages = [aside.usage for aside in asides]
    usages = list(filter(None, [*(turn.usage for turn in turns), *aside_usages]))
    tokens = {
        "input": sum(usage.input for usage in usages),
        "output": sum(usage.output for usage in usages),
        "cacheRead": sum(usage.cache_read for usage in usages),
        "cacheWrite": sum(usage.cache_write for usage in usages),
    }
    sent = tokens["input"] + tokens["cacheRead"] + tokens["cacheWrite"]
    plans = [turn.context_cache.plan_hit for turn in turns if turn.context_cache]
    return Summary(
        turns=len(turns),
        asides=len(asides),
        sessions=len({turn.session_id for turn in turns}),
        models=dict(Counter(f"{turn.provider}/{turn.model}" for turn in turns).most_common()),
        duration_ms=_times(turn.duration_ms for turn in turns),
        time_to_first_chunk_ms=_times(turn.time_to_first_chunk_ms for turn in turns),
        tokens=tokens,
        cost_usd=round(sum(usage.cost_usd or 0 for usage in usages), 9),
        unpriced_turns=sum(not each or each.cost_usd is None for each in answered + aside_usages),
        cache_read_share=tokens["cacheRead"] / sent if sent else None,
        compactions=sum(turn.compacted for turn in turns),
        failovers=sum(turn.failovers for turn in turns),
        plan_hit_rate=sum(plans) / len(plans) if plans else None,
        tools=_tools(turns),
        malformed_lines=malformed_turns + malformed_asides,
        failed_writes=sum(turn.failed_writes for turn in turns),
    )


def _read(folder: Path, name: str, shape: type[T]) -> tuple[list[T], int]:
    """The records, and how many lines are none."""
    files = filter(Path.exists, log_files(folder, name))
    lines = [line for file in files for line in read_bytes(file).split(b"\n") if line.strip()]
    records = []
    for line in lines:
        with suppress(msgspec.ValidationError):
            records.append(msgspec.convert(decode_object(line.removeprefix(BOM_UTF8)), shape))
    return records, len(lines) - len(records)


def _tools(turns: Sequence[_Turn]) -> list[ToolSummary]:
    by_name: dict[str, list[_Call]] = defaultdict(list)
    for turn in turns:
        for call in turn.tool_calls:
            by_name[call.name].append(call)
    summaries = []
    for name, calls in by_name.items():
        errors = Counter(call.error_class for call in calls if not call.ok)
        times = _times(call.duration_ms for call in calls)
        summaries.append(ToolSummary(name, len(calls), errors.total(), dict(errors), times))
    return sorted(summaries, key=lambda tool: (-tool.calls, tool.name))


def _times(measured: Iterable[float | None]) -> Times | None:
    values = sorted(value for value in measured if value is not None)
    if not values:
        return None
    p50, p95 = (values[-(-len(values) * percent // 100) - 1] for percent in (50, 95))
    return Times(round(p50), round(p95), round(sum(values)))
