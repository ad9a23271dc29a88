"""`omk --mode rpc`, through the installed command."""

import base64
import io
import json
import subprocess

import pytest
from PIL import Image

from omk_rig import calls, json_lines


class Rpc:
    def __init__(self, rig, *arguments):
        self.process = rig.start("--mode", "rpc", *arguments, stdin=subprocess.PIPE)
        self.seen = []

    def send(self, kind, **fields):
        self.process.stdin.write(json.dumps({"type": kind, **fields}).encode() + b"\n")
        self.process.stdin.flush()

    def until(self, kind, **fields):
        for line in self.process.stdout:
            self.seen.append(record := json.loads(line))
            if record["type"] == kind and fields.items() <= record.items():
                return record
        raise AssertionError(self.process.stderr.read())

    def ask(self, kind, **fields):
        self.send(kind, **fields)
        response = self.until("response", command=kind)
        assert response["success"], response
        return response.get("data")

    def prompt(self, message):
        self.ask("prompt", message=message)
        return self.until("prompt_settled")


def test_every_line_gets_one_response_in_order_and_only_lf_ends_a_line(rig):
    rig.serve([{"text": "hi"}])
    lines = [
        '{"type":"hello","id":1}\r',
        "not json",
        "",
        '{"type":"_compactor","id":"x"}',
        '{"type":"steer","id":2}',
        '{"type":"set_thinking_level","level":"extreme"}',
        '{"type":"prompt","id":3,"message":"a\u2028b"}',
    ]
    done = rig.run("--mode", "rpc", "--deltas", stdin="\n".join(lines))
    records = json_lines(done.stdout)
    responses = [record for record in records if record["type"] == "response"]
    assert [(each.get("id"), each["command"], each["success"]) for each in responses] == [
        (1, "hello", True),
        (None, "parse", False),
        ("x", "_compactor", False),
        (2, "steer", False),
        (None, "set_thinking_level", False),
        (3, "prompt", True),
    ]
    assert "message" in responses[3]["error"]
    assert "data" not in responses[-1]
    assert records[len(responses) + 2]["message"]["content"][0]["text"] == "a\u2028b"
    assert not any("message" in each for each in records if each["type"] == "message_update")
    assert (done.returncode, records[-1]["type"]) == (0, "prompt_settled")


def test_a_failed_response_has_a_termination_unless_the_command_was_wrong(rig):
    lines = [
        {"type": "set_model", "provider": "nobody", "modelId": "m"},
        {"type": "steer", "message": " "},
        {"type": "compact"},
    ]
    done = rig.run("--mode", "rpc", stdin="\n".join(map(json.dumps, lines)))
    kinds = [each.get("termination", {}).get("kind") for each in json_lines(done.stdout)]
    assert kinds == ["configuration", None, "compaction"]


def test_an_id_of_any_depth_gets_a_response(rig):
    depths = [32, 33, *range(960, 1000), 100_000]
    lines = [f'{{"type":"abort","id":{"[" * depth}{"]" * depth}}}' for depth in depths]
    done = rig.run("--mode", "rpc", stdin="\n".join(lines))
    answered = [each["command"] for each in json_lines(done.stdout)]
    assert (done.returncode, answered) == (0, ["abort"] + ["parse"] * (len(depths) - 1))


def test_a_run_is_steered_followed_up_and_aborted(rig):
    server = rig.serve([{"text": "1", "hold": 0.3}, {"text": "2"}, {"text": "3", "hold": 30}])
    rpc = Rpc(rig)
    rpc.ask("prompt", message="first")
    rpc.until("message_update")
    rpc.send("prompt", message="too soon")
    assert not rpc.until("response")["success"]
    rpc.ask("follow_up", message="later")
    rpc.ask("prompt", message="now", streamingBehavior="steer")
    assert rpc.ask("get_state")["pendingMessageCount"] == 2
    while rpc.until("message_update")["assistantMessageEvent"].get("delta") != "3":
        pass
    rpc.ask("abort")
    assert [each["outcome"] for each in rpc.seen if each["type"] == "prompt_settled"] == ["aborted"]
    said = [m["content"] for m in server.requests[-1].body["messages"] if m["role"] == "user"]
    assert said == ["first", "now", "later"]
    assert rpc.ask("get_state")["lastTermination"]["kind"] == "user_abort"


def test_models_levels_and_modes_are_set_and_read_back(rig):
    rig.serve([{"status": 503}], name="thinker", reasoning=True)
    rpc = Rpc(rig)
    assert len(rpc.ask("get_available_models")["models"]) == 2
    assert rpc.ask("cycle_thinking_level") is None
    assert rpc.ask("cycle_model")["model"]["provider"] == "thinker"
    rpc.ask("set_thinking_level", level="low")
    assert rpc.ask("cycle_thinking_level") == {"level": "medium"}
    rpc.ask("set_steering_mode", mode="all")
    rpc.ask("set_follow_up_mode", mode="all")
    rpc.ask("set_auto_compaction", enabled=False)
    rpc.ask("set_auto_retry", enabled=False)
    assert rpc.prompt("hi")["outcome"] == "failed"
    assert rpc.ask("set_model", provider="mock", modelId="scripted")["contextWindow"] == 128_000
    state = rpc.ask("get_state")
    assert (state["steeringMode"], state["followUpMode"]) == ("all", "all")
    assert (state["autoCompactionEnabled"], state["thinkingLevel"]) == (False, "off")
    assert "undo" in [command["name"] for command in rpc.ask("get_commands")["commands"]]


def test_sessions_are_named_forked_cloned_switched_and_exported(rig):
    rig.serve([{"text": "one"}, {"text": "two"}])
    rpc = Rpc(rig)
    rpc.prompt("a")
    rpc.prompt("b")
    rpc.ask("set_session_name", name="mine")
    stats = rpc.ask("get_session_stats")
    assert (stats["userMessages"], stats["tokens"]["total"]) == (2, 4)
    second = rpc.ask("get_fork_messages")["messages"][1]["entryId"]
    assert rpc.ask("clone") == {"cancelled": False}
    assert rpc.ask("fork", entryId=second) == {"text": "b", "cancelled": False}
    assert rpc.ask("get_last_assistant_text") == {"text": "one"}
    rpc.ask("new_session")
    assert rpc.ask("get_messages") == {"messages": []}
    rpc.ask("switch_session", sessionPath=stats["sessionFile"])
    assert rpc.ask("get_state")["sessionName"] == "mine"
    rpc.ask("set_label", entryId=second, label="here")
    assert rpc.ask("navigate_tree", entryId=second)["text"] == "b"
    assert rpc.ask("get_tree")["labels"] == {second: "here"}
    assert rpc.ask("export_html", outputPath="out.html") == {"path": str(rig.project / "out.html")}


def test_the_users_commands_run_can_be_aborted_and_reach_the_model(rig):
    server = rig.serve([{"text": "ok"}])
    rpc = Rpc(rig, "--allow", "unsandboxed")
    assert rpc.ask("bash", command="echo shown; exit 3")["exitCode"] == 3
    rpc.ask("bash", command="echo hidden", excludeFromContext=True)
    rpc.send("bash", command="sleep 60")
    rpc.send("abort_bash")
    assert rpc.until("response", command="bash")["data"]["cancelled"]
    rpc.prompt("well?")
    sent = json.dumps(server.requests[0].body["messages"][1:])
    assert "shown" in sent
    assert "hidden" not in sent


def test_the_wait_for_a_retry_can_be_given_up(rig):
    rig.settings(retry={"baseDelayMs": 60_000})
    rig.serve([{"status": 503}])
    rpc = Rpc(rig)
    rpc.ask("prompt", message="hi")
    rpc.until("auto_retry_start")
    rpc.send("abort_retry")
    assert rpc.until("auto_retry_end")["success"] is False
    assert rpc.until("prompt_settled")["outcome"] == "failed"


@pytest.mark.parametrize(("answer", "shown"), [({"value": "Allow once"}, True), (None, False)])
def test_an_approval_is_a_dialog_and_a_client_that_leaves_has_declined(rig, answer, shown):
    (rig.project / ".env").write_text("PORT=4242")
    server = rig.serve([calls(("read", {"path": ".env"})), {"text": "ok"}])
    rpc = Rpc(rig)
    rpc.ask("prompt", message="look")
    dialog = rpc.until("extension_ui_request", method="select")
    if answer:
        rpc.send("extension_ui_response", id=dialog["id"], **answer)
    rpc.process.stdin.close()
    rpc.until("prompt_settled")
    assert ("4242" in server.requests[1].body["messages"][-1]["content"]) == shown


@pytest.mark.parametrize("blocked", [False, True])
def test_images_obey_the_settings_and_a_bad_image_or_model_spoils_no_session(rig, blocked):
    server = rig.serve([{"text": "hi"}], input=["text", "image"])
    rig.settings(images={"blockImages": blocked})
    Image.new("RGB", (2, 2)).save(png := io.BytesIO(), "PNG")
    image = {"type": "image", "data": base64.b64encode(png.getvalue()).decode(), "mimeType": "x"}
    rpc = Rpc(rig)
    rpc.send("set_model", provider="mock", modelId="typo")
    assert "not found" in rpc.until("response")["error"]
    rpc.send("steer", message="See", images=[image | {"data": "AAAA"}])
    assert rpc.until("response")["success"] == blocked
    rpc.ask("prompt", message="See", images=[image])
    rpc.until("prompt_settled")
    assert json.dumps(server.requests[0].body).count("data:image/png;") == (not blocked)
