import hashlib
import json
import os
from contextlib import closing
from pathlib import Path
from unittest import mock

import pytest

from omk_agent_core.events import AgentStart, ToolExecutionLateSettlement, TurnEnd
from omk_agent_core.messages import Failure, UserMessage
from omk_agent_core.records import to_wire
from omk_agent_core.results import INTERRUPTED, NOT_STARTED
from omk_agent_core.transcript import inspect_transcript
from omk_coding_agent.journal import read_chain
from omk_coding_agent.sessions import (
    Cause,
    Recorder,
    Session,
    SessionStore,
    build_context,
    read_session,
)
from omk_coding_agent.sessions.attempts import calls_journal_path, run_journal_path
from omk_coding_agent.storage import WriteError
from session_samples import (
    call,
    chat,
    crashed,
    ended,
    feed,
    full_disk,
    recording,
    reply,
    result,
    started,
    texts,
)

PROMPT = UserMessage("go")
BATCH = (
    PROMPT,
    reply(call("a"), call("b"), call("c")),
    started("a"),
    started("b"),
    ended("b", "B"),
)


def resumed(path):
    with closing(Recorder(Session.open(path))) as recorder:
        return recorder


def journal(path):
    return read_chain(run_journal_path(path)).records


def events(path):
    return [record["event"] for record in journal(path)]


def outcome(session, *run, cause=None):
    with closing(recording(session, PROMPT, *run)) as recorder:
        return recorder.finish(cause)


def failed(kind, message="no", **failure):
    return reply(stop_reason="error", error_message=message, failure=Failure(kind, True, **failure))


def test_a_finished_attempt_leaves_the_session_and_one_journal(session):
    termination = outcome(session, reply(call("a")), started("a"), ended("a"), result("a"), reply())
    assert (termination.kind, termination.side_effects) == ("completed", "confirmed")
    assert sorted(session.path.parent.iterdir()) == [session.path, run_journal_path(session.path)]
    start, end = journal(session.path)
    assert (start["event"], end["event"]) == ("run_started", "run_finished")
    assert (start["runId"], end["termination"]) == (termination.run_id, to_wire(termination))
    again = resumed(session.path)
    assert (again.last_termination, again.session.warnings) == (termination, [])


def test_an_attempt_with_no_prompt_or_no_file_writes_nothing(store, session):
    with closing(recording(session)) as recorder:
        assert recorder.finish(Cause("configuration.invalid", "no model")).kind == "configuration"
    in_memory = SessionStore(store.root, store.cwd, persist=False).create()
    assert outcome(in_memory, reply(call("a")), started("a")).side_effects == "possible"
    assert not store.root.exists()


def test_syncs_come_with_the_prompt_and_before_a_side_effect_but_not_with_a_read(session):
    chat(session, "earlier", "yes")
    with closing(recording(session)) as recorder, mock.patch("os.fsync") as sync:
        synced = []
        sync.side_effect = lambda descriptor: synced.append(os.fstat(descriptor).st_ino)
        feed(recorder, PROMPT)
        assert synced == [session.path.stat().st_ino]
        synced.clear()
        feed(recorder, reply(call("a")), started("a", "read"), ended("a"), result("a"))
        feed(recorder, reply(call("b")))
        assert synced == []
        feed(recorder, started("b"))
        files = (session.path, calls_journal_path(session.path))
        assert set(synced) >= {path.stat().st_ino for path in files}


@pytest.mark.parametrize(
    ("failure", "cause_code", "kind", "retryable", "safe"),
    [
        ("auth", "provider.auth", "provider_auth", False, False),
        ("quota", "provider.rate_limit", "provider_rate_limit", True, True),
        ("overloaded", "provider.rate_limit", "provider_rate_limit", True, True),
        ("network", "provider.network", "provider_network", True, True),
        ("protocol", "provider.protocol", "provider_protocol", True, False),
        ("refusal", "provider.refusal", "provider_refusal", True, True),
        ("context_overflow", "provider.context_overflow", "context_overflow", True, False),
        ("invalid_request", "configuration.invalid", "configuration", False, False),
    ],
)
def test_a_failed_request_is_classified(session, failure, cause_code, kind, retryable, safe):
    end = outcome(session, failed(failure, retry_after_ms=7))
    assert (end.cause_code, end.kind, end.retry_after_ms) == (cause_code, kind, 7)
    assert (end.retryable, end.safe_to_auto_retry) == (retryable, safe)


@pytest.mark.parametrize(
    ("calls", "side_effects"),
    [
        ([started("a", "read"), ended("a")], "none"),
        ([ended("a", disposition="blocked")], "none"),
        ([started("a"), ended("a", disposition="failed")], "possible"),
        ([started("a"), ended("a")], "confirmed"),
    ],
)
def test_side_effects_come_from_the_calls_that_started(session, calls, side_effects):
    end = outcome(session, reply(call("a")), *calls, result("a"), failed("rate_limit"))
    assert (end.side_effects, end.safe_to_auto_retry) == (side_effects, side_effects == "none")


TIMED_OUT = (reply(call("a")), started("a"), ended("a", disposition="timeout", timeout_ms=50))


def test_a_timeout_names_the_attempt_only_if_it_ended_it(store):
    end = outcome(store.create(), *TIMED_OUT, result("a"))
    assert (end.kind, end.tool_call_id, end.tool_name) == ("tool_timeout", "a", "bash")
    assert outcome(store.create(), *TIMED_OUT, result("a"), reply("done")).kind == "completed"


def test_timeouts_and_late_settlements_are_audited_even_after_the_attempt(session):
    with closing(recording(session, PROMPT, *TIMED_OUT, result("a"))) as recorder:
        recorder.finish()
        feed(recorder, ToolExecutionLateSettlement("a", "bash", "timeout", "rejected"))
    _, timeout, _, late = journal(session.path)
    assert (timeout["event"], timeout["details"]["timeoutMs"]) == ("tool_timeout", 50)
    assert (late["event"], late["details"]["sessionRisk"]) == ("tool_late_settlement", "elevated")


def test_an_abort_and_a_signal_are_told_apart(store, session):
    aborted = (reply(call("a")), started("a"), ended("a", disposition="aborted"), result("a"))
    assert outcome(store.create(), *aborted).kind == "user_abort"
    signal = Cause("process.signal", "Stopped.", process_signal="SIGTERM")
    assert outcome(session, *aborted, cause=signal).process_signal == "SIGTERM"
    assert events(session.path) == ["run_started", "run_abandoned"]


def test_a_terminations_message_is_redacted_and_bounded_but_the_session_is_not(session):
    text = f"{'x' * 495} sk-{'Ab1' * 20} {'y' * 100}"
    end = outcome(session, failed("auth", text))
    assert (len(end.message), "sk-" in end.message) == (512, False)
    assert text in session.path.read_text()


def test_after_a_kill_each_call_is_told_as_what_it_was(session):
    recorder = resumed(crashed(session, *BATCH))
    assert texts(read_session(session.path))[2:] == [INTERRUPTED, "B", NOT_STARTED]
    crash = recorder.last_termination
    assert (crash.kind, crash.source, crash.phase) == (
        "process_crash",
        "inferred_on_resume",
        "resume",
    )
    assert (crash.side_effects, crash.safe_to_auto_retry) == ("possible", False)
    assert events(session.path) == ["run_started", "transcript_repaired", "run_recovered"]
    assert recorder.session.branch()[-1].data["insertedToolCallIds"] == ["a", "b", "c"]

    recovered = {path: path.read_bytes() for path in session.path.parent.iterdir()}
    resumed(session.path)
    assert {path: path.read_bytes() for path in session.path.parent.iterdir()} == recovered


def test_a_kill_among_the_result_messages_keeps_each_result_once(session):
    ends = (ended("a", "A"), started("c"), ended("c", "C"), result("a", "A"))
    resumed(crashed(session, *BATCH, *ends))
    assert texts(read_session(session.path))[2:] == ["A", "B", "C"]


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_text("junk\n")])
def test_without_evidence_a_call_is_never_said_not_to_have_run(session, harm):
    harm(calls_journal_path(crashed(session, *BATCH)))
    assert all("may have run" in text for text in texts(resumed(session.path).session)[2:])


def test_the_results_of_another_batch_with_the_same_ids_are_not_used(session):
    with Session.open(crashed(session, *BATCH)) as other_program:
        other_program.append_message(reply(call("b"), timestamp=1))
    assert "may have run" in texts(resumed(session.path).session)[-1]


def test_the_calls_journal_of_a_long_run_stays_short(session):
    turns = []
    for n in map(str, range(70)):
        turn = reply(call(n))
        turns += [turn, started(n, "read"), ended(n), result(n), TurnEnd(turn, ())]
    path = crashed(session, *turns, *BATCH[1:])
    assert len(read_chain(calls_journal_path(path)).records) < 30
    assert texts(resumed(path).session)[-3:] == [INTERRUPTED, "B", NOT_STARTED]


def test_on_a_full_disk_no_call_starts_and_the_run_ends_as_a_persistence_failure(session):
    with closing(recording(session, PROMPT)) as recorder:
        with full_disk():
            with pytest.raises(WriteError):
                feed(recorder, reply(call("a")))
            with pytest.raises(WriteError):
                feed(recorder, started("a"))
            feed(recorder, result("a", "not run"), reply(stop_reason="error"))
            end = recorder.finish()
        assert (end.kind, end.side_effects) == ("persistence", "none")
        assert "No space left on device" in end.message
        assert texts(read_session(session.path)) == ["go"]

        recorder.begin()
        feed(recorder, AgentStart(), UserMessage("again"), reply("done"))
        assert recorder.finish().kind == "completed"
    assert texts(read_session(session.path)) == ["go", "", "not run", "", "again", "done"]
    assert events(session.path) == ["run_started", "run_finished"] * 2


def test_closing_does_not_repeat_the_failure_that_ended_the_run(session):
    recorder = recording(session, PROMPT)
    with full_disk():
        with pytest.raises(WriteError):
            feed(recorder, reply("done"))
        assert recorder.finish().kind == "persistence"
        recorder.close()
    assert texts(resumed(session.path).session)[0] == "go"


def test_recovery_on_a_full_disk_gives_a_whole_session_and_keeps_its_evidence(session):
    path = crashed(session, *BATCH)
    with full_disk():
        recorder = Recorder(Session.open(path))
        assert texts(recorder.session)[2:] == [INTERRUPTED, "B", NOT_STARTED]
        assert "No space left" in recorder.session.warnings[-1]
        with pytest.raises(WriteError):
            recorder.close()
    assert texts(resumed(path).session)[2:] == [INTERRUPTED, "B", NOT_STARTED]


def test_a_run_journal_in_the_format_of_omk_is_continued(session):
    chat(session, "one")
    session.close()
    record = {"schemaVersion": 1, "seq": 0, "event": "run_started", "runId": "theirs"}
    record |= {"sessionId": session.id, "sessionRevision": 7, "prevHash": "0" * 64}

    def canonical(data):
        return json.dumps(data, sort_keys=True, separators=(",", ":"))

    record["hash"] = hashlib.sha256(canonical(record).encode()).hexdigest()
    run_journal_path(session.path).write_text(canonical(record) + "\n")
    assert resumed(session.path).last_termination.run_id == "theirs"
    assert [record["sessionRevision"] for record in journal(session.path)] == [7, 7]


def test_a_damaged_run_journal_is_set_aside_and_the_session_still_recovers(session):
    run_journal_path(crashed(session, *BATCH)).write_text("junk\n")
    again = resumed(session.path).session
    assert inspect_transcript(build_context(again).messages).ok
    assert (texts(again)[3], "line 1 is not a JSON object" in again.warnings[0]) == ("B", True)
    assert [path.read_text() for path in session.path.parent.glob("*.quarantine-*")] == ["junk\n"]
