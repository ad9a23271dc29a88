"""Score the shipped weights, or put a candidate through the promotion gate.

    tools/router/evaluate.py
    tools/router/evaluate.py --candidate NEW.json --compare-on FOLDER [--reviewed N] [--approve]

FOLDER holds labelled prompts that neither set of weights was fitted on.
"""

import argparse
import shutil
import sys
from collections import Counter
from pathlib import Path

from labelled import HERE, read_prompts

from omk_coding_agent.routing.classifier import classify
from omk_coding_agent.routing.promotion import MIN_REPLAYS, Evidence, Row, decide, tally
from omk_coding_agent.routing.weights import SHIPPED, load_weights

HELD_OUT = ("everyday", "held_out")


def report(folder):
    prompts = read_prompts(HERE / folder)
    totals = Counter(label for _, label in prompts)
    right = Counter(label for prompt, label in prompts if classify(prompt).task_class == label)
    print(f"\n| {folder} | Right | Of |\n|---|---|---|")
    for label, total in totals.items():
        print(f"| {label} | {right[label]} | {total} |")
    print(f"| all: {right.total() / len(prompts):.1%} | {right.total()} | {len(prompts)} |")


def replay(prompts, candidate):
    def answers(prompt, weights):
        return [classify(prompt, weights=weights).task_class for _ in range(MIN_REPLAYS)]

    return [
        Row(label, answers(prompt, load_weights()), answers(prompt, candidate))
        for prompt, label in prompts
    ]


def gate(arguments):
    held_out = [each for folder in HELD_OUT for each in read_prompts(HERE / folder)]
    candidate = load_weights(arguments.candidate)
    prompts = read_prompts(arguments.compare_on)
    rows = replay(prompts, candidate)
    changes = 0
    for (prompt, _), row in zip(prompts, rows, strict=True):
        if row.baseline != row.candidate and row.candidate[0] != row.expected:
            changes += 1
            print(f"{row.baseline[0]} -> {row.candidate[0]}, not {row.expected}: {prompt[:80]!r}")
    evidence = Evidence(
        comparison=tally(rows),
        holdout=tally(replay(held_out, candidate)),
        baseline_kind="frozen_reference",
        unreviewed_behavior_changes=max(0, changes - arguments.reviewed),
        human_approved=arguments.approve,
    )
    decision = decide(evidence)
    print(f"Compared: {evidence.comparison}\nHeld out: {evidence.holdout}")
    if not decision.promote:
        sys.exit(f"Blocked: {', '.join(decision.blockers)}")
    shutil.copyfile(arguments.candidate, SHIPPED)
    print(f"Promoted to {SHIPPED}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--candidate", type=Path)
    parser.add_argument("--compare-on", type=Path)
    parser.add_argument("--reviewed", type=int, default=0, help="how many listed changes you read")
    parser.add_argument("--approve", action="store_true", help="replace the weights if they pass")
    arguments = parser.parse_args()
    if bool(arguments.candidate) != bool(arguments.compare_on):
        parser.error("--candidate and --compare-on go together")
    if arguments.candidate:
        gate(arguments)
    else:
        for folder in HELD_OUT:
            report(folder)


if __name__ == "__main__":
    main()
