"""Registering sources, relating their revisions and planning their ingest."""

import json
import os
import shutil
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from okf_harness_core import OkfError, Workspace
from okf_harness_core.lock import write_lock
from okf_harness_core.sources.names import slug


@pytest.fixture(scope="module")
def _empty(tmp_path_factory):
    return Workspace.create(tmp_path_factory.mktemp("empty"), "Notes").root


@pytest.fixture
def workspace(_empty, tmp_path):
    return Workspace(shutil.copytree(_empty, tmp_path / "w"))


@pytest.fixture
def add(workspace, tmp_path):
    def add(name, text, **options):
        (tmp_path / name).write_bytes(text.encode())
        return workspace.add_source(tmp_path / name, **options).data.source

    return add


def code_of(call, *arguments, **options):
    with pytest.raises(OkfError) as caught:
        call(*arguments, **options)
    return caught.value.code


def open_pairs(workspace):
    return [(int(e.prior.id[-4:]), int(e.revision.id[-4:])) for e in workspace.open_revisions()]


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("Café Menu.PDF", "cafe-menu.pdf"),
        ("Cafe\u0301.md", "cafe.md"),
        ("a.tar.gz", "a-tar.gz"),
        (".env", "env"),
        ("हिन्दी.md", "हिन्दी.md"),
        ("がぎ.txt", "がぎ.txt"),
        ("서울 회의.txt", "서울-회의.txt"),
        ("Новый план.txt", "новый-план.txt"),
        ("❤️.txt", "source.txt"),
        ("NUL.txt", "nul-source.txt"),
        ("Rev. 2: final?", "rev-2-final"),
        ("会" * 80 + ".txt", "会" * 66 + ".txt"),
    ],
)
def test_a_copy_gets_a_legible_name_that_any_disk_accepts(add, name, stored):
    source = add(name, "text")
    assert (source.original, source.path.rpartition("/")[2]) == (name, stored)


@given(st.text())
def test_a_slug_is_always_one_short_safe_name(text):
    made = slug(text)
    assert 0 < len(made.encode()) <= 200
    assert not set(made) & set('/\\:*?"<>|. \0')
    assert made == made.strip("-")


def test_names_that_collapse_or_differ_only_in_case_are_stored_apart(workspace, add):
    names = ["会议.txt", "план.txt", "🙂.txt", "🙃.txt", "Plan.txt", "plan.TXT"]
    sources = [add(name, name) for name in names]
    assert len({source.path.casefold() for source in sources}) == len(names)
    assert [(workspace.root / s.path).read_text("utf-8") for s in workspace.sources()] == names
    assert workspace.check().status == "ready"


def test_an_unregistered_file_is_never_overwritten(workspace, add):
    stray = (workspace.root / add("a.txt", "a").path).with_name("B.txt")
    stray.write_text("stray")
    assert add("b.txt", "b").path.endswith("/b-2.txt")
    assert stray.read_text() == "stray"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8_still_gives_a_valid_manifest(workspace, add):
    assert add("caf\udce9.txt", "text") == workspace.sources()[0]


def test_the_same_bytes_are_reused_under_any_name(add):
    assert add("a.txt", "same") == add("b.txt", "same")


def test_a_url_is_normalised_and_loses_its_credentials(workspace):
    reply = workspace.add_source("HTTPS://user:hunter2@Bücher.example:443/a/../b c?x=1#f")
    source = reply.data.source
    assert source.original == "https://xn--bcher-kva.example/b%20c?x=1#f"
    assert [warning.code for warning in reply.warnings] == ["URL_CREDENTIALS_REMOVED"]
    assert not any(b"hunter2" in p.read_bytes() for p in workspace.root.rglob("*") if p.is_file())
    assert workspace.add_source(source.original).data.action == "reused"


@pytest.mark.parametrize("location", ["note.txt", "https://example.com/"])
def test_adding_the_original_again_puts_a_lost_or_altered_copy_back(
    workspace, tmp_path, monkeypatch, location
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "note.txt").write_text("true")
    copy = workspace.root / workspace.add_source(location).data.source.path
    for damage in (copy.unlink, lambda: copy.write_text("altered")):
        damage()
        again = workspace.add_source(location).data
        assert (again.action, again.restored) == ("reused", True)
        assert workspace.check().status == "ready"
    (backup,) = (workspace.root / ".okfh/backups").rglob(copy.name)
    assert backup.read_text() == "altered"


def test_a_manifest_as_an_editor_saved_it_is_read_and_extended(workspace, add):
    first = add("a\u2028.txt", "a")
    manifest = workspace.root / ".okfh/manifest.jsonl"
    row = manifest.read_bytes().strip().replace(b"{", b'{"mine":1,')
    manifest.write_bytes(saved := b"\xef\xbb\xbf\r\n" + row)
    second = add("b.txt", "b")
    assert workspace.sources() == [first, second]
    assert manifest.read_bytes().startswith(saved + b"\n")


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"id": "src_1"},
        {"id": "src_20260101_0001"},
        {"path": "raw/sources/../../README.md"},
        {"kind": "folder"},
        {"sha256": "AB" * 32},
        {"original": 7},
        {"status": "gone"},
        {"reference_concept": "wiki/topics/a.md"},
    ],
)
def test_a_bad_manifest_row_is_named_by_its_line(workspace, add, change):
    add("a.txt", "a")
    manifest = workspace.root / ".okfh/manifest.jsonl"
    row = json.loads(manifest.read_text())
    if change.keys() - {"id"}:
        row |= {"id": "src_20260101_0001", "path": "raw/sources/other.txt"}
    manifest.write_text(manifest.read_text() + json.dumps(row | change))
    with pytest.raises(OkfError, match="line 2") as caught:
        workspace.sources()
    assert caught.value.code == "MANIFEST_INVALID"


def test_the_ten_thousandth_source_of_a_day_is_refused(workspace, add):
    add("a.txt", "a")
    manifest = workspace.root / ".okfh/manifest.jsonl"
    manifest.write_text(manifest.read_text().replace("_0001", "_9999"))
    assert code_of(add, "b.txt", "b") == "SOURCE_REGISTRATION_FAILED"
    assert workspace.check().status == "ready"


def test_a_large_file_is_streamed(workspace, add, tmp_path):
    add("a.txt", "imports are done")
    with (tmp_path / "large.bin").open("wb") as file:
        file.truncate(24 << 20)
    tracemalloc.start()
    workspace.add_source(tmp_path / "large.bin")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 << 20


def test_a_symlink_cannot_lead_a_write_out_of_the_workspace(workspace, add, tmp_path):
    shutil.move(workspace.root / "raw/sources", tmp_path / "outside")
    (workspace.root / "raw/sources").symlink_to(tmp_path / "outside")
    assert code_of(add, "a.txt", "a") == "PATH_OUTSIDE_WORKSPACE"
    assert os.listdir(tmp_path / "outside") == ["README.md"]


def test_threads_that_register_at_once_all_succeed(workspace, add):
    with ThreadPoolExecutor(8) as pool:
        sources = list(pool.map(lambda n: add(f"{n}.txt", str(n)), range(16)))
    assert set(sources) == set(workspace.sources())


def test_a_writer_that_never_lets_go_is_reported_as_busy(workspace, add, monkeypatch):
    monkeypatch.setattr("okf_harness_core.lock.PATIENCE", 0)
    with write_lock(workspace.root):
        assert code_of(add, "a.txt", "a") == "SOURCE_ADD_BUSY"


def test_another_programs_lock_is_honoured_while_it_lives_and_cleared_after(workspace, add):
    lock = workspace.root / ".okfh/source-add.lock"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as holder:
        lock.write_text(json.dumps({"pid": holder.pid, "created_at": "now"}))
        waiting = threading.Thread(target=add, args=("a.txt", "a"))
        waiting.start()
        waiting.join(0.2)
        assert workspace.sources() == []
    waiting.join()
    assert (len(workspace.sources()), lock.exists()) == (1, False)


def test_a_clone_that_converts_line_endings_keeps_its_sources_whole(workspace, add, tmp_path):
    add("a.txt", "one\ntwo\n")
    workspace.install_guidance("all")
    workspace.checkpoint("A source.")
    clone = ["git", "clone", "-q", "-c", "core.autocrlf=true", workspace.root, tmp_path / "clone"]
    subprocess.run(clone, check=True)
    cloned = Workspace(tmp_path / "clone")
    assert b"\r\n" in (cloned.root / "okfh.config.yaml").read_bytes()
    assert cloned.check().status == "ready"
    assert cloned.install_guidance("all").planned_files == []


def test_the_newest_namesake_is_suspected_of_revising_every_earlier_one(workspace, add):
    one, two = add("a.txt", "1").id, add("a.txt", "2").id
    assert open_pairs(workspace) == [(1, 2)]
    first = workspace.reconcile(one, two, " Done. ")
    assert workspace.reconcile(one, two, "Again.") == first
    assert (workspace.root / ".okfh/reconciliation.jsonl").read_text().count("\n") == 1
    assert (first.note, open_pairs(workspace)) == ("Done.", [])
    add("a.txt", "3")
    assert open_pairs(workspace) == [(1, 3), (2, 3)]
    assert code_of(workspace.reconcile, one, two, "Late.") == "RECONCILIATION_EDGE_UNKNOWN"


def test_a_stated_revision_overrules_names(workspace, add):
    one = add("README.md", "1").id
    two = add("README-v2.md", "2", revises=one).id
    assert open_pairs(workspace) == [(1, 2)]
    workspace.reconcile(one, two, "Done.")
    add("README.md", "3", revises=two)
    assert open_pairs(workspace) == [(2, 3)]
    assert code_of(add, "README.md", "1", revises=two) == "RECONCILIATION_EDGE_UNKNOWN"
    assert code_of(add, "new.md", "4", revises="src_20000101_0001") == "SOURCE_NOT_REGISTERED"
    assert len(workspace.sources()) == 3


def test_dismissing_a_namesake_uncovers_the_revision_that_it_hid(workspace, add):
    one, two, unrelated = (add("README.md", text).id for text in "123")
    for prior in (one, two, two):
        workspace.dismiss(prior, unrelated, "Another project's.")
    assert open_pairs(workspace) == [(1, 2)]
    add("README.md", "3", revises=two)
    assert open_pairs(workspace) == [(1, 2), (2, 3)]


def test_a_damaged_ledger_is_never_appended_to(workspace, add):
    pair = add("a.txt", "1").id, add("a.txt", "2").id
    (workspace.root / ".okfh/reconciliation.jsonl").write_text("{}\n")
    assert code_of(workspace.reconcile, *pair, "Done.") == "RECONCILIATION_LEDGER_INVALID"


def test_an_ingest_plan_matches_names_under_the_configured_root(workspace, add):
    config = workspace.root / "okfh.config.yaml"
    config.write_text(config.read_text().replace("root: wiki", "root: kb"))
    kb = (workspace.root / "wiki").rename(workspace.root / "kb")
    source = add("Café Menu.txt", "Soup.")
    plan = workspace.plan_ingest("cafe-menu.txt")
    assert plan.recommended_reference_path == "kb/references/cafe-menu.md"
    assert plan.suggested_new_concept.path == "kb/topics/cafe-menu.md"
    for name in ("entities/café", "topics/cafe-menu", "references/menu", "topics/sources"):
        (kb / f"{name}.md").write_text("---\ntype: Topic\n---\n")
    plan = workspace.plan_ingest(source.id)
    assert [page.id for page in plan.candidate_concepts] == ["topics/cafe-menu", "entities/café"]
    assert plan.suggested_new_concept is None


def test_a_copy_whose_manifest_row_cannot_be_written_does_not_stay(workspace, add, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr("okf_harness_core.sources.register.append_rows", full)
        with pytest.raises(OkfError, match="No space left"):
            add("lost.md", "one")
    kept = add("kept.md", "two")
    assert [source.id for source in workspace.sources()] == [kept.id]
    assert not list((workspace.root / "raw").rglob("*lost*"))
