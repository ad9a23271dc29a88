"""The installed command in a pseudo-terminal: prompts, approvals, and the terminal itself."""

import re
import shutil
import signal
import subprocess
import termios
from pathlib import Path

import pytest
from PIL import Image

from omk_coding_agent.frontends.tui import sound
from omk_rig import calls
from terminal_driver import DOWN, ENTER, ESCAPE, OMK, TAB, UP, ctrl

LINES = [f"pasted line {number}" for number in range(200)]
THINKER = """
from omk_agent_core.messages import Thinking
from omk_agent_core.providers import Fail, ScriptedProvider

def setup(omk):
    refuse = lambda request: Fail(f"{len(request.messages[-1].text)} characters", "auth")
    model = ScriptedProvider([[Thinking("a private thought"), "Because."], refuse])
    omk.on("session_start", lambda _: setattr(omk.conversation.agent, "provider", model))
"""
HELPER = """
import threading, time

def setup(omk):
    def tell():
        omk.send_message("From a thread")

    def hang(_):
        open("stuck", "w").close()
        while True:
            time.sleep(0.05)

    omk.register_command("tell", lambda _: threading.Timer(0.1, tell).start(), "")
    omk.register_command("hang", hang, "")
"""


@pytest.fixture
def tmux(rig, tmp_path_factory):
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    command = ["tmux", "-f", "/dev/null", "-S", str(tmp_path_factory.mktemp("t") / "s")]
    rig.callback(subprocess.run, [*command, "kill-server"])
    return command


def pane(tmux):
    """From tmux itself: pyte lacks some of the sequences that it scrolls with."""
    command = [*tmux, "capture-pane", "-p", "-S", "-"]
    return subprocess.run(command, capture_output=True, encoding="utf-8").stdout


def last_prompt(server):
    content = [m for m in server.requests[-1].body["messages"] if m["role"] == "user"][-1][
        "content"
    ]
    return content if isinstance(content, str) else content[0]["text"]


def finish(omk, text):
    omk.wait(text)
    omk.gone("esc stops")


def test_an_approval_shows_the_diff_or_the_command_and_takes_each_answer(rig, start):
    outside = rig.home / "notes.txt"
    outside.write_text("kept\nold\n")
    edit = ("edit", {"path": str(outside), "edits": [{"oldText": "old", "newText": "new"}]})
    again = ("write", {"path": str(outside), "content": "last\n"})
    fetch = ("bash", {"command": "echo one\necho two \u202e", "unsandboxed": True})
    server = rig.serve([calls(edit), calls(again), calls(fetch), {"text": "Fine."}, calls(fetch)])
    omk = start("go", until="Allow this?", rows=40)
    assert re.search(r"2 - old\n.*2 \+ new", omk.visible)
    assert outside.read_text() == "kept\nold\n"
    omk.send(DOWN, "echo two \\u202e")  # for this session, so the write is not asked about
    omk.wait("Allow this?")
    assert outside.read_text() == "last\n"
    omk.send("n" + DOWN, "do instead")
    omk.send("use the sandbox", "Fine.")
    assert "declined: use the sandbox" in server.requests[-1].body["messages"][-1]["content"]
    omk.gone("esc stops")
    omk.send("again", "Allow this?")
    omk.press(ESCAPE)
    finish(omk, "Stopped.")
    assert len(server.requests) == 5


def test_typing_during_a_run_steers_or_follows_up_and_escape_stops_it(rig, start):
    gate = ("bash", {"command": "until [ -e open ]; do sleep 0.02; done; touch passed"})
    script = [calls(gate, ("read", {"path": "passed"})), {"text": "Steered."}, {"text": "Then."}]
    server = rig.serve([*script, {"text": "Half a reply", "hold": 60}])
    omk = start()
    omk.send("go", "waits for bash until")
    omk.send("turn left", "steer: turn left")
    omk.press(f"afterwards{ESCAPE}{ENTER}")
    omk.wait("then: afterwards")
    (rig.project / "open").touch()
    finish(omk, "Then.")
    assert [r.body["messages"][-1]["role"] for r in server.requests[1:]] == ["user", "user"]
    assert re.search(r"turn left.*Steered.*afterwards.*Then", omk.text, re.DOTALL)

    omk.send("more", "Half a reply")
    omk.send("never sent", "steer: never sent")
    omk.press(ESCAPE)
    finish(omk, "Stopped.")
    omk.wait("❯ never sent\n─")
    assert len(server.requests) == 4


def test_the_files_changed_and_the_verdict_follow_a_prompt_and_undo_reverses_it(rig, start):
    (rig.project / "a.txt").write_text("one\n")
    edit = ("edit", {"path": "a.txt", "edits": [{"oldText": "one", "newText": "two"}]})
    rig.serve([calls(edit, ("bash", {"command": "seq 100 | tee b.txt"})), {"text": "Done."}])
    omk = start("--verify", "grep -q two a.txt", "change it", rows=40)
    finish(omk, "2 files changed")
    for shown in ("1 - one", "1 + two", "95 earlier lines", "~ a.txt", "+ b.txt", "✓ Verif"):
        assert shown in omk.text
    assert "\n  50\n" not in omk.text
    omk.press(ctrl("o"))
    omk.wait(lambda: "\n  50\n" in omk.text)
    omk.send("/undo", "Undid: change it")
    assert [file.read_text() for file in rig.project.iterdir()] == ["one\n"]


def test_a_long_reply_is_printed_once_and_nothing_is_cleared(rig, start):
    lines = [f"line {number:03} of the reply" for number in range(150)]
    rig.serve([{"text": "\n".join(lines), "chunk_size": 22, "delay": 0.002}])
    omk = start(rows=12)
    omk.send("go", lines[-1])
    omk.gone("esc stops")
    assert re.findall(r"line \d+ of the reply", omk.text) == lines
    assert max(omk.raw.count(f"{line}\r") for line in lines) == 1
    assert not re.search(r"\x1b\[([23]J|\?1049h|\d*;?\d*H)", omk.raw)
    assert max(int(rows or 1) for rows in re.findall(r"\x1b\[(\d*)A", omk.raw)) < 12


@pytest.mark.parametrize("marks", [("\x1b[200~", "\x1b[201~"), ("", "")], ids=["marked", "bare"])
def test_a_paste_is_one_draft_and_nothing_is_sent_before_enter(rig, start, marks):
    server = rig.serve([{"text": "Got it."}])
    omk = start()
    omk.press(marks[0] + "\r".join(LINES) + "\r" + marks[1])
    omk.wait(LINES[-1])
    while omk.draw(0.1):
        pass
    omk.press("\x7f!")
    omk.wait(f"{LINES[-1]}!")
    assert server.requests == []
    omk.send("", "Got it.")
    assert last_prompt(server) == "\n".join(LINES) + "!"


def test_a_paste_through_tmux_is_one_draft(rig, start, tmux):
    server = rig.serve([{"text": "Got it."}])
    omk = start("new-session", OMK, command=tmux)
    for flags, lines in ((["-p"], "\n".join(LINES[:100]) + "\n"), ([], "\n".join(LINES[100:]))):
        subprocess.run([*tmux, "set-buffer", lines, ";", "paste-buffer", *flags], check=True)
        omk.wait(lambda lines=lines: lines.splitlines()[-1] in pane(tmux))
    while omk.draw(0.1):
        pass
    assert server.requests == []
    omk.press(ENTER)
    omk.wait(lambda: server.requests)
    assert last_prompt(server) == "\n".join(LINES)


def test_the_editor_completes_attaches_remembers_and_runs_commands(rig, start):
    Image.new("RGB", (4, 4)).save(rig.project / "my shot.png")
    editor = rig.home / "editor"
    editor.write_text('#!/bin/sh\necho " edited" >> "$1"\n')
    editor.chmod(0o755)
    rig.write_json("keybindings.json", **{"app.editor.external": "alt+e"})
    server = rig.serve([{"text": "Seen."}], input=["text", "image"])
    omk = start(env={"EDITOR": str(editor)}, rows=40)
    omk.send("!echo $((6*7))", "  42")
    omk.send("!!echo $((7*7))", "  49")
    omk.send("!(: </dev/tty) 2>/dev/null || cat", "$ (: </dev/tty)")
    omk.send("/nonsense", "There is no command /nonsense")
    omk.press(ctrl("u") + "look\x1b[13;2uat @sho")  # shift+enter, as kitty reports it
    omk.wait("› my shot.png")
    omk.press(f"{TAB}{ESCAPE}e")
    omk.wait("edited")
    omk.send("", "Seen.")
    assert last_prompt(server) == 'look\nat @"my shot.png"  edited'
    sent = str(server.requests[0].body["messages"][1:])
    assert ("$((6*7))" in sent, "$((7*7))" in sent, "image/png" in sent) == (True, False, True)
    omk.press(ctrl("d"))
    assert omk.exit_code() == 0
    omk = start()
    omk.press(UP)
    omk.wait("edited")
    [history] = rig.agent_dir.glob("workspaces/*/history")
    assert history.stat().st_mode & 0o077 == 0


def test_control_sequences_stay_text_without_colour_in_a_narrow_window(rig, start):
    trick = "\x1b]0;owned\x07\x1b[31m\x9b2J"
    (rig.project / "f").write_text(trick)
    reply = (
        f"# {trick}\n&#27;[5m 価格の合計を計算する関数です、割引も含めて\n```py\nif 1: {trick}\n```"
    )
    rig.serve([calls(("bash", {"command": "cat f"}), ("ls", {"path": trick})), {"text": reply}])
    omk = start(env={"NO_COLOR": "1"}, columns=30, rows=60)
    omk.send("go", "if 1")
    omk.gone("stops")
    assert omk.screen.title == ""
    assert omk.text.count("\\x1b]0;owned") >= 4
    assert "価格の合計を計算する関数です、\n" in omk.text
    codes = {code for found in re.findall(r"\x1b\[([\d;]*)m", omk.raw) for code in found.split(";")}
    assert codes <= {"", "0", "1", "2", "3", "4", "7"}
    omk.resize(50, 60)
    omk.wait("─" * 50)
    assert omk.text.count("sandbox") == 1


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP, "keys"], ids=str)
def test_the_terminal_is_restored_after_any_exit(rig, start, ending):
    rig.serve([{"text": "Half", "hold": 60}])
    omk = start("go", until="Half")
    if ending == "keys":
        omk.press(ctrl("c") * 2)
    else:
        omk.process.send_signal(ending)
    assert omk.exit_code() == (0 if ending == "keys" else 128 + ending)
    assert termios.tcgetattr(omk.slave) == omk.modes_before
    for on, off in (("?2004h", "?2004l"), (">5u", "<u"), ("?25l", "?25h"), ("?2026h", "?2026l")):
        assert omk.raw.rindex(f"\x1b[{on}") < omk.raw.rindex(f"\x1b[{off}")
    assert "Traceback" not in omk.text


def test_thinking_folds_a_failure_rings_and_a_huge_line_is_a_mark(rig, start):
    (rig.agent_dir / "extensions").mkdir()
    (rig.agent_dir / "extensions" / "thinker.py").write_text(THINKER)
    omk = start("why?", until="Because.", env={"OMK_COMPLETION_SOUND": "1"})
    omk.gone("esc stops")
    assert "Thought for" in omk.text
    assert "a private thought" not in omk.text
    omk.press(ctrl("t"))
    omk.wait("a private thought")
    assert "\a" not in omk.raw
    omk.press(f"\x1b[200~{'x' * 4000}\x1b[201~")
    omk.wait("[line #1: 4,000 characters]")
    omk.send("", "✗ 4000 characters")
    if not any(Path(player[0]).exists() for player in sound.players()):
        omk.wait(lambda: "\a" in omk.raw)


def test_a_window_of_any_size_survives_a_picker(rig, start):
    omk = start()
    omk.press(ctrl("l"))
    omk.wait("Choose a model")
    for size in ((12, 4), (1, 1), (80, 24)):
        omk.resize(*size)
        omk.draw(5)
    omk.wait("mock/scripted")
    assert "Traceback" not in omk.raw


def test_an_approval_shows_the_command_of_a_lane(rig, start):
    lane = ("subagent", {"lanes": [{"id": "a", "task": "Look"}]})
    rig.serve([calls(lane), calls(("bash", {"command": "true; git reset --hard"}))])
    omk = start("go", until="Allow this?")
    assert "$ true; git reset --hard" in omk.text
    assert "subagent a: Look" in omk.text


def test_a_prompt_waits_in_view_during_a_best_of_and_escape_takes_it_back(rig, start):
    server = rig.serve([{"text": "Trying", "hold": 60}])
    omk = start("--best-of", "2", "--verify", "true", "go", until="Attempt 1")
    omk.wait(lambda: server.requests)
    omk.send("later", "then: later")
    omk.press(ESCAPE)
    finish(omk, "Stopped.")
    omk.wait("❯ later\n─")
    assert (len(server.requests), omk.text.count("Stopped.")) == (1, 1)


def test_a_thread_is_heard_a_skill_folds_and_a_stuck_process_restores_the_terminal(rig, start):
    (rig.agent_dir / "extensions").mkdir()
    (rig.agent_dir / "extensions" / "helper.py").write_text(HELPER)
    skill = rig.agent_dir / "skills" / "greet" / "SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: greet\ndescription: Greets\n---\nSay hello.\n")
    rig.serve([{"text": "Hello."}])
    omk = start()
    omk.send("/telll me", "Did you mean /tell?")
    omk.send(ctrl("u") + "/tell", "From a thread")
    omk.send("/skill:greet Ann", "Hello.")
    assert ("❯ /skill:greet Ann" in omk.text, "Say hello" in omk.text) == (True, False)
    omk.press("/hang" + ENTER)
    omk.wait((rig.project / "stuck").exists)
    omk.process.send_signal(signal.SIGHUP)
    omk.process.send_signal(signal.SIGTERM)
    assert omk.exit_code() > 128
    assert termios.tcgetattr(omk.slave) == omk.modes_before
    assert omk.raw.rindex("\x1b[?2004h") < omk.raw.rindex("\x1b[?2004l")


def test_narrowing_in_tmux_leaves_no_stale_row_and_erases_no_finished_one(rig, start, tmux):
    rig.serve([{"text": "Finished line\nopen " + "word " * 60 + "end", "hold": 60}])
    # Low in the window: what tmux pushes into its history, nobody can erase.
    omk = start("new-session", f"seq 30; {OMK} go", command=tmux, until="")
    omk.wait(lambda: "word end" in pane(tmux))
    shown = re.search(r"Working  (\d+)", pane(tmux))
    omk.wait(lambda: re.search(rf"Working  (?!{shown[1]}s|{int(shown[1]) + 1}s)", pane(tmux)))
    omk.resize(40, 24)
    omk.wait(lambda: re.search(r"^open( word){7}\n(word ){7}word\n", pane(tmux), re.MULTILINE))
    assert (pane(tmux).count("Finished line"), pane(tmux).count("open")) == (1, 1)
