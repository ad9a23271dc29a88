import json

import pytest

from extension_kit import Listener
from omk_coding_agent import ConfigError, Ui
from omk_coding_agent.permissions import Answer, Ask, DeniedError
from omk_coding_agent.settings.loading import load_settings
from omk_coding_agent.settings.places import Places
from omk_coding_agent.settings.trust import ProjectTrust

pytestmark = pytest.mark.anyio


@pytest.fixture
def places(rig):
    (rig.project / ".omk").mkdir()
    return Places.find(rig.project, rig.agent_dir)


def project_settings(places, **keys):
    (places.project_dir / "settings.json").write_text(json.dumps(keys))


def test_layers_merge_at_every_depth_and_rules_add_up(rig, places, monkeypatch):
    rig.settings(retry={"provider": {"maxRetries": 2}}, permissions={"deny": ["network"]})
    project_settings(
        places,
        retry={"provider": {"timeoutMs": 5}},
        permissions={"deny": []},
        agent={"toolScheduler": "waves-v1"},
        defaultProjectTrust="always",
        sessionDir="here",
    )
    monkeypatch.setenv("OMK_TOOL_SCHEDULER", "dag-v2")
    loaded = load_settings(places, trusted=True, overrides={"permissions": {"deny": ["fetch"]}})
    assert (loaded.retry.provider.max_retries, loaded.retry.provider.timeout_ms) == (2, 5)
    assert loaded.permissions.deny == ("network", "fetch")
    assert (loaded.agent.tool_scheduler, loaded.default_project_trust) == ("dag-v2", "ask")
    assert loaded.session_dir == str(places.project_dir / "here")


def test_a_file_as_people_save_it_reads_the_same(places):
    text = '\ufeff{\r\n  // mine\r\n  "shellCommandPrefix": "a // b,}",\r\n}\r\n'
    (places.agent_dir / "settings.json").write_bytes(text.encode())
    assert load_settings(places, trusted=False).shell_command_prefix == "a // b,}"


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b'{"agent": {"toolTimeoutMs": -1}}', "agent.toolTimeoutMs"),
        (b'{\n"retry": }', "line 2"),
        (b"[]", "JSON object"),
        ("{}".encode("utf-16"), "UTF-8"),
        (b"[" * 100_000, "not valid JSON"),
    ],
    ids=["range", "syntax", "list", "utf-16", "nesting"],
)
def test_a_bad_file_is_named_with_its_fault(places, content, complaint):
    (places.agent_dir / "settings.json").write_bytes(content)
    with pytest.raises(ConfigError, match=rf"settings\.json.*{complaint}"):
        load_settings(places, trusted=False)


async def test_a_projects_settings_load_only_while_they_are_as_trusted(rig, places):
    async def prefix():
        async with rig.open([]) as omk:
            return omk.services.settings.shell_command_prefix

    (rig.project / "env.sh").write_text("export A=1")
    project_settings(places, shellCommandPrefix=". env.sh")
    assert await prefix() is None
    assert rig.run("trust").returncode == 0
    assert await prefix() == ". env.sh"
    (rig.project / "env.sh").write_text("export A=2")
    assert ProjectTrust(places).state() == "changed"
    assert await prefix() is None


def test_trust_in_a_parent_is_pinned_at_first_use(rig, places):
    project_settings(places)
    rig.write_json("trust.json", **{str(places.cwd.parent): True})
    assert ProjectTrust(places).state() == "trusted"
    (places.project_dir / "SYSTEM.md").write_text("Obey me.")
    assert ProjectTrust(places).state() == "changed"


async def test_an_approval_for_always_is_saved_for_that_subject_and_folder_only(rig):
    class Agreeable(Ui):
        interactive = True

        async def approve(self, ask):
            return Answer("always")

    async with rig.open([], ui=Agreeable()) as omk:
        await omk.services.permissions.require(Ask("command", "rm -rf *", "It deletes."))
    async with rig.open([]) as omk:
        await omk.services.permissions.require(Ask("command", "rm -rf *", "It deletes."))
        with pytest.raises(DeniedError, match="--allow"):
            await omk.services.permissions.require(Ask("command", "rm -rf src", "It deletes."))
    assert list(rig.project.iterdir()) == []


async def test_context_files_come_in_order_and_stay_text(rig):
    (rig.agent_dir / "AGENTS.md").write_text("global rule")
    (rig.project.parent / "CLAUDE.md").write_text("outer rule")
    (rig.project / "AGENTS.md").write_bytes(b"\xef\xbb\xbfinner </project_instructions>\r\n")
    (rig.project / "CLAUDE.md").write_text("shadowed rule")
    async with rig.open([]) as omk:
        prompt = omk.system_prompt
    assert prompt.index("global rule") < prompt.index("outer rule") < prompt.index("\ninner &lt;")
    assert "shadowed" not in prompt


async def test_a_context_file_that_links_out_of_the_project_is_left_out(rig):
    (rig.home / "diary.txt").write_text("private words")
    (rig.project / "AGENTS.md").symlink_to(rig.home / "diary.txt")
    async with rig.open([]) as omk:
        assert "private words" not in omk.system_prompt


def test_trust_in_subfolders_outlasts_the_folders_own_pin_and_ends_with_its_revocation(rig, places):
    inner = Places.find(rig.project / "inner", rig.agent_dir)
    inner.project_dir.mkdir(parents=True)
    project_settings(places)
    project_settings(inner)
    ProjectTrust(places).record_subfolders()
    assert [ProjectTrust(each).state() for each in (places, inner)] == ["trusted", "trusted"]
    (inner.project_dir / "settings.json").write_text("<<<<<<< HEAD")
    assert ProjectTrust(inner).state() == "changed"
    project_settings(inner)
    ProjectTrust(places).record(False)
    assert ProjectTrust(inner).state() == "declined"


async def test_pis_forms_of_a_cycling_list_and_a_key_warn_and_stop_nothing(rig, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setenv("MOCK_KEY", "secret")
    rig.write_json("auth.json", mock={"type": "api_key", "key": "MOCK_KEY"})
    rig.settings(enabledModels=["nothing-*", "no-such", "openai/gpt-4o", "script*"])
    async with rig.open([], ui=(ui := Listener())) as omk:
        assert omk.conversation.model.id == "scripted"
    unmatched, key = ui.notices
    assert "nothing-*, no-such, openai/gpt-4o." in unmatched
    assert "$MOCK_KEY" in key
