"""The envelope, exit statuses and text of the command line."""

import importlib.metadata
import json
import os
import pty
import shutil
import subprocess
import sys

import pytest

import make_wiki
from okfh_running import EXAMPLE, INSTALLED, lay_example, okfh, run, tree

QUESTION = "How much wind is too much for the dome?"


def test_the_installed_command_answers_from_a_new_workspace(tmp_path):
    def installed(*arguments):
        done = subprocess.run([INSTALLED, *arguments], capture_output=True, text=True, check=True)
        return done.stdout

    installed("init", "notes", "--name", "Notes", "--agents", "codex")
    source_id = lay_example(tmp_path / "notes")
    answer = installed("evidence", QUESTION, "--workspace", "notes")
    assert "35 km/h" in answer
    assert source_id in answer


def test_the_version_is_that_of_the_distributions():
    versions = {importlib.metadata.version(f"okf-harness-{part}") for part in ("cli", "core")}
    assert versions == {run("--version").stdout.strip()}


@pytest.mark.parametrize("arguments", [[], ["-h"], ["source", "--help"], ["source", "add", "-h"]])
def test_help_exits_zero(arguments):
    result = run(*arguments)
    assert (result.status, result.stdout[:11]) == (0, "Usage: okfh")


@pytest.mark.parametrize(
    ("line", "command", "code"),
    [
        ("query x", "query", "commander.unknownCommand"),
        ("status --nope", "status", "commander.unknownOption"),
        ("status extra", "status", "commander.excessArguments"),
        ("search", "search", "commander.missingArgument"),
        ("source", "source", "commander.missingArgument"),
        ("ingest plan", "ingest plan", "commander.missingArgument"),
        ("init x", "init", "commander.missingMandatoryOptionValue"),
        ("bootstrap status", "bootstrap status", "commander.missingMandatoryOptionValue"),
        ("search x --limit abc", "search", "commander.invalidArgument"),
        ("read x --offset 1.5", "read", "commander.invalidArgument"),
        ("source drop", "source", "INVALID_SOURCE_ACTION"),
        ("ingest run", "ingest", "INVALID_INGEST_ACTION"),
        ("agent remove", "agent", "INVALID_AGENT_ACTION"),
        ("bootstrap go", "bootstrap", "INVALID_BOOTSTRAP_ACTION"),
    ],
)
def test_a_usage_error_has_its_code_and_no_workspace(line, command, code):
    result = okfh(*line.split())
    assert result.failure == (code, 1)
    assert result.envelope["command"] == command
    assert "workspace" not in result.envelope


def test_a_flag_without_its_value_names_the_command():
    result = run("source", "add", "--json", "--workspace")
    assert result.failure == ("commander.optionMissingArgument", 1)
    assert result.envelope["command"] == "source add"


@pytest.mark.parametrize(
    ("arguments", "failure"),
    [
        (["checkpoint"], ("JUDGMENT_REQUIRED", 1)),
        (["evidence", "x", "--budget", "tiny"], ("INVALID_EVIDENCE_BUDGET", 1)),
        (["evidence", "x", "--max-chars", "many"], ("INVALID_EVIDENCE_BUDGET", 1)),
        (["init", "../x", "--name", "", "--agents", "none"], ("INVALID_WORKSPACE_NAME", 1)),
        (["init", "../x", "--name", "x"], ("AGENT_TARGET_REQUIRED", 1)),
        (["init", "../x", "--name", "x", "--agents", "all,none"], ("INVALID_AGENT_TARGET", 1)),
        (["agent", "install", "emacs"], ("INVALID_AGENT_ADAPTER", 1)),
        (["bootstrap", "status", "--agents", "emacs"], ("INVALID_BOOTSTRAP_AGENT", 1)),
        (["source", "add"], ("SOURCE_INPUT_REQUIRED", 2)),
        (["source", "add", "ftp://example.com/a"], ("SOURCE_INPUT_NOT_FOUND", 5)),
        (["source", "add", "wiki"], ("SOURCE_INPUT_UNSUPPORTED", 1)),
        (["source", "add", "x" * 5000], ("SOURCE_REGISTRATION_FAILED", 5)),
        (["source", "reconcile"], ("SOURCE_NOT_REGISTERED", 1)),
    ],
)
def test_bad_input_gets_a_specific_code(wiki, arguments, failure):
    assert okfh(*arguments).failure == failure


def test_a_broken_manifest_or_config_gets_a_specific_code(wiki):
    (wiki / ".okfh/manifest.jsonl").unlink()
    assert okfh("source", "list").failure == ("MANIFEST_INVALID", 1)
    assert okfh("source", "add", "README.md").failure == ("MANIFEST_INVALID", 5)
    assert okfh("ingest", "plan", "x").failure == ("MANIFEST_INVALID", 5)
    (wiki / "okfh.config.yaml").write_text("version: [")
    for line in ("source list", "source add README.md", "search x", "adopt-runtime", "graph"):
        assert okfh(*line.split()).failure == ("CONFIG_INVALID", 1)
    assert okfh("status").data["check"]["status"] == "needs_attention"


def test_without_git_init_exits_four_and_writes_nothing(wiki, home):
    (home / "bin/git").unlink()
    result = okfh("init", home / "new", "--name", "x", "--agents", "none")
    assert result.failure == ("RECOVERY_UNAVAILABLE", 4)
    assert not (home / "new").exists()
    assert okfh("checkpoint", "--judgment", "x").failure == ("RECOVERY_UNAVAILABLE", 1)
    assert okfh("doctor").status == 1


def test_a_fault_of_ours_is_still_an_envelope(wiki, monkeypatch):
    monkeypatch.setattr("okf_harness_core.Workspace.history", lambda _, limit: 1 / 0)
    result = okfh("history")
    assert (result.failure, result.envelope["command"]) == (("UNKNOWN", 5), "unknown")


def test_every_command_finds_the_workspace_from_a_subfolder(wiki, monkeypatch):
    monkeypatch.chdir(wiki / "wiki/topics")
    for line in ("source list", "ingest plan observatory-handbook.md", "agent install pi"):
        assert okfh(*line.split()).envelope["workspace"] == str(wiki)


def test_a_folder_that_is_no_workspace_is_reported_and_left_alone(tmp_path):
    assert okfh("status").envelope["workspace"] is None
    for line in ("evidence x", "search x", "graph", "history", "source add https://a.example"):
        assert okfh(*line.split(), "--workspace", "gone").failure == ("WORKSPACE_NOT_FOUND", 1)
    assert okfh("check", "--workspace", ".").failure == ("WORKSPACE_NOT_INITIALIZED", 1)
    status = okfh("status", "--workspace", "gone")
    assert (status.status, status.data["initialized"]) == (1, False)
    assert not (tmp_path / "gone").exists()


def test_flags_may_precede_an_action_and_two_dashes_end_them(wiki):
    assert len(run("source", "--json", "--workspace", wiki, "list").data["sources"]) == 1
    assert run("search", "--json", "--", "--wind").data["query"] == "--wind"
    assert okfh("checkpoint", "--judgment", "-1 page").data["completion"]["judgment"] == "-1 page"


def test_status_gives_the_first_hint_that_applies(tmp_path):
    root = tmp_path / "new"

    def hint():
        (only,) = okfh("status", "--workspace", root).envelope["next"]
        return only

    assert "okfh init" in hint()
    okfh("init", root, "--name", "New", "--agents", "none")
    assert "okfh source add" in hint()
    okfh("source", "add", "https://example.com", "--workspace", root)
    assert "URL" in hint()
    okfh("source", "add", EXAMPLE / "observatory-handbook.md", "--workspace", root)
    assert "ingest plan" in hint()
    lay_example(root)
    assert "okfh evidence" in hint()
    (root / "raw/sources/stray.txt").touch()
    assert "findings" in hint()
    (root / "wiki/bad.md").write_text("---\ntype: [\n---\n")
    assert "conformance" in hint()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("status", "Larkhill: ready"),
        ("check", "Status: ready"),
        ("search wind", "1. Using the dome  (topics/dome, Topic)"),
        ("read topics/dome --section Opening", "45 minutes"),
        ("evidence zeppelin", "No "),
        ("graph", "3 pages"),
        ("history", "    The handbook."),
        ("source list", "observatory-handbook.md"),
        ("source add README.md --dry-run", "Would register README.md"),
        ("ingest plan observatory-handbook.md", "wiki/references/observatory-handbook.md"),
        ("agent install omk", "Wrote AGENTS.md"),
        ("adopt-runtime", "Already pinned"),
        ("bootstrap install --agents pi", "pi: installed"),
        ("doctor", "Larkhill is ready"),
    ],
)
def test_each_command_has_readable_text(wiki, line, expected):
    result = run(*line.split())
    assert result.status == 0
    assert expected in result.stdout


def test_text_from_the_wiki_cannot_act_on_a_terminal(wiki):
    page = (
        '---\ntype: Topic\ntitle: "heron\\e[2J\\nOK\\x9b\\u202e"\n---\nheron \x1b]0;x\x07\rgone\n'
    )
    (wiki / "wiki/topics/heron.md").write_bytes(page.encode())
    for line in ("search heron", "read topics/heron", "evidence heron", "read \x1b[2J"):
        for flags in ([], ["--json"]):
            result = run(*line.split(), *flags)
            assert not set(result.stdout + result.stderr) & set("\x1b\x07\r\x9b\u202e")
    assert "heron\\x1b[2J\\nOK" in run("search", "heron").stdout
    assert "\x1b[2J" in okfh("search", "heron").data["results"][0]["title"]


def test_the_envelope_is_utf8_in_any_locale_and_text_never_fails_to_encode(wiki):
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    command = [INSTALLED, "source", "add", "https://example.com", "--revises", "会议"]
    done = subprocess.run([*command, "--json"], capture_output=True, env=environment)
    assert "会议" in json.loads(done.stderr.decode())["error"]["message"]
    assert b"\\u4f1a" in subprocess.run(command, capture_output=True, env=environment).stderr


def test_arguments_that_are_not_utf8_do_not_break_a_command(wiki):
    for line in ("search", "evidence", "checkpoint --judgment"):
        assert okfh(*line.split(), "caf\udce9").status == 0
    assert okfh("read", "caf\udce9").failure == ("TARGET_NOT_FOUND", 1)


def test_progress_shows_on_a_terminal_and_leaves_the_envelope_alone(tmp_path):
    make_wiki.make_wiki(tmp_path / "big", 300)
    screen, terminal = pty.openpty()
    command = [INSTALLED, "status", "--workspace", "big", "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, check=True)
    os.write(terminal, b".")
    shown = os.read(screen, 65536)
    for descriptor in (screen, terminal):
        os.close(descriptor)
    assert b"Indexing" in shown
    assert json.loads(done.stdout)["data"]["concepts"] == 300


def test_a_reading_command_imports_nothing_that_only_writers_need(wiki):
    okfh("status")
    script = "import sys, okf_harness_cli as c; c.main(['evidence', 'wind']); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    loaded = set(done.stdout.splitlines()[-1].split())
    assert "okf_harness_core.reading.evidence" in loaded
    assert not loaded & {"ada_url", "yaml", "subprocess", "okf_harness_core.guidance"}


def test_no_writing_command_touches_a_page_whose_frontmatter_is_broken(wiki):
    page = wiki / "wiki/topics/draft.md"
    page.write_bytes(broken := b"---\r\ntype: Topic\r\ntitle: *Draft* plan: part 2\r\n---\r\nText")
    kept = okfh("checkpoint", "--judgment", "Draft.").data["completion"]["id"]
    for line in ("source add README.md", "agent install all", "adopt-runtime", "graph"):
        assert okfh(*line.split()).status == 0
    assert okfh("checkpoint", "--judgment", "More.").status == okfh("restore", kept).status == 0
    assert page.read_bytes() == broken


def test_a_dry_run_writes_nothing(wiki, home):
    (home / "observatory-handbook.md").write_text("Revised.")
    okfh("source", "add", home / "observatory-handbook.md")
    pair = " ".join(source["id"] for source in okfh("source", "list").data["sources"])
    before = tree(wiki.parent)
    for line in (
        "init ../new --name New --agents all",
        "source add README.md",
        f"source reconcile {pair} --note x --unchanged",
        f"source dismiss {pair} --note x",
        "source add raw/inbox/README.md README.md",
        f"source retract {pair.split()[0]}",
        f"ingest plan {pair.split()[0]}",
        "checkpoint --judgment x",
        "agent install all",
        "adopt-runtime --upgrade",
        "bootstrap install --agents claude",
    ):
        assert okfh(*line.split(), "--dry-run").data["dryRun"] is True
    assert tree(wiki.parent) == before


@pytest.mark.skipif(sys.platform != "linux", reason="stands in for xdg-open")
def test_a_failed_opener_is_reported_apart_from_the_report(wiki, home):
    result = okfh("graph", "--open")
    assert result.failure == ("GRAPH_OPEN_FAILED", 1)
    assert os.path.exists(result.envelope["error"]["details"]["htmlPath"])
    (home / "bin/xdg-open").symlink_to(shutil.which("true", path=os.defpath))
    assert okfh("graph", "--open").status == 0


def test_doctor_groups_its_checks_and_repeats_warnings(wiki):
    (wiki / ".okfh/source-add.lock").write_text("{}")
    result = okfh("doctor")
    groups = result.data["groups"]
    assert list(groups) == ["runtime", "nativeIntegrations", "legacyBootstrapFallback", "workspace"]
    assert [c for group in groups.values() for c in group["checks"]] == result.data["checks"]
    codes = {warning["code"] for warning in result.envelope["warnings"]}
    assert {"WORKSPACE_ADAPTER_CLAUDE", "WORKSPACE_LOCK"} <= codes
    assert (result.status, len(codes)) == (0, result.data["summary"]["warn"])
    assert okfh("doctor", "--workspace", "wiki").status == 1


def test_the_graph_needs_no_cache_and_names_the_files_that_it_cannot_write(wiki):
    shutil.rmtree(wiki / ".okfh/cache")
    (wiki / ".okfh/cache").touch()
    assert okfh("graph").status == 0
    shutil.rmtree(wiki / ".okfh/reports")
    (wiki / ".okfh/reports").touch()
    result = okfh("graph")
    assert result.failure == ("GRAPH_WRITE_FAILED", 1)
    assert set(result.envelope["error"]["details"]) == {"backlinksPath", "htmlPath"}
