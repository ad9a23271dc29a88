import json
import os
import shlex
import shutil
import subprocess
import sys
import time

import anyio
import pytest

from omk_agent_core.providers import call
from omk_coding_agent.journal import Chain, Journal
from omk_coding_agent.resources import permits
from omk_coding_agent.shards.ledger import CorruptJournalError, Ledger, Plan
from omk_coding_agent.shards.sharder import MAX_JOURNALS
from omk_coding_agent.shards.strategies import UnsupportedError, split, words_of

pytestmark = pytest.mark.anyio
PYTEST = ["PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", sys.executable, "-m", "pytest", "-q"]
# The real one: with an empty cache, Go first compiles its standard library.
GO_CACHE = os.environ.get("GOCACHE") or os.path.expanduser("~/.cache/go-build")
SUITE = """
import os, pathlib, time, unittest, pytest
OUTSIDE = pathlib.Path(os.environ.get("OUTSIDE") or os.environ["TMPDIR"])

@pytest.fixture(autouse=True)
def log(request):
    with open(OUTSIDE / "ran", "a") as file:
        file.write(request.node.name + "\\n")

@pytest.mark.parametrize("word", {"y z", "\\u00e9"})
def test_a(word): pass

def test_b():
    if (OUTSIDE / "hang").exists():
        with open(OUTSIDE / "hang", "w") as held:
            import fcntl; fcntl.flock(held, fcntl.LOCK_EX)
            (OUTSIDE / "hanging").touch()
            time.sleep(100)
    assert not (OUTSIDE / "fail").exists()

def test_d(): pass

class TestC(unittest.TestCase):
    def test_c(self): pass
"""


@pytest.fixture
def suite(rig):
    (rig.project / "test_suite.py").write_text(SUITE)
    rig.env["OUTSIDE"] = str(rig.home)
    return rig


def take_log(rig):
    log = rig.home / "ran"
    names = sorted(log.read_text().splitlines()) if log.exists() else []
    log.unlink(missing_ok=True)
    return names


def shard(rig, *words, options=()):
    ran = rig.run("shard", "--json", "-n", 2, *options, "--", *words)
    assert ran.stdout, ran.stderr
    return json.loads(ran.stdout) | {"exit": ran.returncode, "output": ran.stderr}


def test_pytest_runs_the_same_tests_sharded_as_whole_and_resumes_after_sigkill(suite):
    import fcntl

    subprocess.run(["env", *PYTEST], cwd=suite.project, env=suite.env, check=True)
    whole = take_log(suite)
    (suite.home / "hang").touch()
    process = suite.start("shard", "-n", 2, "-j", 1, "--", *PYTEST)

    def journal():
        return "".join(p.read_text() for p in suite.agent_dir.glob("workspaces/*/shards/*.jsonl"))

    while not ((suite.home / "hanging").exists() and '"passed"' in journal()):
        assert process.poll() is None
        time.sleep(0.01)
    assert "is held by" in suite.run("shard", "--", *PYTEST).stderr
    process.kill()
    with (suite.home / "hang").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)  # free once the test's own process has ended too
    (suite.home / "hang").unlink()
    before = take_log(suite)
    result = shard(suite, *PYTEST)
    after = take_log(suite)
    assert (result["verdict"], result["skipped"]) == ("passed", [1])
    assert [each["attempt"] for each in result["shards"]] == [1, 2]
    assert (sorted({*before, *after}), len(whole), len(after)) == (whole, 5, 2)


def test_results_hold_until_a_file_changes_and_a_failure_until_it_is_retried(suite):
    words = [*PYTEST, "-k", "test_b", "--override-ini=password=hunter2hunter2"]
    (suite.home / "fail").touch()
    result = shard(suite, *words)
    assert (result["exit"], result["counts"]) == (1, {"failed": 1, "passed": 1})
    assert "AssertionError" in result["output"]
    (suite.home / "fail").unlink()
    assert (shard(suite, *words)["exit"], take_log(suite)) == (1, ["test_b"])
    assert shard(suite, *words, options=["--retry-failed"])["skipped"] == [2]
    (suite.project / "data.txt").touch()
    result = shard(suite, *words)
    assert (result["exit"], result["skipped"]) == (0, [])
    assert "hunter2" not in next(suite.agent_dir.glob("workspaces/*/shards/*.jsonl")).read_text()


SHARED_FIXTURES = """
import os, unittest, pytest
def note(text):
    with open(os.environ["OUTSIDE"] + "/ran", "a") as file:
        file.write(text + "\\n")

@pytest.fixture(scope="{scope}")
def server(): note("{scope}")

class TestServer:
    def test_a(self, server): pass
    def test_b(self, server): pass

@pytest.mark.parametrize("pair", {{(f"{scope}{{n}}", n) for n in range(6)}})
def test_pairs(pair): note(pair[0])
"""


def test_a_shared_fixture_is_set_up_once_and_each_member_of_a_set_is_tested_once(suite):
    (suite.project / "test_suite.py").unlink()
    for scope in ("class", "module"):
        (suite.project / f"test_{scope}.py").write_text(SHARED_FIXTURES.format(scope=scope))
    result = shard(suite, *PYTEST)
    assert (result["verdict"], result["reasonCodes"]) == ("passed", [])
    expected = [f"{scope}{n}" for scope in ("class", "module") for n in ("", *range(6))]
    assert take_log(suite) == expected


def test_shards_that_collected_different_tests_do_not_pass(rig):
    source = "import os, pytest\n@pytest.mark.parametrize('n', [os.getpid(), 0])\ndef test(n): pass"
    (rig.project / "test_ids.py").write_text(source)
    result = shard(rig, *PYTEST)
    assert (result["exit"], result["reasonCodes"]) == (1, ["collection.differs"])


def test_only_the_newest_journals_are_kept(rig):
    shard(rig, program := fake_pytest(rig, "true"))
    (oldest,) = rig.agent_dir.glob("workspaces/*/shards/*.jsonl")
    os.utime(oldest, (0, 0))
    for number in range(MAX_JOURNALS - 1):
        oldest.with_stem(str(number)).touch()
    shard(rig, program, "-q")
    assert (oldest.exists(), len(list(oldest.parent.iterdir()))) == (False, MAX_JOURNALS)


async def test_a_shard_waits_for_its_permit_however_long_another_holds_it(rig, monkeypatch):
    monkeypatch.setenv("OMK_BASH_SANDBOX", "off")
    monkeypatch.setattr(permits, "MAX_WAIT_SECONDS", 0.02)
    script = [call("bash", command=fake_pytest(rig, "true")), "done"]
    governor = {"mode": "adaptive", "normalMaxHeavyProcesses": 1, "criticalDiskFreeMiB": 0}

    def waits():
        journals = rig.agent_dir.glob("workspaces/*/resources/*.jsonl")
        return sum(path.read_text().count("workload_permit_wait") for path in journals)

    settings = {"autoShard": True, "resourceGovernor": governor}
    async with (
        rig.open(script, settings=settings) as omk,
        anyio.create_task_group() as tasks,
        omk.services.shell.admission("make"),
    ):
        tasks.start_soon(omk.prompt, "go")
        while waits() < 3 and not rig.emitted("prompt_settled"):
            await anyio.sleep(0.01)
    assert rig.emitted("tool_execution_end")[0].to_message().details["exitCode"] == 0


def fake_pytest(rig, script):
    path = rig.home / "pytest"
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def test_a_result_is_not_reused_if_files_changed_under_it_even_if_they_changed_back(rig):
    program = fake_pytest(rig, "touch made")
    assert shard(rig, program)["reasonCodes"] == ["workspace.changed"]
    (rig.project / "made").unlink()
    assert shard(rig, program)["skipped"] == []


def test_a_variable_that_the_tool_reads_starts_a_new_run(rig):
    program = fake_pytest(rig, "true")
    shard(rig, program)
    rig.env["TERM_SESSION_ID"] = "another terminal"
    assert shard(rig, program)["skipped"] == [1, 2]
    rig.env["PYTEST_ADDOPTS"] = "-m slow"
    assert shard(rig, program)["skipped"] == []


def test_a_corrupt_journal_blocks_until_it_is_cleared(rig):
    program = fake_pytest(rig, "exit 1")
    shard(rig, program)
    (path,) = rig.agent_dir.glob("workspaces/*/shards/*.jsonl")
    path.write_text(path.read_text().replace('"failed"', '"passed"'))
    (rig.project / "edit").touch()
    for _ in range(2):
        assert shard(rig, program)["verdict"] == "blocked"
    assert rig.run("shard", "--clear").returncode == 0
    assert shard(rig, program)["verdict"] == "failed"


@pytest.mark.parametrize(
    ("record", "code"),
    [
        (
            {"kind": "transition", "record": {"shardId": 1, "state": "passed", "attempt": 0}},
            "trans",
        ),
        (
            {"kind": "transition", "record": {"shardId": 9, "state": "running", "attempt": 1}},
            "parse",
        ),
        ({"kind": "plan"}, "plan"),
    ],
)
def test_a_journal_with_a_sound_chain_is_still_checked_for_sense(tmp_path, record, code):
    journal = Journal(tmp_path / "j", Chain())
    plan = {"planId": "p", "commandDigest": "c", "strategy": "s", "shards": ["a", "b"]}
    journal.append({"kind": "plan", "plan": plan})
    journal.append(record)
    journal.close()
    with pytest.raises(CorruptJournalError, match=code):
        Ledger(tmp_path / "j")


def test_a_write_that_a_crash_cut_short_is_no_damage(tmp_path):
    ledger = Ledger(tmp_path / "j")
    ledger.begin(Plan("p", "c", "s", ("a", "b")))
    ledger.move(1, "running")
    ledger.move(1, "passed")
    ledger.close()
    (tmp_path / "j").write_bytes((tmp_path / "j").read_bytes()[:-30])
    assert Ledger(tmp_path / "j").shards[1].state == "running"


async def planned(source, cwd, listing="a.js\nb.js\nc.js"):
    asked = []

    async def ask(command):
        asked.append(command)
        return listing

    return (await split(words_of(source), 2, cwd, ask)).commands, asked


@pytest.mark.parametrize(
    "source",
    [
        "make test",
        "npm publish --workspaces",
        "npm test",
        "npm run test:e2e --workspaces",
        "npm test --workspaces -w a",
        "pytest | tail",
        "pytest $ARGS",
        "pytest tests/*.py",
        "sudo pytest",
        "pytest -n4",
        "pytest --cov=src",
        "python -Im pytest",
        "vitest --shard=1/2",
        "vitest watch",
        "jest -u",
        "jest --runInBand",
        "go build ./...",
        "go test ./pkg",
        "go test ./... -run=X",
    ],
)
async def test_anything_else_is_left_alone(source, tmp_path):
    with pytest.raises(UnsupportedError):
        await planned(source, tmp_path)


async def test_options_in_pytests_configuration_count_too(tmp_path):
    (tmp_path / "pyproject.toml").write_text('addopts = [\n  "-q",\n  "--cov=src",\n]\n')
    with pytest.raises(UnsupportedError, match="--cov"):
        await planned("uv run pytest", tmp_path)


async def test_go_and_npm_keep_every_other_argument(tmp_path):
    commands, asked = await planned("go test -tags 'x y' -count 1 ./... -v", tmp_path, "a\nb\nc")
    assert asked == ["go list -tags 'x y' ./..."]
    assert commands[0] == "go test -tags 'x y' -count 1 a c -v"
    commands, _ = await planned("A='1 2' npm test -ws -- -w 'x y'", tmp_path, '{"b": 1, "a": 1}')
    assert commands[1] == "A='1 2' npm test --workspace=b -- -w 'x y'"


def test_an_unsupported_command_does_not_run(rig):
    result = shard(rig, "touch", "made")
    assert (result["exit"], result["verdict"]) == (2, "unsupported")
    assert list(rig.project.iterdir()) == []


async def test_auto_shard_splits_the_models_test_command_inside_the_sandbox(suite):
    command = shlex.join([*PYTEST[1:], "-p", "no:cacheprovider"])
    commands = [f"{PYTEST[0]} {command}", "wc -l < $TMPDIR/ran"]
    script = [[call("bash", command=each) for each in commands], "done"]
    settings = {"autoShard": True, "permissions": {"allow": ["unsandboxed"]}}
    async with suite.open(script, settings=settings) as omk:
        if omk.services.shell.describe().backend == "none":
            pytest.skip("no sandbox works here")
        await omk.prompt("go")
    tests, count = (event.to_message() for event in suite.emitted("tool_execution_end"))
    assert (tests.details["shards"]["verdict"], count.text.strip()) == ("passed", "5")


async def test_auto_shard_runs_a_finished_command_again_and_obeys_denials(rig, monkeypatch):
    monkeypatch.setenv("OMK_BASH_SANDBOX", "off")
    program = fake_pytest(rig, f"echo >> {rig.home}/ran; exit 3")
    script = [[call("bash", command=c) for c in (program, program, f"{program} -x")], "done"]
    settings = {"autoShard": True, "permissions": {"deny": ["command:*pytest -x"]}}
    async with rig.open(script, settings=settings) as omk:
        await omk.prompt("go")
    first, _, denied = (event.to_message() for event in rig.emitted("tool_execution_end"))
    assert (first.is_error, first.details["exitCode"], "deny" in denied.text) == (True, 3, True)
    assert len(take_log(rig)) == 2 * first.details["shards"]["shardCount"]


def node_project(rig, template, **package):
    (rig.project / "package.json").write_text(json.dumps({"name": "root", **package}))
    (rig.project / ".gitignore").write_text("node_modules\n")
    for name in "abc":
        template(rig.project, name)


def js_test(project, name):
    source = f"test('{name}', () => require('fs').appendFileSync(process.env.LOG, '{name}\\n'))"
    (project / f"{name}.test.js").write_text(source)


def workspace(project, name):
    (project / name).mkdir()
    package = {"name": f"@x/{name}", "scripts": {"test": f"echo >> $LOG {name}"}}
    (project / name / "package.json").write_text(json.dumps(package))


def go_module(rig):
    (rig.project / "go.mod").write_text("module example.com/m\n\ngo 1.20\n")
    rig.env["GOCACHE"] = GO_CACHE
    for name in "abc":
        (rig.project / name).mkdir()
        (rig.project / name / "x_test.go").write_text(
            f'//go:build extra\n\npackage {name}\nimport ("os"; "testing")\n'
            "func TestIt(t *testing.T) {\n"
            '  f, _ := os.OpenFile(os.Getenv("LOG"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)\n'
            f'  f.WriteString("{name}\\n")\n}}\n'
        )


REAL_TOOLS = {
    "vitest run --globals": lambda rig: node_project(rig, js_test),
    "jest": lambda rig: node_project(rig, js_test),
    "npm test --workspaces --offline": lambda rig: node_project(rig, workspace, workspaces=["*"]),
    "go test -tags extra -count 1 ./...": go_module,
}


@pytest.mark.parametrize("command", REAL_TOOLS)
def test_the_real_tool_runs_each_test_once(rig, command):
    words = command.split()
    if not shutil.which(words[0]):
        pytest.skip(f"{words[0]} is not installed")
    REAL_TOOLS[command](rig)
    rig.env |= {"LOG": str(rig.home / "ran"), "npm_config_update_notifier": "false"}
    result = shard(rig, *words)
    assert (result["verdict"], result.get("shardCount")) == ("passed", 2), result["output"]
    assert (take_log(rig), result["reasonCodes"]) == (["a", "b", "c"], [])
