"""`make bench`: run the benchmarks, put their tables into docs/performance.md, and draw its chart.

    python tools/bench/run_all.py [--pi PATH] [--okf COMMAND] [--frameworks PYTHON] [NAME ...]

The page marks each table's place with the benchmark's name and arguments. A benchmark whose peer
is not given runs alone and is only printed, so that the page never mixes runs.
"""

import argparse
import html
import math
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
PAGE = HERE.parents[1] / "docs" / "performance.md"
BLOCK = re.compile(r"<!-- bench: (\w+)(.*?) -->\n(.*?)<!-- end -->", re.DOTALL)
PEERS = {
    "omk": ("pi", "--peer"),
    "terminal": ("pi", "--peer"),
    "embedding": ("frameworks", "--peers"),
    "okfh": ("okf", "--peer"),
    "okfh_sources": ("okf", "--peer"),
}
CHARTED = {
    "omk": "omk against pi",
    "embedding": "omk-agent-core against the best of three frameworks",
    "okfh": "okfh against OKF Harness (pages, command)",
}


def measure(name, arguments, options):
    """The benchmark's tables, or None if they lack the peer."""
    peer, flag = PEERS.get(f"{name}{arguments}", ("", ""))  # with arguments, it runs alone
    given = vars(options).get(peer)
    command = [sys.executable, HERE / f"{name}.py", *shlex.split(arguments)]
    print(f"\n## {name}{arguments}", flush=True)
    tables = subprocess.check_output([*command, *([flag, given] if given else [])], text=True)
    print(tables, flush=True)
    return tables.strip() + "\n" if given or not peer else None


def ratios(table):
    for row in table.splitlines():
        cells = [cell.strip().replace("`", "") for cell in row.strip("| ").split("|")]
        if re.fullmatch(r"[\d.]+x", cells[-1]):
            label = f"{cells[0]}, {cells[1]}" if cells[0][0].isdigit() else cells[0]
            yield label, float(cells[-1][:-1])


def chart(page):
    left, decade, step = 300, 190, 19
    shapes, y = [], 30
    for name, _, table in BLOCK.findall(page):
        if name in CHARTED and (rows := list(ratios(table))):
            y += step + 8
            shapes.append(f'<text x="12" y="{y}" font-weight="bold">{CHARTED[name]}</text>')
            for label, ratio in rows:
                y += step
                width = max(1, decade * math.log10(ratio))
                shapes += [
                    f'<text x="{left - 8}" y="{y}" text-anchor="end">{html.escape(label)}</text>',
                    f'<rect x="{left}" y="{y - 11}" width="{width:.0f}" height="13" fill="#26a"/>',
                    f'<text x="{left + width + 6:.0f}" y="{y}">{ratio:g}x</text>',
                ]
    axes = [
        f'<path d="M{x:.0f} 34V{y + 8}" stroke="#ddd"/>'
        f'<text x="{x:.0f}" y="26" text-anchor="middle" fill="#666">{tick}x</text>'
        for tick in (1, 2, 10, 100)
        for x in [left + decade * math.log10(tick)]
    ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{y + 20}" '
            'font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            '<text x="12" y="26" fill="#666">The peer\'s figure over ours (log scale)</text>',
            *axes,
            *shapes,
            "</svg>\n",
        ]
    )


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--pi", help="the pi executable")
    parser.add_argument("--okf", help="the command of OKF Harness")
    parser.add_argument("--frameworks", help="the Python that has embedding.py's peers")
    parser.add_argument("names", nargs="*", help="default: all")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    for name, arguments, _ in BLOCK.findall(PAGE.read_text("utf-8")):
        wanted = not options.names or f"{name}{arguments}" in options.names
        if wanted and (tables := measure(name, arguments, options)):
            mark = f"<!-- bench: {name}{arguments} -->\n"
            before, _, rest = PAGE.read_text("utf-8").partition(mark)
            page = before + mark + tables + rest[rest.index("<!-- end -->") :]
            PAGE.write_text(page, "utf-8")
            PAGE.with_suffix(".svg").write_text(chart(page), "utf-8")


if __name__ == "__main__":
    main()
