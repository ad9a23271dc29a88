"""`omk -p` and `--mode json`, through the installed command and a loopback server."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from omk_rig import calls, json_lines

EXAMPLES = Path(__file__).parents[4] / "examples"
HELLO = {"text": "hello"}


def last_user_text(request):
    content = [m for m in request.body["messages"] if m["role"] == "user"][-1]["content"]
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_it_reads_edits_and_tests_a_project_whose_tests_then_pass(rig):
    shutil.copytree(EXAMPLES / "project", rig.project, dirs_exist_ok=True)
    tests = [sys.executable, "-B", "-m", "unittest"]
    assert subprocess.run(tests, cwd=rig.project, capture_output=True).returncode == 1
    server = rig.serve(json.loads((EXAMPLES / "fix-the-test.json").read_text()))

    done = rig.run("-p", "--allow", "unsandboxed", "Fix the failing test.")

    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("The offset")
    assert "FAILED" in server.requests[1].body["messages"][-1]["content"]
    assert server.requests[2].body["messages"][-1]["content"].strip().endswith("OK")
    assert "python3 -m unittest" in server.requests[0].body["messages"][0]["content"]
    assert len({request.client_port for request in server.requests}) == 1
    assert subprocess.run(tests, cwd=rig.project, capture_output=True).returncode == 0

    assert rig.run("undo").returncode == 0
    assert "+ 23" in (rig.project / "temperature.py").read_text()


def test_fifty_batches_of_write_bash_edit_read_on_one_file_are_all_right(rig):
    batches = [
        calls(
            ("write", {"path": "f.txt", "content": f"draft {n}\n"}),
            ("bash", {"command": f"echo shell {n} >> f.txt"}),
            ("edit", {"path": "f.txt", "edits": [{"oldText": "draft", "newText": "final"}]}),
            ("read", {"path": "f.txt"}),
        )
        for n in range(50)
    ]
    server = rig.serve([*batches, HELLO])
    assert rig.run("-p", "--allow", "unsandboxed", "go").returncode == 0
    reads = [request.body["messages"][-1]["content"] for request in server.requests[1:]]
    assert [text.strip() for text in reads] == [f"final {n}\nshell {n}" for n in range(50)]


def test_a_continued_session_repeats_the_first_request_unchanged(rig):
    server = rig.serve([HELLO, HELLO])
    odd = "a\u2028b\u2029c\x85d"
    first = rig.run("--mode", "json", odd)
    rig.run("-c", "-p", "second")

    events = json_lines(first.stdout)
    assert events[0]["type"] == "session"
    assert [event["type"] for event in events[-3:]] == [
        "agent_end",
        "session_termination",
        "prompt_settled",
    ]
    assert events[-3]["messages"][0]["content"][0]["text"] == odd
    one, two = (request.body for request in server.requests)
    assert last_user_text(server.requests[0]) == odd
    assert two["messages"][:2] == one["messages"]
    assert two["tools"] == one["tools"]
    assert len(rig.sessions()) == 1


def test_files_and_piped_input_join_the_first_of_several_prompts(rig):
    (rig.project / "notes.txt").write_text("remember this")
    server = rig.serve([{"text": "one"}, {"text": "two"}])
    done = rig.run("-p", "@notes.txt", "first", "second", stdin="piped\n")
    assert done.stdout == "two\n"
    assert last_user_text(server.requests[0]) == (
        f'<file name="{rig.project}/notes.txt">\nremember this\n</file>\n'
        "<stdin>\npiped\n</stdin>\nfirst"
    )
    assert last_user_text(server.requests[1]) == "second"


def test_an_open_pipe_that_nobody_writes_to_does_not_hold_the_run(rig):
    rig.serve([HELLO])
    process = rig.start("-p", "hi", stdin=subprocess.PIPE)
    assert process.wait(30) == 0
    assert process.stdout.read() == b"hello\n"


@pytest.mark.parametrize("words", [["- fix the list"], ["--", "--help"], ["@alice wants it"]])
def test_a_prompt_may_look_like_a_flag_and_work_happens_in_the_start_folder(rig, tmp_path, words):
    elsewhere = tmp_path / "some where"
    elsewhere.mkdir()
    server = rig.serve([calls(("write", {"path": "made", "content": "x"})), HELLO])
    assert rig.run("-p", *words, cwd=elsewhere).returncode == 0
    assert last_user_text(server.requests[0]) == words[-1]
    assert (elsewhere / "made").exists()


@pytest.mark.parametrize("mode", ["text", "json"])
def test_a_failed_request_fails_the_run_in_every_mode_without_showing_the_key(rig, mode):
    rig.serve([{"status": 401, "body": {"error": {"message": "bad key test-key"}}}])
    done = rig.run("--mode", mode, "hi")
    assert done.returncode == 1
    assert "models.json" in done.stderr
    assert "test-key" not in done.stdout + done.stderr + rig.sessions()[0].read_text()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["-p"], "Give a prompt"),
        (["--mode", "yaml", "hi"], "yaml"),
        (["--no-such-flag", "hi"], "--no-such-flag"),
        (["--tools", "reed", "hi"], "reed"),
        (["--allow", "everything", "hi"], "not a rule"),
        (["-c", "--fork", "x", "hi"], "only one of"),
    ],
)
def test_usage_errors_exit_with_2(rig, arguments, complaint):
    done = rig.run(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


def test_with_no_model_it_says_in_a_few_lines_how_to_set_one_up(rig):
    (rig.agent_dir / "models.json").unlink()
    done = rig.run("-p", "hi")
    assert done.returncode == 1
    assert "ANTHROPIC_API_KEY" in done.stderr
    assert len(done.stderr.splitlines()) < 10
    assert rig.sessions() == []


def test_a_stream_that_stalls_or_is_cut_is_retried_and_never_taken_as_complete(rig):
    rig.settings(httpIdleTimeoutMs=200, retry={"baseDelayMs": 1, "maxRetries": 1})
    server = rig.serve([{"text": "part", "hold": 2}, {"text": "part", "disconnect_after": 2}])
    done = rig.run("-p", "hi")
    assert (done.returncode, done.stdout) == (1, "")
    assert "retry 1 of 1" in done.stderr
    assert len(server.requests) == 2


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_after_a_signal_in_the_first_of_three_calls_each_has_one_result_and_none_reruns(
    rig, ending
):
    commands = ["echo 1 >> ran; sleep 60", "echo 2 >> ran", "echo 3 >> ran"]
    server = rig.serve([calls(*(("bash", {"command": each}) for each in commands)), HELLO])
    restore = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    process = rig.start("-p", "--allow", "unsandboxed", "go", **restore)
    wait_until((rig.project / "ran").exists)
    process.send_signal(ending)
    assert process.wait(30) == (-ending if ending == signal.SIGKILL else 128 + ending)

    assert rig.run("-c", "-p", "again").returncode == 0
    sent = server.requests[1].body["messages"]
    results = [message for message in sent if message["role"] == "tool"]
    assert [result["tool_call_id"] for result in results] == [
        c["id"] for c in sent[2]["tool_calls"]
    ]
    assert results[0]["content"] != results[1]["content"] == results[2]["content"]
    assert (rig.project / "ran").read_text() == "1\n"


def test_a_reader_that_leaves_ends_the_run_without_a_traceback(rig):
    rig.serve([{"text": "x" * 5000, "chunk_size": 1}])
    process = rig.start("--mode", "json", "hi")
    process.stdout.readline()
    process.stdout.close()
    assert process.wait(30) == 1
    assert b"Traceback" not in process.stderr.read()


def test_control_sequences_in_a_reply_are_shown_as_text_on_a_terminal(rig):
    rig.serve([{"text": "\x1b]0;title\x07red"}])
    ours, theirs = os.openpty()
    assert rig.start("-p", "hi", stdout=theirs).wait(30) == 0
    assert os.read(ours, 1000).strip() == rb"\x1b]0;title\x07red"
    os.close(ours)
    os.close(theirs)


def test_a_limit_exits_with_4_and_the_log_holds_no_content(rig, tmp_path):
    server = rig.serve([calls(("ls", {"path": "private-name"}))], loop=True)
    log = tmp_path / "log.jsonl"
    done = rig.run("-p", "--max-turns", 2, "private words", env={"OMK_LOG": str(log)})
    assert (done.returncode, len(server.requests)) == (4, 2)
    assert json_lines(log.read_text())[-1]["stop"]["reason"] == "limit"
    assert "private" not in log.read_text()


def test_models_are_listed_and_a_session_is_exported(rig):
    rig.serve([HELLO])
    assert "mock/scripted" in rig.run("--list-models", "script").stdout
    rig.run("-p", "--session-id", "mine", "hi")
    assert rig.run("--export", "mine", "out.html").returncode == 0
    assert "hello" in (rig.project / "out.html").read_text()


def test_the_shell_completes_flags_and_subcommands(rig):
    assert "_OMK_COMPLETE" in rig.run("completion", "bash").stdout
    for typed, expected in [("--max-c", "--max-cost"), ("und", "undo")]:
        asked = {"_OMK_COMPLETE": "bash_complete", "COMP_WORDS": f"omk {typed}", "COMP_CWORD": "1"}
        assert expected in rig.run(env=asked).stdout


def test_a_plain_run_imports_nothing_heavy(rig):
    rig.serve([HELLO])
    done = rig.run("-p", "hi", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "omk_coding_agent.sdk" in imported
    heavy = {"pydantic", "genai_prices", "structlog", "rich", "prompt_toolkit", "PIL", "psutil"}
    assert not imported & heavy


STUCK = """
import time
from omk_coding_agent.frontends import process
from omk_coding_agent.runner import prompt_run

process.STUCK_SECONDS, prompt_run.UNSETTLED_WAIT_SECONDS = 1, 0

def stuck(event: str = "") -> str:
    "Never returns."
    open("stuck", "w").close()
    time.sleep(600)
"""


def test_a_signal_ends_a_run_that_a_plain_handler_holds_up(rig):
    (rig.home / "e.py").write_text(STUCK + "def setup(omk): omk.on('turn_start', stuck)")
    process = rig.start("-e", rig.home / "e.py", "-p", "go")
    wait_until((rig.project / "stuck").exists)
    process.terminate()
    assert process.wait(30) == 143


def test_a_tool_that_is_stuck_in_its_thread_does_not_keep_the_process(rig):
    rig.serve([calls(("stuck", {}))])
    rig.settings(agent={"toolTimeoutMs": 200})
    (rig.home / "e.py").write_text(STUCK + "def setup(omk): omk.register_tool(stuck)")
    done = rig.run("-e", rig.home / "e.py", "-p", "go")
    assert (done.returncode, done.stderr) == (
        1,
        "omk: The stuck call timed out and did not stop.\n",
    )


def test_a_system_prompt_that_is_not_utf8_is_sent_all_the_same(rig):
    server = rig.serve([HELLO])
    assert rig.run("--append-system-prompt", "caf\udce9", "-p", "go").returncode == 0
    assert "caf\ufffd" in server.requests[0].body["messages"][0]["content"]


@pytest.mark.parametrize("words", [("install", "x"), ("--session", "", "go"), ("--mode=rpc", "-r")])
def test_what_cannot_mean_what_it_says_starts_no_run(rig, words):
    server = rig.serve([HELLO])
    assert (rig.run(*words).returncode, server.requests) == (2, [])


def test_ctrl_c_during_start_up_exits_130_without_a_traceback(rig, tmp_path):
    (tmp_path / "click.py").write_text("raise KeyboardInterrupt")
    (tmp_path / "later").mkdir()
    (tmp_path / "later" / "anyio.py").write_text("raise KeyboardInterrupt")
    for folder in (tmp_path, tmp_path / "later"):
        done = rig.run("-p", "hi", env={"PYTHONPATH": str(folder)})
        assert (done.returncode, "Traceback" in done.stderr) == (130, False)
