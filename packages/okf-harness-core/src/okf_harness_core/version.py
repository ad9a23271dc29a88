"""This runtime's version, and how versions compare."""

import re

# A constant, because importlib.metadata costs more than a small command's whole work.
VERSION = "0.9.0"

_NUMBER = r"(0|[1-9][0-9]*)"
_LABEL = r"(?:0|[1-9][0-9]*|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_SEMVER = (
    rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_LABEL}(?:\.{_LABEL})*))?"
    r"(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)


def compare_versions(version: str, release: str = VERSION) -> int | None:
    """-1, 0 or 1 as `version` is older than, equal to or newer than a release, by default ours.

    None if `version` is not SemVer.
    """
    match = re.fullmatch(_SEMVER, version) if len(version) <= 256 else None
    if not match:
        return None
    # A prerelease needs only to sort below its own release.
    left = (*map(int, match.groups()[:3]), match[4] is None)
    right = (*map(int, release.split(".")), True)
    return (left > right) - (left < right)
