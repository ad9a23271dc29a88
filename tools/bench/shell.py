"""What the sandbox costs a command, and how long eight read-only commands in one reply take.

python tools/bench/shell.py [--runs 100]
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import anyio

from omk_agent_core import Agent
from omk_agent_core.providers import ScriptedProvider, call
from omk_agent_core.tools import ToolContext
from omk_coding_agent.bounds import Bounds
from omk_coding_agent.permissions import Permissions
from omk_coding_agent.tools.shell import Shell

BACKENDS = ("namespaces", "bubblewrap", "landlock", "sandbox-exec", "off")


def make_shell(root: Path, backend: str) -> Shell:
    bounds = Bounds(root / "work", root / "agent", root / "temp", Permissions(["unsandboxed"]))
    choice = {"mode": "off"} if backend == "off" else {"backend": backend}
    return Shell(bounds, state_dir=root / "agent/sandbox", **choice)


async def eight_readers(root: Path, backend: str) -> float:
    """A whole prompt on a new shell, so the sandbox's start is part of it."""
    shell = make_shell(root, backend)
    provider = ScriptedProvider([[call("bash", command="sleep 0.5") for _ in range(8)], "done"])
    agent = Agent(provider.model, provider=provider, tools=shell.tools(), cwd=root / "work")
    started = time.perf_counter()
    await agent.prompt("go")
    elapsed = time.perf_counter() - started
    await shell.aclose()
    results = [message for message in agent.messages if hasattr(message, "is_error")]
    assert [result.is_error for result in results] == [False] * 8
    return elapsed


async def measure(root: Path, backend: str, runs: int) -> str | None:
    shell = make_shell(root, backend)
    context = ToolContext("call", root / "work", lambda _: None)
    execute = shell.tools()[0].execute
    started = time.perf_counter()
    usable = not shell.describe().unavailable
    cells = [f"{(time.perf_counter() - started) * 1000:.0f} ms" if backend != "off" else "-"]
    for read_only in (False, True) if usable else ():
        times = []
        for _ in range(runs):
            started = time.perf_counter()
            await execute({"command": "true", "readOnly": read_only}, context)
            times.append(time.perf_counter() - started)
        cells.append(f"{statistics.median(times) * 1000:.1f} ms")
    await shell.aclose()
    if not usable:
        return None
    return f"| {backend} | {' | '.join(cells)} | {await eight_readers(root, backend):.2f} s |"


def bare_shell(runs: int) -> float:
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        subprocess.run(["bash", "-c", "true"], capture_output=True, check=True)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


async def main(runs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        subprocess.run(["git", "init", "-q", root / "work"], check=True)
        first = await eight_readers(root, "")
        print("| Backend | Start | `true`, writer | `true`, read-only | Eight of `sleep 0.5` |")
        print("|---|---|---|---|---|")
        for backend in BACKENDS:
            if row := await measure(root, backend, runs):
                print(row, flush=True)
    print(f"\nEight of `sleep 0.5` as a process's first commands, imports included: {first:.2f} s.")
    print(f"`bash -c true` through `subprocess`: {bare_shell(runs) * 1000:.1f} ms.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="commands for each median")
    anyio.run(main, parser.parse_args().runs)
