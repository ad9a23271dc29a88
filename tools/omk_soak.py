"""Kill `omk` with SIGKILL at random moments, and check that every session resumes whole.

    python tools/omk_soak.py [--runs 200] [--seed 0]

Each run works through batches of commands that append their own name to a file. After the kill,
`omk -c` must send a valid transcript that holds every result reported before the kill, and no
command may have run twice.
"""

import argparse
import collections
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scripted_model import ScriptedModel

OMK = Path(sys.executable).with_name("omk")


def script():
    for turn in range(5):
        commands = (
            f"echo {turn}{n} >> ran; sleep 0.00{3 * n}; echo said {turn}{n}" for n in range(2)
        )
        calls = [("bash", {"command": command}) for command in commands]
        calls += [("write", {"path": f"f{turn}", "content": "x"}), ("read", {"path": "ran"})]
        yield {"tool_calls": [{"name": name, "arguments": args} for name, args in calls]}
    yield {"text": "done"}


def start(root, server, *arguments):
    provider = {"baseUrl": server.url, "api": "openai-completions", "models": [{"id": "m"}]}
    (root / "agent" / "models.json").write_text(json.dumps({"providers": {"soak": provider}}))
    with (root / "events").open("wb") as events:
        return subprocess.Popen(
            [OMK, "--mode", "json", "--allow", "unsandboxed", *arguments],
            cwd=root / "project",
            env={"PATH": os.environ["PATH"], "OMK_CODING_AGENT_DIR": str(root / "agent")},
            stdin=subprocess.DEVNULL,
            stdout=events,
            stderr=subprocess.DEVNULL,
        )


def killed_run(moment):
    """Kill a run `moment` seconds after its first event, or never if that is None.

    Returns how long the run lasted from that event, and what it lost.
    """
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "agent").mkdir()
        (root / "project").mkdir()
        with ScriptedModel(script()) as first:
            process = start(root, first, "the first prompt")
            while not (root / "events").stat().st_size and process.poll() is None:
                time.sleep(0.001)
            began = time.monotonic()
            try:
                process.wait(moment)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
            lasted = time.monotonic() - began
        events = [json.loads(line) for line in (root / "events").read_bytes().split(b"\n")[:-1]]
        with ScriptedModel([{"text": "resumed"}]) as second:
            if code := start(root, second, "-c", "go on").wait():
                return lasted, [f"the resumed run exited with {code}"]
        ran = root / "project" / "ran"
        names = ran.read_text().split() if ran.exists() else []
        sent = second.requests[0].body["messages"]
        return lasted, list(losses(sent, events, names, prompted=bool(first.requests)))


def losses(sent, events, ran, *, prompted):
    if prompted and "the first prompt" not in json.dumps(sent):
        yield "the prompt was lost"
    due, results = [], {}
    for message in sent:
        if message["role"] == "tool" and message["tool_call_id"] in due:
            due.remove(message["tool_call_id"])
            results[message["tool_call_id"]] = message["content"]
        elif due or message["role"] == "tool":
            yield "calls and results do not pair up"
        else:
            due = [call["id"] for call in message.get("tool_calls") or ()]
    for event in events:
        if event["type"] == "tool_execution_end":
            reported = event["result"]["content"][0]["text"]
            if results.get(event["toolCallId"]) != reported:
                yield f"the result of {event['toolCallId']} was lost"
    yield from (
        f"{name} ran twice" for name, count in collections.Counter(ran).items() if count > 1
    )


def soak(runs, seed):
    """What went wrong, over `runs` kills that are spread over the length of a whole run."""
    chance = random.Random(seed)
    length, problems = killed_run(None)
    for _ in range(runs):
        problems += killed_run(chance.uniform(0, length))[1]
    return problems


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    found = soak(options.runs, options.seed)
    print(*found, f"{options.runs} runs killed, {len(found)} problems", sep="\n")
    sys.exit(bool(found))
