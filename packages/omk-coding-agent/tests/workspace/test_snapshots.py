import errno
import os
import shutil

import anyio
import pytest

from file_desk import commit_all, git, put
from omk_coding_agent.workspace import index, pruning
from omk_coding_agent.workspace.snapshots import SnapshotError, Snapshots

pytestmark = pytest.mark.anyio


@pytest.fixture
def root(tmp_path):
    for name, content in {"a": "1\n", "src/b": "2\n", ".gitignore": "*.log\nbuild/\n"}.items():
        put(tmp_path / "work", name, content)
    return tmp_path / "work"


@pytest.fixture
def snapshots(root, tmp_path):
    return Snapshots(root, tmp_path / "agent")


def backdate(root):
    """Git trusts an index entry only if the file is older than the index."""
    for path in root.rglob("*"):
        if ".git" not in path.parts:
            os.utime(path, (1e9, 1e9))


async def old_contents(snapshots, before):
    changes = [c for c in await snapshots.changes(before, await snapshots.take()) if c.old]
    contents = [content async for content in snapshots.read([c.old for c in changes])]
    return {change.path: content for change, content in zip(changes, contents, strict=True)}


@pytest.mark.parametrize("repository", [False, True])
async def test_the_fingerprint_follows_content_and_nothing_else(root, snapshots, repository):
    if repository:
        commit_all(root)
    first = await snapshots.fingerprint()
    for name in ("x.log", "build/y", ".omk/cache/z"):
        put(root, name, "noise")
    put(root, "a", "1\n")
    assert (await snapshots.take()).fingerprint == first
    seen = {first}
    for change in (
        lambda: put(root, "a", "9\n"),
        lambda: (root / "a").chmod(0o755),
        lambda: put(root, "new"),
        lambda: (root / "src/b").unlink(),
    ):
        change()
        seen.add(await snapshots.fingerprint())
    assert len(seen) == 5
    shutil.rmtree(snapshots.store)
    assert await snapshots.fingerprint() in seen - {first}


async def test_changes_name_ignored_files_as_such(root, snapshots):
    before = await snapshots.take()
    put(root, "a", "changed")
    put(root, "x.log")
    changes = await snapshots.changes(before, await snapshots.take())
    assert [(c.path, bool(c.old), c.ignored) for c in changes] == [
        ("a", True, False),
        ("x.log", False, True),
    ]


async def test_the_users_repository_is_not_written_and_none_of_its_programs_run(root, snapshots):
    put(root, ".gitattributes", "* filter=spy\n")
    commit_all(root)
    spy = put(root, ".git/hooks/post-index-change", f"#!/bin/sh\ntouch {root.parent}/ran\n")
    spy.chmod(0o755)
    for key in ("core.fsmonitor", "filter.spy.clean"):
        git(root, "config", key, str(spy))

    def state():
        return {path: path.read_bytes() for path in (root / ".git").rglob("*") if path.is_file()}

    earlier = state()
    await snapshots.take()
    put(root, ".gitignore", "a\n")
    await snapshots.take()
    assert state() == earlier
    assert not (root.parent / "ran").exists()


@pytest.mark.parametrize("hard_links", [True, False])
async def test_a_seeded_snapshot_hashes_nothing_and_outlives_the_repository(
    root, snapshots, monkeypatch, hard_links
):
    def refuse(*_, **__):
        raise OSError(errno.EXDEV, "another file system")

    if not hard_links:
        monkeypatch.setattr(os, "link", refuse)
    backdate(root)
    commit_all(root)
    before = await snapshots.take()
    assert snapshots._load_state().added_bytes == 0
    shutil.rmtree(root / ".git")
    put(root, "a", "lost")
    assert await old_contents(snapshots, before) == {"a": b"1\n"}


@pytest.mark.parametrize(
    "preparation",
    [
        ["config core.autocrlf true", "add --renormalize ."],
        ["config filter.up.clean rev", "attributes a filter=up", "add --renormalize ."],
        ["attributes * text=auto", "add --renormalize ."],
        ["update-index --assume-unchanged a"],
        ["update-index --skip-worktree a"],
        ["update-index --split-index"],
        ["rm -q --cached a", "add --intent-to-add a"],
        ["sparse-checkout set --sparse-index other"],
    ],
    ids=lambda steps: steps[0],
)
async def test_the_bytes_on_disk_are_kept_whatever_the_index_says(root, snapshots, preparation):
    put(root, "a", "one\r\n")
    backdate(root)
    commit_all(root)
    for step in preparation:
        if step.startswith("attributes"):
            put(root, ".gitattributes", step.removeprefix("attributes "))
        else:
            git(root, *step.split())
    before = await snapshots.take()
    put(root, "a", "two")
    assert await old_contents(snapshots, before) == {"a": b"one\r\n"}


async def test_a_sha256_repository_seeds_too(root, snapshots):
    git(root, "init", "-q", "--object-format=sha256")
    commit_all(root)
    assert (await snapshots.take()).tree == git(root, "rev-parse", "HEAD^{tree}")


async def test_nested_repositories_and_submodules_are_covered(root, snapshots):
    for folder in ("module/deep", "module"):
        put(root / folder, "f", folder)
        commit_all(root / folder)
    commit_all(root)
    put(root, "later/f", "later")
    git(root / "later", "init", "-q")
    before = await snapshots.take()
    for folder in ("module/deep", "module", "later"):
        put(root / folder, "f", "changed")
    assert await old_contents(snapshots, before) == {
        "later/f": b"later",
        "module/deep/f": b"module/deep",
        "module/f": b"module",
    }


async def test_a_subfolder_sees_itself_alone_with_the_rules_above_it(root, tmp_path):
    commit_all(root)
    put(root, ".git/info/exclude", "local\n")
    snapshots = Snapshots(root / "src", tmp_path / "agent")
    before = await snapshots.take()
    for name in ("a", "src/x.log", "src/local"):
        put(root, name, "changed")
    assert await snapshots.fingerprint() == before.fingerprint
    (root / "src/b").unlink()
    changes = await snapshots.changes(before, await snapshots.take())
    assert [change.path for change in changes] == ["b", "local", "x.log"]


async def test_what_counts_as_ignored_follows_the_rules_and_the_users_index(root, snapshots):
    put(root, "kept.log", "tracked")
    commit_all(root)
    git(root, "add", "-f", "kept.log")
    put(root, "out")
    await snapshots.fingerprint()
    put(root, ".gitignore", "*.log\nout\n")
    first = await snapshots.fingerprint()
    put(root, "out", "noise")
    (root / "kept.log").unlink()
    assert await snapshots.fingerprint() != first
    put(root, "kept.log", "tracked")
    assert await snapshots.fingerprint() == first


async def test_files_over_the_bounds_are_stamped_not_stored(root, snapshots, monkeypatch):
    monkeypatch.setattr(index, "MAX_NEW_BYTES", 150)
    put(root, "fits", "x" * 100)
    put(root, "over", "x" * 101)
    first = await snapshots.take()
    assert list(first.large) == ["over"]
    assert await snapshots.fingerprint() == first.fingerprint
    put(root, "over", "y" * 200)
    assert await snapshots.fingerprint() != first.fingerprint


async def test_many_new_files_are_stored_and_too_many_are_refused(root, snapshots, monkeypatch):
    for number in range(250):
        put(root, f"many/{number}", str(number))
    before = await snapshots.take()
    put(root, "many/7", "")
    assert await old_contents(snapshots, before) == {"many/7": b"7"}
    monkeypatch.setattr(index, "MAX_NEW_FILES", 10)
    (root / "many").rename(root / "moved")
    with pytest.raises(SnapshotError, match="over 10 new files"):
        await snapshots.take()


async def test_the_agent_dir_inside_the_workspace_is_left_out(root):
    snapshots = Snapshots(root, root / "state/agent")
    assert await snapshots.take() == await snapshots.take()


async def test_a_damaged_or_locked_index_is_rebuilt(root, snapshots):
    before = await snapshots.take()
    put(snapshots.store, "git/index", "garbage")
    put(snapshots.store, "git/index.lock")
    put(root, "a", "changed")
    assert await old_contents(snapshots, before) == {"a": b"1\n"}


async def test_snapshots_taken_at_once_agree(root, tmp_path):
    taken = []

    async def take():
        taken.append(await Snapshots(root, tmp_path / "agent").take())

    async with anyio.create_task_group() as tasks:
        for _ in range(3):
            tasks.start_soon(take)
    assert taken == [taken[0]] * 3


async def test_pruning_drops_old_snapshots_and_unused_stores(root, snapshots, monkeypatch):
    commit_all(root)
    oldest = await snapshots.take()
    put(root, "a", "recent")
    recent = await snapshots.take()
    [change] = await snapshots.changes(oldest, recent)
    unused = put(snapshots.store.parent, "other/file").parent
    for old in (unused, snapshots.store / "git/refs/snapshots" / oldest.tree):
        os.utime(old, (1e9, 1e9))
    monkeypatch.setattr(pruning, "COMPACT_AFTER_BYTES", 0)
    await snapshots.prune()
    assert (snapshots.holds(oldest), unused.exists()) == (False, False)
    with pytest.raises(SnapshotError, match="lost"):
        await anext(snapshots.read([change.old]))
    put(root, "a", "newest")
    assert await old_contents(snapshots, recent) == {"a": b"recent"}
    assert git(root, "show", "HEAD:a") == "1"


async def test_a_large_repository_lends_its_objects_for_comparing_but_not_for_undo(
    root, snapshots, tmp_path, monkeypatch
):
    monkeypatch.setattr("omk_coding_agent.workspace.snapshots.LARGE_INDEX_BYTES", 0)
    backdate(root)
    commit_all(root)
    compared = Snapshots(root, tmp_path / "agent", to_restore=False)
    before = await compared.take()
    assert not any(file.stat().st_nlink > 1 for file in compared.store.glob("git/objects/??/*"))
    assert await snapshots.take() == before
    put(root, "a", "9\n")
    assert [c.path for c in await compared.changes(before, await compared.take())] == ["a"]
    shutil.rmtree(root / ".git")
    assert await old_contents(snapshots, before) == {"a": b"1\n"}
