"""Measures the machine. A probe never raises, and holds no name or path."""

import resource
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import anyio
import anyio.to_thread
from msgspec import field

from omk_agent_core.records import Record

_MIB = 1 << 20
_ROOT = Path("/")
# By the controller that names the hierarchy, which version 2 leaves empty.
_MEMORY_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


class Snapshot(Record, frozen=True, omit_defaults=False):
    """What is unknown is None, and has a code in `diagnostics`."""

    memory: float | None = field(default=None, name="availableMemoryMiB")
    disk: float | None = field(default=None, name="diskFreeMiB")
    heap_ratio: float | None = None
    """omk's resident size over its limit; 0 if it has none."""
    cpu_percent: float | None = None
    timed_out: bool = False
    diagnostics: tuple[str, ...] = ()
    duration_ms: int = 0


async def probe(workspace: Path, *, deadline_ms: int, cpu_sample_ms: int) -> Snapshot:
    """Each measurement has a thread, which is abandoned if it hangs, as a lost mount can."""
    with suppress(Exception):  # loading is no sign of pressure, so the deadline leaves it out
        await anyio.to_thread.run_sync(import_module, "psutil", abandon_on_cancel=True)
    # A short deadline shortens the sample, or every probe would time out.
    sample_seconds = min(cpu_sample_ms, 0.6 * deadline_ms) / 1000
    measurements: dict[str, Callable[[], float]] = {
        "memory": _available_memory,
        "disk": lambda: _free_disk(workspace),
        "heap": _heap_ratio,
        "cpu": lambda: _cpu_percent(sample_seconds),
    }
    values: dict[str, float] = {}
    problems = dict.fromkeys(measurements, "timeout")

    def measure(name: str) -> None:
        try:
            values[name] = round(measurements[name](), 2)
            del problems[name]
        except Exception:
            problems[name] = "unavailable"

    async def in_thread(name: str) -> None:
        await anyio.to_thread.run_sync(measure, name, abandon_on_cancel=True)

    started = time.monotonic()
    with anyio.move_on_after(deadline_ms / 1000):
        async with anyio.create_task_group() as tasks:
            for name in measurements:
                tasks.start_soon(in_thread, name)
    problems = problems.copy()  # an abandoned thread may still end
    return Snapshot(
        memory=values.get("memory"),
        disk=values.get("disk"),
        heap_ratio=values.get("heap"),
        cpu_percent=values.get("cpu"),
        timed_out="timeout" in problems.values(),
        diagnostics=tuple(f"{name}.{problem}" for name, problem in problems.items()),
        duration_ms=round((time.monotonic() - started) * 1000),
    )


def container_headroom(root: Path = _ROOT) -> Iterator[int]:
    """For each control group around this process that has a memory limit: the bytes left under
    it. File cache that the kernel would drop first does not count as used."""
    for controller, (limit_file, usage_file, cache_key) in _MEMORY_FILES.items():
        for folder in _control_groups(controller, root):
            with suppress(OSError, ValueError):  # no such controller here, or the limit is "max"
                limit = int((folder / limit_file).read_text())
                usage = int((folder / usage_file).read_text())
                cache = _statistics(folder / "memory.stat").get(cache_key, 0)
                yield max(0, limit - max(0, usage - cache))


def _control_groups(controller: str, root: Path) -> Iterator[Path]:
    """Ours and its ancestors. Inside a container, only the topmost may exist."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                mount = root / "sys/fs/cgroup" / controller
                yield from (mount / group for group in (own, *own.parents))


def _statistics(path: Path) -> dict[str, int]:
    return {key: int(value) for key, value in map(str.split, path.read_text().splitlines())}


def _available_memory() -> float:
    import psutil

    return min(psutil.virtual_memory().available, *container_headroom(), 1 << 62) / _MIB


def _free_disk(workspace: Path) -> float:
    import psutil

    return psutil.disk_usage(str(workspace)).free / _MIB


def _heap_ratio() -> float:
    import psutil

    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    limit = min((each for each in limits if each != resource.RLIM_INFINITY), default=None)
    return psutil.Process().memory_info().rss / limit if limit else 0


def _cpu_percent(seconds: float) -> float:
    """Of the host's processors or of a container's quota, whichever is the busier."""
    import psutil

    before, started = _quota_seconds_used(), time.monotonic()
    host = psutil.cpu_percent(seconds)
    after, elapsed = _quota_seconds_used(), time.monotonic() - started
    quotas = (100 * (after[group] - used) / elapsed for group, used in before.items())
    return min(100, max([host, *quotas]))


def _quota_seconds_used() -> dict[Path, float]:
    used = {}
    for folder in _control_groups("", _ROOT):
        with suppress(OSError, ValueError):
            quota, period = map(int, (folder / "cpu.max").read_text().split())
            used[folder] = _statistics(folder / "cpu.stat")["usage_usec"] / 1e6 * period / quota
    return used
