import pytest

from file_desk import Desk, commit_all, git, put
from omk_agent_core.tools import ToolError

pytestmark = pytest.mark.anyio


async def test_writes_stay_in_the_workspace_and_the_temp_folder(desk, tmp_path):
    (desk.root / "out").symlink_to(tmp_path)
    (desk.root / "dangling").symlink_to(tmp_path / "x")
    for path in ("../x", "out/x", "dangling", "../work2/x", "~/x"):
        with pytest.raises(ToolError, match=r"outside the workspace.*--allow 'write:/"):
            await desk.call("write", path=path, content="")
    assert not (tmp_path / "x").exists()
    assert "Wrote" in await desk.call("write", path=f"{tmp_path}/temp/x", content="")


@pytest.mark.parametrize("rule", ["write:{}/extra", "write:{}/extra/*", "write:../extra/**"])
async def test_a_rule_opens_a_folder_to_the_tools_and_the_sandbox_alike(tmp_path, rule):
    desk = Desk(tmp_path, allow=[rule.format(tmp_path)])
    assert tmp_path / "extra" in desk.bounds.writable_roots()
    assert "Wrote" in await desk.call("write", path="../extra/a/b", content="")
    with pytest.raises(ToolError, match="outside"):
        await desk.call("write", path="../extra2", content="")


async def test_secrets_are_read_only_after_asking(desk, tmp_path):
    for name in (".env", "a/.env.local", "prod.env", ".ENV", "id_rsa"):
        desk.put(name, "KEY=1")
        with pytest.raises(ToolError, match="may hold secrets"):
            await desk.call("read", path=name)
    (desk.root / "innocent").symlink_to(".env")
    assert not desk.tools["read"].side_effect_free({"path": "innocent"})
    for tool in ("read", "grep"):
        with pytest.raises(ToolError, match="may hold secrets"):
            await desk.call(tool, path="innocent", pattern="KEY")
    with pytest.raises(ToolError, match="may hold secrets"):
        await desk.edit(".env", "KEY=2", "")
    desk.put(".env.example", "KEY=")
    assert await desk.call("read", path=".env.example") == "KEY="
    asking = Desk(tmp_path, answer="session")
    assert await asking.call("read", path=".env") == await asking.call("read", path=".env")
    assert len(asking.asked) == 1


def test_the_environment_of_a_process_counts_as_a_secret(desk):
    assert not desk.bounds.reads_freely(desk.root.joinpath("/proc/123/environ"))


async def test_grep_gives_no_sign_of_what_read_would_ask_about(tmp_path, home):
    desk = Desk(tmp_path, deny=["read:private"])
    for name in ("work/.env", "work/a/private/x", "home/.ssh/config", "agent/auth.json"):
        put(tmp_path, name, "KEY=1")
    assert await desk.call("grep", pattern="KEY", path="..", limit=1) == "No matches."
    assert await desk.call("find", pattern="*", path="..") == "work/.env"
    allowed = Desk(tmp_path, allow=["read:.env"], deny=["read:private"])
    assert await allowed.call("grep", pattern="KEY") == ".env:1: KEY=1"


async def test_deny_rules_beat_everything_and_follow_links(tmp_path):
    deny = ["read:.env", "write:vendor/*", "write:*.lock"]
    desk = Desk(tmp_path, allow=["read", "write"], deny=deny, answer="once")
    desk.put(".env")
    (desk.root / "alias").symlink_to("vendor")
    calls = (("read", ".env"), ("write", ".env"), ("write", "alias/a/b"), ("write", "a/uv.lock"))
    for tool, path in calls:
        with pytest.raises(ToolError, match="settings deny"):
            await desk.call(tool, path=path, content="")
    assert not desk.asked
    assert desk.root / "vendor" in desk.bounds.protected_paths()


async def test_credentials_are_hidden_but_skills_are_not(tmp_path, home):
    desk = Desk(tmp_path, allow=["read"])
    for name in ("home/.ssh/key", "agent/auth.json", "agent/sessions/s.jsonl"):
        with pytest.raises(ToolError, match="credentials"):
            await desk.call("read", path=str(put(tmp_path, name)))
    skill = put(tmp_path, "agent/skills/a/SKILL.md", "how")
    assert await desk.call("read", path=str(skill)) == "how"
    with pytest.raises(ToolError, match="protected"):
        await desk.call("write", path=str(skill), content="")
    named = Desk(tmp_path, allow=["read:~/.ssh"])
    assert "empty" in await named.call("read", path="~/.ssh/key")
    assert home / ".ssh" not in named.bounds.hidden_paths()


async def test_what_runs_code_is_protected_unless_a_rule_names_it(tmp_path):
    desk = Desk(tmp_path, allow=["write"])
    commit_all(desk.root)
    git(desk.root, "config", "core.hooksPath", "githooks")
    (desk.root / "alias").symlink_to(".git")
    paths = ".git/hooks/pre-commit alias/config .GIT/config a/.git .omk/x githooks/x ~/.gitconfig"
    for path in paths.split():
        with pytest.raises(ToolError, match="protected"):
            await desk.call("write", path=path, content="")
    named = Desk(tmp_path, allow=["write:./.omk"])
    assert "Wrote" in await named.call("write", path=".omk/x", content="")
    assert desk.root / ".omk" not in named.bounds.protected_paths()


def test_linked_worktrees_and_submodules_are_protected(tmp_path):
    main, library = tmp_path / "main", tmp_path / "library"
    for folder in (main, library):
        folder.mkdir()
        commit_all(folder)
    git(main, "worktree", "add", "-q", "../work")
    git(tmp_path / "work", "submodule", "add", "-q", str(library), "libs/one")
    bounds = Desk(tmp_path).bounds
    own = main / ".git/worktrees/work"
    assert bounds.git_directories() == [own, main / ".git"]
    assert set(bounds.protected_paths()) >= {
        tmp_path / "work/.git",
        tmp_path / "work/libs/one/.git",
        main / ".git/hooks",
        main / ".git/config",
        own / "commondir",
        own / "modules/libs/one/config",
        own / "modules/libs/one/hooks",
    }


async def test_a_forged_git_file_opens_no_other_repository(desk, tmp_path):
    (tmp_path / "other").mkdir()
    commit_all(tmp_path / "other")
    desk.put(".git", f"gitdir: {tmp_path}/other/.git\n")
    assert desk.bounds.git_directories() == []


async def test_a_link_planted_where_a_rule_points_gains_nothing(tmp_path, home):
    desk = Desk(tmp_path, allow=["write:./build", "write:out", "read:./docs"])
    put(home, ".ssh/key")
    commit_all(desk.root)
    for name, target in (("build", home), ("out", ".git/config"), ("docs", home / ".ssh")):
        (desk.root / name).symlink_to(target)
    assert desk.bounds.writable_roots() == [desk.root, tmp_path / "temp"]
    for tool, path in (("write", "build/x"), ("write", "out"), ("read", "docs/key")):
        with pytest.raises(ToolError, match="--allow"):
            await desk.call(tool, path=path, content="")


async def test_a_denied_name_does_not_hit_a_folder_above_the_workspace(tmp_path):
    desk = Desk(tmp_path, deny=[f"write:{tmp_path.name}"])
    assert "Wrote" in await desk.call("write", path="f", content="")
