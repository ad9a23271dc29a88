import json
import math
from pathlib import Path

import anyio
import pytest

from omk_agent_core.messages import Cost, ToolResultMessage, Usage
from omk_agent_core.providers import Fail, Pause, Reply, ScriptedProvider, call
from omk_coding_agent.runner.ports.spawner import Spawner
from omk_coding_agent.sessions import session_stats
from omk_rig import calls

pytestmark = pytest.mark.anyio


def lane(name, **fields):
    return {"id": name, "task": name, **fields}


def team(lanes, **scripts):
    """Each conversation follows the script named by the first word of its prompt."""
    scripts = {"go": [[call("subagent", lanes=lanes, spawnPlan="why")], "done"], **scripts}

    def answer(request):
        turns = scripts.get(request.messages[0].text.split()[0], ["report"])
        turn = turns[sum(message.role == "assistant" for message in request.messages)]
        return turn(request) if callable(turn) else turn

    return [answer] * 100


def requests_of(rig, name):
    return [each for each in rig.model.requests if each.messages[0].text.split()[0] == name]


def results_of(rig, name):
    messages = requests_of(rig, name)[-1].messages
    return [message for message in messages if isinstance(message, ToolResultMessage)]


def statuses(result):
    return {each["laneId"]: each["status"] for each in result.details["outcomes"]}


async def delegate(rig, lanes, options=(), **scripts):
    async with rig.open(team(lanes, **scripts), **dict(options)) as omk:
        await omk.prompt("go")
    return rig.emitted("tool_execution_end")[0].to_message()


def files(rig, *names):
    for name in names:
        (rig.project / name).parent.mkdir(exist_ok=True, parents=True)
        (rig.project / name).write_text(f"text of {name}\n")


@pytest.fixture(params=["namespaces", "bubblewrap", "landlock"])
async def sandbox(request, rig, monkeypatch):
    monkeypatch.setenv("OMK_SANDBOX_BACKEND", request.param)
    rig.settings(permissions={"allow": ["unsandboxed:landlock"]})
    async with rig.open([]) as omk:
        if why := omk.services.shell.describe().unavailable:
            pytest.skip(f"this machine cannot run {why}")


async def test_four_independent_lanes_are_all_under_way_at_once(rig, monkeypatch):
    """None is answered until all four have asked."""
    arrived, everyone, play = [], anyio.Event(), ScriptedProvider.stream

    async def stream(self, request):
        if request.messages[0].text != "go":
            arrived.append(request)
            if len(arrived) == 4:
                everyone.set()
            with anyio.fail_after(20):
                await everyone.wait()
        async for event in play(self, request):
            yield event

    monkeypatch.setattr(ScriptedProvider, "stream", stream)
    result = await delegate(rig, [lane(name, writeScope=[f"{name}/new/"]) for name in "abcde"])
    assert set(statuses(result).values()) == {"completed"}
    assert (result.details["maxObservedConcurrency"], result.is_error) == (4, False)
    assert list(rig.project.iterdir()) == []


async def test_a_lane_has_its_own_context_the_projects_instructions_and_no_subagent_tool(rig):
    (rig.project / "AGENTS.md").write_text("Use tabs.")
    await delegate(rig, [lane("a", role="reviewer", acceptance=["it builds"])])
    (request,) = requests_of(rig, "a")
    assert [message.text for message in request.messages] == ["a\n\nIt is done when:\n- it builds"]
    assert "Use tabs." in request.system_prompt
    assert "reviewer" in request.system_prompt
    assert {"bash", "subagent"} & {tool.name for tool in request.tools} == {"bash"}
    assert len(rig.sessions()) == 1


async def test_a_lane_is_given_the_users_rules_that_still_stand(rig):
    async with rig.open(
        team([lane("a")], go=["ok", call("subagent", lanes=[lane("a")]), "ok"])
    ) as omk:
        for prompt in ("go\nNEVER touch vendor/\nMUST hurry", "/rules drop 2", "Delegate."):
            await omk.prompt(prompt)
    said = requests_of(rig, "a")[0].system_prompt
    assert ("\nNEVER touch vendor/" in said, "hurry" in said) == (True, False)


async def test_a_lane_lacks_the_tools_that_its_parent_lacks(rig):
    await delegate(rig, [lane("a")], {"tools": ["read", "subagent"]})
    assert [tool.name for tool in requests_of(rig, "a")[0].tools] == ["read"]


@pytest.mark.parametrize(
    "second", [{"writeScope": ["src/a.txt"]}, {"readScope": ["link/**"]}, {}], ids=str
)
async def test_lanes_whose_scopes_overlap_run_in_the_order_written(rig, second):
    files(rig, "src/a.txt")
    (rig.project / "link").symlink_to("src")
    result = await delegate(
        rig,
        [lane("a", writeScope=["src"]), lane("b", **second)],
        a=[[Pause(0.05), call("write", path="src/a.txt", content="new")], "ok"],
        b=[[call("read", path="src/a.txt")], "ok"],
    )
    assert result.details["maxObservedConcurrency"] == 1
    assert "new" in results_of(rig, "b")[0].text


@pytest.mark.parametrize("failure", [Fail("secret cause", "invalid_request"), "FAILED: no way"])
async def test_a_lane_whose_dependency_failed_does_not_run(rig, failure):
    lanes = [lane("c", dependsOn=["b"]), lane("b", dependsOn=["a"]), lane("a"), lane("d")]
    result = await delegate(rig, lanes, a=[failure])
    skipped = "skipped-dependency"
    assert statuses(result) == {"a": "failed", "b": skipped, "c": skipped, "d": "completed"}
    assert requests_of(rig, "b") == requests_of(rig, "c") == []
    assert result.is_error
    assert "secret cause" not in result.text


async def test_a_lane_gets_the_reports_of_its_dependencies(rig):
    await delegate(rig, [lane("b", dependsOn=["a"]), lane("a")], a=["it is 42"])
    assert "it is 42" in requests_of(rig, "b")[0].messages[0].text


@pytest.mark.parametrize(
    ("lanes", "message"),
    [
        ([lane("a"), lane("a")], "Two lanes"),
        ([lane("a", dependsOn=["x"])], "no lane"),
        ([lane("a", dependsOn=["b"]), lane("b", dependsOn=["a"]), lane("c")], "cycle"),
        ([lane("a", writeScope=["src/*.py"])], "files and folders"),
        ([lane(name) for name in "abcde"], "spawnPlan"),
    ],
)
async def test_a_bad_plan_starts_nothing(rig, lanes, message):
    result = await delegate(rig, [], go=[[call("subagent", lanes=lanes)], "done"])
    assert message in result.text
    assert len(rig.model.requests) == 2


@pytest.mark.parametrize(
    "scope",
    [
        {"writeScope": ["../home"]},
        {"writeScope": [".git/hooks/"]},
        {"writeScope": [".omk/extensions/"]},
        {"readScope": ["private/inner"]},
    ],
    ids=str,
)
async def test_a_scope_cannot_open_what_is_closed_to_the_parent(rig, scope):
    files(rig, "private/inner/key")
    rig.settings(permissions={"deny": ["read:private"]})
    result = await delegate(rig, [lane("a", **scope)])
    assert result.details["outcomes"][0]["diagnostic"] == "scope_refused"
    assert requests_of(rig, "a") == []


async def test_the_file_tools_keep_to_the_scopes(rig):
    files(rig, "mine/a", "shown/b", "other/c")
    (rig.project / "mine/link").symlink_to("../other")
    attempts = [
        call("write", path="mine/new", content="x"),
        call("read", path="shown/b"),
        call("grep", pattern="text"),
        call("write", path="shown/b", content="x"),
        call("write", path="mine/link/c", content="x"),
        call("edit", path="other/c", edits=[{"oldText": "text", "newText": "x"}]),
        call("read", path="mine/link/c"),
    ]
    scopes = {"writeScope": ["mine"], "readScope": ["shown"]}
    await delegate(rig, [lane("a", **scopes)], a=[attempts, "ok"])
    results = results_of(rig, "a")
    assert [each.is_error for each in results] == [False] * 3 + [True] * 4
    assert "shown/b" in results[2].text
    assert "other" not in results[2].text
    assert (rig.project / "other/c").read_text() == "text of other/c\n"


async def test_commands_keep_to_the_scopes(rig, sandbox):
    files(rig, "mine/a", "one.txt", "shown/b", "other/c")
    allowed = ["echo x > mine/new; echo x > fresh/new; echo x >> one.txt", "cat shown/b"]
    refused = ["echo x > shown/b", "touch top", "rm other/c", "cat other/c", "mv mine gone"]
    refused.append("ln -s ../shown/b mine/link && echo x > mine/link")
    attempts = [call("bash", command=command) for command in (*allowed, *refused)]
    attempts.append(call("bash", command="touch top", write=["."]))
    attempts.append(call("bash", command="touch top", unsandboxed=True))
    rig.settings(permissions={"allow": ["unsandboxed"]})
    scopes = {"writeScope": ["mine", "fresh/", "one.txt"], "readScope": ["shown"]}
    await delegate(rig, [lane("a", **scopes)], a=[attempts, "ok"])
    assert [each.is_error for each in results_of(rig, "a")] == [False] * 2 + [True] * 8
    assert {p.name for p in rig.project.iterdir()} == {"mine", "fresh", "one.txt", "shown", "other"}
    assert (rig.project / "fresh/new").exists()
    assert (rig.project / "shown/b").read_text() == "text of shown/b\n"


async def test_a_lane_with_no_scope_reads_everything_and_writes_nothing(rig, sandbox):
    files(rig, "a")
    attempts = [call("bash", command="cat a"), call("bash", command="echo x > a")]
    await delegate(rig, [lane("a")], a=[[*attempts, call("write", path="b", content="")], "ok"])
    assert [each.is_error for each in results_of(rig, "a")] == [False, True, True]


async def test_without_a_sandbox_only_a_lane_that_owns_the_workspace_runs_commands(
    rig, monkeypatch
):
    monkeypatch.setenv("OMK_BASH_SANDBOX", "off")
    await delegate(
        rig,
        [lane("a", writeScope=["src/"]), lane("b", writeScope=["."])],
        a=[[call("bash", command="touch a")], "ok"],
        b=[[call("bash", command="touch b")], "ok"],
    )
    assert [path.name for path in rig.project.iterdir()] == ["b"]


async def test_the_parents_tool_hooks_guard_its_lanes(rig):
    def guard(omk):
        omk.on("tool_call", lambda event: {"block": event.tool_name == "write"})

    write = [[call("write", path="a", content="")], "ok"]
    await delegate(rig, [lane("a", writeScope=["a"])], {"extensions": [guard]}, a=write)
    assert results_of(rig, "a")[0].is_error
    assert not (rig.project / "a").exists()


async def test_lanes_spend_from_the_parents_cost_limit(rig):
    endless = [Reply([call("ls", limit=n + 1)], Usage(cost=Cost(total=0.25))) for n in range(9)]
    script = team(
        [lane("a"), lane("b", dependsOn=["a"])], a=[Reply(["ok"], endless[0].usage)], b=endless
    )
    async with rig.open(script, settings={"limits": {"maxCost": 0.75}}) as omk:
        result = await omk.prompt("go")
        assert session_stats(omk.conversation.session).cost == pytest.approx(0.75)
    assert (result.exit_code, len(requests_of(rig, "b"))) == (4, 2)


async def test_undo_reverses_what_lanes_wrote(rig):
    write = [[call("write", path="a", content="")], "ok"]
    async with rig.open(team([lane("a", writeScope=["a"])], a=write)) as omk:
        await omk.prompt("go")
        assert (rig.project / "a").exists()
        await omk.prompt("/undo")
    assert not (rig.project / "a").exists()


async def test_an_abort_ends_every_lane_before_the_prompt_settles(rig):
    def abort(_):
        omk.abort()
        return Pause(math.inf)

    lanes = [lane("a"), lane("b"), lane("c", dependsOn=["a"])]
    async with rig.open(team(lanes, a=[Pause(math.inf)], b=[abort])) as omk:
        assert (await omk.prompt("go")).outcome == "aborted"
        assert not omk.conversation.agent.unsettled
    assert requests_of(rig, "c") == []
    assert [event.type for event in rig.events][-1:] == ["prompt_settled"]


async def test_a_prompt_settles_only_after_a_child_that_a_feature_started(rig):
    order = []

    def feature(omk):
        async def child():
            spawner = omk.runtime.ports.get(Spawner)
            await spawner.spawn_run("a", instructions="", read=None, write=[])

        omk.on("agent_start", lambda _: omk.runtime.spawn(child))
        omk.on("spent", lambda spent: order.append(spent.is_turn))
        omk.on("prompt_settled", lambda _: order.append("settled"))

    script = team([], go=[[Pause(0.02), "done"]], a=[[Pause(0.2), "late"]])
    async with rig.open(script, extensions=[feature]) as omk:
        await omk.prompt("go")
    assert order == [True, False, "settled"]


def test_the_installed_command_runs_a_lane(rig):
    server = rig.serve(
        [
            calls(("subagent", {"lanes": [lane("a", writeScope=["out/"])]})),
            calls(("write", {"path": "out/a", "content": "x"})),
            {"text": "I wrote it."},
            {"text": "done"},
        ]
    )
    assert rig.run("-p", "go").stdout == "done\n"
    assert (rig.project / "out/a").read_text() == "x"
    assert "I wrote it." in json.dumps(server.requests[-1], default=repr)


async def test_a_lane_compacts_its_own_context_when_it_overflows(rig):
    files(rig, "a")
    script = [
        [call("subagent", lanes=[lane("a")])],
        *([f"thought {n} " * 200, call("read", path="a", limit=n + 1)] for n in range(3)),
        Fail("too long", "context_overflow"),
        *["summary or report"] * 4,
    ]
    async with rig.open(script, settings={"compaction": {"keepRecentTokens": 100}}) as omk:
        await omk.prompt("go")
    (outcome,) = rig.emitted("tool_execution_end")[0].to_message().details["outcomes"]
    assert outcome["status"] == "completed"
    assert '"type":"compaction"' in Path(outcome["sessionFile"]).read_text()
    assert rig.run("--export", outcome["sessionFile"]).returncode == 0


async def test_a_lanes_background_job_ends_with_it_and_the_parents_goes_on(rig, sandbox):
    script = team(
        [],
        go=[
            [call("bash", command="sleep 100 &"), call("subagent", lanes=[lane("a")])],
            [call("bash", command="flock -n $TMPDIR/held true"), call("jobs", action="list")],
            "done",
        ],
        a=[[call("bash", command="flock $TMPDIR/held sleep 100 &")], "ok"],
    )
    async with rig.open(script) as omk:
        await omk.prompt("go")
    *_, lock, jobs = results_of(rig, "go")
    assert "Still running" in results_of(rig, "a")[0].text
    assert (lock.is_error, jobs.text.count("running for")) == (False, 1)
