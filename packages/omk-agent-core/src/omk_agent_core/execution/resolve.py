"""From a call to its claims, with each path tied to the file that it really names."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path

from omk_agent_core.claims import READS_ANYTHING, Claim, Claims, reads, writes
from omk_agent_core.paths import resolve_path
from omk_agent_core.records import JsonObject
from omk_agent_core.tools import Tool

_KINDS = ("path", "session", "terminal", "network", "global")


def resolve_claims(tool: Tool, args: JsonObject, cwd: Path, *, strict: bool = False) -> Claims:
    """What the call touches. Whatever is in doubt is exclusive, which is always safe.

    With `strict`, a tool's word that it is parallel does not stand in for claims.
    """
    try:
        declared = _declared(tool, args, cwd, strict)
        if declared == "exclusive" or not all(map(_is_shareable, declared)):
            return "exclusive"
        return locate_claims(declared, cwd)
    except Exception:
        return "exclusive"


def locate_claims(claims: Sequence[Claim], cwd: Path) -> list[Claim]:
    """Raises `ValueError` or `OSError` for a path that cannot be followed."""
    return [_located(claim, cwd) if claim.kind == "path" else claim for claim in claims]


def is_side_effect_free(tool: Tool, args: JsonObject) -> bool:
    return tool.side_effect_free(args) if callable(tool.side_effect_free) else tool.side_effect_free


def _declared(tool: Tool, args: JsonObject, cwd: Path, strict: bool) -> Claims:
    if tool.execution_mode == "sequential":
        return "exclusive"
    if tool.resource_claims:
        declared = tool.resource_claims(args, cwd)
        return "exclusive" if declared == "exclusive" else (list(declared) or "exclusive")
    match tool.name, args.get("path"):
        case "bash" | "clarify", _:
            return "exclusive"
        case "read", str(path):
            return [reads(path)]
        case "write" | "edit", str(path):
            return [writes(path)]
        case "grep" | "find" | "ls", (str() | None) as folder:
            return [reads(folder if folder and folder.strip() else cwd)]
    if is_side_effect_free(tool, args):
        return [READS_ANYTHING]
    return [] if tool.execution_mode == "parallel" and not strict else "exclusive"


def _is_shareable(claim: Claim) -> bool:
    named = isinstance(claim.key, str) and bool(claim.key.strip())
    return named and claim.kind in _KINDS and claim.access in ("read", "write")


def _located(claim: Claim, cwd: Path) -> Claim:
    path = resolve_path(claim.key, cwd)
    if path.drive.startswith("\\\\"):
        raise ValueError("A network share may have other names that cannot be found from here.")
    real = os.path.realpath(path)
    return Claim("path", path.as_posix(), claim.access, real.replace(os.sep, "/"), _inode(real))


def _inode(path: str) -> str | None:
    """The identity of a file that has other names.

    A file with one name goes without: its number is free as soon as it is replaced, and the
    unrelated file that gets the number next would look like a conflict.
    """
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    linked = status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode)
    return f"{status.st_dev}:{status.st_ino}" if linked else None
