import os
import re
import uuid
from pathlib import Path

import pytest

from omk_coding_agent.sessions import SessionError, SessionStore, read_session
from session_samples import chat, reopened, texts


def saved(store, session_id=None, prompt="hello", at=None):
    with store.create(session_id) as session:
        chat(session, prompt, "hi")
    if at is not None:
        os.utime(session.path, (at, at))
    return session.path


def test_a_session_is_filed_under_its_folder_time_and_uuid7(tmp_path):
    session = SessionStore(tmp_path, Path("/home/me/a:b")).create()
    assert session.path.parent == tmp_path / "--home-me-a-b--"
    assert re.fullmatch(rf"[\d-]{{10}}T[\d-]{{12}}Z_{session.id}\.jsonl", session.path.name)
    assert uuid.UUID(session.id).version == 7


def test_the_latest_is_the_last_written_that_is_a_session(store):
    assert store.latest() is None
    resumed = saved(store, at=200)
    saved(store, at=100)
    (store.folder / "empty.jsonl").touch()
    assert store.latest() == resumed


@pytest.mark.parametrize("folder", [None, "chosen"])
def test_working_folders_that_share_a_session_folder_never_mix(tmp_path, folder):
    one, other = (
        SessionStore(tmp_path, Path(cwd), folder=folder and tmp_path / folder)
        for cwd in ("/a/b-c", "/a-b/c")
    )
    assert one.folder == other.folder
    mine, theirs = saved(one, "same", at=1), saved(other, "same", at=2)
    assert (one.latest(), one.with_id("same"), one.find("sa")) == (mine, mine, mine)
    assert [row.path for row in other.listings()] == [str(theirs)]


@pytest.mark.parametrize("cwd", ["/" + "/".join(["깊은폴더"] * 40), "/caf\udce9"])
def test_any_working_folder_can_have_sessions(tmp_path, cwd):
    store = SessionStore(tmp_path, Path(cwd))
    assert saved(store) == store.latest()


def test_a_session_is_found_by_path_id_or_the_start_of_its_id(store):
    short, long = saved(store, "abc"), saved(store, "abcdef")
    elsewhere = saved(SessionStore(store.root, Path("/elsewhere")), "xyz")
    assert [store.find(name) for name in ("abc", "abcd", "x", str(long))] == [
        *(short, long, elsewhere, long)
    ]
    assert store.with_id("ab") is None
    for name, complaint in (("ab", "2 sessions match"), ("q", "No session"), ("./q", "no session")):
        with pytest.raises(SessionError, match=complaint):
            store.find(name)


@pytest.mark.parametrize("session_id", ["", "../up", "a b", ".hidden", "x" * 129])
def test_an_id_that_is_no_safe_file_name_is_refused(store, session_id):
    with pytest.raises(SessionError, match="cannot be a session id"):
        store.create(session_id)


def test_listings_are_newest_first_and_skip_what_is_no_session(store):
    saved(store, prompt="old", at=1)
    saved(store, prompt="new", at=3)
    saved(SessionStore(store.root, Path("/elsewhere")), prompt="other", at=2)
    (store.folder / "broken.jsonl").write_text("nonsense\n")
    rows = [(row.first_prompt, row.message_count, row.modified_ms) for row in store.listings()]
    assert rows == [("new", 2, 3000), ("old", 2, 1000)]
    assert [row.first_prompt for row in store.listings(everywhere=True)] == ["new", "other", "old"]


def test_a_store_that_does_not_persist_writes_nothing(store):
    original = saved(store)
    in_memory = SessionStore(store.root, store.cwd, persist=False)
    with in_memory.copy(read_session(original)) as session:
        chat(session, "more")
    assert (session.path, texts(session)) == (None, ["hello", "hi", "more"])
    assert list(store.folder.iterdir()) == [original]


@pytest.fixture
def ids(session):
    ids = chat(session, "one", "1", "abandoned", "2")
    session.set_label(ids[0], "start")
    session.set_label(ids[2], "bad idea")
    session.set_name("named")
    session.move_to(ids[1])
    return [*ids, *chat(session, "two", "2")]


def test_a_copy_has_every_branch_and_belongs_to_its_new_folder(store, session, ids):
    copy = reopened(SessionStore(store.root, Path("/elsewhere")).copy(session))
    assert (copy.entries, copy.leaf_id) == (session.entries, ids[-1])
    assert (copy.header.cwd, copy.header.parent_session) == ("/elsewhere", str(session.path))
    assert copy.id != session.id


def test_a_clone_has_the_active_branch_with_its_labels_and_name(store, session, ids):
    clone = reopened(store.clone(session))
    assert texts(clone) == ["one", "1", "two", "2"]
    assert (clone.labels, clone.name, ids[2] in clone.entries) == (
        {ids[0]: "start"},
        "named",
        False,
    )


def test_a_fork_stops_before_a_prompt_and_hands_back_its_text(store, session, ids):
    assert session.prompts() == {ids[0]: "one", ids[4]: "two"}
    fork, text = store.fork(session, ids[4])
    assert (texts(reopened(fork)), text) == (["one", "1"], "two")
    empty, _ = store.fork(session, ids[0])
    assert not empty.path.exists()
    with pytest.raises(SessionError, match="not a user message"):
        store.fork(session, ids[1])


def test_two_sessions_of_one_id_and_millisecond_never_share_a_file(store, monkeypatch):
    times = iter(["2030-01-01T00:00:00.000Z"] * 3 + ["2030-01-01T00:00:00.001Z"])
    monkeypatch.setattr("omk_coding_agent.sessions.store.now_iso", lambda: next(times))
    slow = store.create("same")
    first = saved(store, "same")
    content = first.read_bytes()
    assert saved(store, "same") != first
    with pytest.raises(SessionError, match="just created"):
        chat(slow, "late")
    assert first.read_bytes() == content


@pytest.mark.parametrize("session_id", ["nightly.jsonl", "a.jsonl.b"])
def test_an_id_that_could_not_be_found_again_is_refused(store, session_id):
    with pytest.raises(SessionError, match="cannot be a session id"):
        store.create(session_id)
