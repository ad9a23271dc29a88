"""Each guarantee of each Linux backend, on files and servers that the test sets up."""

import os
import socket
import subprocess
import sys
import uuid

import anyio
import pytest

from omk_agent_core import Agent, ToolResultMessage
from omk_agent_core.claims import reads
from omk_agent_core.providers import ScriptedProvider, call
from shell_rig import (
    every_backend,
    greeter,
    namespace_backends,
    python,
    read_port,
    read_socket,
    until,
)

pytestmark = pytest.mark.anyio


def landlock_version():
    from omk_coding_agent.sandbox.supervisor.landlock import _version

    return _version()


@every_backend
async def test_commands_write_only_to_the_workspace_and_the_temp_folder(rig):
    kept = rig.outside / "kept"
    kept.write_text("kept")
    (rig.workspace / "link").symlink_to(kept)
    await rig.ok("echo a > inside; mkdir sub; mv inside sub; echo b > $TMPDIR/scratch")
    assert (rig.workspace / "sub/inside").read_text() == "a\n"
    assert (rig.temp / "scratch").read_text() == "b\n"
    for command in ("touch ../outside/new", "echo x > link", f"rm {kept}", "touch ~/new"):
        assert "write: [path]" in await rig.fails(command)
    await rig.fails(f"ln {kept} hard && echo x > hard")
    await rig.fails(python(f"import os; os.truncate({str(kept)!r}, 0)"))
    assert os.listdir(rig.outside) == ["kept"]
    assert kept.read_text() == "kept"


@namespace_backends
async def test_modes_outside_stay_and_mounts_cannot_be_undone_even_by_root(rig):
    rig.make_repository()
    await rig.fails("chmod 777 ../outside")
    await rig.fails("umount .git/hooks || mount -o remount,rw,bind .git/hooks")
    await rig.fails("unshare -Urm sh -c 'umount .git/hooks && touch .git/hooks/x'")
    await rig.fails("test -w /proc/sys/kernel/hostname")
    assert await rig.ok("find /dev -type b") == "(no output)"
    assert not (rig.workspace / ".git/hooks/x").exists()


@namespace_backends
async def test_tmp_is_private_and_shows_the_hosts_files_read_only(rig):
    name = f"omk-test-{uuid.uuid4().hex}"
    await rig.ok(f"echo mine > /tmp/{name}")
    assert await rig.ok(f"cat /tmp/{name} $TMPDIR/{name}") == "mine\nmine\n"
    assert not os.path.exists(f"/tmp/{name}")
    with open(f"/tmp/{name}.log", "w") as theirs:
        try:
            print("theirs", file=theirs, flush=True)
            assert await rig.ok(f"cat {theirs.name}") == "theirs\n"
            await rig.fails(f"echo x > {theirs.name}")
        finally:
            os.unlink(theirs.name)


@every_backend
async def test_credentials_cannot_be_read(rig):
    (rig.home / ".ssh").mkdir()
    (rig.agent_dir / "skills").mkdir()
    secrets = [rig.home / ".ssh/id", rig.home / ".netrc", rig.agent_dir / "auth.json"]
    for path in secrets:
        path.write_text("hunter2")
    (rig.agent_dir / "skills/a.md").write_text("skill\n")
    (rig.home / "notes").write_text("notes\n")
    (rig.workspace / "link").symlink_to(secrets[0])
    paths = " ".join(map(str, secrets))
    for read_only in (False, True):
        seen = await rig.ok(
            f"cat {paths} link /proc/$PPID/root{secrets[0]}; true", readOnly=read_only
        )
        assert "hunter2" not in seen
    assert await rig.ok("cat ~/notes ~/.omk/agent/skills/a.md") == "notes\nskill\n"


@namespace_backends
async def test_in_the_home_folder_credentials_cannot_be_moved_into_view(rig):
    rig.workspace = rig.home
    (rig.home / ".config/gh").mkdir(parents=True)
    (rig.home / ".config/gh/hosts.yml").write_text("hunter2")
    (rig.agent_dir / "auth.json").write_text("hunter2")
    for command in ("mv .config moved", "mv .omk moved", "echo x >> .gitconfig"):
        await rig.fails(command)
    await rig.ok("touch .config/other")
    await rig.fails("grep -r hunter2 .")


@namespace_backends
async def test_a_file_that_the_user_denies_is_hidden_and_one_they_allow_stays_writable(rig):
    for name in (".env", ".env.test"):
        (rig.workspace / name).write_text("hunter2")
    rig.open(deny=["read:.env"], allow=["read:.env.test"])
    assert await rig.ok("cat .env; echo > .env.test") == "(no output)"


@every_backend
async def test_secret_variables_are_seen_neither_directly_nor_through_proc(rig, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hunter2")
    monkeypatch.setenv("ODD_NAME", "hunter2")
    monkeypatch.setenv("TEST_DB_PASSWORD", "needed")
    rig.open(hide_env=["ODD_NAME"], pass_env=["TEST_DB_PASSWORD"])
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as holder:
        seen = await rig.ok(f"env; cat /proc/{holder.pid}/environ /proc/$PPID/environ; true")
    assert "hunter2" not in seen
    assert "TEST_DB_PASSWORD=needed" in seen


@namespace_backends
async def test_the_hosts_network_is_out_of_reach(rig):
    with greeter() as (_, port), socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        datagrams.bind(("127.0.0.1", 0))
        assert "ports: [number]" in await rig.fails(read_port(port))
        await rig.ok(f"echo x > /dev/udp/127.0.0.1/{datagrams.getsockname()[1]}")
        with pytest.raises(BlockingIOError):
            datagrams.recv(9, socket.MSG_DONTWAIT)
    assert await rig.ok("tail -n +2 /proc/net/route") == "(no output)"


@every_backend
async def test_the_hosts_unix_sockets_are_out_of_reach(rig, backend):
    rig.open()
    if backend == "landlock" and landlock_version() < 9:
        pytest.skip("this kernel's Landlock does not control Unix sockets")
    with greeter(str(rig.outside / "s")) as path, greeter(f"\0{uuid.uuid4()}") as abstract:
        assert "Error" in await rig.fails(read_socket(path))
        assert "Error" in await rig.fails(read_socket(abstract.decode()))


@namespace_backends
async def test_the_network_does_not_bring_the_hosts_unix_sockets_along(rig):
    rig.open(allow=["network"])
    with greeter(str(rig.outside / "s")) as path, greeter(f"\0{uuid.uuid4()}") as abstract:
        await rig.fails(read_socket(path))
        if landlock_version() >= 6:
            await rig.fails(read_socket(abstract.decode()))
    assert await rig.ok("find /run -type s") == "(no output)"


@namespace_backends
async def test_a_command_cannot_borrow_the_view_of_a_job_that_may_write_more(rig):
    rig.open(answer="once")
    await rig.ok("sleep 300 & echo $! > pid", write=[str(rig.outside)])
    await rig.fails(f"touch /proc/$(cat pid)/root{rig.outside}/x")
    await rig.fails(f"for p in /proc/[0-9]*; do touch $p/root{rig.outside}/x && exit 0; done")
    assert os.listdir(rig.outside) == []


@every_backend
async def test_a_server_started_in_one_call_answers_in_the_next_and_can_be_killed(rig):
    server = (
        "import socket; s = socket.create_server(('127.0.0.1', 0))\n"
        "print(s.getsockname()[1], file=open('port', 'w'), flush=True)\n"
        "while True: c = s.accept()[0]; c.send(b'hello'); c.close()"
    )
    await rig.ok(f"touch port; {python(server)} & echo $! > pid")
    await until((rig.workspace / "port").read_text)
    assert await rig.ok(read_port("$(cat port)"), readOnly=False) == "hello"
    assert await rig.ok(read_port("$(cat port)"), readOnly=True) == "hello"
    await rig.ok("kill $(cat pid); while kill -0 $(cat pid) 2> /dev/null; do sleep 0.01; done")
    assert "ended" in await rig.jobs("list")


@every_backend
async def test_terminals_shared_memory_and_unix_sockets_of_its_own_work(rig):
    source = (
        "import multiprocessing, os, socket; os.openpty(); multiprocessing.Lock()\n"
        "path = os.environ['TMPDIR'] + '/s'; socket.socket(socket.AF_UNIX).bind(path)"
    )
    assert await rig.ok(python(source)) == "(no output)"


@every_backend
async def test_package_caches_are_private_and_last_from_one_session_to_the_next(rig):
    await rig.ok("mkdir -p $UV_CACHE_DIR; echo kept > $UV_CACHE_DIR/x")
    await rig.shell.aclose()
    rig.open()
    assert await rig.ok("cat $UV_CACHE_DIR/x") == "kept\n"
    assert not (rig.home / ".cache").exists()


@pytest.mark.parametrize("backend", ["namespaces"])
@pytest.mark.parametrize("program", ["pytest", "uv", "npm"])
async def test_everyday_test_commands_work(rig, program):
    files = {
        "test_a.py": "def test_a(tmp_path): (tmp_path / 'x').touch()",
        "pyproject.toml": "[project]\nname = 'a'\nversion = '1'\nrequires-python = '>=3.11'",
        "package.json": '{"scripts": {"test": "echo 1 passed"}}',
    }
    for name, text in files.items():
        (rig.workspace / name).write_text(text)
    command = {
        "pytest": f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest",
        "uv": f"uv run --python {sys.executable} python -c 'print(1, \"passed\")'",
        "npm": "npm test",
    }[program]
    if (
        await rig.shell.run(f"command -v {command.split()[0]} || [ {program} = pytest ]")
    ).exit_code:
        pytest.skip(f"{program} is not installed")
    assert "1 passed" in await rig.ok(command)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
@pytest.mark.parametrize("backend", ["namespaces", "landlock"])
async def test_root_can_work_in_a_checkout_that_another_user_owns(rig):
    os.chown(rig.workspace, 1234, 1234)
    await rig.ok("touch made; chown 1234 made")
    assert (rig.workspace / "made").stat().st_uid == 1234


@namespace_backends
async def test_readers_claim_a_read_of_every_path_and_run_side_by_side(rig):
    claims = rig.tool("bash").resource_claims
    for arguments in ({"command": "git log | head"}, {"command": "./x", "readOnly": True}):
        assert claims(arguments, rig.workspace) == [reads("/")]
    for extra in ({"command": "./x"}, {"readOnly": False}, {"readOnly": True, "network": True}):
        assert claims({"command": "ls", **extra}, rig.workspace) == "exclusive"
    command = "echo here; until [ -e go ]; do sleep 0.02; done"
    async with anyio.create_task_group() as tasks:
        for _ in range(8):
            tasks.start_soon(lambda: rig.ok(command, readOnly=True))
        await until(lambda: len(rig.updates) == 8)
        (rig.workspace / "go").touch()


@pytest.mark.parametrize("backend", ["namespaces"])
async def test_in_an_agent_readers_see_the_writers_before_them_and_none_after(rig):
    commands = ["sleep 0.1; echo 1 > f", "sleep 0.1; cat f", "cat f", "echo 2 > f", "cat f"]
    provider = ScriptedProvider([[call("bash", command=each) for each in commands], "done"])
    agent = Agent(provider.model, provider=provider, tools=rig.shell.tools(), cwd=rig.workspace)
    await agent.prompt("go")
    results = [message for message in agent.messages if isinstance(message, ToolResultMessage)]
    assert [results[index].content[0].text for index in (1, 2, 4)] == ["1\n", "1\n", "2\n"]


@namespace_backends
async def test_a_command_wrongly_declared_read_only_changes_nothing(rig):
    rig.make_repository()
    await rig.ok("touch $TMPDIR/kept")
    attempts = "echo x > a.txt; chmod 0 a.txt; touch new; git tag v; rm $TMPDIR/kept /tmp/kept"
    assert "readOnly: false" in await rig.fails(attempts, readOnly=True)
    assert "readOnly: false" in await rig.ok("touch new; echo done", readOnly=True)
    assert rig.git("status --short") + rig.git("tag") == ""
    assert (rig.temp / "kept").exists()
    assert await rig.ok(f"wc -c <<EOF\n{'x' * 99_999}\nEOF", readOnly=True) == "100000\n"


@pytest.mark.parametrize("backend", ["landlock", "none", None])
async def test_where_reading_only_cannot_be_enforced_every_command_is_exclusive(rig):
    arguments = {"command": "ls", "readOnly": True}
    assert rig.tool("bash").resource_claims(arguments, rig.workspace) == "exclusive"
