#!/usr/bin/env python3
"""Time the graph page in headless Chromium, on synthetic wikis of several sizes."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TOOLS = Path(__file__).parents[1]
sys.path.insert(0, str(TOOLS))

from headless import headless_tab  # noqa: E402
from okf_harness_core import Workspace  # noqa: E402

SEARCH = "{ const box = document.querySelector('input'); box.value = 'cache'; box.oninput(); }"


def measure(root: Path, screenshot: Path | None) -> str:
    workspace = Workspace(root)
    workspace.status()
    start = time.perf_counter()
    page = workspace.write_graph().report.html_path
    written = time.perf_counter() - start
    with headless_tab() as tab:
        start = time.perf_counter()
        tab.open(page)
        drawn = time.perf_counter() - start
        tab.evaluate(SEARCH)
        tab.wait_for("true")
        answered = time.perf_counter() - start
        tab.evaluate(SEARCH.replace("cache", ""))
        picture = tab.screenshot()
        settled = time.perf_counter() - start
    if screenshot:
        screenshot.write_bytes(picture)
    times = " | ".join(f"{seconds:.2f} s" for seconds in (written, drawn, answered, settled))
    return f"{page.stat().st_size / 1e6:.1f} MB | {times}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", type=int, default=[10, 200, 10_000])
    parser.add_argument("--screenshots", type=Path, help="a folder for a picture of each size")
    options = parser.parse_args()
    print("| Pages | File | Written | Opened and drawn | And a search answered | Layout settled |")
    print("|---:|---:|---:|---:|---:|---:|")
    for pages in options.pages:
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch, "wiki")
            make = [sys.executable, TOOLS / "make_wiki.py", root, str(pages)]
            subprocess.run(make, check=True, stdout=subprocess.DEVNULL)
            picture = options.screenshots and options.screenshots / f"graph-{pages}.png"
            print(f"| {pages:,} | {measure(root, picture)} |", flush=True)


if __name__ == "__main__":
    main()
