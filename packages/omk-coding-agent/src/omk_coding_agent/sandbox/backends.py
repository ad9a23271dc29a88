"""The ways to confine a command, and what each of them cannot do."""

import sys
from typing import Literal, TypeAlias

from omk_agent_core.records import Record

Mode: TypeAlias = Literal["enforce", "audit", "off"]


class Backend(Record, frozen=True):
    name: str
    platform: str | None
    namespaces: bool = False
    enforces_read_only: bool = False
    missing: tuple[str, ...] = ()
    """The promised bounds that it lacks."""


NAMESPACES = Backend("namespaces", "linux", namespaces=True, enforces_read_only=True)
BUBBLEWRAP = Backend("bubblewrap", "linux", namespaces=True, enforces_read_only=True)
LANDLOCK = Backend(
    "landlock",
    "linux",
    missing=(
        "commands can reach the network and the host's services",
        "they can change file modes anywhere and signal the user's other processes",
        "protected files are restored after each command, not locked",
        "a hidden path inside a writable folder stays readable",
    ),
)
SANDBOX_EXEC = Backend(
    "sandbox-exec",
    "darwin",
    enforces_read_only=True,
    missing=("commands can reach the ports of the host's loopback",),
)
NO_BACKEND = Backend("none", None, missing=("commands run with all of the user's rights",))

_BEST_FIRST = (NAMESPACES, BUBBLEWRAP, LANDLOCK, SANDBOX_EXEC)


class SandboxState(Record, frozen=True):
    mode: Mode
    backend: str
    summary: str
    missing: tuple[str, ...]
    unavailable: dict[str, str]
    """Why each better backend could not be used."""


def parse_mode(text: str | None) -> Mode:
    """A misspelling must not switch the sandbox off."""
    word = (text or "").strip().lower()
    if word in ("0", "off", "false", "disable", "disabled", "none"):
        return "off"
    return "audit" if word == "audit" else "enforce"


def candidates(forced: str | None) -> list[Backend]:
    if not forced:
        return [backend for backend in _BEST_FIRST if backend.platform == sys.platform]
    names = [backend.name for backend in (*_BEST_FIRST, NO_BACKEND)]
    if forced not in names:
        raise ValueError(f"{forced!r} is not a sandbox backend: use one of {', '.join(names)}")
    return [backend for backend in _BEST_FIRST if backend.name == forced]
