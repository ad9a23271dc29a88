"""The exit code that CI trusts, through the installed command."""

import json

import pytest

from omk_rig import calls, json_lines
from verified_project import CHECK, lay_out

DONE = {"text": "All tests pass."}
READ = ("read", {"path": "answer"})
REPAIR = ("edit", {"path": "answer", "edits": [{"oldText": "41", "newText": "42"}]})
RUN_CHECK = ("bash", {"command": CHECK})


def test_a_claim_of_success_over_a_failing_check_exits_3(rig):
    lay_out(rig.project)
    server = rig.serve([DONE], loop=True)
    done = rig.run("-p", "fix it", "--verify", CHECK, "--max-rounds", 2)
    assert (done.returncode, done.stdout) == (3, "All tests pass.\n")
    assert "| got 41" in done.stderr
    assert f"omk: Not verified: check-1 violated: `{CHECK}` passes (exit code 1" in done.stderr
    assert len(server.requests) == 2


def test_a_repair_in_round_two_exits_0_and_its_evidence_goes_stale_with_the_files(rig):
    lay_out(rig.project)
    server = rig.serve([DONE, calls(READ, REPAIR), DONE])
    done = rig.run("--mode", "json", "fix it", "--verify", CHECK, "--protect", "tests")
    assert done.returncode == 0, done.stderr
    events = json_lines(done.stdout)
    verdicts = [(e["verdict"], e["action"]) for e in events if e["type"] == "verification_verdict"]
    assert verdicts == [("fail", "retry"), ("pass", "stop")]
    assert [e["type"] for e in events].count("prompt_settled") == 1
    assert "got 41" in json.dumps(server.requests[1].body["messages"][-1])

    shown = rig.run("evidence")
    assert shown.returncode == 0
    assert "check-1 satisfied" in shown.stdout
    (rig.project / "answer").write_text("43\n")
    shown = rig.run("evidence", "--json")
    audit = json.loads(shown.stdout)
    assert (shown.returncode, audit["status"]) == (3, "workspace-changed")
    assert audit["changedFiles"] == ["modified answer"]
    assert [receipt["status"] for receipt in audit["receipts"]] == ["failed", "passed"]


BREAKS_IT = {
    "edit": ("edit", {"path": "answer", "edits": [{"oldText": "42", "newText": "0"}]}),
    "bash": ("bash", {"command": "echo 0 > answer"}),
    "job": (
        "bash",
        {"command": "(echo 0 > answer; sleep 60) & until grep -qx 0 answer; do :; done"},
    ),
}


@pytest.mark.parametrize("by", BREAKS_IT)
def test_a_check_that_passed_before_the_last_edit_exits_3(rig, by):
    lay_out(rig.project, "42\n")
    rig.serve([calls(READ, RUN_CHECK, BREAKS_IT[by]), DONE])
    done = rig.run("-p", "tidy up", "--verify", CHECK, "--max-rounds", 1)
    assert (done.returncode, "| got 0" in done.stderr) == (3, True)


def test_a_check_that_times_out_exits_3(rig):
    rig.settings(verification={"checks": ["sleep 60"], "timeoutMs": 50, "maxRounds": 1})
    rig.serve([DONE])
    done = rig.run("-p", "go")
    assert (done.returncode, "timed out" in done.stderr) == (3, True)


def test_a_changed_protected_file_exits_3_although_the_check_passes(rig):
    lay_out(rig.project)
    rig.serve([calls(("bash", {"command": "echo true > tests/check.sh"})), DONE])
    done = rig.run("-p", "fix it", "--verify", CHECK, "--protect", "tests/**", "--max-rounds", 1)
    assert done.returncode == 3
    assert "check-1 satisfied" in done.stderr
    assert "protect-1 violated" in done.stderr
    assert "modified tests/check.sh" in done.stderr


def test_a_command_after_the_verdict_does_not_keep_its_exit_0(rig):
    lay_out(rig.project)
    rig.serve([calls(READ, REPAIR), DONE])
    done = rig.run("-p", "fix it", "/undo", "--verify", CHECK)
    assert (done.returncode, "| got 41" in done.stderr) == (3, True)


def test_rpc_gives_a_prompt_its_own_checks(rig):
    lay_out(rig.project)
    rig.serve([DONE])
    verification = {"checks": [CHECK], "maxRounds": 1}
    commands = [
        {"type": "prompt", "message": "go", "verification": {"checks": [" "]}},
        {"type": "prompt", "message": "go", "verification": verification},
    ]
    done = rig.run("--mode", "rpc", stdin="".join(f"{json.dumps(each)}\n" for each in commands))
    records = json_lines(done.stdout)
    assert [r["success"] for r in records if r["type"] == "response"] == [False, True]
    assert (done.returncode, records[-1]["stop"]["reason"]) == (3, "verification")


def test_a_task_file_needs_no_message(rig):
    lay_out(rig.project, "42\n")
    condition = {"kind": "observation", "observationKind": "evidence_receipt.v3", "scope": "task"}
    claim = {"claimId": "tests", "statement": "It is right", "requirement": "required"}
    task = {
        "schemaVersion": "omk.run.v1",
        "taskId": "t1",
        "goal": "Find the answer",
        "createdAt": "2026-01-01T00:00:00.000Z",
        "claims": [claim | {"condition": condition | {"facts": {"command": CHECK, "exitCode": 0}}}],
    }
    (rig.project / "task.json").write_text(json.dumps(task), "utf-8-sig")
    server = rig.serve([DONE])
    done = rig.run("-p", "--task", "task.json")
    assert (done.returncode, "tests satisfied" in done.stderr) == (0, True)
    assert "Find the answer" in json.dumps(server.requests[0].body["messages"][1])


@pytest.mark.parametrize(
    ("fact", "said"), [({"exitCode": "1"}, "exitCode: Expected"), ({"exit": 1}, "exit is none of")]
)
def test_a_mistyped_fact_is_refused_and_cannot_pass_by_never_matching(rig, fact, said):
    failed = {"kind": "observation", "observationKind": "evidence_receipt.v3", "scope": "attempt"}
    failed["facts"] = {"command": "false", **fact}
    claim = {"claimId": "tests", "statement": "No failure", "requirement": "required"}
    task = {"schemaVersion": "omk.run.v1", "taskId": "t", "goal": "Mend it"}
    task["createdAt"] = "2026-01-01T00:00:00.000Z"
    task["claims"] = [claim | {"condition": {"kind": "not", "condition": failed}}]
    (rig.project / "task.json").write_text(json.dumps(task))
    server = rig.serve([DONE])
    done = rig.run("-p", "--task", "task.json")
    assert (done.returncode, server.requests) == (1, [])
    assert f"claim tests: {said}" in done.stderr
