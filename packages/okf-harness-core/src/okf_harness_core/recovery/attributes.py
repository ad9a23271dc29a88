"""Sources are known by their hashes, so Git must never convert their line endings."""

import glob

from okf_harness_core.config import Config
from okf_harness_core.files import inside, write_atomic
from okf_harness_core.manifest import read_manifest
from okf_harness_core.recovery.git import Git

ATTRIBUTES_FILE = ".gitattributes"


def sources_are_exposed(git: Git, config: Config | None) -> bool:
    """True in a workspace that another program made, or whose sources have moved."""
    if config is None or not read_manifest(config).sources:
        return False
    return git.fields("check-attr", "-z", "text", "--", f"{config.raw_sources}/a")[2] != "unset"


def protect_sources(config: Config) -> None:
    """Needs the write lock."""
    path = inside(config.root, ATTRIBUTES_FILE)
    before = path.read_bytes() if path.exists() else b""
    # A pattern ends at white space, and one that starts with ! or # is none.
    folder = "".join("?" if c.isspace() else c for c in glob.escape(config.raw_sources))
    rule = f"/{folder}/** -text\n".encode()
    if rule not in before:
        write_atomic(path, before + b"\n" * (before[-1:] not in b"\n") + rule)
