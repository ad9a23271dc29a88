#!/usr/bin/env python3
"""Make docs/okfh-graph.png: the graph of this project's own manual and specs, imported as a wiki.

One page is tied to a source that is then deleted, and one is overdue, so that each colour shows.
Needs Chromium.
"""

import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image

from headless import headless_tab
from okf_harness_core import Workspace

ROOT = Path(__file__).parents[1]


def build(scratch: Path) -> Path:
    for folder in ("docs", "specs"):
        shutil.copytree(ROOT / folder, scratch / "pages" / folder)
    wiki = Workspace.create(scratch / "wiki", "The omk manual")
    wiki.import_folder(scratch / "pages", into=".")
    source = wiki.add_source(ROOT / "LICENSE").data.source
    for page, line in (
        ("docs/providers", f"sources: [{source.id}]"),
        ("docs/sessions", "stale_after: 2026-01-01"),
    ):
        file = wiki.root / f"wiki/{page}.md"
        file.write_bytes(file.read_bytes().replace(b"---\n", f"---\n{line}\n".encode(), 1))
    (wiki.root / source.path).unlink()
    return wiki.write_graph().report.html_path


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, headless_tab() as tab:
        tab.open(build(Path(scratch)), size=(1200, 700))
        picture = Image.open(io.BytesIO(tab.screenshot()))
    small = picture.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE)
    small.save(ROOT / "docs/okfh-graph.png", optimize=True)


if __name__ == "__main__":
    main()
