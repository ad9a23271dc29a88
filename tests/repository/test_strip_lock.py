"""The filter that keeps package indexes' addresses out of the committed `uv.lock`."""

import subprocess
import sys
import tomllib
from pathlib import Path

from strip_lock import versions_only

ROOT = Path(__file__).parents[2]
LOCK = """\
version = 1

[[package]]
name = "library"
version = "1.2.3"
source = { registry = "https://index.example/simple" }
sdist = { url = "https://files.example/library.tar.gz", hash = "sha256:00", size = 1 }
wheels = [
    { url = "https://files.example/library-a.whl", hash = "sha256:01" },
    { url = "https://files.example/library-b.whl", hash = "sha256:02" },
]

[[package]]
name = "ours"
version = "0.9.0"
source = { editable = "packages/ours" }
dependencies = [
    { name = "library", version = "1.2.3", source = { registry = "https://index.example/simple" } },
]

[package.optional-dependencies]
extra = [
    { name = "library" },
]

[package.metadata]
requires-dist = [{ name = "library", specifier = ">=1" }]

[package.metadata.requires-dev]
dev = [{ name = "library" }]
"""


def without_addresses(value):
    if isinstance(value, list):
        return [without_addresses(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: "default" if key == "registry" else without_addresses(item)
        for key, item in value.items()
        if key not in ("sdist", "wheels", "metadata")
    }


def test_the_filter_keeps_versions_and_dependencies_and_drops_every_address():
    for lock in (LOCK, (ROOT / "uv.lock").read_text(encoding="utf-8")):
        stripped = versions_only(lock)
        assert tomllib.loads(stripped) == without_addresses(tomllib.loads(lock))
        assert "://" not in stripped
        assert versions_only(stripped) == stripped


def test_git_can_run_it_as_a_filter():
    command = [sys.executable, ROOT / "tools" / "strip_lock.py"]
    assert subprocess.check_output(command, input=LOCK, text=True) == versions_only(LOCK)
