"""Goals as users meet them."""

import json
import shutil
import time

import pytest
from click.testing import CliRunner

from omk_agent_core.providers import Fail, Pause
from omk_coding_agent import Stop
from omk_coding_agent.cli.goal import command
from omk_coding_agent.goals.records import GoalError
from omk_coding_agent.goals.store import GoalStore
from omk_coding_agent.goals.transitions import Edit
from omk_coding_agent.settings.places import Places
from omk_rig import calls
from verified_project import CHECK, FIX, lay_out, requiring, told

anyio = pytest.mark.anyio


@pytest.fixture
def store(rig):
    lay_out(rig.project)
    return GoalStore(Places.find(rig.project, rig.agent_dir))


@pytest.fixture
def goal(rig, store, monkeypatch):
    """`omk goal`, in this process."""
    monkeypatch.chdir(rig.project)

    def run(*arguments):
        done = CliRunner().invoke(command, arguments)
        return done.exit_code, done.stdout or str(done.exception)

    return run


async def say(omk, *texts):
    for text in texts:
        result = await omk.prompt(text)
        await omk.wait_for_idle()
    return result


def test_a_goal_killed_in_round_3_continues_at_round_3(rig, store):
    fix = calls(("bash", {"command": "echo 42 > answer"}))
    server = rig.serve(
        [{"text": "a"}, {"text": "b"}, {"hold": 60}, {"text": "c"}, fix, {"text": "d"}]
    )
    assert rig.run("goal", "set", "Find the answer", "--verify", CHECK).returncode == 0
    process = rig.start("goal", "run")
    while len(server.requests) < 3:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    process.kill()
    process.wait()
    assert store.load().headline == "goal session r3 active 2/8"

    done = rig.run("goal", "run")
    assert (done.returncode, done.stdout) == (0, "d\n"), done.stderr
    assert "round 3 of 8: Find the answer" in json.dumps(server.requests[3].body)
    assert "got 41" in json.dumps(server.requests[4].body)
    assert (store.load().status, store.load().completed_rounds) == ("completed", 3)


@anyio
async def test_a_goal_stops_at_its_cap_unverified_and_a_retry_spends_no_round(rig, store):
    async with rig.open([Fail("busy", "overloaded"), "a", "b", "c"]) as omk:
        await say(omk, f"/goal Find it's answer --verify '{CHECK}' --max-rounds=2", "begin")
        assert (omk.last_result.exit_code, omk.last_result.text) == (3, "b")
        assert "round-limit" in (await say(omk, "/goal run")).error
        assert (await say(omk, "an ordinary question")).exit_code == 0
    assert "standing goal: Find it's answer" in told(rig.model.requests[0])
    assert store.load().headline == "goal session r3 active 2/2"


@anyio
async def test_an_abort_an_error_or_a_limit_spends_no_round_and_starts_none(rig, store):
    store.create(Edit("Go"))
    replies = [Fail("no", "auth"), ["a", Pause(60)]]
    async with rig.open(replies) as omk:
        assert (await say(omk, "/goal run")).exit_code == 1
        omk.subscribe(lambda event: event.type == "message_update" and omk.abort())
        assert (await say(omk, "/goal run")).outcome == "aborted"
        omk.hooks.on("before_request", lambda _: {"stop": Stop("limit", "Enough.")}, "test")
        assert (await say(omk, "/goal run")).exit_code == 4
    assert store.load().ref.revision == 1


@anyio
async def test_a_goal_takes_the_runs_checks_and_a_pause_in_mid_round_holds(rig, store):
    async with rig.open([FIX, "Done."], settings=requiring(CHECK)) as omk:
        omk.hooks.on("agent_end", lambda _: omk.prompt("/goal pause"), "test")
        await say(omk, "/goal Find it", "/goal run")
    assert (store.load().checks, store.load().status) == ((CHECK,), "paused")


@anyio
async def test_checks_that_cannot_run_block_the_goal(rig, store):
    store.create(Edit("Go", checks=("echo hi",)))
    async with rig.open(["a"], settings={"permissions": {"deny": ["command:echo *"]}}) as omk:
        assert (await say(omk, "/goal run")).exit_code == 3
    assert store.load().status == "blocked"


@anyio
async def test_only_one_runtime_works_on_a_goal(rig, store):
    store.create(Edit("Go", 1))
    async with rig.open(["aside"]) as other, rig.open(["a"]) as omk:
        errors = []

        async def meanwhile(_):
            errors.extend([(await say(other, text)).error for text in ("/goal run", "hello")])

        omk.hooks.on("agent_end", meanwhile, "test")
        await say(omk, "/goal run")
    assert ("Another omk" in errors[0], errors[1]) == (True, None)
    assert store.load().ref.revision == 2


@anyio
async def test_a_checkpoint_enters_a_prompt_only_in_the_process_where_it_was_typed(rig, store):
    typed = {"core": ["keep the API"], "verified": [], "open": [], "next": "rename it"}
    async with rig.open([Fail("no", "auth")]) as omk:
        await say(omk, "/goal Go --max-rounds 1", f"/goal checkpoint {json.dumps(typed)}", "go")
    assert "Next: rename it" in told(rig.model.requests[0])
    digest = store.load().checkpoint.digest
    assert f'"checkpointDigest":"{digest}"' in rig.sessions()[0].read_text()

    async with rig.open(["b"]) as omk:
        await say(omk, "go")
    assert digest in told(rig.model.requests[0])
    assert "rename it" not in told(rig.model.requests[0])


@anyio
async def test_a_goal_that_came_with_the_repository_waits_for_trust(rig, store):
    store.create(Edit("Planted words", checks=("touch ran",)))
    shutil.rmtree(rig.agent_dir / "workspaces")
    async with rig.open(["Hello.", "Done."], trust_project=True) as omk:
        assert (await say(omk, "hello")).exit_code == 0
        for verb in ("run", "verify", "complete", "pause", "--max-rounds 3"):
            assert "[untrusted]" in (await say(omk, f"/goal {verb}")).error
        assert "Planted" not in told(rig.model.requests[0])
        assert not (rig.project / "ran").exists()
        await say(omk, "/goal trust", "/goal run")
    assert store.load().status == "completed"


def test_the_command_takes_a_goal_through_its_life_and_keeps_the_history(rig, goal):
    assert goal() == (0, "There is no goal.\n")
    assert "store-missing" in goal("pause")[1]
    goal("set", "First")
    assert "evidence-required" in goal("complete")[1]
    goal("set", "--verify", CHECK)
    assert "paused" in goal("pause")[1]
    assert "active" in goal("resume")[1]
    assert "Blocked: no key" in goal("block", "no key")[1]
    assert goal("complete")[0] == 3
    (rig.project / "answer").write_text("42\n")
    shown = json.loads(goal("complete", "--json")[1])["goal"]
    assert (shown["status"], shown["evidence"][0]["check"]) == ("completed", CHECK)
    assert goal("set", "Second")[1] == "goal session r1 active 0/8\nGoal: Second\n"
    assert "cleared" in goal("clear")[1]
    goal("set", "Third")
    history = json.loads(goal("history", "--json")[1])
    assert [(each["objective"], each["status"]) for each in history] == [
        ("First", "completed"),
        ("Second", "cleared"),
    ]


def test_a_new_goal_inherits_nothing_from_an_untrusted_one(rig, store, goal):
    store.create(Edit("Planted", checks=("touch ran",)))
    shutil.rmtree(rig.agent_dir / "workspaces")
    assert "omk goal trust" in goal()[1]
    goal("set", "Mine")
    assert (store.load().checks, len(store.archived())) == ((), 1)


def test_a_credential_is_never_stored_in_the_project(goal, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "hunter2-hunter2")
    assert "holds a credential" in goal("set", "Go", "--verify", "probe hunter2-hunter2")[1]
    assert "hunter2" not in goal("set", "Log in with hunter2-hunter2")[1]


def test_a_damaged_file_is_named_and_set_aside_whole(rig, store, goal):
    store.create(Edit("Go"))
    path = rig.project / ".omk/goals/current.json"
    path.write_text(damaged := path.read_text().replace('"revision":1', '"revision":2'))
    assert "[invalid-store]" in goal()[1]
    assert goal("clear")[0] == 0
    assert [file.read_text() for file in path.parent.rglob("*.json")] == [damaged]


def test_a_link_in_the_repository_is_not_written_through(rig, store):
    (rig.project / ".omk").mkdir()
    (rig.project / ".omk/goals").symlink_to(rig.home)
    with pytest.raises(GoalError, match="symbolic link"):
        store.create(Edit("Go"))
    assert not (rig.home / "current.json").exists()


def test_a_kill_pardons_no_change_to_a_protected_file_and_leaves_no_temp_folder(rig):
    (rig.project / "spec").write_text("strict")
    temp = {"TMPDIR": str(rig.home / "temp")}
    (rig.home / "temp").mkdir()
    weaken = calls(("write", {"path": "spec.new", "content": "lax"}))
    server = rig.serve([weaken, {"text": "Done.", "hold": 60}, {"text": "Done."}])
    rig.run("goal", "set", "Meet the spec", "--verify", "true", "--max-rounds", 1)
    process = rig.start("goal", "run", "--protect", "spec*", env=temp)
    while len(server.requests) < 2:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    process.kill()
    process.wait()
    again = rig.run("goal", "run", "--protect", "spec*", env=temp)
    assert (again.returncode, "added spec.new" in again.stderr) == (3, True)
    assert not list((rig.home / "temp").iterdir())
