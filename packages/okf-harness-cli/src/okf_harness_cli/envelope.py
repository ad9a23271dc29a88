"""A command's result on its way out: as the JSON envelope or as text, with its exit status."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from okf_harness_cli.terminal import write_json, write_lines
from okf_harness_core.errors import OkfError
from okf_harness_core.records import Notice, to_wire

_EXIT_STATUS = {
    ("source add", "SOURCE_INPUT_REQUIRED"): 2,
    ("init", "RECOVERY_UNAVAILABLE"): 4,
    ("source add", "SOURCE_INPUT_NOT_FOUND"): 5,
    ("source add", "SOURCE_ADD_BUSY"): 5,
    ("source add", "SOURCE_REGISTRATION_FAILED"): 5,
    ("source add", "MANIFEST_INVALID"): 5,
    ("ingest plan", "MANIFEST_INVALID"): 5,
    ("unknown", "UNKNOWN"): 5,
}
_MAX_WARNINGS_SHOWN = 10


class Outcome(msgspec.Struct, frozen=True):
    """What a command found. `text` is lazy, and is only produced without `--json`."""

    data: object
    text: Iterable[str]
    next: Sequence[str] = ()
    warnings: Sequence[Notice] = ()
    ok: bool = True
    """False is a negative verdict, which still has its data and goes to standard output."""


class Envelope(msgspec.Struct):
    """What is known about the running command, whichever way it ends."""

    command: str
    as_json: bool
    workspace: Path | msgspec.UnsetType | None = msgspec.UNSET
    """Unset for a usage error, and None where there is no workspace."""

    def finish(self, outcome: Outcome) -> int:
        if self.as_json:
            wire = self._wire(outcome.ok, outcome.data, outcome.warnings, outcome.next)
            write_json(sys.stdout, to_wire(wire))
        else:
            write_lines(sys.stdout, outcome.text)
            # Standard output stays just the result, so that a page can be piped on.
            hints = (f"Next: {hint}" for hint in outcome.next)
            write_lines(sys.stderr, [*_warning_lines(outcome.warnings), *hints])
        return 0 if outcome.ok else 1

    def fail(self, error: OkfError, data: dict[str, object] | None = None) -> int:
        hints = [error.hint] if error.hint else []
        if self.as_json:
            problem: dict[str, object] = {"code": error.code, "message": error.message}
            if error.details is not None:
                problem["details"] = error.details
            wire = self._wire(False, data or {}, [], hints) | {"error": problem}
            write_json(sys.stderr, to_wire(wire))
        else:
            write_lines(sys.stderr, [f"Error: {error.message}", *hints])
        return _EXIT_STATUS.get((self.command, error.code), 1)

    def _wire(
        self, ok: bool, data: object, warnings: Sequence[Notice], hints: Sequence[str]
    ) -> dict[str, object]:
        wire: dict[str, object] = {"ok": ok, "command": self.command}
        if self.workspace is not msgspec.UNSET:
            wire["workspace"] = self.workspace
        return wire | {"data": data, "warnings": list(warnings), "next": list(hints)}


def _warning_lines(warnings: Sequence[Notice]) -> list[str]:
    lines = [f"Warning: {warning.message}" for warning in warnings[:_MAX_WARNINGS_SHOWN]]
    if (more := len(warnings) - len(lines)) > 0:
        lines.append(f"Warning: and {more} more; --json gives them all.")
    return lines
