"""How close each scheduler comes to the critical path, and how planning and the loop scale.

    python tools/bench/scheduling.py [--batches N] [--seed N] [--turns N]

Batches run through a real agent, from the end of the reply to the last result. Their tools only
sleep, so the figures are those of the scheduler and the executor.
"""

import argparse
import asyncio
import random
import statistics
import time
from pathlib import Path

from omk_agent_core import Agent, Execution, Hooks, Tool, ToolResult, resolve_claims, writes
from omk_agent_core.providers import ReplyBuilder, ScriptedProvider, call
from omk_agent_core.scheduling import SCHEDULERS, assign_dag_dependencies

MIX = {"read": 40, "edit": 25, "write": 15, "grep": 15, "bash": 5}
FOLDERS = ("src", "tests", "docs")


async def sleep(args, context):
    await asyncio.sleep(args.get("seconds", 0))
    return ToolResult.of("done")


TOOLS = {name: Tool(name, name, {"type": "object"}, sleep) for name in MIX}


def random_batch(rng):
    """2 to 16 calls on twelve files. Durations are Pareto from 20 ms, with shape 1.2, up to 2 s."""
    batch = []
    for name in rng.choices(list(MIX), list(MIX.values()), k=rng.randint(2, 16)):
        folder = rng.choice(FOLDERS)
        path = folder if name == "grep" else f"{folder}/{rng.randrange(4)}.py"
        batch.append(call(name, path=path, seconds=min(2, 0.02 * rng.paretovariate(1.2))))
    return batch


def critical_path(batch):
    """No order that respects the conflicts can end sooner."""
    claims = [resolve_claims(TOOLS[made.name], made.arguments, Path.cwd()) for made in batch]
    ends = []
    for made, earlier in zip(batch, assign_dag_dependencies(claims), strict=True):
        ends.append(max((ends[i] for i in earlier), default=0) + made.arguments["seconds"])
    return max(ends)


async def elapsed(batch, scheduler):
    provider = ScriptedProvider([batch, "done"])
    execution = Execution(scheduler=scheduler)
    agent = Agent(provider.model, provider=provider, tools=TOOLS.values(), execution=execution)
    times = []
    agent.subscribe(lambda e: e.type == "message_end" and times.append(time.perf_counter()))
    result = await agent.prompt("go")
    assert [message.text for message in result.messages[2:]] == ["done"] * (len(batch) + 1)
    return times[-2] - times[1]


async def compare_schedulers(count, seed):
    rng = random.Random(seed)
    batches = [random_batch(rng) for _ in range(count)]
    best = [critical_path(batch) for batch in batches]
    await elapsed([call("bash")], "eager")  # the first call of a process imports the validator
    times = {name: [] for name in SCHEDULERS}
    for batch in batches:
        for name in SCHEDULERS:
            times[name].append(await elapsed(batch, name))
    print(f"{count} random batches; their critical paths add up to {sum(best):.2f} s.\n")
    print("| Scheduler | Total | To critical path | Median batch | Worst batch | `eager` to it |")
    print("|---|---|---|---|---|---|")
    for name, taken in times.items():
        ratios = [actual / ideal for actual, ideal in zip(taken, best, strict=True)]
        print(
            f"| `{name}` | {sum(taken):.2f} s | {sum(taken) / sum(best):.3f} "
            f"| {statistics.median(ratios):.3f} | {max(ratios):.3f} "
            f"| {sum(times['eager']) / sum(taken):.2f} |"
        )


def planning_seconds(scheduler, count):
    batch = [[writes(f"/project/src/{number}.py")] for number in range(count)]
    samples = []
    for _ in range(7):
        start = time.process_time()
        scheduler(batch)
        samples.append(time.process_time() - start)
    return min(samples)


def compare_planning():
    print("\n| Planning independent calls (CPU) | 1,000 | 10,000 | Ratio |\n|---|---|---|---|")
    for name, scheduler in SCHEDULERS.items():
        small, large = (planning_seconds(scheduler, count) for count in (1_000, 10_000))
        print(f"| `{name}` | {small * 1000:.2f} ms | {large * 1000:.2f} ms | {large / small:.1f} |")


class OneReadEachTurn:
    """Unlike the scripted provider it keeps no requests, which would itself grow with the run."""

    def __init__(self):
        self.times = []

    async def stream(self, request):
        self.times.append(time.process_time())
        builder = ReplyBuilder(request.model)
        builder.append(builder.start_call(f"call_{len(self.times)}", "read"), '{"path": "a.py"}')
        builder.finish()
        for event in builder.take():
            yield event


async def measure_turns(turns):
    provider = OneReadEachTurn()
    hooks = Hooks(
        before_tool_call=lambda pending: None,
        after_tool_call=lambda finished: None,
        transform_context=lambda messages: messages,
        should_stop_after_turn=lambda turn: len(provider.times) > turns,
    )
    agent = Agent(ScriptedProvider.model, provider=provider, tools=TOOLS.values(), hooks=hooks)
    agent.subscribe(lambda event: None)
    assert (await agent.prompt("go")).outcome == "stopped"
    tenth, times = turns // 10, provider.times
    first, last = (times[tenth] - times[0]) / tenth, (times[-1] - times[-1 - tenth]) / tenth
    print(f"\n| The loop, {turns:,} turns of one call (CPU) | First tenth | Last tenth | Ratio |")
    print("|---|---|---|---|")
    print(f"| Per turn | {first * 1000:.3f} ms | {last * 1000:.3f} ms | {last / first:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--batches", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--turns", type=int, default=2000)
    options = parser.parse_args()
    asyncio.run(compare_schedulers(options.batches, options.seed))
    compare_planning()
    asyncio.run(measure_turns(options.turns))


if __name__ == "__main__":
    main()
