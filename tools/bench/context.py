"""The context planner, the tool-result budget and a long compacted run, with scripted replies.

context.py [planner] [budget] [soak] [--turns N]
"""

import argparse
import bisect
import json
import random
import statistics
import tempfile
import time
from pathlib import Path

import anyio
import psutil

from omk_agent_core.messages import Usage, UserMessage
from omk_agent_core.providers import Fail, Reply, ScriptedProvider, call
from omk_agent_core.providers.apis import wire_for
from omk_agent_core.providers.apis.base import encode
from omk_agent_core.providers.history import History
from omk_agent_core.providers.omissions import Omissions
from omk_coding_agent import Options, open_runtime
from omk_coding_agent.budget import Budget, Item, Source, count_tokens, plan
from omk_coding_agent.budget.forms import shorter_forms
from omk_coding_agent.budget.items import TIERS

RULES = ["RULE: keep the public API as it is", "NEVER touch vendor/", "반드시 테스트를 먼저 실행"]
WORTH = {"full": 1, "headroom-compressed": 0.6, "summary": 0.4, "pointer": 0.15, "omit": 0}
"""The share of an item's score that each form is taken to be worth."""


def prose(rng, size):
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 8))) for _ in range(60)]
    return "\n".join(" ".join(rng.choices(words, k=10)) for _ in range(size // 60 + 1))


def random_items(rng, count, reducible):
    return [
        Item(
            id=f"i{number}",
            tier=rng.choice(list(TIERS)),
            priority=rng.choice(["high", "medium", "low"]),
            text=prose(rng, rng.choice([100, 400, 1500, 4000])),
            relevance=rng.random(),
            age_turns=rng.randrange(10),
            source=Source(f"file:{number}", "0" * 12) if rng.random() < 0.5 else None,
            representations=None if reducible else (),
        )
        for number in range(count)
    ]


def share_of_optimum(items, tokens):
    """Against the exact best choice of forms, which need respect no tier floor."""
    made = plan(items, Budget(tokens, safety_margin=0))
    chosen = {choice.item_id: choice for choice in made.selected_representations}
    best = [0.0] * (tokens + 1)
    for item in items:
        full, score = chosen[item.id].full_tokens, max(0, chosen[item.id].score)
        forms = shorter_forms(item, full, None) if item.representations is None else ()
        before = best
        for cost, kind in [(full, "full"), *((count_tokens(f.text), f.kind) for f in forms)]:
            taken = [0.0] * cost + [value + score * WORTH[kind] for value in before]
            best = list(map(max, best, taken))
    value = sum(max(0, choice.score) * WORTH[choice.kind] for choice in chosen.values())
    return value / best[-1] if best[-1] else 1


def planner():
    print("| Planner | Result |\n|---|---|")
    for reducible in (False, True):
        shares = []
        for rng in map(random.Random, range(200)):
            items = random_items(rng, 12, reducible)
            raw = sum(count_tokens(item.text) for item in items)
            shares.append(share_of_optimum(items, int(raw * rng.uniform(0.15, 0.7))))
        name = "every form" if reducible else "whole or absent"
        figures = f"mean {statistics.mean(shares):.1%}, worst {min(shares):.1%}"
        print(f"| Share of the optimum, 200 cases of 12 items, {name} | {figures} |")
    for count in (1000, 10_000):
        items, started = random_items(random.Random(count), count, True), time.process_time()
        plan(items, Budget(100 * count))
        print(f"| {count:,} items | {(time.process_time() - started) * 1000:.0f} ms of CPU |")


class Reader(ScriptedProvider):
    """A model that reads a file each turn, refuses what exceeds its window, and keeps nothing."""

    def __init__(self, turns, window):
        super().__init__([], chunk_size=10_000)
        self.turns, self.window = turns, window
        self.turn = self.overflows = self.summaries = self.sent = self.repeated = 0
        self.results = 0
        self.rules_held = True
        self.memory = []
        self._last = b""

    def _reply(self, number):
        request = self.requests.pop()
        wire = wire_for(request.model, long_cache=False)
        prefix = History(wire, request, Omissions()).prefix(request.messages)
        body = encode([request.system_prompt, request.tools, prefix.turns])
        tokens = len(body) // 4
        self.sent += len(body)
        if tokens > self.window:
            self.overflows += 1
            return Reply([Fail("too long", "context_overflow")])
        if not request.tools:
            self.summaries += 1
            return Reply(["## Goal\nGo on reading. " * 40], Usage(input=tokens))
        self.repeated += _common_length(self._last, body)
        self.results += len(encode(request.messages[-1].text))
        self._last, self.turn = body, self.turn + 1
        said = "\n".join(m.text for m in request.messages if isinstance(m, UserMessage))
        self.rules_held &= all(f"{rule}\n" in said for rule in RULES)
        self.memory.append(psutil.Process().memory_info().rss if self.turn % 10 == 0 else 0)
        step = call("read", path=f"f{self.turn % 23}.txt") if self.turn < self.turns else "Done."
        return Reply([step], Usage(input=tokens, output=20))

    def _write(self, builder, step, call_id):
        super()._write(builder, step, f"call_{self.turn}")


def _common_length(one, other):
    return bisect.bisect(range(len(one)), False, key=lambda n: not other.startswith(one[: n + 1]))


async def long_run(folder, *, turns, window, result_bytes, budget=False):
    project, agent_dir = folder / "project", folder / "agent"
    project.mkdir(parents=True)
    agent_dir.mkdir()
    for rng in map(random.Random, range(23)):
        name = f"f{len(list(project.iterdir()))}.txt"
        (project / name).write_text(prose(rng, int(result_bytes * rng.uniform(0.5, 1.5))))
    served = {"baseUrl": "http://127.0.0.1:9", "api": "openai-completions", "apiKey": "none"}
    served["models"] = [{"id": "reader", "contextWindow": window}]
    (agent_dir / "models.json").write_text(json.dumps({"providers": {"bench": served}}))
    settings = {"contextBudget": {"enabled": budget}}
    options = Options(cwd=project, agent_dir=agent_dir, model="bench/reader", settings=settings)
    model = Reader(turns, window)
    async with open_runtime(options, provider=model) as omk:
        result = await omk.prompt("\n".join([*RULES, "Read every file, again and again."]))
    assert (result.text, model.turn) == ("Done.", turns), result.error
    return model


async def budget(folder):
    """Each result is new once, so at 85% repeated no rule can send less than the last column."""
    print("| 200 turns | Tokens without | With | Ratio | Repeated prefix | Least ratio at 85% |")
    print("|---|---|---|---|---|---|")
    rng = random.Random(0)
    windows = rng.choices([128_000, 200_000, 400_000, 10**6], [4, 3, 1, 1], k=16)
    for window, size in sorted((window, rng.randrange(3000, 34_000)) for window in windows):
        shape = {"turns": 200, "window": window, "result_bytes": size}
        off = await long_run(folder / f"off-{size}", **shape)
        on = await long_run(folder / f"on-{size}", **shape, budget=True)
        print(
            f"| {window:,} window, {size // 1000} kB results | {off.sent // 4:,} | "
            f"{on.sent // 4:,} | {on.sent / off.sent:.2f} | {on.repeated / on.sent:.1%} | "
            f"{on.results / 0.15 / off.sent:.2f} |"
        )


async def soak(folder, turns):
    model = await long_run(folder / "soak", turns=turns, window=32_000, result_bytes=8000)
    memory = [size / 2**20 for size in model.memory if size]
    marks = ", ".join(f"{memory[len(memory) * n // 10 - 1]:.1f}" for n in (1, 5, 10))
    print("| Turns | Summaries | Overflows | Rules held | MiB resident at 10%, 50%, 100% |")
    print("|---|---|---|---|---|")
    print(f"| {turns:,} | {model.summaries} | {model.overflows} | {model.rules_held} | {marks} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["soak", "budget", "planner"])
    parser.add_argument("--turns", type=int, default=2000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        parts = {
            "soak": lambda: anyio.run(soak, Path(name), arguments.turns),
            "budget": lambda: anyio.run(budget, Path(name)),
            "planner": planner,
        }
        for part in arguments.parts:
            parts[part]()
            print()


if __name__ == "__main__":
    main()
