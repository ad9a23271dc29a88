"""Time bringing sources in, as whole processes: many files, one large file, and quotations.

    python tools/bench/okfh_sources.py [--peer COMMAND] [--files 1000] [--gigabytes 3]

The peer is OKF Harness 0.8.1, which takes one file a call. Its figure is the mean of
`--peer-calls` calls times the number of files; give the number of files to make every call.
"""

import argparse
import json
import os
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from okfh import Cost, measure, run, shown

WORDS = "harbour tide ferry limit day order supplier wind dome lens invoice archive rota".split()


def new_workspace(command: list[str], folder: Path) -> list[str]:
    """The arguments that name it."""
    shutil.rmtree(folder, ignore_errors=True)
    run([*command, "init", str(folder), "--name", "Bench", "--agents", "none", "--json"])
    return ["--workspace", str(folder), "--json"]


def write_notes(folder: Path, count: int) -> list[Path]:
    folder.mkdir()
    paths = [folder / f"note-{number:05}.txt" for number in range(count)]
    for number, path in enumerate(paths):
        path.write_text(" ".join(random.Random(number).choices(WORDS, k=1500)))
    return paths


def many_files(args: argparse.Namespace, scratch: Path, notes: list[Path]) -> Iterator[list[str]]:
    where = new_workspace(args.okfh, scratch / "many")
    command = [*args.okfh, "source", "add", str(notes[0].parent), *where]
    ours = measure(command, lambda: new_workspace(args.okfh, scratch / "many"), args.runs)
    row = [f"Add {len(notes):,} files", shown(ours)]
    if args.peer:
        where = new_workspace(args.peer, scratch / "peer")
        calls = [
            run([*args.peer, "source", "add", str(n), *where]) for n in notes[: args.peer_calls]
        ]
        seconds = sum(call.seconds for call in calls) / len(calls) * len(notes)
        row += [f"{seconds:.0f} s, from {len(calls):,} calls", f"{seconds / ours.seconds:.0f}x"]
    yield row
    yield ["Add them again, unchanged", shown(run(command))]


def quotations(args: argparse.Namespace, scratch: Path) -> Iterator[list[str]]:
    """Each source of `many_files` gets a reference page, first in plain words, then quoting."""
    root = scratch / "many"
    sources = list(map(json.loads, (root / ".okfh/manifest.jsonl").read_text().splitlines()))
    index = "".join(f"- [Note]({source['id']}.md)\n" for source in sources)
    (root / "wiki/references/index.md").write_text(index)
    check = [*args.okfh, "check", "--workspace", str(root), "--json"]

    def costs(mark: str) -> tuple[Cost, Cost]:
        for source in sources:
            words = (root / source["path"]).read_text().split()
            body = "\n\nThen:\n\n".join(mark + " ".join(words[n : n + 20]) for n in (0, 700, 1400))
            head = f"---\ntype: Reference\nokfh:\n  source_id: {source['id']}\n---\n\n"
            (root / f"wiki/references/{source['id']}.md").write_text(f"{head}{body}\n")
        time.sleep(0.2)  # Files that have only just changed are read again, whatever their stamps.
        first = run(check)
        if json.loads(subprocess.check_output(check))["data"]["status"] != "ready":
            sys.exit("The check found something in a sound wiki.")
        return first, measure(check, lambda: None, args.runs)

    for label, mark in (("no", ""), (f"{3 * len(sources):,}", "> ")):
        for state, cost in zip(("first run", "later runs"), costs(mark), strict=True):
            yield [f"`check`, {len(sources):,} pages, {label} quotations, {state}", shown(cost)]


def large_file(args: argparse.Namespace, scratch: Path) -> Iterator[list[str]]:
    for gigabytes in (args.gigabytes / 100, args.gigabytes):
        with (scratch / "large.bin").open("wb") as file:
            file.truncate(int(gigabytes * 10**9))
        where = new_workspace(args.okfh, scratch / "large")
        cost = run([*args.okfh, "source", "add", str(scratch / "large.bin"), *where])
        yield [f"Add one file of {gigabytes:g} GB", shown(cost)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    installed = [str(Path(sys.executable).with_name("okfh"))]
    parser.add_argument("--okfh", type=shlex.split, default=installed, help="our command")
    parser.add_argument("--peer", type=shlex.split, default=[], help="the command to compare with")
    parser.add_argument("--peer-calls", type=int, default=30)
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--gigabytes", type=float, default=3)
    parser.add_argument("--runs", type=int, default=3, help="runs to take the median of")
    args = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    columns = ["Task", "okfh", *(["Peer", "Ratio"] if args.peer else [])]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    with tempfile.TemporaryDirectory(prefix="okfh-bench-") as folder:
        scratch = Path(folder)
        notes = write_notes(scratch / "notes", args.files)
        tables = many_files(args, scratch, notes), quotations(args, scratch)
        for rows in (*tables, large_file(args, scratch)):
            for row in rows:
                print("|", " | ".join(row + [""] * (len(columns) - len(row))), "|", flush=True)


if __name__ == "__main__":
    main()
