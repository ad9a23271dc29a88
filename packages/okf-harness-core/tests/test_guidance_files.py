"""Installing guidance without harming what is already there."""

import pytest

from okf_harness_core import VERSION, HostSkill, Workspace
from okf_harness_core.guidance.render import BLOCK_END, BLOCK_START

SKILL = ".agents/skills/okf-harness"
PLACEHOLDER = "Placeholder. Install agent guidance with okfh init or okfh agent."


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "okfh.config.yaml").touch()
    return Workspace(tmp_path)


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    return HostSkill("claude")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize(
    ("head", "middle", "tail", "action"),
    [
        ("# Mine\n\n", PLACEHOLDER, "\n\nMy rule.\n", "replaced"),
        ("\ufeffTop\r\n", f"{BLOCK_START}\r\nold\r\n{BLOCK_END}", "\r\nEnd", "replaced"),
        ("@AGENTS.md\n", "", "", "replaced"),
        ("My rule.", "", "", "inserted"),
    ],
)
def test_the_users_text_in_a_root_file_is_kept(workspace, head, middle, tail, action):
    path = write(workspace.root / "CLAUDE.md", head + middle + tail)
    assert workspace.install_guidance("claude").managed_blocks[0].action == action
    text = path.read_bytes().decode()
    assert text.startswith(head)
    assert text.endswith(tail)
    assert text.count(BLOCK_START) == 1
    assert text.count("\r\n") in (0, text.count("\n"))
    again = workspace.install_guidance("claude")
    assert (again.managed_blocks[0].action, again.planned_files) == ("unchanged", [])


@pytest.mark.parametrize(
    "text", [BLOCK_START, BLOCK_END, BLOCK_END + BLOCK_START, (BLOCK_START + BLOCK_END) * 2, "a\0"]
)
def test_an_unclear_root_file_stops_every_write_even_with_force(workspace, text):
    write(workspace.root / "AGENTS.md", text)
    done = workspace.install_guidance("all", force=True)
    assert [conflict.path for conflict in done.conflicts] == ["AGENTS.md"]
    assert not (workspace.root / "CLAUDE.md").exists()


def test_one_root_file_may_be_a_link_to_the_other(workspace):
    write(workspace.root / "AGENTS.md", "My rule.\n")
    (workspace.root / "CLAUDE.md").symlink_to("AGENTS.md")
    workspace.install_guidance("all")
    assert (workspace.root / "CLAUDE.md").is_symlink()
    assert (workspace.root / "AGENTS.md").read_text().count(BLOCK_START) == 1


def test_a_managed_skill_is_recognised_with_a_bom_and_crlf(workspace):
    workspace.install_guidance("codex")
    path = workspace.root / SKILL / "SKILL.md"
    write(path, "\ufeff" + path.read_text().replace(VERSION, "0.8.1").replace("\n", "\r\n"))
    assert workspace.install_guidance("codex").replaced_files == [f"{SKILL}/SKILL.md"]


def test_what_force_replaces_and_what_is_retired_are_backed_up(workspace):
    write(workspace.root / SKILL / "SKILL.md", "Mine.")
    write(workspace.root / f"{SKILL}-query/SKILL.md", "Retired.")
    assert workspace.install_guidance("codex").conflicts
    done = workspace.install_guidance("codex", force=True)
    kept = [(workspace.root / d / "SKILL.md").read_text() for d in done.backup_directories]
    assert (kept, done.removed_files) == (["Mine.", "Retired."], [f"{SKILL}-query"])


def test_a_file_where_a_folder_belongs_is_a_conflict(workspace):
    write(workspace.root / ".agents", "")
    assert workspace.install_guidance("codex", force=True).conflicts


def test_a_host_skill_goes_from_missing_to_drifted_and_back(host):
    assert host.status().state == "missing"
    status = host.install().status
    assert (status.state, host.install().planned_writes) == ("installed", [])
    current = status.skill_path.read_text()
    for version, drift in (("0.8.1", "older"), ("10.0.0", "newer"), ("dev", "unknown")):
        write(status.skill_path, current.replace(VERSION, version))
        assert (host.status().state, host.status().version_drift) == ("version-drifted", drift)
    retired = write(status.skill_directory.with_name("okf-harness-bootstrap") / "SKILL.md", current)
    assert host.install().replaced_files == [status.skill_path]
    assert not retired.parent.exists()
    mine = write(status.skill_directory / "notes.md", "Mine.")
    assert host.uninstall().status.state == "missing"
    assert list(status.skill_directory.iterdir()) == [mine]


@pytest.mark.parametrize(
    "edit", [('managed: "true"', 'managed: "no"'), ('"host"', '"workspace"'), ('"claude"', '"x"')]
)
def test_a_host_skill_of_other_origin_is_never_touched(host, edit):
    path = host.install().status.skill_path
    write(path, text := path.read_text().replace(*edit))
    for change in (host.install(), host.uninstall()):
        assert (change.status.state, len(change.conflicts)) == ("unmanaged-conflict", 1)
    assert path.read_text() == text


def test_a_host_skill_is_not_written_through_a_link(host, tmp_path):
    folder = host.status().skill_directory
    folder.parent.mkdir(parents=True)
    folder.symlink_to(tmp_path)
    assert host.install().status.conflict_path == folder
    assert not (tmp_path / "SKILL.md").exists()
