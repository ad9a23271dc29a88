"""Time the grep and find tools beside ripgrep run directly, on a generated tree."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import anyio
from file_tree import command, make_tree, print_row

from omk_agent_core.tools import ToolContext
from omk_coding_agent.bounds import Bounds
from omk_coding_agent.permissions import Permissions
from omk_coding_agent.tools.files import file_tools, ripgrep

CASES = [
    ("grep", {"pattern": "rare_needle"}, ["-n", "rare_needle"]),
    ("grep", {"pattern": r"\w+_needle\s="}, ["-n", r"\w+_needle\s="]),
    ("grep", {"pattern": "compute"}, ["-n", "-m1", "compute"]),
    ("grep", {"pattern": "rare_needle", "glob": "*.py"}, ["-n", "rare_needle", "-g", "*.py"]),
    ("find", {"pattern": "*.py"}, ["--files", "-g", "*.py"]),
    ("find", {"pattern": "package7/**"}, ["--files", "-g", "package7/**"]),
    ("find", {"pattern": "*"}, ["--files"]),
]


async def measure(scratch: Path, options: argparse.Namespace) -> None:
    root = options.tree or scratch / "tree"
    if not root.exists():
        make_tree(root, options.files)
    bounds = Bounds(root, scratch / "agent", scratch / "temp", Permissions())
    tools = {tool.name: tool for tool in file_tools(bounds)}
    context = ToolContext("bench", root, lambda _: None)
    print("| Call | omk (ms) | ripgrep (ms) | Ratio |\n|---|---:|---:|---:|")
    for name, args, flags in CASES:
        peer = command(root, options.rg, "--no-config", "--hidden", "-g", "!.git", *flags, ".")
        label = f"{name} `{' '.join(args.values())}`"
        await print_row(label, partial(tools[name].execute, args, context), peer, options.runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rg", default=ripgrep.executable(), help="default: the one omk uses")
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--tree", type=Path, help="keep the generated tree here, and reuse it")
    with tempfile.TemporaryDirectory() as folder:
        anyio.run(measure, Path(folder), parser.parse_args())
