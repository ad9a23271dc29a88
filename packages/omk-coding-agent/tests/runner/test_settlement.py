import sys

import anyio
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from omk_agent_core.providers import Fail, Pause, call
from omk_coding_agent import BusyError, Stop, navigation

pytestmark = pytest.mark.anyio

STEPS = st.sampled_from(["answer", "tool", "transient", "fatal", "steer", "follow", "abort"])


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(steps=st.lists(STEPS, max_size=7))
async def test_every_prompt_settles_exactly_once_and_last(rig, steps):
    extension = []

    def reply(step):
        def answer(_request):
            if step in ("steer", "follow"):
                delivery = "steer" if step == "steer" else "followUp"
                extension[0].send_user_message(step, delivery=delivery)
            if step == "abort":
                omk.abort()
            failures = {"transient": Fail("busy", "overloaded"), "fatal": Fail("no", "auth")}
            return failures.get(step) or ([call("ls")] if step == "tool" else [Pause(0), step])

        return answer

    replies = [*map(reply, steps), *["done"] * 8]
    async with rig.open(replies, extensions=[extension.append], no_session=True) as omk:
        result = await omk.prompt("go")
        assert not omk.busy
        assert result.outcome != "completed" or not await omk.clear_queues()
    assert rig.emitted("prompt_settled") == rig.events[-1:]
    assert rig.events[-1].outcome == result.outcome
    assert len(rig.emitted("agent_start")) == len(rig.emitted("session_termination"))


async def test_a_prompt_settles_only_after_held_work_has_ended(rig):
    order = []

    def setup(omk):
        async def background():
            with omk.runtime.run.work.hold():
                await anyio.sleep(0.05)
                order.append("work ended")

        omk.on("agent_start", lambda _: omk.runtime.spawn(background))
        omk.on("prompt_settled", lambda _: order.append("settled"))

    async with rig.open([[Pause(0.01), "done"]], extensions=[setup]) as omk:
        await omk.prompt("go")
    assert order == ["work ended", "settled"]


async def test_before_settle_may_send_the_model_back_and_then_give_a_verdict(rig):
    answers = iter([{"continue_with": "not yet"}, {"stop": Stop("verification", "still red")}])

    def setup(omk):
        omk.on("before_settle", lambda _: next(answers))

    async with rig.open(["one", "two"], extensions=[setup]) as omk:
        result = await omk.prompt("go")
    assert (result.exit_code, result.error, result.text) == (3, "still red", "two")
    assert rig.model.requests[1].messages[-1].text == "not yet"


async def test_a_second_prompt_needs_a_delivery_and_is_announced(rig):
    async with rig.open([[Pause(0.05), "one"], "two"]) as omk, anyio.create_task_group() as tasks:
        tasks.start_soon(omk.prompt, "first")
        while not rig.model.requests:
            await anyio.sleep(0)
        with pytest.raises(BusyError):
            await omk.prompt("second")
        with pytest.raises(BusyError):
            await navigation.new_session(omk)
        await omk.prompt("second", delivery="followUp")
    assert [event.follow_up for event in rig.emitted("queue_update")] == [("second",), ()]
    assert len(rig.emitted("prompt_settled")) == 1


async def test_the_prompt_is_on_disk_before_the_first_request(rig):
    async with rig.open([lambda _: rig.sessions()[0].read_text()]) as omk:
        assert "precious words" in (await omk.prompt("precious words")).text


async def test_forks_clones_and_moves_keep_the_right_messages(rig):
    def texts():
        return [message.text for message in omk.conversation.messages]

    async with rig.open(["1", "2", "3"]) as omk:
        await omk.prompt("a")
        await omk.prompt("b")
        original = omk.conversation.session
        second = list(original.prompts())[1]
        assert await navigation.clone_session(omk)
        assert texts() == ["a", "1", "b", "2"]
        assert await navigation.fork_session(omk, second) == "b"
        assert texts() == ["a", "1"]
        assert await navigation.new_session(omk)
        assert texts() == []
        assert await navigation.switch_session(omk, original.path)
        assert await navigation.navigate(omk, second) == "b"
    async with rig.open([], session=str(original.path)) as omk:
        assert texts() == ["a", "1"]


async def test_undo_reverses_a_prompt_and_tells_the_model(rig):
    async with rig.open([[call("write", path="new", content="x")], "made", "ok"]) as omk:
        await omk.prompt("make it")
        assert (await omk.prompt("/undo")).exit_code == 0
        assert not (rig.project / "new").exists()
        await omk.prompt("next")
    assert "undid" in rig.model.requests[-1].messages[-2].text


async def test_an_extensions_exit_or_bad_message_is_reported_and_the_run_goes_on(rig):
    def setup(omk):
        omk.on("turn_start", lambda _: sys.exit(3))
        omk.on("agent_end", lambda _: omk.send_message(5))
        omk.register_command("leave", lambda _: sys.exit(0))

    async with rig.open(["ok"], extensions=[setup]) as omk:
        assert (await omk.prompt("/leave")).exit_code == 1
        assert (await omk.prompt("Go")).exit_code == 0
    failed = [event.event for event in rig.emitted("extension_error")]
    assert failed == ["/leave", "turn_start", "agent_end"]


async def test_no_feature_replaces_a_users_tool_or_outlasts_no_builtin_tools(rig):
    def subagent() -> str:
        """Mine."""

    async with rig.open([], extensions=[lambda omk: omk.register_tool(subagent)]) as omk:
        assert omk.tools.registered["subagent"].description == "Mine."
    async with rig.open([], no_builtin_tools=True) as omk:
        assert omk.tools.active == ()
