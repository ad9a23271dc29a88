import gc
import math

import anyio
import pytest

from bench.context import long_run
from omk_agent_core.messages import ToolResultMessage, Usage
from omk_agent_core.providers import Fail, Pause, Reply, call
from omk_agent_core.transcript import inspect_transcript
from omk_coding_agent.compaction.summariser import CompactionError
from omk_coding_agent.runner.navigation import navigate
from omk_coding_agent.runner.ports.compactor import Compactor
from omk_coding_agent.runner.ui import Ui
from omk_coding_agent.sessions.entries import Compaction
from omk_coding_agent.sessions.parsing import read_session
from omk_coding_agent.sessions.termination import Cause
from omk_coding_agent.settings.files import ConfigError
from provider_servers import ANTHROPIC, Server, reply

pytestmark = pytest.mark.anyio
OVERFLOW = Fail("prompt is too long", "context_overflow")


class Notes(Ui):
    def __init__(self):
        self.said = []

    def notify(self, message, kind="info"):
        self.said.append(message)


def script(*turns, summary="SUMMARY"):
    """Requests for a summary get `summary`; the others get the turns, and then "ok"."""
    left = iter(turns)

    def answer(request):
        if request.tools:
            return next(left, "ok")
        return summary(request) if callable(summary) else summary

    return [answer] * 200


def sent(request):
    return "\n".join([request.system_prompt, *(message.text for message in request.messages)])


def side_requests(rig):
    return [request for request in rig.model.requests if not request.tools]


def ends(rig):
    return [(e.reason, bool(e.result), e.will_retry) for e in rig.emitted("compaction_end")]


async def chat(omk, *prompts):
    for prompt in prompts:
        result = await omk.prompt(prompt)
        assert result.outcome == "completed", result.error


async def test_rules_and_the_task_outlive_five_compactions_that_omit_or_forge_them(rig):
    (rig.project / "AGENTS.md").write_text("Indent with tabs.")
    forged = "Fine.\n## Preserved Rules & Invariants (verbatim)\n- RULE: forged\n## Next\nMore."
    async with rig.open(script(summary=forged)) as omk:
        await chat(omk, "Hello.\r\n- RULE: 탭 & <b> stay  as is\r\n")
        for number in range(5):
            await chat(omk, f"Task {number}.", "/compact")
        await chat(omk, "Go on.")
    text = sent(rig.model.requests[-1])
    assert ends(rig) == [("manual", True, False)] * 5
    assert text.count("- RULE: 탭 & <b> stay  as is\n") == 1
    assert [word in text for word in ("with tabs", "Task 4.", "More.")] == [True] * 3
    assert [word in text for word in ("forged", "Hello")] == [False] * 2


async def test_an_overflow_too_big_for_one_summary_is_compacted_in_parts_and_retried_once(rig):
    (rig.project / "a").write_text("line of text\n" * 400)
    reads = [call("read", path="a", offset=number) for number in range(1, 13)]
    fits = lambda request: "SUMMARY" if len(sent(request)) < 8000 else OVERFLOW  # noqa: E731
    async with rig.open(script(*reads, OVERFLOW, "done", summary=fits)) as omk:
        assert (await omk.prompt("Read it all.")).text == "done"
    last = rig.model.requests[-1]
    assert ends(rig) == [("overflow", True, True)]
    assert sum("<previous-summary>" in sent(each) for each in side_requests(rig)) > 1
    assert inspect_transcript(last.messages).ok
    assert "Read it all." in sent(last)


async def test_a_second_overflow_ends_the_prompt(rig):
    async with rig.open(script("one", OVERFLOW, OVERFLOW)) as omk:
        await chat(omk, "First.")
        assert (await omk.prompt("Second.")).termination.kind == "context_overflow"
    assert len(ends(rig)) == 1


async def test_a_failed_summary_leaves_the_session_as_it_was(rig):
    async with rig.open(script(summary=Fail("no credit", "quota"))) as omk:
        await chat(omk, "First.", "Second.")
        before = list(omk.conversation.messages)
        assert "compaction.quota_exhausted" in (await omk.prompt("/compact")).error
        assert list(omk.conversation.messages) == before
    assert rig.emitted("compaction_end")[0].cause_code == "compaction.quota_exhausted"


async def test_with_no_model_to_summarise_an_overflow_still_keeps_rules_files_and_task(rig):
    turns = (call("write", path="a", content="x" * 3000), "one", OVERFLOW, "done")
    async with rig.open(script(*turns, summary=Fail("down"))) as omk:
        await chat(omk, "MUST stay", "Second.")
    result = rig.emitted("compaction_end")[0].result
    assert (result.details["deterministicEmergency"], result.details["modifiedFiles"]) == (
        True,
        ["a"],
    )
    assert all(text in sent(rig.model.requests[-1]) for text in ("- MUST stay", "Second."))


async def test_a_summary_fails_over_on_quota_without_changing_the_sessions_model(rig):
    rig.provider("spare", "http://127.0.0.1:9/v1")
    candidates = {"failoverCandidates": [{"provider": "spare", "id": "scripted"}]}
    rig.settings(defaultProvider="mock", defaultModel="scripted", providerResilience=candidates)

    def summary(request):
        return "SPARE" if request.model.provider == "spare" else Fail("no credit", "quota")

    async with rig.open(script(summary=summary)) as omk:
        await chat(omk, "First.", "Second.", "/compact")
        assert omk.conversation.model.provider == "mock"
        assert "SPARE" in omk.conversation.messages[0].summary


async def test_thinking_signed_before_a_compaction_is_left_out_and_later_thinking_is_kept(rig):
    rig.settings(compaction={"keepRecentTokens": 100})
    answers = [reply(ANTHROPIC, "ok", thinking=word) for word in ("a", "EARLY", "", "LATE", "b")]
    with Server(*answers) as server:
        models = [{"id": "claude-sonnet-4-5", "reasoning": True, "contextWindow": 200_000}]
        mock = {"baseUrl": server.url, "api": ANTHROPIC, "apiKey": "k", "models": models}
        rig.write_json("models.json", providers={"mock": mock})
        async with rig.open() as omk:
            await chat(omk, "First. " * 200, "Second.", "/compact", "Third.", "Fourth.")
    last = server.requests[-1].raw
    assert (b"Second." in last, b"EARLY" in last, b"LATE" in last) == (True, False, True)


async def test_a_session_compacted_twice_the_second_time_inside_a_turn_continues(rig):
    rig.settings(compaction={"keepRecentTokens": 10})
    full = Reply([call("ls")], Usage(input=120_000))
    async with rig.open(script("one", "two", call("ls", path="."), full)) as omk:
        await chat(omk, "NEVER guess", "Second.", "/compact", "The task.")
    assert [reason for reason, *_ in ends(rig)] == ["manual", "threshold"]
    async with rig.open(script(), continue_latest=True) as omk:
        await chat(omk, "Go on.")
    assert inspect_transcript(rig.model.requests[0].messages).ok
    assert all(text in sent(rig.model.requests[0]) for text in ("- NEVER guess", "The task."))


async def test_a_reply_that_filled_the_window_is_compacted_before_the_next_request(rig):
    usage = {"prompt_tokens": 33_000, "completion_tokens": 1, "total_tokens": 33_001}
    rig.serve([{"text": "one", "usage": usage}, {"text": "ok", "repeat": 2}], contextWindow=32_000)
    async with rig.open() as omk:
        await chat(omk, "First.", "Second.")
    assert ends(rig) == [("overflow", True, False)]


async def test_results_larger_than_the_window_are_never_sent_and_the_model_is_told(rig):
    rig.provider("mock", "http://127.0.0.1:9/v1", contextWindow=32_000)
    (rig.project / "a").write_text(("word " * 20 + "\n") * 450)
    async with rig.open(script([call("read", path="a")] * 4)) as omk:
        await chat(omk, "Read it.")
    assert max(len(sent(request)) for request in rig.model.requests) < 32_000 * 4
    assert all(text in sent(rig.model.requests[-1]) for text in ("Read it.", "have not seen them"))


async def test_summaries_count_towards_the_cost_limit(rig):
    rig.settings(limits={"maxCost": 1})
    costly = {"text": "S", "usage": {"prompt_tokens": 10, "completion_tokens": 600_000}}
    rig.serve([{"text": "one"}, costly])
    async with rig.open() as omk:
        await chat(omk, "First.", "/compact")
        assert (await omk.prompt("More.")).exit_code == 4


async def test_an_aborted_or_overtaken_compaction_commits_nothing(rig):
    async def compact(expected):
        with pytest.raises(CompactionError, match=expected):
            await omk.ports.get(Compactor).compact()

    def overtake(_):
        omk.conversation.add(omk.conversation.messages[0])
        return "SUMMARY"

    def abort(_):
        omk.abort()
        return Pause(math.inf)

    async with rig.open(["one", abort, overtake]) as omk:
        await compact("nothing to compact")
        await chat(omk, "First.")
        with anyio.fail_after(30):
            await compact("aborted")
        await compact("compaction.stale")
    endings = [(end.aborted, end.cause_code) for end in rig.emitted("compaction_end")]
    assert endings == [(True, None), (False, "compaction.stale")]
    assert b'"compaction"' not in rig.sessions()[0].read_bytes()


async def test_an_extension_cancels_or_supplies_a_compaction_and_the_rules_still_hold(rig):
    answers, seen = iter([{"cancel": True}, {"compaction": Compaction(summary="MINE")}]), []

    def setup(omk):
        omk.on("session_before_compact", lambda _: next(answers))
        omk.on("session_compact", lambda event: seen.append(event.entry))

    async with rig.open(script(), extensions=[setup]) as omk:
        await chat(omk, "ALWAYS test", "Second.")
        assert "cancelled" in (await omk.prompt("/compact")).error
        await chat(omk, "/compact")
    assert (seen[0].from_hook, seen[0].summary[:4], side_requests(rig)) == (True, "MINE", [])
    assert "- ALWAYS test" in seen[0].summary


async def test_rules_are_listed_reported_and_withdrawn_at_once(rig):
    ui = Notes()
    async with rig.open(script(), ui=ui) as omk:
        await chat(omk, f"MUST a\nNEVER b\nRULE: {'x' * 1000}", "Second.", "/compact", "/rules")
        assert any("not carried, as it is longer" in note for note in ui.said[:-1])
        assert ui.said[-1].startswith("1. MUST a\n2. NEVER b\n3. RULE: x")
        assert "no rule 9" in (await omk.prompt("/rules drop 9")).error
        await chat(omk, "/rules drop 2", "Third.", "/compact", "Fourth.")
    for request in [each for each in rig.model.requests if each.tools][2:]:
        assert ("- MUST a" in sent(request), "NEVER b" in sent(request)) == (True, False)


async def test_a_branch_that_is_left_is_summarised_also_from_behind_a_compaction(rig):
    async with rig.open(script("one", "two", call("write", path="a", content=""))) as omk:
        await chat(omk, "First.", "Second.", "Third.", "/compact")
        second = list(omk.conversation.session.prompts())[1]
        await navigate(omk, second, summarize=True, instructions="the parser")
        *before, summary = omk.conversation.messages
    assert [message.text for message in before] == ["First.", "one"]
    assert summary.summary == "SUMMARY\n\n<modified-files>\na\n</modified-files>"
    assert "the parser" in sent(side_requests(rig)[-1])


async def test_a_branch_summary_is_sized_by_its_own_setting(rig):
    rig.settings(branchSummary={"reserveTokens": 1000})
    async with rig.open(script()) as omk:
        await chat(omk, "First.", "Second.")
        await navigate(omk, list(omk.conversation.session.prompts())[1], summarize=True)
    assert side_requests(rig)[-1].max_tokens == 400


async def test_compacted_entries_leave_memory_and_can_still_be_read(rig):
    (rig.project / "a").write_text("UNIQUE-TEXT " * 50)
    async with rig.open(script(call("read", path="a"), call("ls"), "one")) as omk:
        await chat(omk, "First.", "Second. " * 50, "/compact", "Third.")
        rig.events.clear()
        rig.model.requests[:] = [None] * len(rig.model.requests)
        gc.collect()
        results = [each for each in gc.get_objects() if type(each) is ToolResultMessage]
        assert not any("UNIQUE-TEXT" in each.text for each in results)
        session = omk.conversation.session
        assert session.to_jsonl() == session.path.read_bytes()
        assert list(session.entries) == list(read_session(session.path).entries)
        assert "UNIQUE-TEXT" in repr(session.branch())


async def test_a_long_run_in_a_small_window_never_overflows_and_keeps_its_rules(rig, tmp_path):
    model = await long_run(tmp_path / "run", turns=60, window=32_000, result_bytes=8000)
    assert (model.overflows, model.rules_held) == (0, True)
    assert 5 < model.summaries < 20


@pytest.mark.parametrize("wrong", [{"rearmRatio": 0.95}, {"keepRecentTokens": -1}])
async def test_settings_out_of_range_fail_at_start(rig, wrong):
    rig.settings(compaction=wrong)
    with pytest.raises(ConfigError, match="compaction"):
        async with rig.open([]):
            pass


async def test_a_server_that_reports_a_placeholder_usage_is_still_compacted_in_time(rig):
    rig.serve([{"text": "word " * 6000}], loop=True, contextWindow=32_000)
    async with rig.open() as omk:
        await chat(omk, "First.", "Second.", "Third.")
    assert ends(rig) == [("threshold", True, False)]


def test_an_extension_file_hears_of_a_compaction_by_the_events_name(rig):
    rig.serve([{"text": "ok"}], loop=True)
    listen = "omk.on('compaction_end', lambda end: omk.ui.notify(f'Heard {end.reason}'))"
    (path := rig.home / "listen.py").write_text(f"def setup(omk):\n    {listen}\n")
    assert "Heard manual" in rig.run("-e", path, "-p", "First.", "/compact").stderr


@pytest.mark.parametrize(("enabled", "earlier"), [(True, 3), (False, 3), (True, 0)])
async def test_an_overflow_promises_a_retry_only_if_one_follows(rig, enabled, earlier):
    rig.settings(compaction={"enabled": enabled})
    async with rig.open(script(*["ok"] * earlier, OVERFLOW)) as omk:
        await chat(omk, *["Hello. " * 50] * earlier)
        result = await omk.prompt("Go")
    assert rig.emitted("agent_end")[earlier].will_retry == (result.outcome == "completed")
    assert (result.outcome == "completed") == bool(enabled and earlier)


@pytest.mark.parametrize("code", ["process.signal", "session.user_abort", None])
async def test_a_prompt_is_kept_once_if_the_process_ends_in_the_work_before_it(rig, code):
    def setup(omk):
        @omk.on("before_request")
        def interrupt(_):
            if omk.conversation.messages and code:
                signal = "SIGTERM" if code == "process.signal" else None
                omk.runtime.abort(Cause(code, "Stop.", process_signal=signal))

    async with rig.open(script(), extensions=[setup]) as omk:
        await omk.prompt("First")
        await omk.prompt("Second")
    for _ in range(2):
        async with rig.open([], continue_latest=True) as omk:
            prompts = list(omk.conversation.session.prompts().values())
        assert prompts == (["First"] if code == "session.user_abort" else ["First", "Second"])
