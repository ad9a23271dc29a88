"""Many sources at once; their revisions and retractions."""

import hashlib
import itertools
import os

import pytest

from okf_harness_core.sources import register
from source_samples import added, refusal
from wiki_pages import Wiki, codes


@pytest.fixture
def wiki(tmp_path):
    return Wiki(tmp_path / "w")


@pytest.fixture
def docs(tmp_path):
    for name in ("README.md", "a/README.md", "b/README.md", "b/c/notes.txt", ".git/x", "a/.x"):
        (path := tmp_path / "docs" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    return tmp_path / "docs"


def rests_on(source):
    return f"okfh:\n  sources: [{source.id}]"


def test_a_folder_gives_its_visible_files_in_order_with_progress(wiki, docs):
    (docs / "link").symlink_to(docs / "a")
    (docs / "copy.md").write_text("README.md")
    planned, steps = wiki.add_sources([docs], dry_run=True).data, []
    reply = wiki.add_sources([docs], progress=lambda *step: steps.append(step))
    assert [done.action for done in reply.data] == ["registered", "reused", *["registered"] * 3]
    assert [done.source.path for done in reply.data] == [done.source.path for done in planned]
    assert [source.folder for source in wiki.sources()] == [None, "a", "b", "b/c"]
    assert (codes(reply.warnings), steps[-1]) == (["SOURCE_INPUT_SKIPPED"], (53, 53))
    assert wiki.check().status == "ready"


def test_a_namesake_revises_only_the_one_from_its_own_folder(wiki, docs):
    _, a, b, _ = (done.source.id for done in wiki.add_sources([docs]).data)
    (docs / "a/README.md").write_text("Revised.")
    assert [done.revises for done in wiki.add_sources([docs]).data] == [None, a, None, None]
    (docs / "b/README.md").write_text("Revised too.")
    assert wiki.add_source(docs / "b/README.md").data.revises == b
    assert len(wiki.open_revisions()) == 2


def test_a_folder_that_holds_the_workspace_does_not_bring_it_in(wiki, docs):
    assert len(wiki.add_sources([docs.parent]).data) == 4
    assert refusal(wiki.add_sources, [wiki.folder]).code == "SOURCE_INPUT_UNSUPPORTED"


def test_a_batch_that_fails_part_way_leaves_nothing(wiki, docs, monkeypatch):
    assert refusal(wiki.add_sources, [docs, docs / "gone"]).code == "SOURCE_INPUT_NOT_FOUND"
    moves, move = itertools.count(), register.move_into_place
    monkeypatch.setattr(
        register, "move_into_place", lambda *paths: move(*paths) if next(moves) < 2 else os.stat("")
    )
    assert refusal(wiki.add_sources, [docs]).code == "SOURCE_REGISTRATION_FAILED"
    assert (wiki.sources(), wiki.check().status) == ([], "ready")


def test_a_diff_shows_the_changed_lines_and_the_pages_that_rest_on_them(wiki):
    old = added(wiki, "terms.txt", "Terms\r\nLimit: 20\r\n")
    wiki.page("references/terms", "", f"okfh:\n  source_id: {old.id}")
    wiki.page("a", "[Terms](references/terms.md)")
    wiki.page("unrelated")
    assert refusal(wiki.source_diff, old.id).code == "RECONCILIATION_EDGE_UNKNOWN"
    new = added(wiki, "terms.txt", "Terms\nLimit: 50\n--- end")
    found = wiki.source_diff(old.id, new.id).data
    assert found == wiki.source_diff(old.id).data == wiki.source_diff(new.id).data
    assert found.patch.text == "@@ -1,2 +1,3 @@\n Terms\n-Limit: 20\n+Limit: 50\n+--- end\n"
    assert (found.added_lines, found.removed_lines) == (2, 1)
    assert found.affected_pages == ["wiki/a.md", "wiki/references/terms.md"]


def test_reconciling_takes_a_page_that_changed_after_the_revision_came(wiki):
    old = added(wiki, "terms.txt", "20")
    a, b = (wiki.page(name, "20", rests_on(old)) for name in "ab")
    new = added(wiki, "terms.txt", "50")
    a.touch()
    wiki.page("references/new", "50", f"okfh:\n  source_id: {new.id}")
    error = refusal(wiki.reconcile, old.id, new.id, "Done.")
    assert error.code == "RECONCILIATION_PAGES_UNCHANGED"
    assert error.details == {"affectedPages": ["wiki/a.md", "wiki/b.md"]}
    assert wiki.reconcile(old.id, new.id, "Same.", unchanged=True, dry_run=True).unchanged_pages
    wiki.page("a", "50", rests_on(new))
    row = wiki.reconcile(old.id, new.id, "Done.")
    assert row.page_digests["wiki/b.md"] == hashlib.sha256(b.read_bytes()).hexdigest()
    assert (len(row.page_digests), row.unchanged_pages) == (3, ["wiki/b.md"])


def test_a_revision_that_another_program_registered_is_judged_by_the_history(wiki):
    old = added(wiki, "terms.txt", "20")
    page = wiki.page("a", "20", rests_on(old))
    wiki.checkpoint("First.")
    new, _ = wiki.source("50", "terms.txt")
    wiki.checkpoint("Second.")
    page.touch()
    assert refusal(wiki.reconcile, old.id, new, "Done.").code == "RECONCILIATION_PAGES_UNCHANGED"
    wiki.page("a", "50", rests_on(old))
    assert wiki.reconcile(old.id, new, "Done.").unchanged_pages == []


def test_a_page_that_still_names_an_older_version_is_flagged_by_the_next(wiki):
    one = added(wiki, "1.txt", "20")
    wiki.page("a", "The limit is 20.", rests_on(one))
    two = added(wiki, "2.txt", "20.", revises=one.id)
    wiki.reconcile(one.id, two.id, "Only punctuation.", unchanged=True)
    added(wiki, "3.txt", "50", revises=two.id)
    assert codes(wiki.evidence("limit").warnings) == ["SOURCE_LINEAGE_SUSPECTED"]


def test_a_page_rewritten_for_a_revision_rests_on_it_without_naming_it(wiki):
    old = added(wiki, "terms.txt", "20")
    for name in "ab":
        wiki.page(name, "The limit is 20.", rests_on(old))
    new = added(wiki, "terms.txt", "50")
    wiki.page("a", "The limit is 50.", rests_on(old))
    wiki.reconcile(old.id, new.id, "It rose.")
    assert wiki.retract(new.id, confirmed=True).affected_pages == ["wiki/a.md"]
    assert wiki.served("limit") == ["b"]
    wiki.page("a", "The limit is 20.", rests_on(old))
    assert wiki.findings() == []


def test_retracting_a_version_joins_those_on_either_side_of_it(wiki):
    one = added(wiki, "1.txt", "1")
    two = added(wiki, "2.txt", "2", revises=one.id)
    three = added(wiki, "3.txt", "3", revises=two.id)
    wiki.retract(two.id)
    assert [edge.ids for edge in wiki.open_revisions()] == [(one.id, three.id)]


@pytest.mark.parametrize("stated", [False, True])
def test_a_file_that_went_back_is_told_which_versions_to_retract(wiki, tmp_path, stated):
    versions = []
    for text in "1234":
        revises = versions[-1].id if stated and versions else None
        versions.append(added(wiki, "terms.txt", text, revises=revises))
    one, two, three, four = (source.id for source in versions)
    reverted, newest = tmp_path / "terms.txt", tmp_path / "newest.txt"
    reverted.write_text("2")
    newest.write_text("4")
    reply = wiki.add_source(reverted)
    (warning,) = reply.warnings
    assert (reply.data.action, reply.data.source.id) == ("reused", two)
    assert warning.code == "SOURCE_REVERTED"
    assert f"(okfh source retract {three}; okfh source retract {four})" in warning.message
    assert not wiki.add_sources([reverted, newest]).warnings
    wiki.retract(three)
    wiki.retract(four)
    assert not wiki.add_source(reverted).warnings
    assert [edge.ids for edge in wiki.open_revisions()] == [(one, two)]


def test_a_retraction_can_be_undone_and_its_copy_may_go(wiki):
    source = added(wiki, "error.html", "503")
    page = wiki.page("a", "A heron.", rests_on(source))
    wiki.retract(source.id, confirmed=True)
    assert (wiki.served("heron"), wiki.read("a").data.withheld) == ([], True)
    wiki.retract(source.id, undo=True)
    assert (wiki.served("heron"), wiki.retractions()) == (["a"], [])
    page.write_text("---\ntype: Topic\n---\n")
    wiki.retract(source.id)
    (wiki.root / source.path).unlink()
    assert wiki.findings() == []


def test_damaged_retractions_seal_every_page(wiki):
    wiki.page("a", "A heron.")
    wiki.write(".okfh/retractions.jsonl", "<<<<<<< HEAD\n")
    assert (wiki.served("heron"), codes(wiki.findings())) == ([], ["RETRACTIONS_INVALID"])
