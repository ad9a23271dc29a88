"""Time `omk` as a whole process against a loopback scripted model, beside pi.

    python tools/bench/omk.py [--peer PATH_TO_PI] [--runs 7] [--turns 200 2000]

Both read the same models.json, and run with their default settings: for omk, with sessions,
journals and the sandbox on. Runs of the two alternate, and each figure is a median.
"""

import argparse
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
from scripted_model import ScriptedModel

REPLY = {"text": "Done."}
FILES = 50
RESUMED_ENTRIES = 5000


class Contender:
    def __init__(self, executable, root):
        self.executable = executable
        self.agent_dir, self.project = root / "agent", root / "project"
        self.agent_dir.mkdir(parents=True)
        self.project.mkdir()
        for number in range(FILES):
            lines = (f"value_{number}_{line} = {line}\n" for line in range(20))
            (self.project / f"file{number}.py").write_text("".join(lines))
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(root),
            "OMK_CODING_AGENT_DIR": str(self.agent_dir),
            "PI_CODING_AGENT_DIR": str(self.agent_dir),
            "PI_OFFLINE": "1",
        }

    def run(self, *arguments):
        """Seconds, and the peak memory in MiB."""
        started = time.perf_counter()
        process = subprocess.Popen(
            [self.executable, *arguments],
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{self.executable} {arguments} exited with {process.returncode}")
        return seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)

    def prompt(self, script, *arguments):
        """Also the requests that the server got."""
        with LeanModel(script) as server:
            model = {"id": "scripted", "contextWindow": 10**8}
            provider = {"baseUrl": server.url, "api": "openai-completions", "apiKey": "none"}
            config = {"providers": {"bench": provider | {"models": [model]}}}
            (self.agent_dir / "models.json").write_text(json.dumps(config))
            seconds, memory = self.run("--model", "bench/scripted", *arguments, "-p", "Go on.")
        if len(server.requests) != len(script):
            sys.exit(f"{self.executable} made {len(server.requests)} of {len(script)} requests")
        return seconds, memory, server.requests


class LeanModel(ScriptedModel):
    """Keeps no bodies: 2,000 of them would fill gigabytes."""

    def write_log(self, request):
        request.body = {}


def read_turn(number):
    return {"tool_calls": [{"name": "read", "arguments": {"path": f"file{number % FILES}.py"}}]}


def per_turn(contender, turns):
    """The mean time from the end of one reply to the arrival of the next request."""
    requests = contender.prompt([*map(read_turn, range(turns)), REPLY])[2]
    return statistics.fmean(b.arrived - a.finished for a, b in itertools.pairwise(requests))


def write_session(path, cwd):
    stamp = "2026-01-01T00:00:00.000Z"
    tokens = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 1)
    usage = tokens | {"totalTokens": 4, "cost": dict.fromkeys((*tokens, "total"), 0)}
    reply = {"role": "assistant", "api": "openai-completions", "usage": usage}
    reply |= {"provider": "bench", "model": "scripted"}

    def messages(number):
        call = {"type": "toolCall", "id": f"c{number}", "name": "read", "arguments": {"path": "a"}}
        result = {"role": "toolResult", "toolCallId": call["id"], "toolName": "read"}
        text = [{"type": "text", "text": f"line {number} of the file\n" * 40}]
        yield {"role": "user", "content": f"Question {number}"}
        yield reply | {"content": [call], "stopReason": "toolUse"}
        yield result | {"content": text, "isError": False}
        yield reply | {"content": [{"type": "text", "text": "An answer."}], "stopReason": "stop"}

    with path.open("w") as file:
        header = {"type": "session", "version": 3, "id": "bench", "timestamp": stamp, "cwd": cwd}
        print(json.dumps(header), file=file)
        for index, message in enumerate(
            m for n in range(RESUMED_ENTRIES // 4) for m in messages(n)
        ):
            entry = {"type": "message", "id": f"{index:08x}", "timestamp": stamp}
            entry["parentId"] = f"{index - 1:08x}" if index else None
            print(json.dumps(entry | {"message": message | {"timestamp": 1}}), file=file)


def resume(contender):
    folder = Path(tempfile.mkdtemp(dir=contender.agent_dir))
    write_session(folder / "long.jsonl", str(contender.project))
    return contender.prompt([REPLY], "--session", str(folder / "long.jsonl"))[0]


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--peer", help="the pi executable")
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--turns", type=int, nargs="+", default=[200, 2000])
    options = parser.parse_args()
    # Memory comes first: a child's peak starts from its parent's, which grows later.
    rows = [
        ("`-p`, one reply: peak memory", "MiB", 1, lambda c: c.prompt([REPLY])[1], options.runs),
        ("`-p`, one reply", "ms", 1000, lambda c: c.prompt([REPLY])[0], options.runs),
        ("`--version`", "ms", 1000, lambda c: c.run("--version")[0], options.runs),
        (f"Resume {RESUMED_ENTRIES:,} entries, one reply", "ms", 1000, resume, options.runs),
        *(
            (f"Per `read` turn, over {n:,}", "ms", 1000, lambda c, n=n: per_turn(c, n), runs)
            for n in options.turns
            for runs in [options.runs if n <= 500 else 1]
        ),
    ]
    ours = shutil.which("omk", path=Path(sys.executable).parent)
    print("| Work | omk | pi | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as root:
        executables = [ours, *filter(None, [options.peer])]
        contenders = [Contender(each, Path(root, str(n))) for n, each in enumerate(executables)]
        for contender in contenders:
            contender.prompt([REPLY])  # warms the disk and bytecode caches
        for label, unit, scale, measure, runs in rows:
            samples = [[measure(contender) for contender in contenders] for _ in range(runs)]
            medians = [scale * statistics.median(column) for column in zip(*samples, strict=True)]
            cells = [f"{median:,.{1 if median < 100 else 0}f} {unit}" for median in medians]
            cells += [f"{medians[1] / medians[0]:.1f}x"] if options.peer else ["", ""]
            print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
