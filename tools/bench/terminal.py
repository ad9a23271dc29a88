"""Time the interactive `omk` in a pseudo-terminal against a loopback scripted model, beside pi.

    python tools/bench/terminal.py [--peer PATH_TO_PI] [--runs 7]

Both read the same models.json, and run with their default settings. Starts of the two alternate.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parent.parent))
from scripted_model import ScriptedModel
from terminal_driver import ENTER, OMK, Terminal

KEYS = "αβγδεζηθικλμνξοπρστυφχψωабвгдежзиклмнопрстуфхцчшщ"
"""Letters that nothing else on the screen holds, so that each echo is recognised."""
SECTION = """## Part {0}
Some prose with **emphasis** and `code`, long enough to look like a model's own sentence.

- one item of a list
- another item
```python
def function_{0}(values):
    return [value * 2 for value in values if value]  # doubled
```
That was part {0}.
"""
TOKEN_CHARS = 4


def reply(lines: int) -> str:
    return "".join(SECTION.format(number) for number in range(lines // 10))


@contextmanager
def launched(executable: str, root: Path, turn: dict[str, object]) -> Iterator[Terminal]:
    with ScriptedModel([turn]) as server:
        provider = {"baseUrl": server.url, "api": "openai-completions", "apiKey": "key"}
        models = {"providers": {"mock": provider | {"models": [{"id": "scripted"}]}}}
        (root / "agent" / "models.json").write_text(json.dumps(models))
        env = {"PATH": os.environ["PATH"], "HOME": str(root), "LANG": "C.UTF-8", "PI_OFFLINE": "1"}
        env |= dict.fromkeys(("OMK_CODING_AGENT_DIR", "PI_CODING_AGENT_DIR"), str(root / "agent"))
        command = [executable, "--model", "mock/scripted"]
        with Terminal(command, cwd=root / "project", env=env, columns=100, rows=40) as terminal:
            yield terminal


def until(terminal: Terminal, text: str, timeout: float = 300) -> float:
    """The time at which the program has written `text`."""
    seen, deadline = "", time.monotonic() + timeout
    while text not in seen:
        if time.monotonic() > deadline:
            raise TimeoutError(f"{text!r} never appeared.")
        terminal.raw = ""
        seen = seen[-len(text) :] + terminal.read(0.1)
    return time.perf_counter()


def pause(terminal: Terminal, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        terminal.read(left)


def cpu_seconds(terminal: Terminal) -> float:
    return sum(psutil.Process(terminal.process.pid).cpu_times()[:2])


def start_times(executable: str, root: Path) -> tuple[float, float]:
    """Until the program itself echoes a key, and until a prompt typed then is answered."""
    with launched(executable, root, {"text": "Answered."}) as terminal:
        while termios.tcgetattr(terminal.slave)[3] & termios.ECHO:
            time.sleep(0.001)
        terminal.press(KEYS[0])
        typed = until(terminal, KEYS[0])
        terminal.press(ENTER)
        try:
            answered = until(terminal, "Answered.", timeout=5)
        except TimeoutError:  # the program dropped a prompt that came so early
            answered = float("nan")
        return typed - terminal.started, answered - terminal.started


def echoes(executable: str, root: Path) -> tuple[list[float], float]:
    """Each key's echo while 500 tokens a second stream, and the share of a core when idle."""
    turn = {"text": reply(1000), "chunk_size": 2 * TOKEN_CHARS, "delay": 2 / 500 * 0.95}
    with launched(executable, root, turn) as terminal:
        pause(terminal, 3)
        before = cpu_seconds(terminal)
        pause(terminal, 3)
        idle = (cpu_seconds(terminal) - before) / 3
        terminal.press("go" + ENTER)
        until(terminal, "Part 0")
        times = []
        for key in KEYS:
            pressed = time.perf_counter()
            terminal.press(key)
            times.append(until(terminal, key) - pressed)
            pause(terminal, 0.11)
        return times, idle


def line_costs(executable: str, root: Path) -> tuple[float, float]:
    """CPU seconds a line, over lines 100-600 and over the last 500 of 5,000."""
    text = reply(5000)
    with launched(executable, root, {"text": text, "chunk_size": 32, "delay": 0.002}) as terminal:
        pause(terminal, 2)
        terminal.press("go" + ENTER)
        marks = []
        for part in (9, 59, 449, 499):
            until(terminal, f"That was part {part}.")
            marks.append(cpu_seconds(terminal))
        return (marks[1] - marks[0]) / 500, (marks[3] - marks[2]) / 500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", help="the pi executable")
    parser.add_argument("--runs", type=int, default=7)
    arguments = parser.parse_args()
    programs = {"omk": OMK} | ({"pi": arguments.peer} if arguments.peer else {})
    columns = []
    with tempfile.TemporaryDirectory() as scratch:
        roots = {name: Path(scratch, name) for name in programs}
        for root in roots.values():
            (root / "agent").mkdir(parents=True)
            (root / "project").mkdir()
        starts = [
            {name: start_times(program, roots[name]) for name, program in programs.items()}
            for _ in range(arguments.runs + 1)
        ][1:]
        for name, program in programs.items():
            keys, idle = echoes(program, roots[name])
            first, last = line_costs(program, roots[name])
            typed, answered = zip(*(run[name] for run in starts), strict=True)
            columns.append(
                {
                    "Start, until a key echoes": f"{statistics.median(typed) * 1000:.0f} ms",
                    "Start, until a first reply": f"{statistics.median(answered) * 1000:.0f} ms",
                    "Echo at 500 tokens/s, median": f"{statistics.median(keys) * 1000:.1f} ms",
                    "Echo at 500 tokens/s, worst": f"{max(keys) * 1000:.1f} ms",
                    "CPU a line, start of 5,000": f"{first * 1000:.2f} ms",
                    "CPU a line, end of 5,000": f"{last * 1000:.2f} ms",
                    "CPU when idle": f"{idle:.1%}",
                }
            )
    print(f"| | {' | '.join(programs)} |\n|---|{'--:|' * len(programs)}")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(column[row] for column in columns)} |")


if __name__ == "__main__":
    main()
