import pytest
from hypothesis import given
from hypothesis import strategies as st

from omk_agent_core.messages import Cost, ToolResultMessage, Usage, UserMessage
from omk_agent_core.records import to_wire
from omk_agent_core.transcript import inspect_transcript
from omk_coding_agent.sessions import (
    BashExecutionMessage,
    Compaction,
    CustomEntry,
    CustomMessage,
    ModelChange,
    SessionError,
    ThinkingLevelChange,
    build_context,
    convert_to_llm,
    session_stats,
)
from omk_coding_agent.sessions.context import pair_up, stored_messages
from omk_coding_agent.sessions.stats import SIDE_USAGE
from session_samples import call, chat, reopened, reply, result, texts


def test_a_move_of_the_leaf_lasts_with_nothing_appended_after_it(session):
    ids = chat(session, "one", "1", "two", "2")
    session.move_to(ids[1])
    again = reopened(session)
    assert (again.leaf_id, texts(again)) == (ids[1], ["one", "1"])
    assert [child.id for child in again.children()[ids[1]]] == [ids[2]]


def test_picking_a_prompt_takes_it_back_and_any_other_entry_becomes_the_leaf(session):
    ids = chat(session, "one", "1", "two", "2")
    prompt, answer = session.destination(ids[2]), session.destination(ids[1])
    assert (prompt.leaf_id, prompt.editor_text) == (ids[1], "two")
    assert (answer.leaf_id, answer.editor_text) == (ids[1], None)
    assert [entry.id for entry in prompt.left_behind] == ids[2:]
    with pytest.raises(SessionError, match="no entry 'nope'"):
        session.move_to("nope")


def test_taking_back_the_first_prompt_starts_a_second_root(session):
    ids = chat(session, "one", "1")
    session.move_to(session.destination(ids[0]).leaf_id)
    chat(session, "other")
    again = reopened(session)
    assert (texts(again), len(again.children()[None])) == (["other"], 2)


def test_the_summary_of_a_branch_reaches_the_model_at_the_new_position(session):
    ids = chat(session, "one", "1", "two", "2")
    session.move_to(ids[1], "two was a dead end")
    again = reopened(session)
    assert "two was a dead end" in texts(again)[2]
    assert (again.branch()[-1].from_id, len(texts(again))) == (ids[3], 3)


def test_a_move_into_the_middle_of_a_batch_leaves_a_valid_file(session):
    messages = (UserMessage("go"), reply(call("a"), call("b")), result("a"), result("b"))
    ids = [session.append_message(message).id for message in messages]
    session.move_to(ids[2])
    again = reopened(session)
    stored = stored_messages(again, again.branch())
    assert inspect_transcript(stored).ok
    assert "went back" in stored[-1].text


def test_a_label_can_be_changed_and_cleared(session):
    first, second = chat(session, "one", "1")
    for target, label in ((first, "a"), (second, "b"), (first, "c"), (second, None)):
        session.set_label(target, label)
    assert reopened(session).labels == {first: "c"}


def test_the_model_and_thinking_level_are_those_of_the_active_branch(session):
    assert (build_context(session).model, build_context(session).thinking_level) == (None, None)
    session.append(ThinkingLevelChange(thinking_level="low"))
    _, answer = chat(session, "one", "1")
    session.append(ModelChange(provider="other", model_id="large"))
    session.append(ThinkingLevelChange(thinking_level="max"))
    context = build_context(session)
    assert (context.model, context.thinking_level) == (("other", "large"), "max")
    session.move_to(answer)
    context = build_context(session)
    assert (context.model, context.thinking_level) == (("local", "small"), "low")


def test_only_the_latest_compaction_counts_even_if_it_keeps_an_earlier_one(session):
    ids = chat(session, "one", "1", "two", "2")
    session.append(Compaction(summary="first", first_kept_entry_id=ids[2]))
    chat(session, "three", "3")
    session.append(Compaction(summary="second", first_kept_entry_id=ids[3]))
    chat(session, "four")
    summary, *rest = texts(reopened(session))
    assert ("second" in summary, rest) == (True, ["2", "three", "3", "four"])


def test_application_messages_reach_the_model_as_the_same_user_message_each_time():
    ran = BashExecutionMessage("make", "boom", 2, truncated=True, full_output_path="/tmp/all")
    assert convert_to_llm(ran) is convert_to_llm(ran)
    assert all(part in convert_to_llm(ran).text for part in ("make", "boom", "was 2", "/tmp/all"))
    assert "forModel" not in to_wire(ran)
    assert convert_to_llm(CustomMessage("note", "hidden", display=False)).text == "hidden"
    assert convert_to_llm(BashExecutionMessage("ls", "", exclude_from_context=True)) is None


IDS = st.sampled_from(["a", "b", "a_2", ""])
HISTORIES = st.lists(
    st.just(UserMessage("hi"))
    | IDS.map(result)
    | st.lists(IDS, max_size=3).map(lambda ids: reply("so", *map(call, ids))),
    max_size=12,
)


@given(HISTORIES)
def test_any_history_becomes_a_valid_transcript_with_all_its_prompts_and_replies(history):
    paired = pair_up(history)
    assert inspect_transcript(paired).ok
    for kept in (history, paired):
        kept[:] = [message for message in kept if not isinstance(message, ToolResultMessage)]
    assert [message.text for message in paired] == [message.text for message in history]


@given(HISTORIES, HISTORIES)
def test_a_valid_transcript_is_left_alone_and_a_later_reply_never_changes_the_past(past, more):
    paired = pair_up(past)
    assert pair_up(paired) == paired
    assert pair_up([*past, reply("next"), *more])[: len(paired)] == paired


def test_stats_count_the_active_branch_and_what_every_branch_cost(session):
    usage = Usage(100, 10, 5, 1, 116, Cost(total=0.25))
    first = session.append_message(UserMessage("go"))
    session.append_message(reply("abandoned", usage=usage))
    session.move_to(first.id)
    session.append_message(reply(call("a"), usage=usage))
    session.append_message(result("a", "x" * 336))
    session.append(CustomEntry(custom_type="state"))
    assert to_wire(session_stats(session, 1000)) == {
        "sessionFile": str(session.path),
        "sessionId": session.id,
        "userMessages": 1,
        "assistantMessages": 1,
        "toolCalls": 1,
        "toolResults": 1,
        "totalMessages": 3,
        "tokens": {"input": 200, "output": 20, "cacheRead": 10, "cacheWrite": 2, "total": 232},
        "cost": 0.5,
        "contextUsage": {"tokens": 200, "contextWindow": 1000, "percent": 20.0},
    }
    session.append(Compaction(summary="short"))
    assert session_stats(session, 1000).context_usage.tokens < 50
    session.append_message(reply("unpriced", usage=Usage(cost=Cost(unknown=True))))
    assert session_stats(session).cost_unknown
    session.append(CustomEntry(custom_type=SIDE_USAGE, data=to_wire(usage)))
    assert session_stats(session).cost == 0.75
