import json
import subprocess
import sys
import threading
from contextlib import AsyncExitStack
from itertools import pairwise

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple, replace

from omk_agent_core.providers import Pause, call
from omk_coding_agent import Ui, resources
from omk_coding_agent.resources import governor, observations, permits, probe
from omk_coding_agent.resources.admission import PRESSURES, Admissions, caps_at
from omk_coding_agent.resources.policy import Thresholds, read_policy
from omk_coding_agent.resources.probe import Snapshot
from omk_coding_agent.resources.workload import classify
from omk_coding_agent.settings.places import Places

pytestmark = pytest.mark.anyio
HEALTHY = Snapshot(memory=8000, disk=50_000, heap_ratio=0, cpu_percent=5)
LOW, CRITICAL = replace(HEALTHY, memory=1000), replace(HEALTHY, memory=100)


@pytest.fixture
def machine(monkeypatch):
    """The last item is what a probe finds, and no decision is kept."""
    states = [HEALTHY]

    async def fake(*_, **__):
        return states[-1]

    monkeypatch.setattr(governor, "probe", fake)
    monkeypatch.setattr(governor, "FRESH_SECONDS", 0)
    monkeypatch.setattr(resources, "OBSERVE_AFTER_SECONDS", 0)
    monkeypatch.setenv("OMK_BASH_SANDBOX", "off")
    return states


def in_mode(mode, **more):
    return {"resourceGovernor": {"mode": mode}, **more}


def bash(*commands):
    return [call("bash", command=command) for command in commands]


def ends(rig):
    return [event.to_message() for event in rig.emitted("tool_execution_end")]


def journals(rig):
    return list(rig.agent_dir.glob("workspaces/*/resources/*"))


@pytest.mark.parametrize(
    ("change", "pressure", "reason"),
    [
        ({"memory": 1535}, "constrained", "memory.low"),
        ({"memory": 511}, "critical", "memory.critical"),
        ({"disk": 4095}, "constrained", "disk.low"),
        ({"disk": 1023}, "critical", "disk.critical"),
        ({"heap_ratio": 0.75}, "constrained", "heap.high"),
        ({"heap_ratio": 0.85}, "critical", "heap.critical"),
        ({"cpu_percent": 100}, "constrained", "cpu.busy"),
        ({"disk": None}, "constrained", "probe.partial"),
        ({"timed_out": True}, "constrained", "probe.timeout"),
    ],
)
def test_each_signal_gives_its_pressure_and_reason(change, pressure, reason):
    decision = Admissions(Thresholds()).decide(replace(HEALTHY, **change))
    assert (decision.pressure, decision.reasons) == (pressure, (f"resource.{reason}",))


amounts, shares = st.floats(0, 9000), st.floats(0, 1)


@given(st.tuples(amounts, amounts, shares, shares), st.tuples(amounts, amounts, shares, shares))
def test_a_worse_machine_never_gets_a_better_decision(base, loss):
    def level(memory, disk, heap, cpu):
        decision = Admissions(Thresholds()).decide(Snapshot(memory, disk, heap, 100 * cpu))
        return PRESSURES.index(decision.pressure)

    worse = (base[0] - loss[0], base[1] - loss[1], base[2] + loss[2], base[3] + loss[3])
    assert level(*worse) >= level(*base)


@given(st.lists(st.integers(1, 64), min_size=9, max_size=9))
def test_caps_never_grow_with_pressure(values):
    names = [name for name in Thresholds.__struct_fields__ if "_max_" in name]
    limits = Thresholds(**dict(zip(names, values, strict=True)))
    for lower, higher in pairwise(astuple(caps_at(level, limits)) for level in range(3)):
        assert all(map(int.__ge__, lower, higher))


def test_pressure_rises_at_once_and_falls_a_step_for_two_better_probes():
    admissions = Admissions(Thresholds())
    seen = [admissions.decide(each).action for each in (CRITICAL, *[HEALTHY] * 4)]
    assert seen == ["defer-heavy", "defer-heavy", "throttle", "throttle", "allow"]


def test_the_variable_beats_enabled_and_that_beats_mode(monkeypatch):
    monkeypatch.delenv("OMK_RESOURCE_GOVERNOR", raising=False)
    section = {"mode": "strict", "enabled": False}
    assert (read_policy({}).mode, read_policy(section).mode) == ("observe", "off")
    monkeypatch.setenv("OMK_RESOURCE_GOVERNOR", "Adaptive")
    assert read_policy(section).mode == "adaptive"


def test_an_invalid_value_is_reported_and_only_its_default_used(rig):
    policy = read_policy({"mode": ["x"], "maxProbeMs": 1, "criticalDiskFreeMiB": 7})
    assert (policy.mode, policy.thresholds) == ("observe", Thresholds(critical_disk=7))
    assert [error.split()[0] for error in policy.errors] == [
        "resourceGovernor.mode",
        "resourceGovernor.maxProbeMs:",
    ]


@pytest.mark.parametrize(
    ("group", "folder", "names"),
    [
        ("0::/a/b", "a", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/not/mounted",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_a_containers_headroom_is_its_limit_less_its_usage(tmp_path, group, folder, names):
    contents = {
        "proc/self/cgroup": group,
        "sys/fs/cgroup/a/b/memory.max": "max",
        f"sys/fs/cgroup/{folder}/{names[0]}": "1000",
        f"sys/fs/cgroup/{folder}/{names[1]}": "900",
        f"sys/fs/cgroup/{folder}/memory.stat": f"{names[2]} 50",
    }
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert list(probe.container_headroom(tmp_path)) == [150]


async def test_a_probe_survives_a_measurement_that_fails_and_one_that_hangs(tmp_path, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(probe, "_available_memory", released.wait)
    snapshot = await probe.probe(tmp_path / "gone", deadline_ms=400, cpu_sample_ms=150)
    released.set()
    assert (snapshot.memory, snapshot.disk, snapshot.timed_out) == (None, None, True)
    assert {"memory.timeout", "disk.unavailable"} <= set(snapshot.diagnostics)


@pytest.mark.parametrize(
    ("kind", "commands"),
    [
        ("light", ["ls | head", "cd a && grep -r x . > out", "pytest --version", "env A=1 ls"]),
        ("io", ["git log | head", "rm -r build", "tar xzf cache.tgz", "pip list", "docker ps"]),
        ("cpu", ["ruff check .", "uv run ruff format", "npx eslint .", "go test ./pkg"]),
        ("unknown", ["./run.sh", "python script.py -m pytest"]),
        ("memory", ["tar czf a.tgz .", "tar -C a -cf b.tar .", "zip -r a ."]),
        ("heavy", ["pytest | tail", "A=1 python3 -m pytest", "timeout 9 make -j8", "mypy ."]),
        ("heavy", ["uv pip install x", "pip install x", "sh -c 'cargo build'", "go test ./..."]),
        ("heavy", ["npm -w a test", "pnpm vitest", "echo $(tox)", "uv run --with x pytest"]),
    ],
)
def test_a_command_line_is_as_demanding_as_its_worst_command(kind, commands):
    assert {command: classify(command).kind for command in commands} == dict.fromkeys(
        commands, kind
    )


def test_image_builds_weigh_double_and_only_a_complex_unknown_is_deferred():
    assert classify("docker build .").weight == 2
    assert [classify(c).is_deferrable for c in ("cd a; ./x | tail", "./x | ./y")] == [False, True]


async def test_permits_go_strictly_in_order_and_an_oversized_one_runs_alone():
    pool, order = permits.PermitPool(2), []

    async def work(name, weight):
        async with pool.hold(weight):
            order.append((name, pool.used))
            await anyio.wait_all_tasks_blocked()

    async with anyio.create_task_group() as tasks:
        for name, weight in (("a", 1), ("b", 3), ("c", 1)):
            tasks.start_soon(work, name, weight)
    assert (order, pool.used) == ([("a", 1), ("b", 3), ("c", 1)], 0)


async def test_waiting_is_bounded_and_a_cancelled_waiter_leaves_nothing_behind(monkeypatch):
    pool = permits.PermitPool(2)

    async def wait():
        async with pool.hold(1):
            pytest.fail("no permit was free")

    async with AsyncExitStack() as held:
        for _ in range(2):
            await held.enter_async_context(pool.hold(1))
        pool.resize(1)
        assert pool.used == 2
        async with anyio.create_task_group() as tasks:
            for _ in range(permits.MAX_WAITERS):
                tasks.start_soon(wait)
            await anyio.wait_all_tasks_blocked()
            with pytest.raises(permits.PermitError, match="queue_overflow"):
                await wait()
            tasks.cancel_scope.cancel()
        monkeypatch.setattr(permits, "MAX_WAIT_SECONDS", 0)
        with pytest.raises(permits.PermitError, match="timeout"):
            await wait()
    assert (pool.used, pool.would_wait(1)) == (0, False)


@pytest.mark.parametrize(
    ("mode", "state", "refused"),
    [
        ("off", CRITICAL, False),
        ("observe", CRITICAL, False),
        ("adaptive", CRITICAL, True),
        ("adaptive", LOW, False),
        ("strict", LOW, True),
        ("strict", replace(HEALTHY, disk=None), True),
        ("strict", replace(HEALTHY, cpu_percent=100), False),
    ],
)
async def test_the_mode_decides_whether_heavy_work_is_refused(rig, machine, mode, state, refused):
    machine.append(state)
    script = [[Pause(0.02), *bash("ls | head", "false && make; touch ran")], "done"]
    async with rig.open(script, settings=in_mode(mode, undo={"enabled": False})) as omk:
        assert (await omk.prompt("go")).outcome == "completed"
    light, heavy = ends(rig)
    assert (light.is_error, (rig.project / "ran").exists()) == (False, not refused)
    assert (heavy.details.get("kind") == "resource_pressure") == refused
    assert bool(journals(rig)) == (mode != "off")


async def test_a_check_passes_the_gate_and_a_typed_command_does_not(rig, machine):
    machine.append(CRITICAL)
    async with rig.open([], settings=in_mode("adaptive")) as omk:
        assert (await omk.bash("true || make")).exit_code == 0
        assert "resource_pressure" in (await omk.prompt("/verify true || make")).error


async def test_pressure_that_comes_during_a_prompt_is_seen(rig, machine):
    def later(_):
        machine.append(CRITICAL)
        return bash("make")

    async with rig.open([bash("ls"), later, "done"], settings=in_mode("adaptive")) as omk:
        await omk.prompt("go")
    assert ends(rig)[1].details["reasonCodes"] == ["resource.memory.critical"]


@pytest.mark.parametrize(
    ("mode", "users", "during"), [("adaptive", 0, 2), ("adaptive", 1, 1), ("observe", 9, 9)]
)
async def test_a_lease_lowers_the_tool_cap_for_one_prompt(rig, machine, mode, users, during):
    machine.append(LOW)

    def cap(_=None):
        return str(omk.conversation.agent.execution.max_concurrency)

    settings = in_mode(mode, agent={"maxToolConcurrency": users})
    async with rig.open([[Pause(0.02), call("ls")], cap], settings=settings) as omk:
        assert ((await omk.prompt("go")).text, cap()) == (str(during), str(users))


async def test_lanes_share_the_parents_permits_and_light_ones_need_none(rig, machine):
    def answer(request):
        if len(request.messages) > 1:
            return "done"
        if request.messages[0].text == "go":
            lanes = [{"id": name, "task": name} for name in "abcd"]
            return [call("subagent", lanes=[each | {"readScope": ["."]} for each in lanes])]
        return bash("false && make; sleep 0.1")

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("OMK_BASH_SANDBOX")
        async with rig.open([answer] * 10, settings=in_mode("adaptive")) as omk:
            if not omk.services.shell.describe().backend.startswith(("names", "bubble", "sandbox")):
                pytest.skip("no sandbox can keep a lane to its scope here")
            await omk.prompt("go")
    held, most = 0, 0
    for line in journals(rig)[0].read_text().splitlines():
        held += ("permit_acquired" in line) - ("permit_released" in line)
        most = max(most, held)
    assert (ends(rig)[0].details["maxObservedConcurrency"], most, held) == (4, 2, 0)


async def test_the_journal_is_outside_the_project_bounded_and_holds_no_command(
    rig, machine, monkeypatch
):
    monkeypatch.setattr(observations, "MAX_JOURNALS", 2)
    machine.append(LOW)
    for _ in range(3):
        async with rig.open([[Pause(0.02), *bash("echo private")], "done"]) as omk:
            await omk.prompt("go")
    assert (len(journals(rig)), list(rig.project.iterdir())) == (2, [])
    assert "private" not in journals(rig)[0].read_text()
    journals(rig)[0].write_text("damaged\n")
    report = observations.report(Places.find(rig.project, rig.agent_dir))
    assert (report["wouldHaveThrottled"], report["diagnostics"]) == (1, 1)


async def test_a_journal_that_cannot_be_written_does_not_stop_a_prompt(rig, machine):
    state_dir = Places.find(rig.project, rig.agent_dir).state_dir
    state_dir.mkdir(parents=True)
    (state_dir / "resources").touch()
    async with rig.open([bash("true"), "done"], settings=in_mode("strict")) as omk:
        assert (await omk.prompt("go")).outcome == "completed"


def test_a_short_run_in_the_default_mode_loads_no_probe(rig):
    program = (
        "import anyio, sys, omk_coding_agent as omk, omk_coding_agent.resources as resources\n"
        "from omk_agent_core.providers import ScriptedProvider\n"
        "resources.OBSERVE_AFTER_SECONDS = 600\n"
        "async def main():\n"
        "    async with omk.open_runtime(provider=ScriptedProvider(['hi'])) as runtime:\n"
        "        print((await runtime.prompt('go')).text)\n"
        "anyio.run(main)\n"
        "print({'psutil', 'omk_coding_agent.resources.governor'} & set(sys.modules))"
    )
    ran = subprocess.run(
        [sys.executable, "-c", program], cwd=rig.project, env=rig.env, capture_output=True
    )
    assert (ran.stdout, journals(rig)) == (b"hi\nset()\n", [])


async def test_the_resource_command_shows_the_decision_the_probe_and_the_policy(rig, machine):
    shown = []
    ui = Ui()
    ui.notify = lambda message, kind="info": shown.append(message)
    async with rig.open([], ui=ui) as omk:
        for words in ("", "probe", "policy"):
            await omk.prompt(f"/resource {words}")
        assert (await omk.prompt("/resource what")).outcome == "failed"
    assert "pressure: normal" in shown[0]
    assert "availableMemoryMiB: 8000" in shown[1]
    assert "maxProbeMs: 300" in shown[2]


def test_the_doctor_probes_the_real_machine_even_when_off(rig):
    limits = {"criticalDiskFreeMiB": 10**12, "maxProbeMs": 5000, "cpuSampleMs": 0}
    rig.settings(resourceGovernor={"mode": "off", **limits})
    found = json.loads(rig.run("doctor", "resources", "--json").stdout)
    assert (found["mode"], found["action"], len(found["settingsErrors"])) == (
        "off",
        "defer-heavy",
        1,
    )
    assert found["snapshot"]["availableMemoryMiB"] > 0
    assert "minimumSampleMet: False" in rig.run("doctor", "resources", "--report").stdout
