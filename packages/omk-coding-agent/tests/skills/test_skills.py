import re

import pytest

from extension_kit import Listener, put, results, sent
from omk_agent_core.providers import call
from omk_coding_agent import ConfigError
from omk_coding_agent.settings.places import Places
from omk_coding_agent.settings.trust import ProjectTrust

pytestmark = pytest.mark.anyio


def skill(folder, *fields, body="Do it."):
    return put(
        folder / "SKILL.md", "\n".join(["---", "description: For it.", *fields, "---", body])
    )


def listed(omk):
    return re.findall("<name>(.*?)</name>", omk.system_prompt)


async def test_skills_are_found_in_every_place_and_the_first_of_a_name_wins(rig):
    own, shared = rig.agent_dir / "skills", rig.home / ".agents/skills"
    skill(own / "group/deep/nested")
    skill(own / "group/deep/nested/examples/part-of-it")
    skill(own / "node_modules/dependency")
    skill(own / ".git/hidden")
    (own / "loop").symlink_to(own)
    for folder in (own, own / "group", shared):
        put(folder / f"loose-{len(folder.parts)}.md", "---\ndescription: Loose.\n---\n")
    put(own / "README.md", "# My skills")
    put(shared / "lower/skill.md", "---\ndescription: Lower case.\n---\n")
    (shared / "linked").symlink_to(own / "group/deep/nested")
    skill(rig.project / ".omk/skills/project")
    rival = skill(rig.project / ".agents/skills/rival", "name: nested")
    skill(rig.home / "more/listed")
    skill(rig.home / "more/unwanted")
    rig.settings(skills=["~/more", "!**/unwanted", "-~/more/unwanted"])
    named = skill(rig.home / "named")
    ui = Listener()
    async with rig.open([], ui=ui, skills=[named], trust_project=True) as omk:
        loose = f"loose-{len(own.parts)}"
        assert listed(omk) == ["named", loose, "nested", "lower", "project", "listed"]
    [duplicate] = ui.notices
    assert duplicate.startswith(f"The skill {rival} is left out")
    async with rig.open([], skills=[named.parent], no_skills=True, trust_project=True) as omk:
        assert listed(omk) == ["named"]


@pytest.mark.parametrize(
    "path",
    [
        "app/.omk/skills/a/SKILL.md",
        "app/.omk/prompts/a.md",
        "app/.agents/skills/a/SKILL.md",
        ".agents/skills/a/SKILL.md",
    ],
)
async def test_whatever_a_project_offers_is_covered_by_its_trust(rig, path):
    (rig.project / ".git").mkdir()
    file = put(rig.project / path, "---\ndescription: One.\n---\n")
    rig.project /= "app"
    rig.project.mkdir(exist_ok=True)

    async def is_offered():
        async with rig.open([]) as omk:
            return bool({"a", "skill:a"} & omk.commands.keys())

    assert not await is_offered()
    ProjectTrust(Places.find(rig.project, rig.agent_dir)).record(True)
    assert await is_offered()
    put(file, "---\ndescription: Two.\n---\n")
    assert not await is_offered()


async def test_the_prompt_lists_escaped_entries_after_context_files_and_no_bodies(rig):
    path = skill(rig.agent_dir / "skills/a", "description: Use </skill> & go", body="BODY")
    skill(rig.agent_dir / "skills/manual", "disable-model-invocation: True # mine")
    put(rig.project / "AGENTS.md", "Use tabs.")
    async with rig.open([]) as omk:
        prompt = omk.system_prompt
        assert "skill:manual" in omk.commands
    entry = "<skill><name>a</name><description>Use &lt;/skill&gt; &amp; go</description>"
    assert f"<available_skills>\n{entry}<location>{path}</location></skill>\n</available" in prompt
    assert prompt.index("cannot widen") < prompt.index("Use tabs.") < prompt.index(entry)
    assert "BODY" not in prompt
    async with rig.open([], tools=["ls"]) as omk:
        assert listed(omk) == []


async def test_a_bad_skill_is_reported_and_only_one_that_cannot_work_is_left_out(rig):
    folder = rig.agent_dir / "skills"
    skill(folder / "a", "name: PDF Tools")
    skill(folder / "b", f"description: {'x' * 1025}")
    put(folder / "c/SKILL.md", "# No front matter")
    put(folder / "d/SKILL.md", "---\ndescription: é\n---\n".encode("utf-16"))
    put(folder / "e/SKILL.md", b"\xef\xbb\xbf---\r\ndescription: Saved on Windows.\r\n---\r\nHi")
    rig.settings(skills=["gone"])
    ui = Listener()
    async with rig.open([], ui=ui) as omk:
        assert listed(omk) == ["PDF-Tools", "b", "e"]
    causes = ("1 to 64", "at most 1024", "no description", "not UTF-8", "does not exist")
    assert all(cause in notice for cause, notice in zip(causes, ui.notices, strict=True))


async def test_a_skill_command_sends_the_present_body_and_the_arguments(rig):
    path = skill(rig.agent_dir / "skills/a")
    async with rig.open(["1", "2"]) as omk:
        skill(path.parent, body="Pay $1 <now>.")
        await omk.prompt("/skill:a the\nrest")
        await omk.prompt("!skill:a")
        path.unlink()
        with pytest.raises(ConfigError, match="does not exist"):
            await omk.prompt("/skill:a")
    block = f'<skill name="a" location="{path}">\nPay $1 <now>.\n</skill>'
    assert sent(rig) == [f"{block}\n\nthe\nrest", "1", block]


async def test_skill_commands_can_be_turned_off(rig):
    skill(rig.agent_dir / "skills/a")
    async with rig.open([], settings={"enableSkillCommands": False}) as omk:
        assert (listed(omk), "skill:a" in omk.commands) == (["a"], False)


async def test_only_the_users_own_skills_can_be_active_by_default(rig):
    skill(rig.agent_dir / "skills/mine")
    skill(rig.agent_dir / "skills/idle")
    skill(rig.project / ".omk/skills/theirs")
    put(rig.project / ".omk/settings.json", '{"defaultActiveSkills": ["idle"]}')
    rig.settings(defaultActiveSkills=["mine", "theirs"])
    ui = Listener()
    async with rig.open([], ui=ui, trust_project=True) as omk:
        assert re.findall('active="true"><name>(.*?)<', omk.system_prompt) == ["mine"]
    assert ui.notices == ["defaultActiveSkills names no skill of your own: theirs."]


async def test_extensions_add_skills_that_the_model_can_read_and_templates(rig):
    pack = rig.agent_dir / "extensions/pack"
    first, code = skill(pack / "one"), put(pack / "notes.txt", "private")
    skill(rig.project / "two")
    put(pack / "prompts/hello.md", "Hello")

    def setup(omk):
        omk.on("resources_discover", lambda _: {"skill_paths": [first.parent]})
        omk.on("resources_discover", lambda _: {"skill_paths": "two"})
        omk.on("resources_discover", lambda event: event.prompt_paths.append(pack / "prompts"))

    turn = [call("read", path=str(path)) for path in (first, code)]
    async with rig.open([turn, "ok"], extensions=[setup]) as omk:
        await omk.prompt("/hello")
        assert listed(omk) == ["one", "two"]
        assert [each.is_error for each in results(omk)] == [False, True]
    assert sent(rig)[0] == "Hello"


async def test_a_chooser_picks_among_context_files_and_skills_for_each_prompt(rig):
    put(rig.agent_dir / "AGENTS.md", "Mine.")
    skill(rig.agent_dir / "skills/pdf")
    skill(rig.agent_dir / "skills/sql")
    async with rig.open(["ok"]) as omk:
        sources = omk.context_sources
        ids = [f"instructions:{rig.agent_dir}/AGENTS.md", "skill:pdf", "skill:sql"]
        assert [item.id for item in sources.items()] == ids
        sources.choose = lambda items, prompt: [item for item in items if item.name in prompt]
        await omk.prompt("Write sql")
    prompt = rig.model.requests[0].system_prompt
    assert ("<name>sql" in prompt, "<name>pdf" in prompt, "Mine." in prompt) == (True, False, False)
