"""The installed command in a pseudo-terminal: the first run, pickers and slash commands."""

import base64
import json
import re

from omk_rig import calls
from scripted_model import ScriptedModel
from terminal_driver import ENTER, ESCAPE, TAB, UP, ctrl

EXTENSION = """
from omk_agent_core import tool

def setup(omk):
    @tool
    def weather() -> str:
        "Today's."
        return "sunny"

    async def greet(_):
        print("stray output")
        return f"Hello, {await omk.ui.input('Your name')}."

    omk.register_tool(weather)
    omk.register_renderer("weather", lambda result, _: f"Forecast: {result.text}")
    omk.register_shortcut("alt+k", lambda: "VERSION pressed", "Say so")
    omk.register_command("greet", greet)
    omk.ui.set_status("mine", "extended")
    omk.ui.set_widget("mine", ["a widget"])
"""


def stored(rig, name):
    return json.loads((rig.agent_dir / name).read_text())


def answer(omk, prompt, reply):
    omk.send(prompt, reply)
    omk.gone("esc stops")


def test_a_first_run_stores_a_key_privately_and_never_shows_it(rig, start):
    keyless = {"baseUrl": "http://127.0.0.1:9", "apiKey": "$UNSET"}
    rig.write_json("models.json", providers={"anthropic": keyless})
    omk = start(until="Choose a provider")
    omk.send("anthr", "Paste your anthropic API key")
    omk.send("sk-very-secret", "sandbox")
    assert stored(rig, "auth.json") == {"anthropic": {"type": "api_key", "key": "sk-very-secret"}}
    assert (rig.agent_dir / "auth.json").stat().st_mode & 0o777 == 0o600
    assert stored(rig, "settings.json")["defaultProvider"] == "anthropic"
    assert "secret" not in omk.raw
    omk.send("/logout", "Remove the stored key")
    omk.send("", "is removed")
    assert stored(rig, "auth.json") == {}


def test_a_first_run_sets_up_a_local_server_and_then_sends_the_prompt(rig, start):
    (rig.agent_dir / "models.json").unlink()
    server = rig.enter_context(ScriptedModel([{"text": "Hello from here."}]))
    omk = start("hi", until="Choose a provider")
    omk.send("another", "base URL")
    omk.send(server.url, "if it needs one")
    omk.press(ENTER)
    omk.wait(lambda: "Choose a model" in omk.visible or "model's name" in omk.visible)
    omk.send("scripted", "Hello from here.")
    assert stored(rig, "models.json")["providers"]["custom"]["baseUrl"] == server.url


def test_pickers_choose_the_model_the_thinking_level_and_settings(rig, start):
    rig.provider("idle", "http://127.0.0.1:9/v1", id="unused")
    server = rig.serve([{"text": "From the other."}], name="other", id="thinker", reasoning=True)
    omk = start()
    omk.press(ctrl("l"))
    omk.wait("idle/unused")
    omk.press("think" + ctrl("s"))
    omk.wait("thinker · thinking medium")
    assert stored(rig, "settings.json")["defaultModel"] == "thinker"
    omk.press("\x1b[Z")
    omk.wait("thinking high")
    answer(omk, "hi", "From the other.")
    assert server.requests[0].body["reasoning_effort"] == "high"
    omk.send("/think", "Choose a thinking level")
    omk.send("auto", "thinking auto")
    omk.send("/scoped-models", "steps through")
    omk.send(f"idle{TAB}", "steps through idle/unused")
    omk.press(ctrl("p"))
    omk.wait(lambda: re.search(r"  unused\n", omk.visible))
    omk.send("/settings", "Retry failed")
    omk.send("retry", "requests  no")
    assert stored(rig, "settings.json")["retry"] == {"baseDelayMs": 1, "enabled": False}


def test_a_session_is_named_branched_exported_and_resumed(rig, start):
    server = rig.serve([{"text": f"Reply {word}."} for word in ("one", "two", "three", "four")])
    omk = start(rows=50)
    answer(omk, "first", "Reply one.")
    answer(omk, "second", "Reply two.")
    omk.send("/name Trip", "is named Trip")
    omk.send("/tree", "you: second")
    omk.send(UP, "stays in the tree")
    omk.send("", "❯ second\n─")
    answer(omk, " try", "Reply three.")
    assert "Reply two." not in str(server.requests[-1].body)
    omk.send("/tree", "├─  you: second")
    omk.press(ESCAPE)
    omk.gone("Go on from")
    omk.send("/copy", "sent to the clipboard")
    assert f"\x1b]52;c;{base64.b64encode(b'Reply three.').decode()}" in omk.raw
    omk.send("/export page.html", "page.html.")
    assert "Reply two." in (rig.project / "page.html").read_text()
    omk.send("/export copy.jsonl", "copy.jsonl.")
    omk.send("/new", "New session")
    omk.send("/import copy.jsonl", "Resumed")
    omk.send("/fork", "from before")
    omk.send("", "❯ second try\n─")
    omk.press(ctrl("u"))
    omk.send("/session", "1 yours, 1 replies")
    omk.send("/hotkeys", "Paste an image")
    omk.press("/changelog" + ENTER)
    omk.wait(lambda: "Changelog" in omk.text)
    omk.press("/quit" + ENTER)
    assert omk.exit_code() == 0
    assert len(rig.sessions()) == 3

    omk = start("-r", until="Trip: first")
    omk.send(UP, "Reply three.")
    answer(omk, "go on", "Reply four.")
    assert "Reply three." in str(server.requests[-1].body)


def test_trust_is_asked_and_extensions_reach_the_screen_and_reload(rig, start):
    file = rig.project / ".omk" / "extensions" / "mine.py"
    file.parent.mkdir(parents=True)
    file.write_text(EXTENSION.replace("VERSION", "old"))
    server = rig.serve([calls(("weather", {})), {"text": "Take a hat."}, {"text": "Still here."}])
    omk = start("--no-session", until="not trusted yet", rows=40)
    omk.send("Trust", "extended")
    omk.wait("a widget")
    answer(omk, "weather?", "Take a hat.")
    assert "Forecast: sunny" in omk.text
    omk.send("/gre", "Your name")
    omk.send("Ada", "Hello, Ada.")
    omk.wait("stray output")
    omk.press(f"{ESCAPE}k")
    omk.wait("old pressed")
    file.write_text(EXTENSION.replace("VERSION", "newer"))
    omk.send("/reload", "have changed")
    omk.send("Trust", "Reloaded")
    omk.press(f"{ESCAPE}k")
    omk.wait("newer pressed")
    answer(omk, "there?", "Still here.")
    assert "Take a hat." in str(server.requests[-1].body)
    assert rig.sessions() == []


def test_a_reload_that_fails_can_be_tried_again_and_plan_mode_outlasts_it(rig, start):
    rig.serve([calls(("write", {"path": "a", "content": ""})), {"text": "A plan."}])
    omk = start("--plan", until="plan mode")
    (rig.agent_dir / "settings.json").write_text("{")
    omk.send("/reload", "Try again")
    assert "not valid JSON" in omk.text.replace("\n  ", " ")
    (rig.agent_dir / "settings.json").write_text("{}")
    omk.send("", "Reloaded")
    answer(omk, "go", "A plan.")
    assert "plan mode" in omk.visible
    assert list(rig.project.iterdir()) == []
