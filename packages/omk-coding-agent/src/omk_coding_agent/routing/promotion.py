"""The gate that new weights must pass to replace the shipped ones. Pure."""

from collections.abc import Iterable, Sequence

from msgspec.structs import astuple

from omk_agent_core.records import Record
from omk_coding_agent.runner.task_kinds import TaskClass
from omk_coding_agent.significance import mcnemar_exact

MIN_REPLAYS, MIN_DISCORDANT, MIN_HOLDOUT, ALPHA = 2, 20, 40, 0.05


class Row(Record, frozen=True):
    """One labelled prompt, and what each side answered in each replay."""

    expected: TaskClass
    baseline: Sequence[TaskClass]
    candidate: Sequence[TaskClass]


class Tally(Record, frozen=True):
    insufficient: int
    unstable: int
    credited: int
    only_baseline: int
    """Credited rows that the baseline got right and the candidate wrong."""
    only_candidate: int


class Evidence(Record, frozen=True, kw_only=True):
    comparison: Tally
    holdout: Tally
    baseline_kind: str
    unreviewed_behavior_changes: int
    human_approved: bool


class Decision(Record, frozen=True):
    promote: bool
    blockers: list[str]


def tally(rows: Iterable[Row]) -> Tally:
    """A side that disagrees with itself earns nothing: there is no majority vote."""
    insufficient = unstable = credited = only_baseline = only_candidate = 0
    for row in rows:
        if min(len(row.baseline), len(row.candidate)) < MIN_REPLAYS:
            insufficient += 1
        elif len(set(row.baseline)) > 1 or len(set(row.candidate)) > 1:
            unstable += 1
        else:
            credited += 1
            only_baseline += row.baseline[0] == row.expected != row.candidate[0]
            only_candidate += row.candidate[0] == row.expected != row.baseline[0]
    return Tally(insufficient, unstable, credited, only_baseline, only_candidate)


def decide(evidence: Evidence) -> Decision:
    comparison, holdout = both = evidence.comparison, evidence.holdout
    counts = (*astuple(comparison), *astuple(holdout), evidence.unreviewed_behavior_changes)
    if any(type(count) is not int or count < 0 for count in counts) or any(
        each.only_baseline + each.only_candidate > each.credited for each in both
    ):
        return Decision(False, ["malformed_evidence"])
    lost, won = comparison.only_baseline, comparison.only_candidate
    checks = {
        "insufficient_replays": any(each.insufficient for each in both),
        "unstable_evidence": any(each.unstable for each in both),
        "baseline_not_frozen": evidence.baseline_kind != "frozen_reference",
        "insufficient_discordant_pairs": lost + won < MIN_DISCORDANT,
        "mcnemar_not_significant": mcnemar_exact(lost, won) >= ALPHA,
        "candidate_not_favored": won <= lost,
        "insufficient_holdout": holdout.credited < MIN_HOLDOUT,
        "holdout_regression": holdout.only_candidate < holdout.only_baseline,
        "unreviewed_behavior_changes": evidence.unreviewed_behavior_changes > 0,
        "human_approval_missing": not evidence.human_approved,
    }
    blockers = [name for name, applies in checks.items() if applies]
    return Decision(not blockers, blockers)
