"""Time one lane against four independent ones.

    python tools/bench/lanes.py [--runs 5] [--latency 0.5]

Each lane writes a file, runs a command in the sandbox and reports: three scripted replies that
each take `--latency` seconds. The time is that of the `subagent` call alone, and is a median.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import anyio

from omk_agent_core.providers import Pause, ScriptedProvider, call
from omk_coding_agent import Options, open_runtime


async def seconds(count, latency):
    lanes = [{"id": f"l{n}", "task": f"l{n}", "writeScope": [f"l{n}/"]} for n in range(count)]

    def answer(request):
        name = request.messages[0].text
        turn = sum(message.role == "assistant" for message in request.messages)
        if name == "go":
            return [call("subagent", lanes=lanes), "done"][turn]
        write = call("write", path=f"{name}/a", content="text")
        return [Pause(latency), [write, call("bash", command=f"cp {name}/a {name}/b"), "ok"][turn]]

    marks = {}
    with tempfile.TemporaryDirectory() as project, tempfile.TemporaryDirectory() as agent_dir:
        options = Options(cwd=Path(project), agent_dir=Path(agent_dir), model="ollama/scripted")
        async with open_runtime(options, provider=ScriptedProvider([answer] * 20)) as runtime:
            runtime.subscribe(lambda event: marks.update({event.type: time.perf_counter()}))
            await runtime.prompt("go")
        assert all(os.path.exists(f"{project}/{lane['id']}/b") for lane in lanes)
    return marks["tool_execution_end"] - marks["tool_execution_start"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--latency", type=float, default=0.5)
    options = parser.parse_args()
    runs = [[anyio.run(seconds, n, options.latency) for n in (1, 4)] for _ in range(options.runs)]
    one, four = map(statistics.median, zip(*runs, strict=True))
    print("| One lane | Four lanes | Ratio |\n|---|---|---|")
    print(f"| {one:.2f} s | {four:.2f} s | {four / one:.2f} |")


if __name__ == "__main__":
    main()
