"""Anchor every function of a Python project at an old commit, then walk its later history.

anchor_history.py REPOSITORY REVISION [--under src]

REPOSITORY is a clone outside this checkout, and is only read. The judge is Python's own `ast`,
which shares nothing with the anchors' parser. Exits 1 if a preregistered threshold is missed.
"""

import argparse
import ast
import math
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from okf_harness_core import Anchor, Folder, SourceFile, anchors_block

RATE = 0.98


@lru_cache(maxsize=256)
def functions(source):
    """Each qualified name with all its definitions, as (first line, last line, text)."""
    lines, found = source.split("\n"), {}

    def visit(node, prefix):
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                visit(child, prefix)
                continue
            if not isinstance(child, ast.ClassDef):
                first = min(part.lineno for part in (child, *child.decorator_list))
                text = "\n".join(lines[first - 1 : child.end_lineno])
                found.setdefault(prefix + child.name, []).append((first, child.end_lineno, text))
            visit(child, f"{prefix}{child.name}.")

    visit(ast.parse(source), "")
    return found


def judge(kind, source, name, text):
    """The line at which the function stands unchanged, or None."""
    if kind == "lines":
        at = f"\n{source}\n".find(f"\n{text}\n")
        return None if at < 0 else source.count("\n", 0, at) + 1
    definitions = functions(source).get(name, [])
    return definitions[0][0] if [text] == [each[2] for each in definitions] else None


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    moved: set = field(default_factory=set)
    wrongly_sealed: set = field(default_factory=set)
    wrongly_served: set = field(default_factory=set)

    def add(self, function, first, now, served):
        state = "changed" if now is None else "still" if now == first else "moved"
        self.counts[state, served] += 1
        if state == "moved":
            self.moved.add(function)
        if served == (now is None):
            (self.wrongly_served if served else self.wrongly_sealed).add(function)

    def total(self, state):
        return self.counts[state, True] + self.counts[state, False]

    @property
    def rate(self):
        return self.counts["moved", True] / max(self.total("moved"), 1)

    @property
    def lower_bound(self):
        """Wilson's, at 95%, over functions."""
        n, z = len(self.moved | self.wrongly_sealed) or 1, 1.96
        p = len(self.moved - self.wrongly_sealed) / n
        spread = z * math.sqrt(p * (1 - p) / n + z * z / (4 * n * n))
        return (p + z * z / (2 * n) - spread) / (1 + z * z / n)


def walk(repository, revision, under, tree):
    """The number of functions and of commits, and a tally for each kind of anchor."""

    def git(*words):
        return subprocess.check_output(["git", "-C", repository, *words])

    def bring(before, commit):
        rows = git("diff-tree", "-r", "-z", "--no-renames", before, commit, "--", under).split(
            b"\0"
        )
        for row, name in zip(rows[::2], rows[1::2], strict=False):
            file, (*_, blob, status) = tree / name.decode(), row.split()
            file.parent.mkdir(parents=True, exist_ok=True)
            if status == b"D":
                file.unlink(missing_ok=True)
            elif file.suffix == ".py":
                file.write_bytes(git("cat-file", "blob", blob))

    def sources():
        files = sorted((tree / under).rglob("*.py"))
        return {f.relative_to(tree).as_posix(): f.read_text("utf-8-sig") for f in files}

    bring(git("hash-object", "-t", "tree", "/dev/null").strip(), revision)
    (pages := tree / "anchored-pages").mkdir()
    anchored = []
    for path, source in sources().items():
        file = SourceFile(tree, path)
        for name, ((first, last, text), *others) in functions(source).items():
            if others:
                continue
            wanted = {"symbol": Anchor(path, name), "lines": Anchor(path, lines=(first, last))}
            for kind, anchor in wanted.items():
                page = f"---\ntype: Note\n{anchors_block([file.bind(anchor)])}---\n{name}\n"
                (pages / f"{kind}-{len(anchored)}.md").write_text(page, encoding="utf-8")
            anchored.append((path, name, first, text))

    folder, tallies = Folder(pages, repository=tree), {"symbol": Tally(), "lines": Tally()}
    commits = git(
        "rev-list", "--first-parent", "--reverse", f"{revision}..HEAD", "--", under
    ).split()
    for before, commit in zip([revision, *commits], commits, strict=False):
        bring(before, commit)
        sealed, now = {id_ for seal in folder.seals() for id_ in seal.sealed}, sources()
        for number, (path, name, first, text) in enumerate(anchored):
            for kind, tally in tallies.items():
                line = judge(kind, now.get(path, ""), name, text)
                tally.add(f"{path}::{name}", first, line, f"{kind}-{number}" not in sealed)
    return len(anchored), len(commits), tallies


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("repository")
    parser.add_argument("revision")
    parser.add_argument("--under", default="src")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as tree:
        count, commits, tallies = walk(args.repository, args.revision, args.under, Path(tree))
    print(f"{count} functions, {commits} later commits\n")
    print("| Anchor | Changed: served | Unchanged and moved: served | Rate | Lower bound |")
    print("|---|---|---|---|---|")
    for kind, t in tallies.items():
        changed, moved = (f"{t.counts[s, True]:,} of {t.total(s):,}" for s in ("changed", "moved"))
        print(f"| {kind} | {changed} | {moved} | {t.rate:.2%} | {t.lower_bound:.2%} |")
    for kind, tally in tallies.items():
        for function in sorted(tally.wrongly_served):
            print(f"Served although changed ({kind}): {function}")
        for function in sorted(tally.wrongly_sealed):
            print(f"Sealed although unchanged ({kind}): {function}")
    missed = any(t.wrongly_served or min(t.rate, t.lower_bound) < RATE for t in tallies.values())
    sys.exit(missed or count < 200 or commits < 100)


if __name__ == "__main__":
    main()
