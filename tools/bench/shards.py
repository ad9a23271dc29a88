"""Time a test command whole and through `omk shard`.

    python tools/bench/shards.py [--runs 3] [--cwd FOLDER] [-- COMMAND]

Without a command it generates a pytest suite of 200 CPU-bound tests of uneven length. Runs of
the two alternate, and each figure is a median.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

OMK = str(Path(sys.executable).with_name("omk"))
PYTEST = [sys.executable, "-m", "pytest", "-q"]


def write_suite(folder):
    sizes = random.Random(0)
    for module in range(20):
        tests = (
            f"def test_{number}():\n"
            f"    assert sum(n * n for n in range({sizes.randrange(200_000, 3_000_000)}))\n"
            for number in range(10)
        )
        (folder / f"test_{module}.py").write_text("\n".join(tests))


def seconds(command, cwd, env):
    started = time.perf_counter()
    subprocess.run(command, cwd=cwd, env=env, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--cwd", type=Path, default=Path.cwd())
    parser.add_argument("command", nargs="*")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as agent_dir, tempfile.TemporaryDirectory() as suite:
        env = os.environ | {"OMK_CODING_AGENT_DIR": agent_dir}
        command, cwd = (options.command, options.cwd) if options.command else (PYTEST, Path(suite))
        write_suite(Path(suite))
        ways = {
            "whole": command,
            "sharded": [OMK, "shard", "--clear", "--", *command],
            "resumed, nothing to run": [OMK, "shard", "--", *command],
        }
        runs = [[seconds(way, cwd, env) for way in ways.values()] for _ in range(options.runs)]
    medians = [statistics.median(column) for column in zip(*runs, strict=True)]
    print("| Run | Seconds | Of whole |\n|---|---|---|")
    for name, median in zip(ways, medians, strict=True):
        print(f"| {name} | {median:.2f} | {median / medians[0]:.2f} |")


if __name__ == "__main__":
    main()
