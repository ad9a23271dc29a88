"""Running okfh in the test's own process, and a workspace to run it on."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from okf_harness_cli import main

EXAMPLE = Path(__file__).parents[3] / "examples" / "wiki"
INSTALLED = str(Path(sys.executable).with_name("okfh"))


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str

    @property
    def stream(self):
        assert not (self.stdout and self.stderr)
        return "stdout" if self.stdout else "stderr"

    @property
    def envelope(self):
        (line,) = getattr(self, self.stream).split("\n")[:-1]
        return json.loads(line)

    @property
    def data(self):
        assert self.stream == "stdout", self.stderr
        return self.envelope["data"]

    @property
    def failure(self):
        assert self.stream == "stderr", self.stdout
        return self.envelope["error"]["code"], self.status


def run(*arguments):
    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", newline="") for _ in range(2)]
    with redirect_stdout(streams[0]), redirect_stderr(streams[1]):
        status = main([str(argument) for argument in arguments])
    return Run(status, *(stream.detach().getvalue().decode() for stream in streams))


def okfh(*arguments):
    return run(*arguments, "--json")


def lay_example(root):
    """Register the example's source and write its pages. Returns the source's ID."""
    added = okfh("source", "add", EXAMPLE / "observatory-handbook.md", "--workspace", root)
    source_id = added.data["source"]["id"]
    for page in (EXAMPLE / "pages").rglob("*.md"):
        text = page.read_text("utf-8").replace("SOURCE_ID", source_id)
        (root / "wiki" / page.relative_to(EXAMPLE / "pages")).write_text(text, "utf-8")
    return source_id


def tree(root):
    """Every file that a user would mind, with its bytes."""
    return {
        path.relative_to(root).as_posix(): path.read_bytes()
        for path in root.rglob("*")
        if path.is_file() and not {".git", "cache"} & set(path.relative_to(root).parts)
    }
