import subprocess
from pathlib import Path

import pytest

from extension_kit import Listener, put, results
from omk_agent_core.providers import call

pytestmark = pytest.mark.anyio
EXAMPLES = Path(__file__).parents[4] / "examples" / "extensions"


def use(rig, name):
    rig.settings(extensions=[str(EXAMPLES / f"{name}.py")])


async def test_the_wall_blocks_changes_out_of_scope_and_secrets(rig):
    use(rig, "correctness_wall")
    put(rig.project / "src/a.py", "x = 1\n")
    (rig.project / "src/link").symlink_to(rig.project)
    turn = [
        call("write", path="src/né w.py", content="--- a/other\n+++ b/other\n"),
        call("edit", path="src/a.py", oldText="1", newText="2"),
        call("write", path="setup.py", content=""),
        call("write", path="src/link/setup.py", content="x"),
        call("edit", path="src/a.py", oldText="x = 2", newText='password = "hunter2-7Qx"'),
    ]
    async with rig.open([turn, "ok"], extension_flags={"wall-scope": "src/**"}) as omk:
        await omk.prompt("Go")
        assert [each.is_error for each in results(omk)] == [False, False, True, True, True]
        assert "outside the approved scope: 'setup.py'" in results(omk)[3].text
        assert "looks secret" in results(omk)[4].text
    assert (rig.project / "src/a.py").read_text() == "x = 2\n"


async def test_the_wall_command_screens_uncommitted_files(rig):
    use(rig, "correctness_wall")
    git = "git init -q && git -c user.name=a -c user.email=a@a commit -q --allow-empty -m a"
    subprocess.run(git, shell=True, cwd=rig.project, check=True)
    ui, allowed = Listener(), {"permissions": {"allow": ["unsandboxed"]}}
    async with rig.open([], ui=ui, extension_flags={"wall-scope": "src"}, settings=allowed) as omk:
        for name in ("src/a.py", "other.py"):
            put(rig.project / name, "x = 1\n")
            assert (await omk.prompt("/wall")).error is None
    assert ui.notices[-2] == "[wall] PASS"
    assert "BLOCKED: outside the approved scope: 'other.py'" in ui.notices[-1]


async def test_word_count_sees_an_earlier_write_and_keeps_to_the_bounds(rig):
    use(rig, "word_count")
    put(rig.project / ".env", "A=b")
    turn = [call("write", path="a", content="one two")]
    turn += [call("word_count", path=path) for path in ("a", ".env")]
    async with rig.open([turn, "ok"]) as omk:
        await omk.prompt("Go")
        assert results(omk)[1].text == "2 words"
        assert "may hold secrets" in results(omk)[2].text


async def test_confirm_commands_asks_only_about_listed_words(rig):
    use(rig, "confirm_commands")
    ui = Listener(False, True)
    turn = [call("bash", command=f"echo {word}") for word in ("deploy", "publish", "test")]
    allowed = {"permissions": {"allow": ["unsandboxed"]}}
    async with rig.open([[each] for each in turn] + ["ok"], ui=ui, settings=allowed) as omk:
        await omk.prompt("Go")
        assert [each.is_error for each in results(omk)] == [True, False, False]
    assert [command for _, command in ui.asked] == ["echo deploy", "echo publish"]


async def test_session_notes_survive_a_resume_and_stay_out_of_the_messages(rig):
    use(rig, "session_notes")
    async with rig.open(["1"]) as omk:
        await omk.prompt("/note Use tabs.")
        await omk.prompt("one")
    async with rig.open(["2"], continue_latest=True) as omk:
        await omk.prompt("two")
    [request] = rig.model.requests
    assert "- Use tabs." in request.system_prompt
    assert len(request.messages) == 3
