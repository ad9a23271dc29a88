"""Turn metrics, and `omk stats`."""

import json
import stat

import pytest
from click.testing import CliRunner

from omk_agent_core.messages import Usage
from omk_agent_core.providers import Fail, Reply, call
from omk_coding_agent.cli.stats import command
from omk_coding_agent.metrics import log
from omk_coding_agent.metrics.summary import summarize
from omk_coding_agent.settings.places import Places
from omk_rig import json_lines

pytestmark = pytest.mark.anyio


def folder(rig):
    return Places.find(rig.project, rig.agent_dir).state_dir / "metrics"


def line(**fields):
    base = {"schemaVersion": "omk-turn-metrics-2", "sessionId": "s", "durationMs": 1}
    return json.dumps(base | fields)


async def test_a_turn_leaves_figures_but_no_text_and_nothing_in_the_project(rig):
    (rig.project / "marmalade.txt").write_text("quince")
    steps = [
        call("read", path="marmalade.txt"),
        call("read", path="absent-damson"),
        call("read", wrong="sloe"),
        call("read", path=".env"),
        call("my gooseberry"),
    ]
    async with rig.open([Reply(steps, Usage(10, 5, 30, 0)), "medlar"]) as omk:
        await omk.prompt("rhubarb")
    file = folder(rig) / "turns.jsonl"
    first, second = json_lines(file.read_text())
    assert (first["turnIndex"], second["turnIndex"], first["stopReason"]) == (0, 1, "toolUse")
    assert first["usage"].items() >= {"input": 10, "output": 5, "cacheRead": 30}.items()
    assert sorted(each.get("errorClass", "") for each in first["toolCalls"]) == [
        "",
        "invalid_input",
        "invalid_input",
        "not_found",
        "permission",
    ]
    assert (first["toolCallCount"], first["toolFailureCount"]) == (5, 4)
    assert first["endedAtEpochMs"] - first["startedAtEpochMs"] == first["durationMs"]
    for word in ("marmalade", "quince", "damson", "sloe", "gooseberry", "medlar", "rhubarb"):
        assert word not in file.read_text()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert [path.name for path in rig.project.iterdir()] == ["marmalade.txt"]


async def test_a_failover_counts_towards_the_turn_that_follows_it(rig):
    rig.provider("spare", "http://127.0.0.1:9/v1")
    candidates = [{"provider": "spare", "id": "scripted"}]
    rig.settings(defaultProvider="mock", providerResilience={"failoverCandidates": candidates})
    async with rig.open([Fail("no credit", "quota"), "done"]) as omk:
        await omk.prompt("go")
    summary = summarize(folder(rig))
    assert (summary.failovers, summary.models) == (1, {"mock/scripted": 1, "spare/scripted": 1})


async def test_a_plan_and_a_compaction_count_towards_the_turn_that_follows(rig):
    rig.settings(contextBudget={"enabled": True}, compaction={"keepRecentTokens": 1})
    async with rig.open(["one " * 500, "two", *["a summary"] * 3]) as omk:
        for text in ("go", "go", "/compact", "go"):
            assert not (await omk.prompt(text)).error
    turns = json_lines((folder(rig) / "turns.jsonl").read_text())
    assert [turn.get("compacted", False) for turn in turns] == [False, False, True]
    assert [turn["contextCache"]["planHit"] for turn in turns] == [False, True, True]


async def test_they_can_be_turned_off_or_moved(rig, monkeypatch, tmp_path):
    monkeypatch.setenv("OMK_TURN_METRICS_DIR", str(tmp_path / "moved"))
    for switch in ("1", "0"):
        monkeypatch.setenv("OMK_TURN_METRICS", switch)
        async with rig.open(["hi"]) as omk:
            await omk.prompt("go")
    assert summarize(tmp_path / "moved").turns == 1
    assert not folder(rig).exists()


async def test_a_failed_write_is_counted_and_fails_no_turn(rig):
    (folder(rig) / "turns.jsonl").mkdir(parents=True)
    async with rig.open(["one", "two", "three"]) as omk:
        assert [(await omk.prompt("go")).text for _ in range(2)] == ["one", "two"]
        (folder(rig) / "turns.jsonl").rmdir()
        await omk.prompt("go")
    summary = summarize(folder(rig))
    assert (summary.turns, summary.failed_writes) == (1, 2)


def test_the_file_rotates_once_and_a_torn_line_costs_only_itself(tmp_path, monkeypatch):
    (tmp_path / "turns.jsonl").write_text('{"schemaVersion":"omk-tu')
    turns = log.MetricsLog(tmp_path, pytest.fail)
    turns.append(json.loads(line()))
    assert (summarize(tmp_path).turns, summarize(tmp_path).malformed_lines) == (1, 1)
    monkeypatch.setattr(log, "ROTATE_AT_BYTES", 500)
    for _ in range(40):
        turns.append(json.loads(line()))
    assert {path.name for path in tmp_path.iterdir()} == {"turns.jsonl", "turns.jsonl.1"}
    assert 7 < summarize(tmp_path).turns < 16


def test_stats_use_the_nearest_rank_and_never_take_an_unknown_cost_for_none(tmp_path):
    usage = {"input": 10, "output": 1, "cacheRead": 60, "cacheWrite": 30}
    failed = {"name": "bash", "durationMs": 7, "ok": False, "errorClass": "timeout"}
    lines = [line(durationMs=ms, usage=usage | {"costUsd": 0.1}) for ms in range(1, 20)]
    lines += [
        line(durationMs=20, usage=usage, toolCalls=[failed], contextCache={"planHit": True}),
        "[]",
        line(durationMs="slow"),
        line(durationMs=float("inf")),
    ]
    (tmp_path / "turns.jsonl").write_bytes(("\ufeff" + "\r\n".join(lines)).encode())
    stats = json.loads(CliRunner().invoke(command, ["--dir", str(tmp_path), "--json"]).stdout)
    assert stats["durationMs"] == {"p50": 10, "p95": 19, "total": 210}
    assert (stats["costUsd"], stats["unpricedTurns"], stats["malformedLines"]) == (1.9, 1, 3)
    assert (stats["cacheReadShare"], stats["planHitRate"]) == (0.6, 1)
    assert stats["tools"][0]["errorClasses"] == {"timeout": 1}
    text = CliRunner().invoke(command, ["--dir", str(tmp_path)]).stdout
    assert "$1.9000, and 1 request(s) of unknown cost" in text
    assert "1 timeout" in text


async def test_stats_find_the_turns_of_a_working_folder(rig):
    assert "No turns" in CliRunner().invoke(command, ["--dir", str(rig.project)]).stdout
    async with rig.open(["hi"]) as omk:
        await omk.prompt("go")
    assert "1 in 1 session(s)" in rig.run("stats").stdout


async def test_stats_count_summaries_and_subagents_once(rig):
    def costing(content):
        return Reply(content, Usage(10, 0, 0, 0))

    delegate = [call("subagent", lanes=[{"id": "a", "task": "Look around"}])]
    async with rig.open([*map(costing, [delegate, "Seen.", "Done.", "In short."])]) as omk:
        await omk.prompt("go")
        await omk.conversation.complete("Sum up.", [])
    summary = summarize(folder(rig))
    assert (summary.turns, summary.asides, summary.tokens["input"]) == (3, 1, 40)
