"""The `resourceGovernor` settings. A bad value is reported and its default used: the governor
never keeps omk from starting."""

from typing import Annotated, TypeAlias

import msgspec
from msgspec import Meta, field

from omk_agent_core.records import JsonObject, Record
from omk_coding_agent.resources.mode import SECTION, Mode, read_mode

_Cap: TypeAlias = Annotated[int, Meta(ge=1, le=64)]
_MiB: TypeAlias = Annotated[int, Meta(ge=0)]
_Ratio: TypeAlias = Annotated[float, Meta(gt=0, le=1)]


class Thresholds(Record, frozen=True, omit_defaults=False):
    enabled: bool = True
    max_probe_ms: Annotated[int, Meta(ge=50, le=5000)] = 300
    cpu_sample_ms: Annotated[int, Meta(ge=150, le=250)] = 180
    constrained_memory: _MiB = field(default=1536, name="constrainedAvailableMemoryMiB")
    critical_memory: _MiB = field(default=512, name="criticalAvailableMemoryMiB")
    constrained_disk: _MiB = field(default=4096, name="constrainedDiskFreeMiB")
    critical_disk: _MiB = field(default=1024, name="criticalDiskFreeMiB")
    constrained_heap_ratio: _Ratio = 0.75
    critical_heap_ratio: _Ratio = 0.85
    busy_cpu_percent: Annotated[float, Meta(gt=0, le=100)] = 85
    normal_max_tool_concurrency: _Cap = 4
    normal_max_parallel_lanes: _Cap = 4
    normal_max_heavy_processes: _Cap = 2
    constrained_max_tool_concurrency: _Cap = 2
    constrained_max_parallel_lanes: _Cap = 2
    constrained_max_heavy_processes: _Cap = 1
    critical_max_tool_concurrency: _Cap = 1
    critical_max_parallel_lanes: _Cap = 1
    critical_max_heavy_processes: _Cap = 1


class Policy(Record, frozen=True):
    mode: Mode
    thresholds: Thresholds
    errors: tuple[str, ...]


def read_policy(section: object) -> Policy:
    mode, errors = read_mode(section)
    if not isinstance(section, dict):
        return Policy(mode, Thresholds(), (*errors, f"{SECTION} must be an object."))
    valid: JsonObject = {}
    for key, value in section.items():
        try:
            msgspec.convert({key: value}, Thresholds)
            valid[key] = value
        except msgspec.ValidationError as error:
            why = str(error).partition(" - at ")[0]
            errors.append(f"{SECTION}.{key}: {why}. The default is used.")
    return Policy(mode, msgspec.convert(valid, Thresholds), tuple(errors))
