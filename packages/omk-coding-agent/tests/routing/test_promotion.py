import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from omk_coding_agent.routing.promotion import Evidence, Row, Tally, decide, tally
from omk_coding_agent.routing.weights import SHIPPED

TOOLS = Path(__file__).parents[4] / "tools" / "router"
GOOD = Evidence(
    comparison=Tally(0, 0, 200, 4, 20),
    holdout=Tally(0, 0, 40, 2, 2),
    baseline_kind="frozen_reference",
    unreviewed_behavior_changes=0,
    human_approved=True,
)


def test_only_rows_that_replay_the_same_are_credited():
    right, wrong = ["plan"] * 2, ["debug"] * 2
    sides = [(wrong, right), (right, wrong), (right, right), (["plan"], right)]
    sides.append((wrong, ["plan", "plan", "debug"]))
    assert tally(Row("plan", *each) for each in sides) == Tally(1, 1, 3, 1, 1)


@pytest.mark.parametrize(
    ("change", "blockers"),
    [
        ({}, []),
        ({"comparison": Tally(1, 1, 200, 4, 20)}, ["insufficient_replays", "unstable_evidence"]),
        ({"baseline_kind": "live"}, ["baseline_not_frozen"]),
        ({"comparison": Tally(0, 0, 200, 0, 19)}, ["insufficient_discordant_pairs"]),
        ({"comparison": Tally(0, 0, 200, 10, 14)}, ["mcnemar_not_significant"]),
        ({"comparison": Tally(0, 0, 200, 20, 4)}, ["candidate_not_favored"]),
        ({"holdout": Tally(0, 0, 39, 1, 0)}, ["insufficient_holdout", "holdout_regression"]),
        ({"unreviewed_behavior_changes": 1}, ["unreviewed_behavior_changes"]),
        ({"human_approved": False}, ["human_approval_missing"]),
        ({"holdout": Tally(0, 0, 1, 1, 1), "human_approved": False}, ["malformed_evidence"]),
        ({"unreviewed_behavior_changes": float("nan")}, ["malformed_evidence"]),
    ],
)
def test_the_gate_names_every_blocker_in_order(change, blockers):
    decision = decide(replace(GOOD, **change))
    assert (decision.promote, decision.blockers) == (not blockers, blockers)


def test_the_script_does_not_promote_weights_that_are_no_better(tmp_path):
    (tmp_path / "debug.txt").write_text("it crashes\n")
    arguments = ["--candidate", SHIPPED, "--compare-on", tmp_path]
    done = subprocess.run(
        [sys.executable, TOOLS / "evaluate.py", *arguments], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "candidate_not_favored, human_approval_missing" in done.stderr


def test_the_shipped_weights_meet_the_target_on_prompts_that_they_were_not_fitted_on():
    def prompts(folder):
        texts = (path.read_text(encoding="utf-8") for path in (TOOLS / folder).glob("*.txt"))
        return {line.casefold() for text in texts for line in text.splitlines()}

    assert not prompts("prompts") & prompts("held_out")
    table = subprocess.check_output([sys.executable, TOOLS / "evaluate.py"], text=True)
    *_, right, total, _ = table.split("|")
    assert int(right) >= 0.75 * int(total)
