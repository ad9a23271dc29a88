"""What memory adds to a prompt, with scripted replies.

memory.py [--memories N] [--runs N]
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anyio

from omk_agent_core.providers import ScriptedProvider
from omk_coding_agent import Options, open_runtime
from omk_coding_agent.settings.places import Places

PROMPT = "Why does the cache retry a request when the parser times out in handler_7_3?"
WORDS = "cache retry request parser timeout queue lock token schema stream worker index".split()
PER_FILE = 10


def populate(places, count):
    from okf_harness_core import Anchor, SourceFile
    from omk_coding_agent.memory.record import Draft
    from omk_coding_agent.memory.store import Store

    rng, store = random.Random(1), Store(places)
    rare = ["".join(rng.choices("etaoinshrdlu", k=7)) for _ in range(2000)]
    for number in range(count // PER_FILE):
        names = [f"handler_{number}_{each}" for each in range(PER_FILE)]
        path = f"module_{number}.py"
        (places.cwd / path).write_text("".join(f"def {n}():\n    return {n!r}\n" for n in names))
        file = SourceFile(places.cwd, path)
        for name in names:
            statement = " ".join([name, *rng.sample(WORDS, 4), *rng.sample(rare, 12)])
            store.add(Draft(statement, [file.bind(Anchor(path, name))], "semantic", "by-user", 90))
    time.sleep(0.2)  # Younger files are read again.
    started = time.perf_counter()
    store.memories(())
    return time.perf_counter() - started


async def timed_prompts(root, began):
    """Wall and processor time of opening plus a first prompt, and of a second on another topic."""
    provider = ScriptedProvider(["ok", "ok"])
    options = Options(cwd=root / "project", agent_dir=root / "agent", no_session=True)
    async with open_runtime(options, provider=provider) as omk:
        await omk.prompt(PROMPT)
        first = clocks()
        await omk.prompt("Which worker takes the queue lock?")
        second = clocks()
    return {
        "first": [b - a for a, b in zip(began, first, strict=True)],
        "second": [b - a for a, b in zip(first, second, strict=True)],
        "recalled": str(provider.requests[0].messages).count("Sources: "),
        "modules": sum("okf_harness" in m or "agent.memory" in m for m in sys.modules),
    }


def clocks():
    return time.perf_counter(), time.process_time()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--memories", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--child", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        print(json.dumps(anyio.run(timed_prompts, args.child, clocks())))
        return
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        for name in ("project", "agent"):
            (root / name).mkdir()
        provider = {"baseUrl": "http://127.0.0.1:9", "api": "openai-completions", "apiKey": "k"}
        models = {"providers": {"mock": provider | {"models": [{"id": "scripted"}]}}}
        (root / "agent/models.json").write_text(json.dumps(models))
        indexing = populate(Places(root / "project", root / "agent"), args.memories)
        runs = {"0": [], "1": []}
        for _ in range(args.runs + 1):
            for switch, results in runs.items():
                env = {"HOME": folder, "PATH": os.environ["PATH"], "OMK_MEMORY": switch}
                child = [sys.executable, __file__, "--child", root]
                results.append(json.loads(subprocess.check_output(child, env=env)))
    print(f"| {args.memories:,} memories, ms | Off | On | Added | Added processor time |")
    print("|---|---|---|---|---|")
    for key, label in (("first", "Opening and the first prompt"), ("second", "A later prompt")):
        (off, off_cpu), (on, on_cpu) = (
            [1000 * statistics.median(run[key][clock] for run in results[1:]) for clock in (0, 1)]
            for results in runs.values()
        )
        print(f"| {label} | {off:.0f} | {on:.0f} | {on - off:.0f} | {on_cpu - off_cpu:.0f} |")
    print(f"\nRecalled: {runs['1'][0]['recalled']}. Building the index: {indexing:.1f} s.")
    print(f"Modules of memory or the wiki imported with memory off: {runs['0'][0]['modules']}.")


if __name__ == "__main__":
    main()
