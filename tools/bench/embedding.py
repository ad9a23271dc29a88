"""The embedded loop, per turn and to import, beside langgraph, openai-agents and pydantic-ai.

    python tools/bench/embedding.py [--peers PYTHON] [--runs 5] [--turns 50 200]

PYTHON is the interpreter of an environment that has langgraph, langchain, langchain-openai,
openai-agents and pydantic-ai-slim[openai]. Each library gets the same plain typed function as its
tool, and asks a loopback scripted model over Chat Completions. All run with their defaults, but for
a raised turn limit and no tracing or version check; so the peers do not stream, and we do.

Every figure is the median of fresh processes, which alternate. "Import" is the import statements
alone. What a library puts off until it is needed shows in "to the first answer", the whole process
with one tool call. A turn is from the end of one reply to the arrival of the next request.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
from scripted_model import ScriptedModel

PROGRAM = '''
import sys, time
started = time.perf_counter()
{imports}
print(time.perf_counter() - started)
url = sys.argv[1]

def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b

{run}
assert answer == "Done.", answer
'''
LIBRARIES = {
    "omk-agent-core": (
        "from omk_agent_core import Agent, Model, tool",
        """agent = Agent(Model("scripted", "bench", "openai-completions", url), tools=[tool(add)])
answer = agent.prompt_sync("Go on.").text""",
    ),
    "langgraph": (
        "from langchain.agents import create_agent\nfrom langchain_openai import ChatOpenAI",
        """agent = create_agent(ChatOpenAI(model="scripted", base_url=url, api_key="none"), [add])
state = agent.invoke({"messages": ["Go on."]}, {"recursion_limit": 10**6})
answer = state["messages"][-1].content""",
    ),
    "openai-agents": (
        "from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool\n"
        "from openai import AsyncOpenAI",
        """model = OpenAIChatCompletionsModel("scripted", AsyncOpenAI(base_url=url, api_key="none"))
agent = Agent("bench", model=model, tools=[function_tool(add)])
answer = Runner.run_sync(agent, "Go on.", max_turns=10**6).final_output""",
    ),
    "pydantic-ai": (
        "from pydantic_ai import Agent, UsageLimits\n"
        "from pydantic_ai.models.openai import OpenAIChatModel\n"
        "from pydantic_ai.providers.openai import OpenAIProvider",
        """provider = OpenAIProvider(base_url=url, api_key="none")
agent = Agent(OpenAIChatModel("scripted", provider=provider), tools=[add])
answer = agent.run_sync("Go on.", usage_limits=UsageLimits(request_limit=None)).output""",
    ),
}
QUIET = {
    "OPENAI_AGENTS_DISABLE_TRACING": "true",
    "LANGSMITH_TRACING": "false",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "DO_NOT_TRACK": "1",
}


def run(python, library, turns):
    """Seconds to import, for the whole process, and for each turn."""
    imports, body = LIBRARIES[library]
    calls = ({"name": "add", "arguments": {"a": number, "b": 1}} for number in range(turns))
    script = [*({"tool_calls": [call]} for call in calls), {"text": "Done."}]
    with ScriptedModel(script) as server, tempfile.TemporaryDirectory() as home:
        command = [python, "-c", PROGRAM.format(imports=imports, run=body), server.url]
        env = {"PATH": os.environ["PATH"], "HOME": home, **QUIET}
        started = time.perf_counter()
        printed = subprocess.check_output(command, cwd=home, env=env)
        whole = time.perf_counter() - started
    requests = server.requests
    if requests[-1].body["messages"][-1]["content"] != str(turns):
        sys.exit(f"{library} did not send its tool's last result")
    gaps = (after.arrived - before.finished for before, after in itertools.pairwise(requests))
    return float(printed), whole, statistics.fmean(gaps)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--peers", help="the Python of an environment with the three peers")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--turns", type=int, nargs="+", default=[50, 200])
    options = parser.parse_args()
    ours, *peers = LIBRARIES
    pythons = {ours: sys.executable} | dict.fromkeys(peers if options.peers else (), options.peers)

    def medians(turns, runs):
        """The three figures of `run`, each with a value for every library."""
        samples = [[run(pythons[name], name, turns) for name in pythons] for _ in range(runs)]
        by_library = (zip(*own, strict=True) for own in zip(*samples, strict=True))
        return list(zip(*(map(statistics.median, own) for own in by_library), strict=True))

    def row(label, seconds):
        cells = [f"{each * 1000:,.{1 if each < 0.1 else 0}f} ms" for each in seconds]
        ratio = f"{min(seconds[1:]) / seconds[0]:.1f}x" if options.peers else ""
        print(f"| {label} | {' | '.join(cells)} | {ratio} |", flush=True)

    print(f"| Work | {' | '.join(pythons)} | To the best |\n{'|---' * (len(pythons) + 2)}|")
    medians(1, 1)  # warms the disk and bytecode caches
    importing, whole, _ = medians(1, options.runs)
    row("Import", importing)
    row("To the first answer", whole)
    for turns in options.turns:
        row(f"Per turn, over {turns:,}", medians(turns, options.runs)[2])


if __name__ == "__main__":
    main()
