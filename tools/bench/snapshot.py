"""Time workspace fingerprints and snapshots beside `git status`, in a generated repository."""

import argparse
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import anyio
from file_tree import command, make_tree, print_row

from omk_coding_agent.workspace.snapshots import Snapshots


def commit(root: Path, git: str, *, loose: bool) -> None:
    identity = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"]
    steps = ["init -q", "add -A", "commit -qm files"]
    for words in steps if loose else [*steps, "repack -adq --window=0"]:
        subprocess.run([git, *identity, *words.split()], cwd=root, check=True)


async def measure(scratch: Path, options: argparse.Namespace) -> None:
    root = options.tree or scratch / "tree"
    if not root.exists():
        make_tree(root, options.files)
    if not (root / ".git").exists():
        commit(root, options.git, loose=options.loose)
    snapshots = Snapshots(root, scratch / "agent", to_restore=False)
    for_undo = Snapshots(root, scratch / "agent")
    status = command(root, options.git, "status", "--porcelain")
    await status()

    def forget() -> None:
        shutil.rmtree(scratch / "agent", ignore_errors=True)

    def edit() -> None:
        (root / "package0/module0/file0.py").write_text(f"rare_needle = {time.time_ns()}\n")

    print("| Step | omk (ms) | git status (ms) | Ratio |\n|---|---:|---:|---:|")
    await print_row("First fingerprint", snapshots.fingerprint, status, options.runs, forget)
    await print_row("Fingerprint, no change", snapshots.fingerprint, status, options.runs)
    await print_row("Fingerprint after an edit", snapshots.fingerprint, status, options.runs, edit)
    await print_row("First snapshot for undo", for_undo.take, status, options.runs, forget)
    await print_row("Snapshot for undo after an edit", for_undo.take, status, options.runs, edit)
    attributes = root / ".gitattributes"
    attributes.write_text("* text=auto\n")
    name = "First fingerprint, with `text=auto`"
    await print_row(name, snapshots.fingerprint, status, options.runs, forget)
    attributes.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--git", default="git")
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--loose", action="store_true", help="do not pack objects as a clone does")
    parser.add_argument("--tree", type=Path, help="keep the generated tree here, and reuse it")
    with tempfile.TemporaryDirectory() as folder:
        anyio.run(measure, Path(folder), parser.parse_args())
