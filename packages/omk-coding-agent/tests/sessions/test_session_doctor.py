import hashlib
import json
import os
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from omk_agent_core.messages import UserMessage
from omk_agent_core.results import NOT_STARTED
from omk_coding_agent.cli.session_doctor import doctor
from omk_coding_agent.sessions import SessionStore, read_session
from omk_coding_agent.sessions.attempts import run_journal_path
from omk_coding_agent.sessions.doctor import Examination, diagnose, repair
from session_samples import (
    call,
    chat,
    crashed,
    ended,
    full_disk,
    recording,
    reply,
    result,
    started,
    texts,
)

BATCH = (UserMessage("go"), reply(call("a"), call("b")), started("a"), ended("a", "A"))


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    environment = {"OMK_CODING_AGENT_DIR": str(tmp_path), "OMK_CODING_AGENT_SESSION_DIR": None}

    def run(*arguments):
        outcome = CliRunner().invoke(doctor, list(map(str, arguments)), env=environment)
        report = json.loads(outcome.stdout)
        assert outcome.exit_code == report["exitCode"]
        return report

    return run


def contents(path):
    return {file: file.read_bytes() for file in path.parent.iterdir()}


def add(path, data):
    path.write_bytes(path.read_bytes() + data)


def test_a_healthy_session_exits_0(run, session):
    chat(session, "one", "1")
    session.close()
    report = run("--session", session.id[:20])
    assert report.pop("repairId")
    assert {check["status"] for check in report.pop("normalizedChecks")} == {"healthy"}
    assert report == {
        "schemaVersion": 1,
        "command": "session_doctor",
        "mode": "inspect",
        "sessionId": session.id,
        "sessionPath": str(session.path),
        "status": "healthy",
        "exitCode": 0,
        "findings": [],
        "actions": [],
        "appliedActions": 0,
        "preconditionSha256": hashlib.sha256(session.path.read_bytes()).hexdigest(),
    }


def test_all_that_a_crash_leaves_is_listed_and_then_repaired(run, session):
    path = crashed(session, *BATCH)
    add(path, b'{"half')
    add(run_journal_path(path), b'{"torn')
    Path(f"{path}.compaction-transaction.json").write_text("{}")
    os.utime(path, (5, 5))
    before = contents(path)

    assert run("--session", path)["status"] == "issues"
    planned = run("--session", path, "--repair", "--dry-run")
    assert (planned["mode"], planned["exitCode"], contents(path)) == ("repair_dry_run", 1, before)
    assert [action["kind"] for action in planned["actions"]] == [
        "quarantine_session_trailing_fragment",
        "append_synthetic_tool_result",
        "quarantine_journal_trailing_fragment",
        "recover_run",
        "remove_stale_lock",
        "abandon_stale_compaction",
    ]

    done = run("--session", path, "--repair")
    assert (done["status"], done["appliedActions"], done["findings"]) == ("healthy", 6, [])
    assert Path(f"{path}.quarantine-{done['repairId']}").read_bytes() == b'{"half'
    assert Path(f"{path}.runjournal.quarantine-{done['repairId']}").read_bytes() == b'{"torn'
    assert texts(read_session(path))[2:] == ["A", NOT_STARTED]
    assert path.stat().st_mtime == 5


def entry(own, parent):
    return json.dumps({"type": "custom", "customType": "x", "id": own, "parentId": parent}).encode()


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        ([b"nonsense"], "invalid_jsonl"),
        ([entry("x", None).replace(b'"x"', b'"\xff"', 1)], "invalid_jsonl"),
        ([entry("x", None).replace(b"{", b'{"unread":"\xff",')], "invalid_utf8"),
        ([entry("x", None), entry("x", None)], "duplicate_id"),
        ([entry("x", "gone")], "missing_parent"),
        ([entry("x", "y"), entry("y", "x")], "cycle"),
    ],
)
def test_a_damaged_file_is_refused_untouched(run, session, lines, code):
    add(crashed(session, *BATCH), b"\n".join([*lines, b""]))
    before = contents(session.path)
    report = run("--session", session.path, "--repair")
    assert (report["exitCode"], report["actions"], contents(session.path)) == (2, [], before)
    assert code in [finding.get("code") for finding in report["findings"]]


@pytest.mark.parametrize(
    ("messages", "code"),
    [
        ([result("a")], "orphan_result"),
        ([reply(call("a")), result("a"), result("a")], "duplicate_result"),
        ([reply(call("a"), call("a")), result("a")], "duplicate_call_id"),
        ([reply(call("a")), reply("next")], "interleaved_non_result"),
        ([reply(call("a")), UserMessage("hm")], "interleaved_non_result"),
    ],
)
def test_an_ambiguous_transcript_is_refused(run, session, messages, code):
    for message in messages:
        session.append_message(message)
    session.close()
    report = run("--session", session.path, "--repair")
    assert (report["status"], report["findings"][0]["code"]) == ("refused", code)
    assert report["findings"][0]["ids"] == ["a"]


def test_a_broken_chain_a_bad_header_and_an_unknown_session_are_refused(run, session):
    journal = run_journal_path(crashed(session, *BATCH))
    journal.write_text(journal.read_text().replace("run-", "fun-"))
    assert "broken_chain" in [f.get("code") for f in run("--session", session.path)["findings"]]
    session.path.write_text("{}\n")
    assert run("--session", session.path)["findings"][0]["code"] == "invalid_header"
    assert run("--session", "nope")["errorCode"] == "session_not_found"


def test_a_file_that_changes_before_the_repair_is_left_alone(session):
    examination = Examination(crashed(session, *BATCH))
    add(session.path, b" ")
    changed = session.path.read_bytes()
    report = repair(examination, "id")
    assert (report.exit_code, report.error_code) == (2, "precondition_changed")
    assert session.path.read_bytes() == changed


def test_a_repair_on_a_full_disk_says_so_and_can_be_made_later(session):
    path = crashed(session, *BATCH)
    with full_disk():
        assert diagnose(path, "repair").error_code == "repair_failed"
    assert diagnose(path, "repair").status == "healthy"
    assert texts(read_session(path))[2:] == ["A", NOT_STARTED]


def test_a_run_in_progress_is_not_taken_for_a_crash(run, session):
    with closing(recording(session, *BATCH)):
        assert run("--session", session.path)["status"] == "healthy"
        assert run("--session", session.path, "--repair")["errorCode"] == "session_in_use"


def test_with_no_session_named_all_are_covered_and_the_worst_decides(run, store, session, tmp_path):
    assert (run()["sessionCount"], run()["exitCode"]) == (0, 0)
    crashed(session, *BATCH)
    with SessionStore(store.root, Path("/elsewhere"), folder=tmp_path / "mine").create() as other:
        chat(other, "fine")
    report = run("--session-dir", "mine")
    assert (report["scope"], report["sessionCount"], report["exitCode"]) == ("all", 2, 1)
    assert run("--repair")["exitCode"] == 0


def test_a_dry_run_without_repair_is_bad_usage():
    outcome = CliRunner().invoke(doctor, ["--dry-run"])
    assert (outcome.exit_code, "needs --repair" in outcome.stderr) == (2, True)


def test_an_id_used_again_and_an_aborted_reply_without_results_are_healthy(run, session):
    answered = [reply(call("call_0")), result("call_0")]
    aborted = [reply(call("call_0"), stop_reason="aborted"), UserMessage("no, this")]
    for message in [*answered, *aborted, *answered, *aborted]:
        session.append_message(message)
    session.close()
    assert run("--session", session.path)["status"] == "healthy"
