import json

import pytest

from omk_agent_core.messages import Usage
from omk_agent_core.providers import Reply
from omk_coding_agent import Stop, navigation
from omk_rig import json_lines

pytestmark = pytest.mark.anyio

BUG, TYPO, FEATURE = "why does the server crash", "fix the typo", "write a csv parser"
REPLIES = ["ok"] * 20


@pytest.fixture(autouse=True)
def thinking_model(rig):
    rig.provider("mock", "http://127.0.0.1:9/v1", reasoning=True)


@pytest.fixture
def ledger(rig):
    rig.settings(reasoningRouterLearning={"enabled": True, "feedbackLedgerPath": "ledger.jsonl"})
    return rig.agent_dir / "ledger.jsonl"


async def levels(rig, *prompts, replies=REPLIES, thinking="auto", **options):
    async with rig.open(replies, thinking=thinking, **options) as omk:
        for prompt in prompts:
            assert (await omk.prompt(prompt)).outcome == "completed"
    return [request.thinking_level for request in rig.model.requests]


async def test_each_prompt_gets_its_level_until_one_is_chosen(rig):
    saved = (rig.agent_dir / "settings.json").read_text()
    prompts = [BUG, "/think auto", "hi", BUG, TYPO, "/think medium", BUG]
    assert await levels(rig, *prompts, thinking="low") == "low minimal high low medium".split()
    entries = json_lines(rig.sessions()[0].read_text())
    changes = [each["thinkingLevel"] for each in entries if each["type"] == "thinking_level_change"]
    assert changes == "low minimal high low medium".split()
    assert (rig.agent_dir / "settings.json").read_text() == saved
    assert not (rig.agent_dir / "router-feedback").exists()


async def test_think_refuses_an_unknown_level(rig):
    async with rig.open([]) as omk:
        assert "Usage: /think off|minimal" in (await omk.prompt("/think hard")).error


async def test_a_model_that_does_not_think_is_left_alone(rig, ledger):
    rig.provider("mock", "http://127.0.0.1:9/v1")
    assert await levels(rig, BUG) == ["off"]
    assert not ledger.exists()


async def test_a_follow_up_inherits_after_a_resume_even_from_an_unrouted_prompt(rig):
    await levels(rig, BUG, "thanks", thinking="low")
    assert await levels(rig, *["try again"] * 10, continue_latest=True) == ["high"] * 10


async def test_a_new_session_has_no_task_in_hand(rig):
    async with rig.open(REPLIES, thinking="auto") as omk:
        await omk.prompt(BUG)
        await navigation.new_session(omk)
        await omk.prompt("try again")
        assert omk.conversation.thinking_level == "minimal"


async def test_a_full_context_is_a_signal(rig):
    rig.provider("mock", "http://127.0.0.1:9/v1", reasoning=True, contextWindow=200_000)
    async with rig.open([Reply(["ok"], usage=Usage(input=110_000)), "ok"], thinking="auto") as omk:
        await omk.prompt(FEATURE)
        await omk.prompt(BUG)
        assert "signal:pressureBucket" in await omk.commands["think"].run("")


async def test_an_extension_can_advise_the_router(rig):
    def advise(omk):
        omk.on("before_route", lambda _: {"hint": "high", "hint_confidence": 0.9})

    assert await levels(rig, "hi", extensions=[advise]) == ["medium"]


async def test_overrides_teach_the_next_session_once_compiled(rig, ledger):
    await levels(rig, *[TYPO, "/think high", "/think auto"] * 5)
    assert ledger.stat().st_mode & 0o777 == 0o600
    assert json_lines(ledger.read_text()) == 5 * [
        {
            "routerVersion": "v4",
            "laneType": "none",
            "predictedClass": "simple-edit",
            "resolvedLevel": "low",
            "acceptedLevel": "high",
            "signal": "s1-override",
            "outcome": "up",
            "lenBucket": 3,
            "hadFence": False,
            "hadDiff": False,
        }
    ]
    async with rig.open(REPLIES, thinking="auto") as omk:
        await omk.prompt(TYPO)
        assert "+2 for simple-edit" in rig.run("route", "--compile-bias").stdout
        await omk.prompt(TYPO)
        assert omk.conversation.thinking_level == "low"
    assert await levels(rig, TYPO, FEATURE) == ["high", "medium"]
    assert json.loads(rig.run("route", TYPO, "--json").stdout)["biasSteps"] == 2
    rig.settings(reasoningRouterLearning={"enabled": False})
    assert await levels(rig, TYPO) == ["low"]


async def test_a_bug_report_and_a_failed_verification_vote_up(rig, ledger):
    def fail(omk):
        omk.on("prompt_end", lambda _: {"stop": Stop("verification", "A check failed.")})

    await levels(rig, FEATURE, BUG, "/think low")
    async with rig.open(REPLIES, thinking="auto", extensions=[fail]) as omk:
        await omk.prompt(FEATURE)
    await levels(rig, FEATURE)
    outcomes = [record["outcome"] for record in json_lines(ledger.read_text())]
    assert outcomes == ["debug-follow-up", "down", "fail", "accepted"]


async def test_a_linked_ledger_and_a_bad_snapshot_do_not_stop_a_prompt(rig, ledger):
    target = rig.home / "other.txt"
    target.write_text("{}")
    ledger.symlink_to(target)
    paths = {"feedbackLedgerPath": str(ledger), "biasSnapshotPath": str(target)}
    rig.settings(reasoningRouterLearning={"enabled": True, **paths})
    assert await levels(rig, TYPO, BUG) == ["low", "high"]
    assert target.read_text() == "{}"


async def test_a_record_after_a_torn_write_is_whole(rig, ledger):
    ledger.write_text('{"predictedCl')
    await levels(rig, TYPO)
    assert json.loads(ledger.read_text().splitlines()[1])["outcome"] == "accepted"
