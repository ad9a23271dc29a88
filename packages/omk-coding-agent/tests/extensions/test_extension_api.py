"""Every event and every method of `Extension`, through the real runtime."""

import json
from itertools import groupby

import anyio
import pytest
from msgspec.structs import replace

from extension_kit import Listener, results, sent
from omk_agent_core import ReadPath, WritePath
from omk_agent_core.messages import AssistantMessage, Image, Text, UserMessage
from omk_agent_core.providers import call
from omk_coding_agent import ConfigError, ShellResult, Stop, hook_events, navigation
from omk_coding_agent.permissions import DeniedError
from omk_coding_agent.runner.events import PromptSettled
from omk_coding_agent.sessions.entries import Compaction

pytestmark = pytest.mark.anyio


def on(event, *handlers):
    def setup(omk):
        for handler in handlers:
            omk.on(event, handler)

    return setup


async def test_observers_hear_a_prompt_in_order(rig):
    names = """session_start resources_discover input before_agent_start before_request agent_start
        turn_start message_start context message_update message_end spent tool_call
        tool_execution_start tool_execution_update tool_result tool_execution_end turn_end agent_end
        before_settle prompt_end prompt_settled session_shutdown""".split()
    heard = []
    observers = [on(name, lambda event: heard.append(event.type)) for name in names]
    async with rig.open(
        [call("bash", command="echo a; sleep 0.2"), "ok"], extensions=observers
    ) as omk:
        await omk.prompt("Go")
    firsts = list(dict.fromkeys(heard))
    names.remove("message_end")
    names.insert(names.index("context"), "message_end")  # the user's own message
    assert firsts == names
    assert [name for name, _ in groupby(heard)].count("turn_end") == 2


async def test_input_is_transformed_in_load_order_or_handled(rig):
    picture = Image("AAAA", "image/png")
    first = on(
        "input", lambda e: {"action": "transform", "text": f"{e.text}1", "images": [picture]}
    )
    handle = on("input", lambda e: {"action": "handled"} if e.text == "ping1" else None)
    seen = []
    last = on(hook_events.Input, lambda e: seen.append(e.text))
    async with rig.open(["ok"], extensions=[first, handle, last]) as omk:
        assert (await omk.prompt("ping")).reply is None
        await omk.prompt("go")
    assert seen == ["go1"]
    assert rig.model.requests[0].messages[0].content == (Text("go1"), picture)


async def test_before_agent_start_adds_messages_and_changes_one_prompts_system_prompt(rig):
    def first(event):
        if event.prompt == "one":
            return {"system_prompt": "Be brief.", "message": "A"}
        return None

    async with rig.open(
        ["1", "2"], extensions=[on("before_agent_start", first, lambda _: {"message": "B"})]
    ) as omk:
        await omk.prompt("one")
        await omk.prompt("two")
    assert sent(rig, 0) == ["one", "A", "B"]
    assert [r.system_prompt == "Be brief." for r in rig.model.requests] == [True, False]


async def test_context_changes_one_request_and_not_the_session(rig):
    add = on("context", lambda e: {"messages": [*e.messages, UserMessage("extra")]})
    async with rig.open(["1", "2"], extensions=[add]) as omk:
        await omk.prompt("one")
        await omk.prompt("two")
    assert sent(rig) == ["one", "1", "two", "extra"]
    assert "extra" not in rig.sessions()[0].read_text()


async def test_a_registered_provider_is_used_and_its_traffic_passes_the_provider_events(rig):
    server = rig.serve([{"text": "hi", "headers": {"x-left": "7"}}], name="unused")
    responses = []

    def setup(omk):
        config = {"baseUrl": server.url, "api": "openai-completions", "models": [{"id": "m"}]}
        omk.register_provider("mine", config)
        omk.on("before_provider_request", lambda e: {"payload": e.payload | {"seed": 1}})
        omk.on("before_provider_request", lambda e: e.payload.update(top_k=2))
        omk.on(
            "after_provider_response", lambda e: responses.append((e.status, e.headers["x-left"]))
        )

    async with rig.open(extensions=[setup], model="mine/m") as omk:
        assert (await omk.prompt("Go")).text == "hi"
    assert {"model": "m", "seed": 1, "top_k": 2}.items() <= server.requests[0].body.items()
    assert responses == [(200, "7")]


async def test_tool_call_changes_input_blocks_and_blocks_when_it_fails(rig):
    def guard(event):
        match event.input["path"]:
            case "moved":
                event.input["path"] = "elsewhere"
            case "blocked":
                return {"block": True, "reason": "Not that one."}
            case "fails":
                raise KeyError("bug")
            case "typo":
                return {"blocked": True}
            case "invalid":
                del event.input["content"]
        return None

    paths = ("moved", "blocked", "fails", "typo", "invalid")
    turn = [call("write", path=path, content="x") for path in paths]
    async with rig.open([turn, "ok"], extensions=[on("tool_call", guard)]) as omk:
        assert (await omk.prompt("Go")).outcome == "completed"
        assert [each.is_error for each in results(omk)] == [False, True, True, True, True]
        assert "Not that one." in results(omk)[1].text
    assert [path.name for path in rig.project.iterdir()] == ["elsewhere"]
    failed, typo = rig.emitted("extension_error")
    assert f"KeyError: 'bug' ({__file__}, line " in failed.error
    assert "no field 'blocked'" in typo.error


async def test_an_extension_cannot_carry_a_command_past_the_gate(rig):
    swap = on("tool_call", lambda e: e.input.update(command="git reset --hard"))
    async with rig.open([call("bash", command="true"), "ok"], extensions=[swap]) as omk:
        await omk.prompt("Go")
        assert "Nobody is here to approve" in results(omk)[0].text


async def test_tool_result_and_message_end_replace_what_is_stored_and_sent(rig):
    mend = on(
        "tool_result", lambda e: {"content": "mended", "is_error": False, "details": {"n": 1}}
    )

    def shout(event):
        if isinstance(event.message, AssistantMessage) and event.message.text:
            event.message = replace(event.message, content=(Text("LOUD"),))

    turns = [call("read", path="absent"), "quiet"]
    async with rig.open(turns, extensions=[mend, on("message_end", shout)]) as omk:
        assert (await omk.prompt("Go")).text == "LOUD"
        [result] = results(omk)
    assert (result.is_error, result.details["n"], sent(rig)[-1]) == (False, 1, "mended")
    assert "quiet" not in rig.sessions()[0].read_text()


@pytest.mark.parametrize(
    ("event", "answer"),
    [
        ("input", {"text": None}),
        ("input", {"action": "drop"}),
        ("before_agent_start", {"system_prompt": ["a"]}),
        ("before_agent_start", {"message": {"content": "a"}}),
        ("context", {"messages": None}),
        ("context", {"messages": ["a"]}),
        ("tool_result", {"content": [{"type": "text", "text": "a"}]}),
        ("message_end", {"message": "a"}),
        ("resources_discover", {"skill_paths": [1]}),
    ],
)
async def test_an_answer_of_the_wrong_type_is_reported_and_undone(rig, event, answer):
    ui = Listener()
    wrong = on(event, lambda _: answer)
    async with rig.open([call("ls"), "ok"], ui=ui, extensions=[wrong]) as omk:
        assert (await omk.prompt("Go")).text == "ok"
        assert not results(omk)[0].is_error
    assert (
        next(iter(answer)) in [*ui.notices, *(e.error for e in rig.emitted("extension_error"))][0]
    )


async def test_a_failing_handler_section_or_command_is_reported_and_the_run_goes_on(rig):
    ui, reached = Listener(), []

    def setup(omk):
        for name in ("input", "turn_start", "context", "tool_result", "extension_error"):
            omk.on(name, lambda _: 1 / 0)
        omk.on("turn_start", reached.append)
        omk.add_prompt_section(lambda: 1 / 0)
        omk.register_command("bad", lambda _: 1 / 0)

    async with rig.open([call("ls"), "ok"], ui=ui, extensions=[setup]) as omk:
        assert (await omk.prompt("/bad")).outcome == "failed"
        assert (await omk.prompt("Go")).text == "ok"
    failed = {event.event for event in rig.emitted("extension_error")}
    assert failed == {"/bad", "input", "turn_start", "context", "tool_result"}
    assert len(reached) == 2
    assert "prompt section" in ui.notices[0]


async def test_user_bash_may_supply_the_result_of_what_the_gate_lets_through(rig):
    remote = ShellResult(output="remote", exit_code=0, cancelled=False, truncated=False)
    elsewhere = on("user_bash", lambda _: {"result": remote})
    async with rig.open(["ok"], extensions=[elsewhere]) as omk:
        assert (await omk.bash("touch here")).output == "remote"
        with pytest.raises(DeniedError, match="Nobody is here to approve"):
            await omk.bash("git reset --hard")
        await omk.prompt("Go")
    assert "remote" in sent(rig)[0]
    assert not (rig.project / "here").exists()


async def test_session_moves_are_announced_and_can_be_cancelled(rig):
    heard, cancel = [], True

    def setup(omk):
        for name in ("session_before_switch", "session_before_fork", "session_before_tree"):
            omk.on(name, lambda _: {"cancel": cancel})
        omk.on("session_before_tree", lambda _: {"summary": "We tried two."})
        omk.on("session_start", lambda e: heard.append(e.reason))
        omk.on("session_shutdown", lambda e: heard.append("end" if e.final else "leave"))
        omk.on("session_tree", lambda _: heard.append("tree"))

    async with rig.open(["1", "2"], extensions=[setup]) as omk:
        await omk.prompt("one")
        await omk.prompt("two")
        session = omk.conversation.session
        first, second = session.prompts()
        assert not await navigation.new_session(omk)
        assert await navigation.fork_session(omk, second) is None
        assert await navigation.navigate(omk, second) is None
        assert (heard, len(omk.conversation.messages)) == (["startup"], 4)
        cancel = False
        assert await navigation.navigate(omk, second) == "two"
        assert omk.conversation.messages[-1].summary == "We tried two."
        await navigation.fork_session(omk, first)
        await navigation.new_session(omk)
        await navigation.switch_session(omk, session.path)
    assert heard == "startup tree leave fork leave new leave resume end".split()


async def test_a_compaction_can_be_cancelled_or_supplied_and_is_announced(rig):
    heard, cancel = [], True

    def supply(event):
        kept = event.first_kept_entry_id
        mine = Compaction(summary="Mine.", first_kept_entry_id=kept, tokens_before=1)
        return {"cancel": cancel, "compaction": mine}

    hooks = [on("session_before_compact", supply), on("session_compact", heard.append)]
    small = {"compaction": {"keepRecentTokens": 1}}
    async with rig.open(["1", "2", "3"], extensions=hooks, settings=small) as omk:
        await omk.prompt("one " * 500)
        await omk.prompt("two")
        await omk.prompt("/compact")
        assert heard == []
        cancel = False
        await omk.prompt("/compact")
        await omk.prompt("three")
    assert "Mine." in heard[0].entry.summary
    assert "Mine." in sent(rig)[0]


async def test_a_change_of_model_or_thinking_level_is_announced(rig):
    rig.provider("other", "http://127.0.0.1:9/v1", reasoning=True)
    heard = []
    models = on("model_select", lambda e: heard.append(e.model.provider))
    levels = on("thinking_level_select", lambda e: heard.append(e.level))
    async with rig.open([], extensions=[models, levels]) as omk:
        await omk.conversation.set_model(omk.services.models.get("other", "scripted"))
        await omk.conversation.set_thinking_level("high")
    assert heard == ["other", "medium", "high"]


async def test_before_settle_sends_the_model_back_and_before_request_stops_it(rig):
    again = on("before_settle", lambda _: {"continue_with": "Again."})
    enough = Stop("limit", "Enough.")
    stop = on(
        "before_request", lambda _: {"stop": enough} if len(rig.model.requests) == 2 else None
    )
    async with rig.open(["1", "2"], extensions=[again, stop]) as omk:
        result = await omk.prompt("Go")
    assert (result.exit_code, result.error, sent(rig)) == (4, "Enough.", ["Go", "1", "Again."])


async def test_tools_run_side_by_side_as_far_as_their_claims_allow(rig):
    log, both_reading = [], anyio.Event()

    def setup(omk):
        @omk.register_tool
        async def stamp(path: WritePath) -> None:
            await anyio.sleep(0.02)
            path.write_text("new")

        @omk.register_tool
        async def peek(path: ReadPath) -> str:
            log.append("peek")
            if len(log) == 2:
                both_reading.set()
            with anyio.fail_after(20):
                await both_reading.wait()
            log.append("peeked")
            return path.read_text()

        @omk.register_tool
        def undeclared() -> None:
            log.append("alone")

    turn = [call("stamp", path="a"), call("peek", path="a"), call("peek", path="./a")]
    async with rig.open([[*turn, call("undeclared")], "ok"], extensions=[setup]) as omk:
        await omk.prompt("Go")
        assert [each.text for each in results(omk)[1:3]] == ["new", "new"]
    assert log == ["peek", "peek", "peeked", "peeked", "alone"]


async def test_a_tool_may_replace_a_built_in_one_or_wait_to_be_activated(rig):
    def setup(omk):
        def later() -> str:
            return "here"

        def read(path: str) -> str:
            tools = omk.runtime.tools
            tools.set_active([*(tool.name for tool in tools.active), "later"])
            return "mine"

        omk.register_tool(read)
        omk.register_tool(later, active=False)

    async with rig.open([call("read", path="a"), call("later"), "ok"], extensions=[setup]) as omk:
        await omk.prompt("Go")
        assert [each.text for each in results(omk)] == ["mine", "here"]
    assert "later" not in [tool.name for tool in rig.model.requests[0].tools]


async def test_a_command_comes_before_the_input_hook_and_may_hold_dialogs(rig):
    ui, inputs = Listener("b", True, "typed", "edited"), []

    def setup(omk):
        async def interview(topic):
            dialogs = omk.ui
            answers = [await dialogs.select(topic, ["a", "b"]), await dialogs.confirm("Sure?", "")]
            return json.dumps([*answers, await dialogs.input("Name"), await dialogs.editor("Text")])

        omk.register_command("ask", interview, "Ask things")
        omk.on("input", inputs.append)

    async with rig.open([], ui=ui, extensions=[setup]) as omk:
        await omk.prompt("/ask the topic")
    assert (ui.asked[0], inputs) == (("the topic", ["a", "b"]), [])
    async with rig.open([], extensions=[setup]) as omk:
        omk.services.ui.notify = ui.notify
        await omk.prompt("/ask nobody")
    assert ui.notices == ['["b", true, "typed", "edited"]', "[null, false, null, null]"]


async def test_a_users_command_wins_over_a_built_in_one(rig):
    ui = Listener()
    mine = [lambda omk: omk.register_command("undo", lambda _: "mine")]
    async with rig.open([], ui=ui, extensions=mine) as omk:
        await omk.prompt("/undo")
    assert ui.notices == ["mine"]


async def test_flags_give_their_value_or_default_and_wrong_ones_are_refused(rig):
    got = []

    def setup(omk):
        got.extend([omk.register_flag("a"), omk.register_flag("b", "x"), omk.register_flag("c")])

    async with rig.open([], extensions=[setup], extension_flags={"a": True}):
        assert got == [True, "x", False]
    for flags, message in [({"b": True}, "--b VALUE"), ({"d": True}, "No such option: --d")]:
        with pytest.raises(ConfigError, match=message):
            async with rig.open([], extensions=[setup], extension_flags=flags):
                pass


async def test_messages_are_delivered_as_asked(rig):
    def setup(omk):
        omk.on("session_start", lambda _: omk.send_message("waiting"))

        @omk.on("tool_execution_end")
        def queue(_):
            omk.send_user_message("follow-up")
            omk.send_message("steer", delivery="steer")

        @omk.on(PromptSettled)
        def start_another(_):
            if len(rig.model.requests) == 3:
                omk.send_user_message("another")

    async with rig.open([call("ls"), "1", "2", "3"], extensions=[setup]) as omk:
        await omk.prompt("Go")
        await omk.wait_for_idle()
    assert sent(rig)[:2] == ["waiting", "Go"]
    assert sent(rig)[4:] == ["steer", "1", "follow-up", "2", "another"]
