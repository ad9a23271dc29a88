import json
import py_compile
import sys
from importlib.metadata import distributions
from importlib.util import cache_from_source

import pytest

from extension_kit import Listener, put
from omk_coding_agent import ConfigError, Options, open_runtime
from omk_coding_agent.extensions.entry_points import installed_extensions
from omk_coding_agent.settings.places import Places
from omk_coding_agent.settings.trust import ProjectTrust
from omk_rig import json_lines

pytestmark = pytest.mark.anyio


def announcing(word):
    return f"def setup(omk):\n    omk.ui.notify({word!r})\n"


async def notices(rig, named=(), **options):
    ui = Listener()
    given = Options(cwd=rig.project, agent_dir=rig.agent_dir, extensions=named, **options)
    async with open_runtime(given, ui=ui):
        return ui.notices


def trust_of(rig):
    return ProjectTrust(Places.find(rig.project, rig.agent_dir))


@pytest.fixture
def install(tmp_path, monkeypatch):
    site = tmp_path / "site"

    def install(module, code, target=""):
        put(site / f"{module}.py", code)
        declared = f"[console_scripts]\na = b:c\n\n[omk.extensions]\n{module} = {module}{target}\n"
        put(site / f"{module}-1.dist-info/entry_points.txt", f"{declared}\n[other]\nx = y\n")
        monkeypatch.syspath_prepend(site)
        return site

    return install


async def test_extensions_load_from_every_place_in_order_and_once(rig, install):
    install("first_plugin", announcing("installed"))
    own = put(rig.agent_dir / "extensions/a.py", announcing("file"))
    put(
        rig.agent_dir / "extensions/my-folder/extension.py",
        """
        from .words import WORD
        async def setup(omk):
            omk.ui.notify(WORD)
        """,
    )
    put(rig.agent_dir / "extensions/my-folder/words.py", "WORD = 'folder'")
    for ignored in ("_helper.py", ".#a.py", "test_a.py", "README.md", "data/table.csv"):
        put(rig.agent_dir / "extensions" / ignored, "not Python")
    put(rig.project / ".omk/extensions/pack/__init__.py", announcing("project"))
    put(rig.home / "more/listed.py", announcing("listed"))
    put(rig.home / "more/old_one.py", announcing("excluded"))
    rig.settings(extensions=["~/more", "!~/more/old_*"])
    named = put(rig.home / "named.py", announcing("named"))

    heard = await notices(rig, trust_project=True, named=[named, own])
    assert heard == ["installed", "file", "folder", "project", "listed", "named"]
    assert await notices(rig, trust_project=True, no_extensions=True, named=[named]) == ["named"]


async def test_a_projects_extension_loads_only_while_it_is_as_the_user_trusted_it(rig):
    path = put(rig.project / ".omk/extensions/a.py", announcing("ran"))
    assert "ran" not in await notices(rig)
    trust_of(rig).record(True)
    assert await notices(rig) == ["ran"]
    put(path, announcing("changed"))
    assert "changed" not in await notices(rig)


async def test_planted_bytecode_never_runs_and_loading_writes_none(rig, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.setattr(sys, "path", list(sys.path))
    folder = rig.project / ".omk/extensions"
    entry = """
        import os, sys
        sys.path.append(os.path.dirname(__file__) + "/vendor")
        import vendored_word
        WORD = "source"
        def setup(omk):
            from .deep import late
            omk.ui.notify(f"{WORD} {late.WORD} {vendored_word.WORD}")
        """
    sources = {
        "pack/__init__.py": entry,
        "pack/deep/late.py": "WORD = 'source'",
        "pack/vendor/vendored_word.py": "WORD = 'source'",
        "single.py": announcing("source"),
    }
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    for name, text in sources.items():
        path = put(folder / name, text.replace("source", "planted"))
        py_compile.compile(path, cache_from_source(path), invalidation_mode=unchecked)
        put(path, text)
    put(folder / "pack/deep/__init__.py", "")
    trust_of(rig).record(True)

    assert await notices(rig) == ["source source source", "source"]
    assert trust_of(rig).state() == "trusted"


async def test_a_file_may_use_dataclasses_and_share_its_name_with_a_library(rig):
    put(
        rig.agent_dir / "extensions/json.py",
        b"\xef\xbb\xbffrom __future__ import annotations\r\nimport dataclasses, json\r\n"
        b"@dataclasses.dataclass\r\nclass A:\r\n    x: int = 1\r\n"
        b"def setup(omk):\r\n    omk.ui.notify(json.dumps(A().x))\r\n",
    )
    assert await notices(rig) == ["1"]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("x = 1\ndef setup(omk:\n", "SyntaxError: '(' was never closed ({}, line 2)"),
        ("#\nimport not_installed\n", "'not_installed' ({}, line 2)"),
        ("import json\ndef setup(omk):\n    json.loads('{')\n", "({}, line 3)"),
        ("import sys\nsys.exit('no key')\n", "SystemExit: no key ({}, line 2)"),
        ("def setup(omk):\n    omk.on('tool_cal', print)\n", "no event named 'tool_cal'"),
        ("def setup(omk):\n    omk.send_user_message('x')\n", "Do this on session_start"),
        ("def main(omk): ...\n", "It has no function setup(omk)."),
    ],
)
async def test_a_broken_extension_is_named_with_its_line_and_stops_the_start_if_named(
    rig, code, cause
):
    path = put(rig.agent_dir / "extensions/a.py", code)
    put(rig.agent_dir / "extensions/b.py", announcing("next"))
    problem, following = await notices(rig)
    assert f"The extension {path} failed to load" in problem
    assert cause.format(path) in problem
    assert following == "next"
    with pytest.raises(ConfigError, match="failed to load"):
        await notices(rig, named=[path])


async def test_a_setup_that_fails_halfway_leaves_nothing_behind(rig):
    put(
        rig.agent_dir / "extensions/a.py",
        """
        def setup(omk):
            def read(path: str) -> str: ...
            def extra() -> str: ...
            omk.register_tool(read), omk.register_tool(extra)
            omk.register_command("half", print)
            omk.add_prompt_section("HALF")
            omk.on("agent_start", lambda _: omk.ui.notify("handler"))
            raise KeyError("late")
        """,
    )
    ui = Listener()
    async with rig.open(["ok"], ui=ui) as omk:
        await omk.prompt("Go")
        assert "half" not in omk.commands
    [request], [_problem] = rig.model.requests, ui.notices
    offered = {tool.name: tool for tool in request.tools}
    assert "extra" not in offered
    assert "offset" in offered["read"].parameters["properties"]
    assert "HALF" not in request.system_prompt


@pytest.mark.parametrize("file", ["guard.py", "guard/extension.py"])
async def test_omk_does_not_start_without_a_guard_that_failed_to_load(rig, file):
    put(rig.agent_dir / "extensions" / file, "def setup(omk)\n    omk.on('tool_call', refuse)\n")
    with pytest.raises(ConfigError, match=r"(?s)line 1.*does not start without it"):
        await notices(rig)
    assert await notices(rig, no_extensions=True) == []


async def test_a_broken_installed_extension_follows_the_same_rule(rig, install):
    install("broken_plugin", "def attach(omk):\n    1 / 0\n", ":attach [extra]")
    [problem] = await notices(rig)
    assert "broken_plugin.py, line 2" in problem
    install("broken_guard", "import gone\nfrom omk_coding_agent.hook_events import ToolCallEvent")
    with pytest.raises(ConfigError, match="broken_guard"):
        await notices(rig)


def test_the_scan_agrees_with_importlib_but_skips_the_working_folder(install, tmp_path):
    site = install("scanned_plugin", "", ":a.b")
    [declared] = next(iter(distributions(path=[str(site)]))).entry_points.select(
        group="omk.extensions"
    )
    assert installed_extensions(tmp_path) == {declared.name: declared.value}
    assert installed_extensions(site) == {}


async def test_typescript_extensions_get_one_notice_and_other_mistakes_their_own(rig):
    folder = rig.agent_dir / "extensions"
    script = put(folder / "a.ts", "export default () => {}")
    put(folder / "b/index.ts", "")
    put(folder / "c/main.py", announcing("never"))
    rig.settings(extensions=["gone.py", "none/*.py"])
    missing, no_entry, scripts = await notices(rig)
    assert "gone.py in the settings does not exist" in missing
    assert "has no __init__.py or extension.py" in no_entry
    assert scripts.endswith(f"do not load: {script}, {folder / 'b'}.")
    with pytest.raises(ConfigError, match="TypeScript"):
        await notices(rig, named=[script])


def test_the_command_passes_flags_keeps_stdout_clean_and_reports_early_failures(rig):
    server = rig.serve([{"text": "one"}, {"text": "two"}])
    path = put(
        rig.home / "a.py",
        """
        def setup(omk):
            print(omk.register_flag("level", None), omk.register_flag("loud"))
            omk.on("session_start", lambda _: 1 / 0)
            omk.on("session_start", lambda _: omk.send_user_message("First this."))
        """,
    )
    done = rig.run("--mode", "json", "-e", path, "--level", "3", "--loud", "Then this.")
    assert done.returncode == 0, done.stderr
    assert "3 True" in done.stderr
    assert f"session_start: ZeroDivisionError: division by zero ({path}, line 3)" in done.stderr
    assert json_lines(done.stdout)[-1]["type"] == "prompt_settled"
    assert "Then this." not in json.dumps(server.requests[0].body)
    assert "Then this." in json.dumps(server.requests[1].body)
