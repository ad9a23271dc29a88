import pytest
from hypothesis import given
from hypothesis import strategies as st

from omk_agent_core import (
    AssistantMessage,
    Envelope,
    Text,
    ToolCall,
    ToolResultMessage,
    TranscriptIntegrityError,
    Usage,
    UserMessage,
    closing_results,
    inspect_transcript,
    repair_transcript,
)
from omk_agent_core.transcript import Transcript

USER = UserMessage("hi")


def reply(*ids):
    calls = tuple(ToolCall(call_id, "t", {}) for call_id in ids)
    return AssistantMessage(calls, "api", "provider", "model", Usage(), "toolUse")


def result(call_id):
    return ToolResultMessage(call_id, "t", (Text("done"),), False)


def kinds(messages):
    return [issue.kind for issue in inspect_transcript(messages).issues]


def test_results_may_follow_their_reply_in_any_order():
    assert inspect_transcript([USER, reply("a", "b"), result("b"), result("a"), reply()]).ok


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([reply("a"), result("a"), result("a")], ["duplicate_result"]),
        ([USER, result("a")], ["orphan_result"]),
        ([reply("a"), result("a"), reply("a"), result("a")], ["duplicate_call_id"]),
        ([reply("a", "a"), result("a")], ["duplicate_call_id"]),
        ([reply("a"), USER, result("a")], ["interleaved_non_result"]),
        ([reply("a"), reply()], ["interleaved_non_result", "missing_result"]),
    ],
)
def test_damage_is_named_and_not_repaired(messages, expected):
    assert kinds(messages) == expected
    with pytest.raises(TranscriptIntegrityError, match=expected[0]) as raised:
        repair_transcript(messages)
    assert raised.value.report == inspect_transcript(messages)


def test_repair_tells_recovered_interrupted_and_unstarted_calls_apart():
    messages = [reply("kept", "recovered", "running", "waiting"), result("kept")]
    found = [result("stale"), result("kept"), result("recovered")]
    added = closing_results(messages, started={"recovered", "running"}, recovered=found)
    assert [message.tool_call_id for message in added] == ["recovered", "running", "waiting"]
    assert added[0] is found[2]
    assert "interrupted" in added[1].text
    assert "not started" in added[2].text
    envelopes = [Envelope.of(message.details) for message in added[1:]]
    assert [(e.disposition, e.execution_started) for e in envelopes] == [
        ("aborted", True),
        ("aborted", False),
    ]


def test_with_no_record_of_starts_repair_does_not_say_that_a_call_never_ran():
    [added] = closing_results([reply("a")])
    assert "may have run" in added.text
    assert added.is_error


@given(st.lists(st.integers(0, 3), max_size=5), st.data())
def test_a_transcript_cut_anywhere_is_repaired_once_and_for_all(widths, data):
    whole = []
    for turn, width in enumerate(widths):
        ids = [f"{turn}.{n}" for n in range(width)]
        whole += [USER, reply(*ids), *map(result, data.draw(st.permutations(ids)))]
    cut = whole[: data.draw(st.integers(0, len(whole)))]
    assert set(kinds(cut)) <= {"missing_result"}
    repaired = repair_transcript(cut)
    assert repaired[: len(cut)] == cut
    assert inspect_transcript(repaired).ok
    assert repair_transcript(repaired) == repaired


@given(st.integers(0, 5), st.slices(8))
def test_a_snapshot_reads_like_the_list_at_the_time_it_was_taken(length, part):
    messages = [UserMessage(str(n)) for n in range(length)]
    transcript = Transcript(messages)
    snapshot = transcript.messages
    transcript.append(USER)
    assert snapshot == messages
    assert snapshot[part] == messages[part]
    assert [snapshot[-n - 1] for n in range(length)] == messages[::-1]
    with pytest.raises(IndexError):
        snapshot[length]
