"""Checkpoints, history and restore, and what is left when a writer dies."""

import itertools
import os
import shutil
import subprocess
import sys

import pytest

from okf_harness_core import OkfError, Workspace


@pytest.fixture(scope="module")
def _empty(tmp_path_factory):
    return Workspace.create(tmp_path_factory.mktemp("empty"), "Notes").root


@pytest.fixture
def workspace(_empty, tmp_path):
    return Workspace(shutil.copytree(_empty, tmp_path / "w"))


def git(root, *arguments):
    identity = ["-c", "user.name=User", "-c", "user.email=user@example.com"]
    command = ["git", "-C", root, *identity, "-c", "commit.gpgSign=false", *arguments]
    return subprocess.check_output(command, text=True)


def contents(root):
    return {
        path.relative_to(root): os.readlink(path) if path.is_symlink() else path.read_bytes()
        for path in root.rglob("*")
        if not path.is_dir() and not {".git", "cache"} & set(path.relative_to(root).parts)
    }


def code_of(call, *arguments):
    with pytest.raises(OkfError) as caught:
        call(*arguments)
    return caught.value.code


def test_a_judgment_comes_back_exactly(workspace):
    judgment = "# Résumé\n\n\n- one  \n--- \nSigned-off-by: nobody"
    first, second = workspace.checkpoint(f" {judgment}\n"), workspace.checkpoint("Nothing new.")
    assert workspace.history() == [second, first]
    assert (first.judgment, len(first.id)) == (judgment, len("completion_") + 27)


def test_restore_goes_back_and_forth_over_every_kind_of_change(workspace):
    root = workspace.root
    (root / "swap").write_text("a file")
    (root / "link").symlink_to("README.md")
    (root / "run me 会.sh").write_text("exit")
    (root / "run me 会.sh").chmod(0o755)
    first, before = workspace.checkpoint("First."), contents(root)
    for name in ("swap", "link", "run me 会.sh"):
        (root / name).unlink()
    (root / "swap").mkdir()
    (root / "swap/inner").write_text("a folder")
    (root / "okfh.config.yaml").write_text("broken")
    second, after = workspace.checkpoint("Second."), contents(root)

    assert (workspace.restore(first.id), contents(root)) == (first, before)
    assert os.access(root / "run me 会.sh", os.X_OK)
    assert (workspace.restore(second.id), contents(root)) == (second, after)
    assert workspace.history() == [second, first]
    assert git(root, "status", "--porcelain") == ""


def test_restore_never_discards_what_no_checkpoint_holds(workspace):
    root = workspace.root
    (root / "secret").write_text("old")
    first = workspace.checkpoint("First.")
    (root / "secret").unlink()
    (root / ".gitignore").write_text("secret\n")
    assert code_of(workspace.restore, first.id) == "WORKSPACE_NOT_SEALED"
    workspace.checkpoint("Second.")
    (root / "secret").write_text("new, and ignored")
    workspace.restore(first.id)
    assert (root / "secret").read_text() == "new, and ignored"


def test_the_users_git_settings_and_hooks_play_no_part(workspace, tmp_path, monkeypatch):
    (workspace.root / ".git/hooks").mkdir(exist_ok=True)
    for hook in ("pre-commit", "prepare-commit-msg", "reference-transaction"):
        (workspace.root / ".git/hooks" / hook).write_text("#!/bin/sh\nexit 1\n")
        (workspace.root / ".git/hooks" / hook).chmod(0o755)
    git(workspace.root, "config", "commit.gpgSign", "true")
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
    assert [workspace.checkpoint("Done.")] == workspace.history()


@pytest.mark.parametrize("made_by_user", [None, "empty", "with commits"])
def test_a_checkpoint_adopts_whatever_repository_is_there(workspace, made_by_user):
    root = workspace.root
    shutil.rmtree(root / ".git")
    (root / ".gitignore").unlink()
    if made_by_user:
        git(root, "init", "-q")
    if made_by_user == "with commits":
        git(root, "commit", "-q", "--allow-empty", "-m", "Before")
    assert workspace.history() == []
    done = workspace.checkpoint("Adopted.")
    git(root, "commit", "-q", "--allow-empty", "-m", "By hand")
    assert [entry.judgment for entry in workspace.history()] == ["By hand", "Adopted."]
    assert ("Before" in git(root, "log")) == (made_by_user == "with commits")
    assert ".okfh/cache" not in git(root, "ls-files")
    workspace.restore(done.id)


def test_a_folder_of_another_repository_is_refused_before_any_write(workspace, tmp_path):
    shutil.rmtree(workspace.root / ".git")
    git(tmp_path, "init", "-q")
    assert code_of(workspace.checkpoint, "Done.") == "RECOVERY_UNAVAILABLE"
    assert not (workspace.root / ".git").exists()
    (tmp_path / ".gitignore").write_text("w/\n")
    assert [workspace.checkpoint("Not tracked there.")] == workspace.history()


def test_a_lock_of_the_users_own_git_is_left_alone(workspace):
    (workspace.root / ".git/index.lock").touch()
    for _ in range(2):
        assert code_of(workspace.checkpoint, "Done.") == "RECOVERY_WRITE_FAILED"
    assert (workspace.root / ".git/index.lock").exists()


def dies_at(step, action, events=("os.rename", "os.remove", "subprocess.Popen"), skip=0):
    """Run `action` in a child that dies, with no clean-up, just before its nth change to disk."""
    if (child := os.fork()) == 0:
        counter = itertools.count(-skip)
        sys.addaudithook(lambda event, _: event in events and next(counter) == step and os._exit(9))
        try:
            action()
        finally:
            os._exit(1 if sys.exception() else 0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 9)
    return status == 9


forks = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@forks
def test_a_registration_killed_at_any_step_is_whole_or_absent(workspace, tmp_path):
    for step in itertools.count():
        (note := tmp_path / f"{step}.txt").write_text(str(step))
        died = dies_at(step, lambda note=note: workspace.add_source(note))
        assert workspace.check().status == "ready"
        assert workspace.add_source(note).data.source.path.endswith(f"/{step}.txt")
        if not died:
            break
    assert len(workspace.sources()) == step + 1 > 5


@forks
def test_a_restore_killed_at_any_step_is_finished_by_the_next_command(workspace, tmp_path):
    first, before = workspace.checkpoint("First."), contents(workspace.root)
    workspace.add_source("https://example.com")
    workspace.checkpoint("Second.")
    after = contents(workspace.root)
    for step in itertools.count():
        copy = Workspace(shutil.copytree(workspace.root, tmp_path / str(step)))
        died = dies_at(step, lambda copy=copy: copy.restore(first.id), skip=4)
        assert copy.check().status == "ready"
        assert contents(copy.root) in (before, after)
        assert git(copy.root, "status", "--porcelain") == ""
        if not died:
            break
    assert step > 8


@forks
def test_finishing_a_restore_keeps_edits_made_since_and_clears_gits_locks(workspace):
    root = workspace.root
    first = workspace.checkpoint("First.")
    for name in ("README.md", "AGENTS.md"):
        (root / name).write_text("Second.")
    workspace.checkpoint("Second.")
    assert dies_at(1, lambda: workspace.restore(first.id), events=("os.rename",))
    (root / "README.md").write_text("Edited since.")
    (root / ".git/index.lock").touch()
    workspace.checkpoint("Third.")
    assert (root / "README.md").read_text() == "Edited since."
    assert (root / "AGENTS.md").read_text() != "Second."


@forks
@pytest.mark.parametrize(("event", "step"), [("subprocess.Popen", 1), ("os.rename", 3)])
def test_a_killed_init_can_simply_be_run_again(tmp_path, event, step):
    workspace = Workspace(tmp_path / "w")
    assert dies_at(step, lambda: workspace.init("Notes"), events=(event,))
    assert not workspace.status().initialized
    if event == "os.rename":
        with pytest.raises(OkfError, match="a workspace already"):
            workspace.init("Notes")
    else:
        workspace.init("Notes")
    assert workspace.check().status == "ready"
    assert not list(workspace.root.glob(".okfh-init*"))


def test_a_checkpoint_keeps_git_from_converting_the_sources_of_an_older_workspace(
    workspace, tmp_path
):
    (workspace.root / ".gitattributes").write_bytes(b"*.txt text")
    git(workspace.root, "commit", "-qam", "Mine.")
    (tmp_path / "a.txt").write_bytes(b"One.\r\nTwo.\n")
    workspace.add_source(tmp_path / "a.txt")
    assert workspace.preview_checkpoint("Added.")[0].path == ".gitattributes"
    workspace.checkpoint("Added.")
    assert (workspace.root / ".gitattributes").read_bytes().startswith(b"*.txt text\n")
    assert workspace.preview_checkpoint("Again.") == []
    git(tmp_path, "clone", "-qc", "core.autocrlf=true", workspace.root, "clone")
    assert Workspace(tmp_path / "clone").check().status == "ready"


def test_a_git_that_is_killed_leaves_no_lock_in_the_next_commands_way(
    workspace, tmp_path, monkeypatch
):
    dying = tmp_path / "git"
    dying.write_text(
        '#!/bin/sh\ncase "$*" in *" add "*) : > .git/index.lock; kill -9 $$;; esac\n'
        f'exec {shutil.which("git")} "$@"\n'
    )
    dying.chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        assert code_of(workspace.checkpoint, "First.") == "RECOVERY_WRITE_FAILED"
    assert workspace.checkpoint("Second.").judgment == "Second."


def test_what_the_git_of_a_killed_init_leaves_does_not_stop_a_checkpoint(workspace):
    git(workspace.root, "init", "-q", ".okfh-init-building-1")
    workspace.checkpoint("Sound.")
    assert not git(workspace.root, "status", "--porcelain")
