"""The Wall's checks. Each gives one `Check`, and the worst of them is the verdict."""

from collections.abc import Sequence
from typing import NamedTuple

from omk_adaptorch_wpl.replies import WallVerdict
from omk_adaptorch_wpl.verdicts import Adjudication, Verdict
from omk_adaptorch_wpl.wall.diff import Patch
from omk_adaptorch_wpl.wall.records import DeepEvidence, PolicyFlag
from omk_adaptorch_wpl.wall.scope import paths_outside
from omk_adaptorch_wpl.wall.secrets import secret_in

MAX_LISTED = 10

_WALL_VERDICTS: dict[Verdict, WallVerdict] = {
    "CONFIRMED": "PASS",
    "CORROBORATED-FAILURE": "ADVISORY",
    "INDETERMINATE": "INCONCLUSIVE",
    "VERIFIER-ERROR": "INCONCLUSIVE",
    "CONTRADICTED": "BLOCKED",
}


class Check(NamedTuple):
    verdict: WallVerdict
    summary: str
    flags: tuple[PolicyFlag, ...] = ()
    repair_hint: str | None = None


NO_PATHS = Check("INCONCLUSIVE", "no changed path could be read from the diff")
NOT_ADJUDICATED = Check(
    "INCONCLUSIVE", "runs were named but there is no client", ("EVIDENCE_DAG_INCOMPLETE",)
)
PREVIEW = Check(
    "ADVISORY", "a preview runs nothing", ("REPRO_OVERFIT_SUSPECT", "LOW_DISCRIMINATION")
)


def check_scope(patch: Patch, scope: Sequence[str]) -> Check:
    if outside := paths_outside(patch.paths, scope):
        return Check(
            "BLOCKED",
            f"outside the approved scope: {_listed([repr(path) for path in outside])}",
            ("CANDIDATE_LEAK_SUSPECT", "NON_NEGOTIABLE_BLOCKING"),
            f"Change only files within {_listed([repr(entry) for entry in scope])}.",
        )
    return Check("PASS", "every path is in the approved scope")


def check_secrets(patch: Patch) -> Check:
    found = [
        f"{kind} in {line.path!r} (diff line {line.diff_line})"
        for line in patch.added_lines
        if (kind := secret_in(line.text, line.path))
    ]
    if found:
        return Check(
            "BLOCKED",
            f"looks secret: {_listed(found)}",
            ("SECRET_SUSPECT", "NON_NEGOTIABLE_BLOCKING"),
            "Remove the credential, and read it from the environment or a secret store.",
        )
    return Check("PASS", "no added line looks secret")


def check_adjudication(result: Adjudication) -> Check:
    summary = f"the runs are {result.verdict} ({result.reason_code})"
    return Check(_WALL_VERDICTS[result.verdict], summary)


def check_deep_evidence(evidence: DeepEvidence) -> Check:
    if evidence.exit_code == 0:
        return Check("PASS", "the deep check passed")
    summary = f"the deep check exited with {evidence.exit_code}"
    return Check("BLOCKED", summary, ("DEEP_CHECK_FAILED",), f"Make {evidence.command!r} pass.")


def _listed(items: Sequence[str]) -> str:
    rest = len(items) - MAX_LISTED
    return ", ".join(items[:MAX_LISTED]) + (f" and {rest} more" if rest > 0 else "")
