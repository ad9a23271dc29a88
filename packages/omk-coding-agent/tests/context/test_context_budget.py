import json
import random

import pytest
from msgspec.structs import replace

from bench.context import long_run, prose
from omk_agent_core.messages import Text
from omk_agent_core.providers import ScriptedProvider, call
from omk_coding_agent.context.cache import ExtractCache, cache_path

pytestmark = pytest.mark.anyio
LONG = prose(random.Random(0), 40_000)


@pytest.fixture(autouse=True)
def budget_on(rig):
    rig.settings(contextBudget={"enabled": True})


async def test_instructions_go_in_whole_when_they_fit(rig):
    (rig.project / "AGENTS.md").write_text(LONG)
    async with rig.open(["one", "two"]) as omk:
        await omk.prompt("First.")
        await omk.prompt("Something else.")
    first, second = rig.model.requests
    assert LONG in first.system_prompt
    assert first.system_prompt == second.system_prompt
    assert not (rig.project / ".omk").exists()


def test_the_command_shows_a_shortened_file_and_why(rig):
    (rig.project / "AGENTS.md").write_text(LONG)
    env = {"OMK_CONTEXT_GOVERNOR_MAX_PROMPT_TOKENS": "3000"}
    report = json.loads(rig.run("context", "--json", "fix it", env=env).stdout)
    (row,) = (row for row in report["items"] if row["id"].endswith("AGENTS.md"))
    assert (row["form"], row["why"]) == ("summary", "No longer form fits in the budget.")
    assert report["plan"]["usedTokens"] <= report["plan"]["availableTokens"] < 3000
    assert rig.sessions() == []


async def test_the_skills_offered_change_only_for_a_prompt_that_needs_another(rig):
    for name in [*(f"filler{number}" for number in range(16)), "zebra"]:
        (folder := rig.agent_dir / "skills" / name).mkdir(parents=True)
        (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: For {name}.\n---\nDo.")
    async with rig.open(["ok"] * 3) as omk:
        for prompt in ("Hello there.", "Paint the zebra.", "Thanks."):
            await omk.prompt(prompt)
    first, second, third = (request.system_prompt for request in rig.model.requests)
    assert (first.count("<skill>"), "zebra" in first, "zebra" in second) == (15, False, True)
    assert second == third


async def test_the_model_follows_a_pointer_and_a_resumed_session_sends_the_same_messages(
    rig, monkeypatch
):
    write = ScriptedProvider._write  # as some servers do, it gives every call the same id
    monkeypatch.setattr(ScriptedProvider, "_write", lambda *given: write(*given[:-1], "call_0"))
    for number in range(18):
        (rig.project / str(number)).write_text(prose(random.Random(number), 9000))
    reads = [call("read", path=str(number)) for number in range(18)]

    def follow(request):
        (rig.project / "1").write_text("changed")
        return call("recall_result", uri=request.messages[4].text.split('"')[1])

    async with rig.open([*reads, follow, "done"]) as omk:
        await omk.prompt("Read.")
        assert "pointer" in omk.commands["context"].run("")
    before = rig.model.requests[-1].messages
    assert before[2].text.startswith('<pointer uri="result:')
    assert before[-1].text == rig.model.requests[2].messages[4].text
    async with rig.open(["ok"], continue_latest=True) as omk:
        await omk.prompt("More.")
    after = rig.model.requests[0].messages[: len(before)]
    assert [message.content for message in after] == [message.content for message in before]


async def test_what_an_extension_made_of_the_context_stands(rig):
    (rig.project / "a").write_text(prose(random.Random(0), 9000))

    def censor(context):
        first = [replace(each, content=(Text("x " * 900),)) for each in context.messages[2:3]]
        context.messages = [*context.messages[:2], *first, *context.messages[3:]]

    reads = [call("read", path="a", offset=number) for number in range(1, 19)]
    async with rig.open([*reads, "ok"], extensions=[lambda omk: omk.on("context", censor)]) as omk:
        await omk.prompt("Read.")
    sent = rig.model.requests[-1].messages
    assert (sent[2].text, sent[4].text[:8]) == ("x " * 900, "<pointer")


async def test_a_long_run_sends_half_the_tokens_and_mostly_repeats_its_prefix(tmp_path):
    shape = {"turns": 70, "window": 200_000, "result_bytes": 8000}
    off = await long_run(tmp_path / "off", **shape)
    on = await long_run(tmp_path / "on", **shape, budget=True)
    assert on.sent <= off.sent / 2
    assert on.repeated >= 0.85 * on.sent


def test_the_cache_is_private_ignores_damage_and_writes_through_no_link(tmp_path):
    path, link = tmp_path.resolve() / "cache.json", tmp_path.resolve() / "link.json"
    cache = ExtractCache(path)
    cache["key"] = (1, 2)
    cache.save()
    assert (ExtractCache(path), path.stat().st_mode & 0o777) == ({"key": (1, 2)}, 0o600)
    path.write_bytes(damaged := path.read_bytes().replace(b"[1,2]", b"[1,3]"))
    assert ExtractCache(path) == {}
    link.symlink_to(path)
    linked = ExtractCache(link)
    linked["other"] = ()
    linked.save()
    assert path.read_bytes() == damaged


def test_the_cache_can_be_moved_or_kept_in_memory(tmp_path, monkeypatch):
    monkeypatch.delenv("OMK_CONTEXT_GOVERNOR_CACHE", raising=False)
    monkeypatch.delenv("OMK_CONTEXT_GOVERNOR_CACHE_DIR", raising=False)
    assert cache_path(tmp_path).parent == tmp_path / "cache/context-budget-v2"
    monkeypatch.setenv("OMK_CONTEXT_GOVERNOR_CACHE_DIR", str(tmp_path / "moved"))
    assert cache_path(tmp_path).parent == tmp_path.resolve() / "moved"
    monkeypatch.setenv("OMK_CONTEXT_GOVERNOR_CACHE", "memory")
    assert cache_path(tmp_path) is None
