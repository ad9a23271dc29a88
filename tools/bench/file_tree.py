"""A generated source tree, and the timing that the search and snapshot benchmarks share."""

import os
import random
import statistics
import subprocess
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import anyio

Job = Callable[[], Awaitable[object]]


def make_tree(root: Path, files: int) -> None:
    """Twenty files to a folder, a third of them Python; one in a thousand has `rare_needle`."""
    chance = random.Random(0)
    lines = [f"value_{chance.getrandbits(24):x} = compute({n})\n" for n in range(2000)]
    for number in range(files):
        folder = root / f"package{number // 1000}/module{number // 20}"
        folder.mkdir(parents=True, exist_ok=True)
        file = folder / f"file{number}.{('py', 'ts', 'md')[number % 3]}"
        needle = "" if number % 1000 else "rare_needle = 1\n"
        file.write_text(needle + "".join(chance.choices(lines, k=30)))
        os.utime(file, (1e9, 1e9))
    (root / ".gitignore").write_text("*.log\nbuild/\n__pycache__/\n")


def command(folder: Path, *words: str) -> Job:
    return lambda: anyio.run_process(words, cwd=folder, stdin=subprocess.DEVNULL)


async def print_row(name: str, ours: Job, peer: Job, runs: int, prepare=lambda: None) -> None:
    """Medians of alternating runs, so that both meet the same load."""
    times = {ours: [], peer: []}
    for _ in range(runs):
        prepare()
        for job, taken in times.items():
            start = time.perf_counter()
            await job()
            taken.append((time.perf_counter() - start) * 1000)
    mine, theirs = map(statistics.median, times.values())
    print(f"| {name} | {mine:.0f} | {theirs:.0f} | {mine / theirs:.2f} |", flush=True)
