"""Mixed batches through the coding agent's own tools: our defaults beside the reference's.

    python tools/bench/mixed_batches.py [--batches 40] [--seed 0] [--runs 3]

How a batch is drawn. This was fixed before anything was measured.

- The workspace is a git repository of 5,000 generated source files, in five packages.
- A batch has 4 to 12 calls, uniformly. It works on six files, drawn uniformly from the workspace.
- Each call is, independently: a `read` of one of the six (35%); a search (20%), which is a `grep`
  of that file's package, a `grep` of the workspace or a `find`, equally likely; an `edit` of one of
  the six (20%); a command that only reads (17%), one of `READERS`; or a command that may write
  (8%), one of `WRITERS`. Nothing sleeps: every duration is real work.

The reference's settings are `dag-v2`, at most four calls at once, and every command exclusive. Both
sides use the same tools, sandbox, session file and journals. A batch is timed from the start of
the reply, which arrives at once, to its last result. Its critical path is the longest chain of
conflicting calls, each taking as long as it does under `sequential`: it assumes a core for each.
"""

import argparse
import asyncio
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from file_tree import make_tree
from msgspec.structs import replace

from omk_agent_core import resolve_claims
from omk_agent_core.providers import ScriptedProvider, call
from omk_agent_core.scheduling import assign_dag_dependencies
from omk_coding_agent import Options, open_runtime

FILES = 5000
MIX = {"read": 35, "search": 20, "edit": 20, "reader": 17, "writer": 8}
READERS = (
    "git status --short",
    "git diff --stat",
    "git log --oneline -5",
    "wc -l {file}",
    "grep -rn rare_needle {package}",
)
WRITERS = ("python3 -m py_compile {file}", "mkdir -p build && cp {file} build/")
SIDES = {
    "sequential": {"toolScheduler": "sequential"},
    "reference": {"toolScheduler": "dag-v2", "maxToolConcurrency": 4},
    "defaults": {},
}


def draw_batch(rng, files):
    batch, chosen = [], rng.sample(files, 6)
    for kind in rng.choices(list(MIX), list(MIX.values()), k=rng.randint(4, 12)):
        file = rng.choice(chosen)
        package = file.partition("/")[0]
        if kind == "read":
            batch.append(call("read", path=file))
        elif kind == "search":
            searches = (
                call("grep", pattern="rare_needle", path=package),
                call("grep", pattern="rare_needle"),
                call("find", pattern=f"**/{Path(file).name}"),
            )
            batch.append(rng.choice(searches))
        elif kind == "edit":
            change = {"oldText": "# end\n", "newText": "added = 1\n# end\n"}
            batch.append(call("edit", path=file, edits=[change]))
        else:
            command = rng.choice(READERS if kind == "reader" else WRITERS)
            batch.append(call("bash", command=command.format(file=file, package=package)))
    return batch


def git(project, *words):
    identity = ("-c", "user.name=bench", "-c", "user.email=bench@example.invalid")
    subprocess.run(["git", *identity, *words], cwd=project, check=True, stdout=subprocess.DEVNULL)


def make_workspace(root):
    project = root / "project"
    make_tree(project, FILES)
    for file in project.glob("package*/*/*"):
        file.write_text(file.read_text() + "# end\n")
        os.utime(file, (1e9, 1e9))
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        git(project, *words)
    provider = {"baseUrl": "http://127.0.0.1:9/v1", "api": "openai-completions", "apiKey": "none"}
    provider["models"] = [{"id": "scripted", "contextWindow": 10**8}]
    (root / "agent").mkdir()
    (root / "agent/models.json").write_text(json.dumps({"providers": {"bench": provider}}))
    return sorted(str(file.relative_to(project)) for file in project.glob("package*/*/*"))


async def play(root, side, batches):
    """Seconds for each batch, seconds for each of its calls, and their claims."""
    project = root / "project"
    git(project, "checkout", "-q", ".")
    # The first command starts the sandbox, and the first writer takes the prompt's snapshot.
    warm_up = [call("bash", command="mkdir -p build"), call("bash", command="git status")]
    warm_up += [call("grep", pattern="rare_needle"), call("find", pattern="*.none")]
    provider = ScriptedProvider([warm_up, *batches, "Done."])
    options = Options(
        cwd=project,
        agent_dir=root / "agent",
        model="bench/scripted",
        settings={"agent": SIDES[side]},
    )
    turns, began, taken = [], {}, {}

    def watch(event):
        now = time.perf_counter()
        if event.type == "message_start" and event.message.role == "assistant":
            began["turn"] = now
        elif event.type == "tool_execution_start":
            began[event.tool_call_id] = now
        elif event.type == "tool_execution_end":
            assert not event.is_error, event.result
            taken[event.tool_call_id] = now - began[event.tool_call_id]
        elif event.type == "turn_end":
            turns.append((now - began["turn"], [taken[r.tool_call_id] for r in event.tool_results]))

    async with open_runtime(options, provider=provider) as omk:
        tools = omk.tools.registered
        if side == "reference":
            omk.tools.add(replace(tools["bash"], execution_mode="sequential"))
        omk.subscribe(watch)
        await omk.prompt("Go on.")
        claims = [
            [resolve_claims(tools[c.name], c.arguments, project) for c in batch]
            for batch in batches
        ]
    assert len(turns) == len(batches) + 2, "the run ended early"
    return *zip(*turns[1:-1], strict=True), claims


def critical_path(claims, seconds):
    ends = []
    for own, earlier in zip(seconds, assign_dag_dependencies(claims), strict=True):
        ends.append(max((ends[index] for index in earlier), default=0) + own)
    return max(ends)


def medians(runs):
    return [statistics.median(samples) for samples in zip(*runs, strict=True)]


async def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--batches", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    runs = {side: [] for side in SIDES}
    with tempfile.TemporaryDirectory() as folder:
        rng, files = random.Random(options.seed), make_workspace(Path(folder))
        batches = [draw_batch(rng, files) for _ in range(options.batches)]
        for _ in range(options.runs):
            for side in SIDES:
                runs[side].append(await play(Path(folder), side, batches))
    _, calls, claims = zip(*runs["sequential"], strict=True)
    alone = [medians(samples) for samples in zip(*calls, strict=True)]
    best = sum(map(critical_path, claims[0], alone))
    totals = {side: sum(medians(run[0] for run in runs[side])) for side in SIDES}
    print(f"{options.batches} batches on {os.cpu_count()} cores; medians of {options.runs} runs.\n")
    print("| Settings | Total | To the critical path | Faster than the reference's |")
    print("|---|---|---|---|")
    for side, total in (totals | {"critical path": best}).items():
        print(
            f"| {side} | {total:.2f} s | {total / best:.2f} | {totals['reference'] / total:.2f}x |"
        )


if __name__ == "__main__":
    asyncio.run(main())
