"""A workspace for the tests of the reading commands, written directly for speed."""

import hashlib
import json

from make_wiki import CONFIG
from okf_harness_core import Workspace


class Wiki(Workspace):
    def __init__(self, root, version=None, folder="wiki", **options):
        super().__init__(root, **options)
        self.folder = self.root / folder
        self._sources = 0
        self.write("okfh.config.yaml", CONFIG.replace("root: wiki", f"root: {folder}"))
        self.write(".okfh/manifest.jsonl", "")
        self.file("index.md", f'---\nokf_version: "{version}"\n---\n' if version else "# Wiki\n")

    def write(self, path, content):
        target = self.root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content if isinstance(content, bytes) else content.encode())
        return target

    def file(self, path, content):
        return self.write(self.folder / path, content)

    def page(self, id_, body="", fields=""):
        """A Topic with these further lines of frontmatter, which an index page lists."""
        listing = self.folder / "listing" / "index.md"
        before = listing.read_text(encoding="utf-8") if listing.exists() else ""
        self.write(listing, f"{before}- [page](</{id_}.md>)\n")
        fields += "\n" if fields else ""
        return self.file(f"{id_}.md", f"---\ntype: Topic\n{fields}---\n{body}\n")

    def source(self, text="A source.", original=None):
        """Register a source, and give its ID and the path of its copy."""
        self._sources += 1
        id_, path = f"src_20260101_{self._sources:04d}", f"raw/sources/s{self._sources}.md"
        row = {
            "id": id_,
            "kind": "file",
            "original": original or f"s{self._sources}.md",
            "path": path,
            "sha256": hashlib.sha256(text.encode()).hexdigest(),
            "added_at": "2026-01-01T00:00:00.000Z",
        }
        with (self.root / ".okfh/manifest.jsonl").open("a") as manifest:
            manifest.write(json.dumps(row) + "\n")
        return id_, self.write(path, text)

    def found(self, query, **options):
        return [hit.concept_id for hit in self.search(query, **options).data.results]

    def served(self, question, **options):
        return [item.concept_id for item in self.evidence(question, **options).data.evidence]

    def excerpt(self, question, **options):
        return self.evidence(question, **options).data.evidence[0].excerpt

    def findings(self):
        report = self.check()
        lint = report.harness_lint.findings
        return [*report.okf_conformance.findings, *lint.high, *lint.medium, *lint.low]

    def edges(self):
        return [(edge.origin, edge.to, edge.kind) for edge in self.graph().edges]


def codes(items):
    return [item.code for item in items]
