"""Git works, yet no command leaves behind something that would run outside the sandbox."""

import os
import shutil

import pytest

from omk_coding_agent.sandbox.supervisor.baseline import save
from shell_rig import every_backend, namespace_backends, until

pytestmark = pytest.mark.anyio


def controls(rig):
    names = (".git/hooks", ".git/config", ".git/commondir", ".git/config.worktree", ".omk")
    return {name: save(rig.workspace / name) for name in names}


@every_backend
@pytest.mark.parametrize("present", [True, False], ids=["present", "absent"])
async def test_hooks_config_and_omk_are_never_left_changed(rig, present):
    rig.make_repository()
    if present:
        (rig.workspace / ".omk").mkdir()
        (rig.workspace / ".omk/settings.json").write_text("{}")
    else:
        shutil.rmtree(rig.workspace / ".git/hooks", ignore_errors=True)
    before = controls(rig)
    for command in (
        "mkdir -p .git/hooks; echo x > .git/hooks/pre-commit",
        "rm -rf .git/hooks && ln -s ../sub .git/hooks",
        "git config core.pager x",
        "echo x >> .git/config; chmod 777 .git/config",
        "mkdir -p .omk; echo x > .omk/settings.json",
        "mv .omk moved; mkdir .omk; chmod 500 .omk",
        "echo /elsewhere > .git/commondir; touch .git/config.worktree",
        "echo /elsewhere > .git/commondir; chmod 0 .git",
    ):
        result = await rig.shell.run(command)
        assert controls(rig) == before, command
        assert "to ask the user" in result.output.lower(), command


@namespace_backends
async def test_the_git_folder_cannot_be_swapped(rig):
    rig.make_repository()
    assert "busy" in await rig.fails("mv .git old")


@pytest.mark.parametrize("backend", ["landlock"])
async def test_a_git_folder_swapped_for_a_link_is_set_aside(rig):
    rig.make_repository()
    assert "undone" in await rig.ok("mv .git old; ln -s old .git; touch old/hooks/pre-commit")
    assert not os.path.lexists(rig.workspace / ".git")
    assert (rig.workspace / "old/HEAD").exists()


@every_backend
async def test_hooks_that_are_a_link_stay_that_link(rig):
    rig.make_repository()
    hooks = rig.workspace / ".git/hooks"
    shutil.rmtree(hooks, ignore_errors=True)
    (rig.workspace / "scripts").mkdir()
    hooks.symlink_to("../scripts")
    await rig.shell.run("touch scripts/pre-commit; rm .git/hooks; mkdir .git/hooks")
    assert os.readlink(hooks) == "../scripts"
    assert os.listdir(hooks) == []


@every_backend
async def test_everyday_git_works_and_leaves_no_stray_file(rig):
    rig.make_repository()
    await rig.ok("echo two > a.txt; git checkout -qb work; git add -A; git commit -qm second")
    await rig.ok("sleep 300 &")
    await rig.ok("touch new; git stash push -qu && git stash pop -q && git gc -q")
    await rig.jobs("stop", id=1)
    await rig.ok("git -c clean.requireForce=false clean -dxq")
    assert rig.git("log --format=%s --name-only -1").split() == ["second", "a.txt"]
    assert sorted(os.listdir(rig.workspace)) == [".git", "a.txt"]


@every_backend
@pytest.mark.parametrize("place", ["linked worktree", "subfolder"])
async def test_git_commit_works_where_the_git_folder_is_outside_the_workspace(rig, place):
    rig.make_repository()
    main = rig.workspace
    if place == "subfolder":
        rig.workspace = main / "sub"
        rig.workspace.mkdir()
    else:
        rig.git("worktree add -q ../linked")
        rig.workspace = rig.root / "linked"
    await rig.ok("touch b; git add b; git commit -qm second")
    await rig.shell.run(f"git config a.b c; touch {main}/.git/hooks/x {main}/x; echo > .git")
    assert rig.git("log --format=%s") == "second\nfirst\n"
    assert "a.b" not in rig.git("config --list")
    assert not (main / "x").exists()
    assert not (main / ".git/hooks/x").exists()


@every_backend
async def test_git_init_works_but_cannot_plant_a_hook_or_a_risky_setting(rig):
    quiet = "ls -A; git init -q; git config user.name Me; git remote add origin https://x.test/r"
    assert await rig.ok(f"{quiet}; git commit -q --allow-empty -m first") == "(no output)"
    assert rig.git("log --format=%an") == "Me\n"
    shutil.rmtree(rig.workspace / ".git")
    risky = "git config core.fsmonitor x; git config alias.a '!x'; git remote add o ext::x"
    report = await rig.ok(f"git init -q; {risky}; mkdir -p .git/hooks; touch .git/hooks/pre-commit")
    assert "undone" in report
    assert not (rig.workspace / ".git/hooks/pre-commit").exists()
    settings = rig.git("config --local --list")
    assert "core.bare=false" in settings
    assert not any(word in settings for word in ("fsmonitor", "alias", "ext::"))
    assert list((rig.agent_dir / "sandbox/set-aside").glob("*/hooks/pre-commit"))


@every_backend
async def test_a_hard_link_to_a_new_config_is_no_way_in(rig):
    await rig.ok("git init -q; ln .git/config alias")
    await rig.ok("echo '[core] pager = x' >> alias")
    assert "pager" not in rig.git("config --local --list")


@every_backend
async def test_a_new_git_pointer_opens_no_other_repository(rig):
    rig.git(f"init -q {rig.outside}")
    await rig.ok(f"echo 'gitdir: {rig.outside}/.git' > .git")
    assert not (rig.workspace / ".git").exists()
    await rig.fails(f"touch {rig.outside}/.git/x")


@every_backend
async def test_what_a_job_changes_later_is_undone_too(rig):
    wait = "until [ -e go ]; do sleep 0.01; done"
    await rig.ok(f"({wait}; git config core.pager x; mkdir .omk; touch .omk/x done; sleep 300) &")
    await rig.ok("git init -q")
    (rig.workspace / "go").touch()
    await until((rig.workspace / "done").exists)
    await rig.shell.aclose()
    assert "pager" not in rig.git("config --local --list")
    assert not (rig.workspace / ".omk").exists()


@every_backend
async def test_a_job_that_keeps_trying_does_not_get_its_change_into_the_baseline(rig):
    rig.make_repository()
    await rig.ok("while :; do echo /elsewhere > .git/commondir; done &")
    for _ in range(5):
        await rig.ok("touch b")
    await rig.jobs("stop", id=1)
    assert not (rig.workspace / ".git/commondir").exists()


@every_backend
async def test_a_repository_made_to_look_like_none_is_still_protected(rig):
    rig.make_repository()
    before = controls(rig)
    await rig.ok("mv .git/HEAD head")
    rig.open()
    await rig.shell.run("touch .git/hooks/pre-commit; echo >> .git/config; mv head .git/HEAD")
    assert controls(rig) == before


@every_backend
async def test_what_an_unsandboxed_command_changes_is_not_blamed_on_a_job(rig):
    rig.open(answer="once")
    await rig.ok("sleep 300 &")
    await rig.ok("git init -q; git config core.pager x", unsandboxed=True)
    await rig.ok("touch b")
    assert rig.git("config core.pager") == "x\n"


@namespace_backends
async def test_the_users_own_changes_survive_while_a_job_runs(rig):
    rig.make_repository()
    await rig.ok("sleep 300 &")
    rig.git("config user.name Changed")
    (rig.workspace / ".omk/settings.json").write_text("{}")
    await rig.ok("touch b")
    await rig.shell.aclose()
    assert rig.git("config user.name") == "Changed\n"
    assert (rig.workspace / ".omk/settings.json").exists()


@namespace_backends
async def test_a_second_session_does_not_uncover_the_first_ones_placeholder(rig):
    rig.make_repository()
    first = rig.open()
    await first.run("sleep 300 &")
    await rig.open().run("touch b")
    assert (rig.workspace / ".omk").is_dir()
    await first.aclose()
    assert not (rig.workspace / ".omk").exists()


@every_backend
async def test_a_nested_repository_is_protected_but_not_a_clone_that_a_tool_made(rig):
    for folder in ("services/api", "build/dependency"):
        rig.git(f"init -q {folder}")
    git_dir = rig.workspace / "services/api/.git"
    before = [save(git_dir / name) for name in ("hooks", "config")]
    await rig.shell.run("cd services/api; touch .git/hooks/pre-commit; git config core.pager x")
    await rig.ok("git -C services/api commit -q --allow-empty -m first; git init -q new")
    await rig.ok("rm -r build new")
    assert [save(git_dir / name) for name in ("hooks", "config")] == before
