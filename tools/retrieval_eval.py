#!/usr/bin/env python3
"""Measure how often `okfh evidence` returns the pages that people marked as relevant.

A set is a folder holding:

    docs.jsonl.gz   {"id", "title", "text"} per line
    queries.jsonl   {"text", "relevant": [ids]} per line, already shuffled
    off_topic.txt   optional: one question per line that no document answers

For a set of the same name, tools/off_topic/ adds a hundred model-labelled questions that it does
not answer: fifty far from its subject and fifty near it. Each list is reported on its own.

The product is driven only through its command line, so any implementation can be scored:

    retrieval_eval.py data/retrieval/scifact-en --okfh "uv run okfh"
"""

from __future__ import annotations

import argparse
import gzip
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

OFF_TOPIC_LISTS = Path(__file__).with_name("off_topic")
TOP_K = 3
TIMEOUT_SECONDS = 120


class CommandFailedError(Exception):
    """The command gave no usable answer, which must never be scored as a mere miss."""


@dataclass(frozen=True)
class Query:
    text: str
    relevant: frozenset[str]
    group: str = ""


@dataclass(frozen=True)
class Outcome:
    query: Query
    returned: list[str]
    seconds: float

    @property
    def rank(self) -> int | None:
        """Position of the first relevant page, counted from 1."""
        hits = (n for n, doc in enumerate(self.returned[:TOP_K], 1) if doc in self.query.relevant)
        return next(hits, None)


def parse_jsonl(lines: Iterable[str]) -> list[dict[str, Any]]:
    return [json.loads(line) for line in lines if line.strip()]


def load_queries(folder: Path) -> list[Query]:
    with (folder / "queries.jsonl").open(encoding="utf-8") as lines:
        return [Query(row["text"], frozenset(row["relevant"])) for row in parse_jsonl(lines)]


def load_off_topic(folder: Path) -> list[Query]:
    lists = {
        "given": folder / "off_topic.txt",
        "far": OFF_TOPIC_LISTS / f"{folder.resolve().name}.far.txt",
        "near": OFF_TOPIC_LISTS / f"{folder.resolve().name}.near.txt",
    }
    return [
        Query(line, frozenset(), group)
        for group, path in lists.items()
        if path.exists()
        for line in path.read_text(encoding="utf-8").splitlines()
        if line.strip()
    ]


def call(okfh: Sequence[str], *args: str) -> dict[str, Any]:
    """Run one command and return the `data` of its JSON envelope."""
    command = [*okfh, *args, "--json"]
    try:
        done = subprocess.run(
            command, capture_output=True, encoding="utf-8", timeout=TIMEOUT_SECONDS, check=True
        )
        data: dict[str, Any] = json.loads(done.stdout)["data"]
    except subprocess.CalledProcessError as error:
        detail = (error.stderr or error.stdout)[:2000]
        raise CommandFailedError(
            f"{shlex.join(command)}: exit {error.returncode}\n{detail}"
        ) from error
    except (OSError, subprocess.TimeoutExpired, ValueError, KeyError) as error:
        raise CommandFailedError(f"{shlex.join(command)}: {error!r}") from error
    return data


def build_workspace(okfh: Sequence[str], folder: Path, workspace: Path) -> dict[str, str]:
    """Write one topic page per document and map each page's concept id to its document id."""
    with gzip.open(folder / "docs.jsonl.gz", "rt", encoding="utf-8") as lines:
        docs = parse_jsonl(lines)
    call(okfh, "init", str(workspace), "--name", "Retrieval", "--agents", "none")
    topics = workspace / "wiki" / "topics"
    topics.mkdir(parents=True, exist_ok=True)

    doc_ids: dict[str, str] = {}
    index = ["# Topics", ""]
    for number, doc in enumerate(docs):
        # Opaque names keep a number in a question from matching a page's path.
        name = f"p{number:05d}"
        title = json.dumps(doc["title"], ensure_ascii=False)  # a JSON string is valid YAML
        page = f"---\ntype: Topic\ntitle: {title}\n---\n\n# {doc['title']}\n\n{doc['text']}\n"
        (topics / f"{name}.md").write_text(page, encoding="utf-8")
        label = doc["title"].replace("[", "(").replace("]", ")")
        index.append(f"- [{label}]({name}.md)")
        doc_ids[f"topics/{name}"] = doc["id"]
    (topics / "index.md").write_text("\n".join(index) + "\n", encoding="utf-8")
    return doc_ids


def ask(okfh: Sequence[str], workspace: Path, doc_ids: dict[str, str], query: Query) -> Outcome:
    started = time.perf_counter()
    data = call(okfh, "evidence", query.text, "--workspace", str(workspace))
    seconds = time.perf_counter() - started
    concepts = [item["conceptId"] for item in data["evidence"]]
    return Outcome(query, [doc_ids.get(concept, concept) for concept in concepts], seconds)


def score(outcomes: Sequence[Outcome]) -> dict[str, float | None]:
    ranks = [outcome.rank for outcome in outcomes if outcome.query.relevant]
    silent = [not outcome.returned for outcome in outcomes if not outcome.query.relevant]

    def mean(values: Sequence[float]) -> float | None:
        return round(statistics.fmean(values), 3) if values else None

    return {
        "queries": len(ranks),
        "hit@1": mean([rank == 1 for rank in ranks]),
        "hit@3": mean([rank is not None for rank in ranks]),
        "mrr@3": mean([1 / rank if rank else 0 for rank in ranks]),
        "off_topic": len(silent),
        "off_topic_empty": mean(silent),
        **{
            f"{group}_empty": mean([not o.returned for o in outcomes if o.query.group == group])
            for group in ("given", "far", "near")
        },
        "median_seconds": round(statistics.median(outcome.seconds for outcome in outcomes), 3),
    }


def write_details(path: Path, outcomes: Sequence[Outcome]) -> None:
    with path.open("w", encoding="utf-8") as file:
        for outcome in outcomes:
            row = {
                "text": outcome.query.text,
                "relevant": sorted(outcome.query.relevant),
                "returned": outcome.returned,
                "rank": outcome.rank,
                "seconds": round(outcome.seconds, 3),
            }
            print(json.dumps(row, ensure_ascii=False), file=file)


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("set", type=Path, help="folder of the labelled set")
    parser.add_argument("--okfh", type=shlex.split, default="okfh", help="command to measure")
    parser.add_argument("-n", "--limit", type=int, default=150, help="queries to ask (150)")
    parser.add_argument("--skip", type=int, default=0, help="queries to pass over first (0)")
    parser.add_argument("--no-off-topic", action="store_true", help="ask labelled queries only")
    parser.add_argument("--details", type=Path, help="write one JSON line per question here")
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    return parser.parse_args()


def main() -> None:
    args = parse_args()
    try:
        queries = load_queries(args.set)[args.skip : args.skip + args.limit]
        if not args.no_off_topic:
            queries += load_off_topic(args.set)
        if not queries:
            sys.exit("error: no questions selected")
        with tempfile.TemporaryDirectory(prefix="retrieval-eval-") as scratch:
            workspace = Path(scratch) / "workspace"
            doc_ids = build_workspace(args.okfh, args.set, workspace)
            outcomes = [ask(args.okfh, workspace, doc_ids, query) for query in queries]
    except (CommandFailedError, OSError) as error:
        sys.exit(f"error: {error}")

    if args.details:
        write_details(args.details, outcomes)
    report = {"set": args.set.resolve().name, "pages": len(doc_ids), **score(outcomes)}
    if args.json:
        print(json.dumps(report))
    else:
        for name, value in report.items():
            print(f"{name:<16}{'n/a' if value is None else value}")


if __name__ == "__main__":
    main()
