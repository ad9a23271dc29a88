"""Time okfh's reading commands as whole processes, on synthetic wikis.

    python tools/bench/okfh.py [--peer COMMAND] [--pages 10 10000] [--runs 5]

The peer is another implementation of the command, such as OKF Harness 0.8.1.
"""

import argparse
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

MAKE_WIKI = Path(__file__).parent.parent / "make_wiki.py"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mebibytes: float


def run(command: list[str]) -> Cost:
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{shlex.join(command)} exited with {process.returncode}")
    unit = 1 << 20 if sys.platform == "darwin" else 1 << 10
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit)


def measure(command: list[str], prepare: Callable[[], object], runs: int) -> Cost:
    costs = []
    for _ in range(runs):
        prepare()
        costs.append(run(command))
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def report(pages: int, workspace: Path, ours: list[str], peer: list[str], runs: int) -> None:
    # In a process of its own: a child's peak memory starts from its parent's.
    made = subprocess.check_output([sys.executable, MAKE_WIKI, workspace, str(pages)])
    probe = json.loads(made)

    def drop_index() -> None:
        shutil.rmtree(workspace / ".okfh/cache/index", ignore_errors=True)

    def edit_page() -> None:
        with (workspace / "wiki" / f"{probe['concept']}.md").open("a") as page:
            page.write("\nOne more line.\n")

    def rest() -> None:
        pass

    evidence = ("evidence", probe["question"])
    cases = [
        ("`evidence`, no index yet", evidence, drop_index),
        ("`evidence`, index current", evidence, rest),
        ("`status`", ("status",), rest),
        ("`check`", ("check",), rest),
        ("`search`", ("search", probe["query"]), rest),
        ("`read`", ("read", probe["concept"]), rest),
        ("`evidence`, one page edited", evidence, edit_page),
    ]
    time.sleep(0.2)  # Files that have only just changed are read again, whatever their stamps.
    few = runs if pages < 1000 else 1
    peer_costs: dict[tuple[str, ...], Cost] = {}
    for name, words, prepare in cases:
        arguments = [*words, "--workspace", str(workspace), "--json"]
        cost = measure([*ours, *arguments], prepare, few if prepare is drop_index else runs)
        cells = [f"{pages:,}", name, shown(cost)]
        if peer:
            if words not in peer_costs:  # The peer keeps no index, so each state costs the same.
                peer_costs[words] = measure([*peer, *arguments], rest, few)
            theirs = peer_costs[words]
            cells += [shown(theirs), f"{theirs.seconds / cost.seconds:.1f}x"]
        print("|", " | ".join(cells), "|", flush=True)


def shown(cost: Cost) -> str:
    return f"{cost.seconds:.2f} s ({cost.cpu_seconds:.2f} s CPU), {cost.mebibytes:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    installed = [str(Path(sys.executable).with_name("okfh"))]
    parser.add_argument("--okfh", type=shlex.split, default=installed, help="our command")
    parser.add_argument("--peer", type=shlex.split, default=[], help="the command to compare with")
    parser.add_argument("--pages", type=int, nargs="+", default=[10, 10_000])
    parser.add_argument("--runs", type=int, default=5, help="runs to take the median of")
    args = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    columns = ["Pages", "Command", "okfh", *(["Peer", "Ratio"] if args.peer else [])]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for pages in args.pages:
        with tempfile.TemporaryDirectory(prefix="okfh-bench-") as scratch:
            report(pages, Path(scratch) / "workspace", args.okfh, args.peer, args.runs)


if __name__ == "__main__":
    main()
