"""Going beyond the bounds, and what happens where there are none."""

import os
from pathlib import Path

import pytest

from omk_agent_core.tools import ToolError
from omk_coding_agent.sandbox.backends import NAMESPACES, candidates, parse_mode
from omk_coding_agent.sandbox.environment import without_secrets
from omk_coding_agent.sandbox.policy import Access, Policy
from omk_coding_agent.sandbox.seatbelt import seatbelt_options
from omk_coding_agent.tools.shell.hints import explain
from shell_rig import every_backend, greeter, namespace_backends, read_port

pytestmark = pytest.mark.anyio


@namespace_backends
async def test_the_network_is_asked_for_once_and_given_only_to_commands_that_ask(rig):
    rig.open(answer="session")
    with greeter() as (_, port):
        for _ in range(2):
            assert await rig.ok(read_port(port), network=True) == "hello\n"
        await rig.fails(read_port(port))
    assert rig.asked == ["network"]


@namespace_backends
async def test_a_port_that_is_approved_once_opens_alone_and_closes_again(rig):
    rig.open(answer="once")
    with greeter() as (_, port), greeter() as (_, other):
        assert await rig.ok(read_port(port), ports=[port]) == "hello\n"
        await rig.fails(read_port(port))
        await rig.fails(read_port(other), ports=[port])
    assert rig.asked == [f"port:{port}"] * 2


@every_backend
async def test_another_folder_is_writable_only_for_the_command_it_was_approved_for(rig):
    rig.open(answer="once")
    await rig.ok("touch ../outside/a ~/.tool/b", write=["../outside", "~/.tool/"])
    await rig.fails("touch ../outside/c")
    assert "end it with /" in await rig.fails("true", write=["../outside/absent.txt"])
    assert rig.asked == [f"write:{rig.outside}", f"write:{rig.home}/.tool"]
    assert [path.name for path in rig.outside.iterdir()] == ["a"]


@every_backend
async def test_git_config_and_hooks_are_opened_separately(rig):
    rig.make_repository()
    (rig.workspace / ".git/hooks").mkdir(exist_ok=True)
    rig.open(answer="once")
    await rig.ok("git config a.b c; touch .git/hooks/one; true", gitConfig=True)
    await rig.ok("touch .git/hooks/two", write=[".git/hooks"])
    assert rig.git("config a.b") == "c\n"
    assert not (rig.workspace / ".git/hooks/one").exists()
    assert (rig.workspace / ".git/hooks/two").exists()
    assert rig.asked == ["git-config", f"write:{rig.workspace}/.git/hooks"]


@every_backend
async def test_rules_apply_without_the_model_asking(rig):
    rig.make_repository()
    with greeter() as (_, port):
        rig.open(allow=[f"port:{port}", f"write:{rig.outside}", "git-config"])
        await rig.ok(f"{read_port(port)} && touch ../outside/a && git config a.b c")
        rig.open(allow=["network"])
        assert await rig.ok(read_port(port)) == "hello\n"
    assert rig.git("config a.b") == "c\n"


@pytest.mark.parametrize("backend", ["namespaces"])
@pytest.mark.parametrize(
    ("arguments", "rule"),
    [
        ({"network": True}, "network"),
        ({"ports": [5432]}, "port:5432"),
        ({"write": ["~"]}, "write:"),
        ({"gitConfig": True}, "git-config"),
        ({"unsandboxed": True}, "unsandboxed"),
    ],
)
async def test_with_nobody_to_ask_nothing_runs_and_the_flag_is_named(rig, arguments, rule):
    with pytest.raises(ToolError, match=f"--allow '?{rule}"):
        await rig.ok("touch ran", **arguments)
    assert not (rig.workspace / "ran").exists()


@pytest.mark.parametrize("backend", ["namespaces"])
async def test_an_approved_command_can_leave_the_sandbox(rig):
    rig.open(answer="once")
    await rig.ok("touch ../outside/a", unsandboxed=True)
    assert rig.asked == ["unsandboxed:touch ../outside/a"]


@pytest.mark.parametrize("backend", ["landlock"])
async def test_the_bounds_that_landlock_lacks_are_accepted_once(rig):
    rig.open(accept_landlock=False)
    with pytest.raises(ToolError, match=r"reach the network.*unsandboxed:landlock"):
        await rig.ok("true")
    rig.open(accept_landlock=False, answer="once")
    await rig.ok("true")
    await rig.ok("true")
    assert rig.asked == ["unsandboxed:landlock"]


@pytest.mark.parametrize("backend", ["none"])
async def test_with_no_backend_each_command_is_asked_for_or_refused(rig, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2")
    with pytest.raises(ToolError, match=r"sandbox\.backend_missing.*--allow unsandboxed"):
        await rig.ok("touch ran")
    assert not (rig.workspace / "ran").exists()
    rig.open(answer="once")
    assert await rig.ok("echo $MY_TOKEN") == "\n"
    await rig.ok("pwd")
    assert rig.asked == ["unsandboxed:echo $MY_TOKEN", "unsandboxed:pwd"]


@pytest.mark.parametrize("backend", ["sandbox-exec"])
async def test_the_description_says_why_a_backend_cannot_be_used(rig):
    if Path("/usr/bin/sandbox-exec").exists():
        pytest.skip("needs a backend that is absent")
    state = rig.shell.describe()
    assert state.backend == "none"
    assert state.unavailable == {"sandbox-exec": "sandbox-exec is not installed"}


async def test_audit_mode_confines_nothing_and_records_that(rig):
    rig.open(mode="audit")
    result = await rig.call("bash", command="touch ../outside/a")
    assert result.details["sandbox"] == {"mode": "audit", "backend": "none", "readOnly": False}
    assert "network" not in rig.tool("bash").parameters["properties"]


def test_only_the_listed_words_switch_the_sandbox_off():
    assert {parse_mode(word) for word in "0 off False disable disabled NONE".split()} == {"off"}
    assert {parse_mode(word) for word in (None, "", "1", "of", "enforce")} == {"enforce"}
    with pytest.raises(ValueError, match="use one of namespaces"):
        candidates("chroot")


def test_secret_names_are_told_from_harmless_ones():
    secret = (
        "OPENAI_API_KEY HF_TOKEN AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID PGPASSWORD MYSQL_PWD "
        "DB_PASS npm_config__authToken STRIPE_KEY GOOGLE_APPLICATION_CREDENTIALS SECRET_KEY_BASE "
        "GITHUB_PAT LD_PRELOAD DYLD_INSERT_LIBRARIES"
    ).split()
    harmless = (
        "PATH PWD OLDPWD GIT_AUTHOR_NAME TOKENIZERS_PARALLELISM MAX_TOKENS GIT_CONFIG_KEY_0 "
        "KEYBOARD LD_LIBRARY_PATH"
    ).split()
    assert list(without_secrets(dict.fromkeys(secret + harmless, ""), (), ())) == harmless


@pytest.mark.parametrize(
    ("output", "advice"),
    [
        ("curl: (6) Could not resolve host: example.test", "network: true"),
        ("npm error code EAI_AGAIN", "network: true"),
        ("Caused by: dns error", "network: true"),
        ("psql: error: port 5432 failed: Connection refused", "ports: [number]"),
        ("error: could not write config file .git/config: Device or resource busy", "gitConfig"),
        ("OSError: [Errno 30] Read-only file system: '/opt/x'", "write: [path]"),
        ("Cannot connect to the Docker daemon", "unsandboxed: true"),
    ],
)
def test_a_denial_says_how_to_ask(output, advice):
    assert advice in explain("make", output, 1, Access(), NAMESPACES)
    assert explain("cat log", output, 0, Access(read_only=True), NAMESPACES) == ""
    assert explain("make", "1 test failed", 1, Access(), NAMESPACES) == ""


def test_the_macos_profile_orders_rules_by_depth_and_keeps_paths_out_of_its_text():
    work = Path('/w") (allow default')
    hooks = work / ".git/hooks"
    policy = Policy((work,), (work, work / ".git"), (hooks,), (), (), network=False)
    _, profile, *parameters = seatbelt_options(policy)
    assert str(work) not in profile
    assert parameters[:3] == [f"-DP0={work}", f"-DP1={work}/.git", f"-DP2={hooks}"]
    assert profile.index('(subpath (param "P1"))') < profile.index("(deny file-write* (subpath")
    assert "(remote ip)" not in profile


@namespace_backends
async def test_a_typed_command_that_the_sandbox_stopped_asks_when_it_is_typed_again(rig):
    shell = rig.open(answer="once")
    with greeter() as (_, port):
        first = await shell.run(read_port(port), typed=True)
        assert ("Enter it again" in first.output, rig.asked) == (True, [])
        assert (await shell.run(read_port(port), typed=True)).output == "hello\n"
        assert (await shell.run(read_port(port), typed=True)).exit_code == 1
    assert rig.asked == ["network"]


@namespace_backends
async def test_installers_give_up_at_once_where_there_is_no_network(rig):
    rig.open(answer="once", environ={"PATH": os.environ["PATH"]})
    command = "echo $npm_config_fetch_retries$PIP_RETRIES$UV_HTTP_RETRIES"
    assert [await rig.ok(command, network=on) for on in (False, True)] == ["010\n", "\n"]
