import re
import shutil
import stat
from pathlib import Path

import pytest

from omk_agent_core.messages import Image, Message, Text, Thinking, UserMessage
from omk_agent_core.transcript import inspect_transcript
from omk_coding_agent.sessions import (
    BashExecutionMessage,
    BranchSummary,
    Compaction,
    CustomEntry,
    CustomMessage,
    ModelChange,
    Session,
    SessionBusyError,
    SessionError,
    ThinkingLevelChange,
    UnknownEntry,
    build_context,
    read_session,
)
from omk_coding_agent.storage import ReadError, WriteError
from session_samples import (
    call,
    chat,
    full_disk,
    lines_of,
    reopened,
    reply,
    result,
    texts,
    write_lines,
)

HEADER = {"type": "session", "version": 3, "id": "s", "timestamp": "", "cwd": "/project"}


def said(text, role="user", **entry):
    return {"type": "message", "message": {"role": role, "content": text, "timestamp": 1}, **entry}


def test_nothing_is_saved_before_the_first_message_and_everything_with_it(store, session):
    session.append(ModelChange(provider="local", model_id="small"))
    session.set_name("draft")
    session.sync()
    assert not store.root.exists()

    chat(session, "hello")
    header, *entries = lines_of(session.path)
    assert header.keys() == {"type", "version", "id", "timestamp", "cwd"}
    assert [entry["type"] for entry in entries] == ["model_change", "session_info", "message"]
    assert [entry["parentId"] for entry in entries] == [None, entries[0]["id"], entries[1]["id"]]
    assert all(re.fullmatch("[0-9a-f]{8}", entry["id"]) for entry in entries)
    assert stat.S_IMODE(session.path.stat().st_mode) == 0o600


def test_every_kind_of_entry_comes_back_as_it_was(session):
    first = session.append_message(UserMessage((Text("look"), Image("AAAA", "image/png"))))
    session.append_message(reply(Thinking("hm", "signed"), "so", call("a", command="ls")))
    session.append_message(result("a", details={"lines": [1, None]}))
    session.append_message(BashExecutionMessage("ls", "a", exit_code=0))
    session.append_message(CustomMessage("todo", "two left", display=False))
    session.append(ThinkingLevelChange(thinking_level="high"))
    session.append(Compaction(summary="s", first_kept_entry_id=first.id, tokens_before=9))
    session.append(BranchSummary(from_id=first.id, summary="b", from_hook=True))
    session.append(CustomEntry(custom_type="state", data={"n": 1}))
    session.set_label(first.id, "start")
    session.set_name("two\nlines")
    again = reopened(session)
    assert again.entries == session.entries
    assert (again.name, again.labels, again.warnings) == ("two lines", {first.id: "start"}, [])


@pytest.mark.parametrize(
    "text", ["a\u2028b\u2029c\x85d\r\ne\0", "cut \ud83d", "caf\udce9 😀 \ufffd"]
)
def test_any_text_comes_back_exactly(session, text):
    chat(session, text, text)
    assert texts(reopened(session)) == [text, text]
    session.path.read_bytes().decode("utf-8")


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: data.rstrip(),
        lambda data: data.replace(b"\n", b"\n\n"),
    ],
)
def test_a_file_saved_by_an_editor_opens_and_goes_on(store, session, resave):
    chat(session, "one", "two")
    session.close()
    session.path.write_bytes(resave(session.path.read_bytes()))
    again = Session.open(store.latest())
    chat(again, "three")
    last = reopened(again)
    assert (texts(last), again.warnings, last.warnings) == (["one", "two", "three"], [], [])


def test_half_a_last_line_is_set_aside_with_a_warning(session):
    chat(session, "one", "two")
    session.close()
    half = '{"type":"message","id":"é'.encode()[:-1]
    session.path.write_bytes(session.path.read_bytes() + half)
    again = Session.open(session.path)
    assert "unfinished line" in again.warnings[0]
    chat(again, "three")
    assert texts(reopened(again)) == ["one", "two", "three"]
    assert [path.read_bytes() for path in session.path.parent.glob("*.quarantine-*")] == [half]


@pytest.mark.parametrize("damaged", [1, 2, 3, 4])
@pytest.mark.parametrize("damage", [lambda line: line[:70], lambda line: b"\xff\0garbage"])
def test_one_damaged_line_costs_only_itself(session, damaged, damage):
    for message in (UserMessage("go"), reply(call("a")), result("a"), reply("done")):
        session.append_message(message)
    chat(session, "more")
    session.close()
    lines = session.path.read_bytes().split(b"\n")
    lines[damaged] = damage(lines[damaged])
    session.path.write_bytes(b"\n".join(lines))

    again = Session.open(session.path)
    assert f"line {damaged + 1} is damaged" in again.warnings[0]
    assert len(again.branch()) == 4
    chat(again, "next")
    last = reopened(again)
    assert inspect_transcript(build_context(last).messages).ok
    assert texts(last)[-2:] == ["more", "next"]
    assert lines[damaged] in session.path.read_bytes()


def test_a_branch_whose_first_line_is_damaged_keeps_its_place(tmp_path):
    path = write_lines(
        tmp_path / "s.jsonl",
        HEADER,
        said("root", id="a", parentId=None),
        said("abandoned", id="b", parentId="a"),
        said("lost", id="c", parentId="a"),
        said("kept", id="d", parentId="c"),
    )
    path.write_text(path.read_text().replace('"lost"', '"lo'))
    assert texts(read_session(path)) == ["root", "kept"]


def test_cycles_and_repeated_ids_cannot_hang_a_reader(tmp_path):
    entries = [("one", "a", "b"), ("two", "b", "a"), ("again", "a", "b"), ("self", "c", "c")]
    lines = [said(text, id=own, parentId=parent) for text, own, parent in entries]
    path = write_lines(tmp_path / "s.jsonl", HEADER, *lines)
    assert texts(read_session(path)) == ["one", "two", "self"]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "not a session file"),
        ('{"id":"a"}\n', "not a session file"),
        ('{"type":"session","version":4,"id":"s"}\n', "version 4 session"),
    ],
)
def test_a_file_that_is_no_session_is_refused_untouched(tmp_path, content, complaint):
    (path := tmp_path / "s.jsonl").write_text(content)
    with pytest.raises(SessionError, match=complaint):
        Session.open(path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], content)


def test_a_missing_file_is_named_and_nothing_is_created(tmp_path):
    with pytest.raises(ReadError, match="No such file"):
        Session.open(tmp_path / "no" / "s.jsonl")
    assert not list(tmp_path.iterdir())


def test_a_second_writer_is_refused_by_any_name_but_readers_are_not(session, tmp_path):
    chat(session, "mine")
    (link := tmp_path / "link.jsonl").symlink_to(session.path)
    with pytest.raises(SessionBusyError, match=r"open in process \d+.*--fork"):
        Session.open(link)
    assert texts(read_session(link)) == ["mine"]
    assert texts(reopened(session)) == ["mine"]
    with pytest.raises(SessionError, match="closed"):
        chat(session, "late")


def test_after_a_full_disk_the_session_opens_and_goes_on_with_nothing_lost(session):
    chat(session, "one")
    with full_disk(room=30), pytest.raises(WriteError, match="No space left on device"):
        chat(session, "two")
    assert texts(read_session(session.path)) == ["one"]
    chat(session, "three")
    assert texts(reopened(session)) == ["one", "two", "three"]


def test_a_first_prompt_that_does_not_fit_is_saved_with_the_next(session):
    with full_disk(), pytest.raises(WriteError):
        chat(session, "one")
    assert not session.path.exists()
    chat(session, "two")
    assert texts(reopened(session)) == ["one", "two"]


def test_a_torn_session_opens_while_the_disk_is_still_full(session):
    chat(session, "one")
    session.close()
    session.path.write_bytes(session.path.read_bytes() + b'{"type":"mess')
    with full_disk():
        again = Session.open(session.path)
    chat(again, "two")
    last = reopened(again)
    assert (texts(last), last.warnings) == (["one", "two"], [])


def test_a_session_recorded_by_pi_goes_on_although_it_reuses_a_call_id(tmp_path):
    recorded = Path(__file__).with_name("recorded_by_pi.jsonl")
    session = Session.open(Path(shutil.copy(recorded, tmp_path)))
    chat(session, "thanks")
    context = build_context(reopened(session))
    assert inspect_transcript(context.messages).ok
    assert [message.text[:8] for message in context.messages] == [
        *("Fix add", "Reading.", "def add(", "(no outp", "", "Successf", "Fixed.", "thanks")
    ]
    assert (context.model, context.thinking_level) == (("local", "scripted"), "off")
    assert session.path.read_bytes().startswith(recorded.read_bytes())


def test_version_1_becomes_a_tree_and_keeps_its_compaction(tmp_path):
    compaction = {"type": "compaction", "summary": "so far", "firstKeptEntryIndex": 2}
    header = {"type": "session", "id": "s", "cwd": "/project", "provider": "old"}
    path = write_lines(tmp_path / "s.jsonl", header, said("old"), said("kept"), compaction)
    session = Session.open(path)
    chat(session, "new")
    summary, *rest = texts(reopened(session))
    assert ("so far" in summary, rest) == (True, ["kept", "new"])
    assert lines_of(path)[0] == header | {"version": 3}


def test_version_2_hook_messages_become_custom_messages(tmp_path):
    hook = said("from a hook", role="hookMessage", id="a", parentId=None)
    hook["message"] |= {"customType": "note", "display": True}
    path = write_lines(tmp_path / "s.jsonl", HEADER | {"version": 2}, hook)
    assert texts(read_session(path)) == texts(reopened(Session.open(path))) == ["from a hook"]
    assert lines_of(path)[1]["message"]["role"] == "custom"


def test_unknown_types_roles_fields_and_blocks_are_kept_in_copies(store, tmp_path):
    blocks = [{"type": "video", "url": "v"}, {"type": "text", "text": "seen", "extra": None}]
    entries = [
        said("hello", id="a", parentId=None, mood="good"),
        {"type": "usage_report", "id": "b", "parentId": "a", "tokens": 5},
        said("psst", role="whisper", id="c", parentId="b"),
        said(blocks, role="assistant", id="d", parentId="c"),
    ]
    source = read_session(write_lines(tmp_path / "s.jsonl", HEADER, *entries))
    with store.clone(source) as clone:
        assert texts(clone) == ["hello", "seen"]
        assert lines_of(clone.path)[1:] == entries


@pytest.mark.parametrize("usage", [None, {"input": "n/a"}, {"cost": {"total": None}}])
def test_a_reply_whose_usage_is_unreadable_is_kept_with_its_usage_unknown(tmp_path, usage):
    entry = said("kept", role="assistant", id="a", parentId=None)
    entry["message"]["usage"] = usage
    tree = read_session(write_lines(tmp_path / "s.jsonl", HEADER, entry))
    (message,) = build_context(tree).messages
    assert (message.text, message.usage.unknown) == ("kept", True)


def test_an_applications_own_role_is_stored(session):
    class Note(Message, frozen=True, tag="note"):
        text: str

    entry = session.append_message(Note("mine"))
    stored = reopened(session).entries[entry.id]
    assert isinstance(stored, UnknownEntry)
    assert stored.data["message"]["text"] == "mine"
