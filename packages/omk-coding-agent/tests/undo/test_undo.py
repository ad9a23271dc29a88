import os
import shutil
import signal
import subprocess
import sys
import time

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from file_desk import commit_all, git, put
from omk_coding_agent.undo.history import Undo
from omk_coding_agent.undo.report import UndoError
from omk_coding_agent.workspace import ignored, index

pytestmark = pytest.mark.anyio


@pytest.fixture
def root(tmp_path):
    put(tmp_path / "work", "a", "original\n")
    put(tmp_path / "work", ".gitignore", ".env\nvendor/\n__pycache__/\n")
    return tmp_path / "work"


def process(root, **options):
    """Each has only the disk in common with the others."""
    return Undo(root, root.parent / "agent", **options)


async def prompt(root, script, session_id=None):
    undo = process(root)
    await undo.before_writer(script, session_id)
    subprocess.run(script, shell=True, cwd=root, check=True)
    await undo.before_writer(script, session_id)
    await undo.settle()


def picture(root):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return "folder" if path.is_dir() else (path.read_bytes(), path.stat().st_mode & 0o100)

    return {path: describe(path) for path in root.rglob("*")}


@pytest.mark.parametrize("repository", [False, True])
async def test_undo_reverses_a_prompt_and_leaves_the_users_work_alone(root, repository):
    if repository:
        commit_all(root)
        put(root, "staged")
        git(root, "add", "staged")
    put(root, "a", "uncommitted\n")
    put(root, ".env", "KEY=1")
    earlier = picture(root)
    await prompt(root, "echo more >> a; mkdir -p new/deep; touch new/deep/f; rm .env")
    report = await process(root).undo()
    assert (report.restored, report.removed) == ((".env", "a"), ("new/deep/f",))
    assert report.complete
    assert picture(root) == earlier
    assert (root / ".env").stat().st_mode & 0o777 == 0o600


async def test_undo_walks_back_and_redo_walks_forward(root):
    for script in ("echo 1 > a", "echo 2 > a", "mkdir __pycache__; touch __pycache__/x a"):
        await prompt(root, script)
    for step, content in (("undo", "1"), ("undo", "original"), ("redo", "1"), ("redo", "2")):
        await getattr(process(root), step)()
        assert (root / "a").read_text() == f"{content}\n"
    with pytest.raises(UndoError, match="nothing to redo"):
        await process(root).redo()


async def test_undo_can_keep_to_one_session(root):
    await prompt(root, "touch mine", "one")
    await prompt(root, "touch theirs", "two")
    assert (await process(root).undo("one")).removed == ("mine",)
    with pytest.raises(UndoError, match="nothing to undo"):
        await process(root).undo("one")


async def test_a_file_changed_since_is_reported_not_overwritten(root):
    await prompt(root, "echo agent | tee a b c")
    for name in ("a", "b", "unrelated"):
        put(root, name, "user")
    report = await process(root).undo()
    assert (report.changed_since, report.removed, report.complete) == (("a", "b"), ("c",), False)
    assert {(root / name).read_text() for name in ("a", "b", "unrelated")} == {"user"}
    assert (root / report.copies / "a").read_text() == "original\n"
    assert "Changed since, so left as they are:\n  a\n  b" in report.describe()


async def test_undo_never_writes_through_a_link(root, tmp_path):
    put(root, "folder/f", "inside")
    await prompt(root, "rm -r folder")
    (root / "folder").symlink_to(tmp_path)
    assert list((await process(root).undo()).not_restored) == ["folder/f"]
    assert not (tmp_path / "f").exists()


async def test_what_cannot_be_restored_is_named_and_never_deleted(root, monkeypatch):
    monkeypatch.setattr(index, "MAX_FILE_BYTES", 100)
    monkeypatch.setattr(ignored, "MAX_FOLDER_ENTRIES", 1)
    for name in ("big", "vendor/one", "vendor/two"):
        put(root, name, "x" * 200 if name == "big" else "x")
    await prompt(root, "echo small > big; seq 100 > made")
    report = await process(root).undo()
    assert (list(report.not_restored), report.removed) == (["big"], ("made",))
    assert report.not_covered == ("vendor/",)
    await prompt(root, "rm .gitignore")
    assert (await process(root).undo()).restored == (".gitignore",)
    assert sorted(os.listdir(root / "vendor")) == ["one", "two"]


async def test_a_commit_stays_and_is_mentioned(root):
    commit_all(root)
    await prompt(root, "echo 1 > a; git -c user.name=T -c user.email=t@example.com commit -qam x")
    assert (await process(root).undo()).head_moved
    assert git(root, "status", "--short") == "M a"


async def test_a_killed_prompt_is_undone_without_what_the_user_did_afterwards(root):
    code = """
import anyio, os, pathlib
from omk_coding_agent.undo.history import Undo
undo = Undo(pathlib.Path.cwd(), pathlib.Path("../agent"))
anyio.run(undo.before_writer, "killed")
os.system("echo agent | tee a b c")
undo.after_writer()
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=root).returncode == -signal.SIGKILL
    time.sleep(0.02)  # file times advance in ticks
    put(root, "b", "user")
    put(root, "notes", "user")
    await prompt(root, "touch later")
    await process(root).undo()
    report = await process(root).undo()
    assert (report.restored, report.removed) == (("a",), ("c",))
    assert report.changed_since == ("b", "notes")


async def test_a_running_prompt_is_not_undone_from_under_it(root):
    running = process(root)
    await running.before_writer("busy")
    with pytest.raises(UndoError, match="still running"):
        await process(root).undo()
    await running.settle()


async def test_a_prompt_that_only_reads_stores_nothing(root):
    await process(root).settle()
    assert not (root.parent / "agent").exists()


async def test_a_prompt_that_could_not_be_recorded_warns_and_is_not_passed_over(root, monkeypatch):
    await prompt(root, "touch first")
    warnings = []
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(root.parent))
        undo = process(root, warn=warnings.append)
        for _ in range(2):
            await undo.before_writer("second")
        await undo.settle()
    assert len(warnings) == 1
    with pytest.raises(UndoError, match=r"'second' cannot be reversed.*need git"):
        await process(root).undo()
    assert (await process(root).undo()).removed == ("first",)


NAMES = st.sampled_from(["a", "a/b", "a/b/c", ".env", "vendor", "vendor/x", ":é *\n", "-r"])
KINDS = st.sampled_from(["one", "two\r\n", "program", "link", "folder", "gone"])
STEPS = st.lists(st.tuples(NAMES, KINDS), max_size=6)


def apply(root, steps):
    for name, kind in steps:
        path = root / name
        for part in [*reversed(path.parents[: name.count("/")]), path]:
            if part.is_symlink() or part.is_file():
                part.unlink()
        shutil.rmtree(path, ignore_errors=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        if kind == "link":
            path.symlink_to("/nowhere")
        elif kind == "folder":
            path.mkdir()
        elif kind != "gone":
            put(root, name, kind).chmod(0o755 if kind == "program" else 0o644)


@settings(max_examples=max(25, settings().max_examples // 5))
@given(STEPS, STEPS)
def test_any_changes_are_undone_and_redone_exactly(tmp_path_factory, setup, changes):
    root = tmp_path_factory.mktemp("undo") / "work"
    put(root, ".gitignore", ".env\nvendor/\n")
    apply(root, setup)

    async def check():
        undo, before = process(root, warn=pytest.fail), picture(root)
        await undo.before_writer("change")
        apply(root, changes)
        await undo.settle()
        if (after := picture(root)) != before:
            assert (await undo.undo()).complete
            assert picture(root) == before
            assert (await undo.redo()).complete
            assert picture(root) == after

    anyio.run(check)
