"""Git clean filter: reduce `uv.lock` to versions, so that it suits any package index.

Plain `uv sync` keeps the pins of such a lock and fills the addresses back in.
"""

import re
import sys

DOWNLOADS = re.compile(r"^sdist = .*\n|^wheels = \[\n(?:    .*\n)*\]\n", re.MULTILINE)
METADATA = re.compile(r"\n\[package\.metadata[^\n]*\]\n(?:.+\n)*")
REGISTRY = re.compile(r'registry = "[^"]*"')


def versions_only(lock: str) -> str:
    return REGISTRY.sub('registry = "default"', METADATA.sub("", DOWNLOADS.sub("", lock)))


if __name__ == "__main__":
    sys.stdout.write(versions_only(sys.stdin.read()))
