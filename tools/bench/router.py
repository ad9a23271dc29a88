"""The router's time for each prompt, on ordinary and on hostile input, and its time to load."""

import time

from omk_coding_agent.routing.classifier import classify
from omk_coding_agent.routing.weights import load_weights

PROMPTS = {
    "a short request": "fix the typo in the readme",
    "1 MB of prose": "Design a plan, then don't review the failing module's tests. " * 17_000,
    "1 MB of trace": "why?\n" + '  File "app.py", line 3, in main\n    run()\n' * 25_000,
    "1 MB of distinct Han": "".join(chr(0x4E00 + index % 9000) for index in range(350_000)),
    "1 MB in one word": "a" * 1_000_000,
    "1 MB of line breaks": "\n" * 1_000_000,
    "only cues and negations": "no fix " * 1000,
    "only Han cues": "别改写删拆" * 1000,
    "open quotes and paths": "“a/b.c-\"d '" * 1000,
    "ligatures that expand": "ﷺ" * 5000,
    "combining marks": "a" + "\u0315\u0301\u0316" * 2000,
}


def cpu_ms(work):
    started = time.process_time()
    work()
    return (time.process_time() - started) * 1000


def main():
    print("| Input | Median CPU time |\n|---|---|")
    print(f"| loading the weights, once | {cpu_ms(load_weights):.1f} ms |")
    for name, prompt in PROMPTS.items():
        times = sorted(cpu_ms(lambda prompt=prompt: classify(prompt)) for _ in range(51))
        print(f"| {name} | {times[25]:.2f} ms |")


if __name__ == "__main__":
    main()
