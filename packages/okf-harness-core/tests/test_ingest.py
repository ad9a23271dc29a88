"""An ingest as a transaction, and what the history says of it."""

import shutil
import subprocess

import pytest

from okf_harness_core import Change
from okf_harness_core.ingest import abort, start
from source_samples import added, refusal
from wiki_pages import Wiki, codes


def files(root):
    return {
        path.relative_to(root).as_posix(): path.read_bytes()
        for path in root.rglob("*")
        if path.is_file() and not {".git", "cache", "backups"} & set(path.relative_to(root).parts)
    }


@pytest.fixture(scope="module")
def _history(tmp_path_factory):
    wiki = Wiki(tmp_path_factory.mktemp("history") / "w")
    wiki.write(".gitignore", ".env\n")
    wiki.write(".gitattributes", "raw/** -text\n")
    wiki.page("old", "[Long broken](gone.md)")
    wiki.page("linked")
    wiki.checkpoint("Before.")
    return wiki.root


@pytest.fixture
def wiki(_history, tmp_path):
    return Wiki(shutil.copytree(_history, tmp_path / "w"))


@pytest.fixture
def source(wiki):
    return added(wiki, "terms.txt", "The limit is 20 per day.")


def write_reference(wiki, source, body="> The limit is 20 per day."):
    wiki.page("references/terms", body, f"okfh:\n  source_id: {source.id}")


def test_a_sound_ingest_is_checkpointed_with_what_was_there_before(wiki, source):
    wiki.write("notes.txt", "Mine, from before.")
    assert wiki.plan_ingest(source.id).started
    write_reference(wiki, source)
    wiki.page("old", "Moved down.\n\n[Long broken](gone.md)")
    added(wiki, "terms.txt", "A revision that came meanwhile.")
    before = files(wiki.root)
    assert wiki.finish_ingest(source.id, dry_run=True).data.completion is None
    verdict = wiki.finish_ingest(source.id).data
    pages = ["wiki/listing/index.md", "wiki/old.md", "wiki/references/terms.md"]
    assert [change.path for change in verdict.changes] == pages
    assert verdict.earlier_changes == [Change("notes.txt", "added")]
    assert wiki.history(limit=1) == [verdict.completion]
    assert verdict.completion.changed_pages == verdict.changes
    assert (files(wiki.root), wiki.diff().changes) == (before, [])
    assert refusal(wiki.abort_ingest).code == "INGEST_NOT_STARTED"


def test_each_broken_rule_is_named_and_nothing_is_recorded(wiki, source):
    wiki.plan_ingest(source.id)
    for number in range(20):
        wiki.page(f"p{number}")
    wiki.page("p0", f'It says "the limit is 50 per day" ({source.id}).')
    (wiki.folder / "linked.md").unlink()
    wiki.write(".okfh/manifest.jsonl", " " + (wiki.root / ".okfh/manifest.jsonl").read_text())
    verdict = wiki.finish_ingest(source.id).data
    assert codes(verdict.problems) == [
        *("INGEST_OUTSIDE_WIKI", "INGEST_TOO_MANY_FILES", "INGEST_REFERENCE_MISSING"),
        *("BROKEN_LINK", "QUOTATION_NOT_IN_SOURCE"),
    ]
    assert (verdict.accepted, len(wiki.history())) == (False, 1)


def test_without_a_plan_an_ingest_is_judged_from_the_last_checkpoint(wiki, source):
    write_reference(wiki, source)
    assert refusal(wiki.abort_ingest).code == "INGEST_NOT_STARTED"
    stray = wiki.write("notes.txt", "Stray.")
    assert codes(wiki.finish_ingest(source.id).data.problems) == ["INGEST_OUTSIDE_WIKI"]
    stray.unlink()
    reply = wiki.finish_ingest(source.id)
    assert (reply.data.accepted, codes(reply.warnings)) == (True, ["INGEST_NOT_STARTED"])


def test_abort_goes_back_to_the_start_and_keeps_what_it_discards(wiki, source):
    wiki.page("old", "My own edit, in no checkpoint.")
    for name in (".env", "swap"):
        wiki.write(name, "Mine.")
    before = files(wiki.root)
    wiki.plan_ingest(source.id)
    write_reference(wiki, source)
    assert wiki.plan_ingest(source.id).resumed
    wiki.page("old", "Overwritten.")
    (wiki.folder / "linked.md").unlink()
    (wiki.root / "swap").unlink()
    wiki.write("swap/inner", "Now a folder.")
    for name in (".gitignore", "okfh.config.yaml", ".okfh/retractions.jsonl", source.path):
        wiki.write(name, "ruined")
    during = files(wiki.root)
    subprocess.run(["git", "-C", wiki.root, "gc", "--quiet", "--prune=now"], check=True)
    assert wiki.abort_ingest(dry_run=True).discarded
    assert files(wiki.root) == during

    done = wiki.abort_ingest()
    assert files(wiki.root) == before
    kept = {c.path: during[c.path] for c in done.discarded if c.change != "deleted"}
    assert kept == {path: data for path, data in during.items() if before.get(path) != data}
    assert all((wiki.root / done.backup / path).read_bytes() == kept[path] for path in kept)
    assert not [change for change in wiki.diff().changes if "backups" in change.path]


def test_abort_keeps_an_earlier_ingest_and_sources_but_not_a_reconciliation(wiki, source):
    wiki.plan_ingest(source.id)
    write_reference(wiki, source)
    revision = added(wiki, "terms.txt", "The limit is 50 per day.")
    wiki.plan_ingest(revision.id)
    write_reference(wiki, revision, "> The limit is 50 per day.")
    wiki.reconcile(source.id, revision.id, "It rose.")
    other = added(wiki, "other.txt", "Registered meanwhile.")
    assert wiki.abort_ingest().source_id == revision.id
    assert (wiki.sources()[-1], len(wiki.open_revisions())) == (other, 1)
    assert wiki.finish_ingest(source.id).data.accepted


def test_an_abort_that_is_cut_short_can_be_run_again(wiki, source, monkeypatch):
    before = files(wiki.root)
    wiki.plan_ingest(source.id)
    write_reference(wiki, source)
    with monkeypatch.context() as patch:
        patch.setattr(abort, "remove_empty_folders", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            wiki.abort_ingest()
    wiki.abort_ingest()
    assert files(wiki.root) == before


@pytest.mark.parametrize("ignored", ["", "raw/", "*.txt"])
def test_a_change_to_a_copy_too_large_to_keep_is_still_refused(wiki, source, monkeypatch, ignored):
    wiki.write(".gitignore", ignored)
    monkeypatch.setattr(start, "MAX_KEPT_SOURCE_BYTES", 1)
    wiki.plan_ingest(source.id)
    write_reference(wiki, source)
    wiki.write(source.path, "Altered.")
    assert codes(wiki.finish_ingest(source.id).data.problems) == [
        "SOURCE_HASH_DRIFT",
        "PAGE_SEALED",
    ]


def test_a_workspace_without_a_history_can_still_be_planned_and_previewed(wiki, source):
    shutil.rmtree(wiki.root / ".git")
    assert not wiki.plan_ingest(source.id).started
    assert refusal(wiki.finish_ingest, source.id).code == "RECOVERY_UNAVAILABLE"
    assert Change("wiki/old.md", "added") in wiki.preview_checkpoint("First.")
    assert not (wiki.root / ".git").exists()


def test_diff_compares_completions_and_the_workspace_and_writes_nothing(wiki, source):
    (first,) = wiki.history()
    wiki.page("план", "New.")
    (wiki.folder / "old.md").unlink()
    stored = sorted((wiki.root / ".git").rglob("*"))
    pending = wiki.diff()
    assert pending.changes == wiki.preview_checkpoint("Second.")
    assert sorted((wiki.root / ".git").rglob("*")) == stored
    second = wiki.checkpoint("Second.")
    assert second.changed_pages[1:] == [
        Change("wiki/old.md", "deleted"),
        Change("wiki/план.md", "added"),
    ]
    between = wiki.diff(first.id, second.id)
    assert (between.changes, between.patch) == (pending.changes, pending.patch)
    assert "+++ b/wiki/план.md" in between.patch.text
    assert Change(source.path, "added") in between.changes
    assert "The limit" not in between.patch.text
    assert wiki.diff(first.id, paths=["wiki/old.md"]).changes == [Change("wiki/old.md", "deleted")]
    assert Change("wiki/old.md", "added") in wiki.preview_restore(first.id)
