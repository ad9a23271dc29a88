import itertools

import anyio
import pytest
from pydantic import ValidationError

from omk_adaptorch_wpl import BridgeRequest, BridgeSettings, Hint, ReasoningBridge, ToolError

pytestmark = pytest.mark.anyio

ADVICE = {"schemaVersion": 1, "taskClass": "plan", "confidenceBand": "medium"}
HINT = Hint(level="xhigh", confidence=0.75)


def features(**changes):
    fields = {"task_class": "debug", "runner_up": "review", "margin_bucket": "low"}
    fields |= {"len_bucket": 1, "had_fence": False, "had_diff": True, "pressure_bucket": 0}
    return BridgeRequest(**fields | changes)


class Session:
    """A bridge with a hand-turned clock, whose advisor gives `reply`."""

    def __init__(self, reply=ADVICE, **settings):
        self.now, self.reply, self.tools_called = 0, reply, []
        settings = BridgeSettings(**{"enabled": True} | settings)
        self.bridge = ReasoningBridge(self.advise, self, settings, clock=lambda: self.now)

    async def advise(self, request, client):
        return await self.reply(client) if callable(self.reply) else self.reply

    async def call_tool(self, name, arguments):
        self.tools_called.append(name)
        return {"content": [{"type": "text", "text": '{"topology": "hybrid"}'}]}

    async def refresh(self, request=None, after=0):
        self.now += after
        async with anyio.create_task_group() as tasks:
            return self.bridge.request_refresh(request or features(), tasks)

    def hint(self):
        return self.bridge.get_fresh_hint(features())


async def test_it_is_off_by_default():
    session = Session()
    session.bridge = ReasoningBridge(session.advise, session)
    assert not await session.refresh()
    assert session.hint() is None


def test_a_request_carries_only_closed_values():
    assert features(len_bucket=99, pressure_bucket=-1).to_wire() == {
        "schemaVersion": 1,
        "taskClass": "debug",
        "runnerUp": "review",
        "marginBucket": "low",
        "lenBucket": 7,
        "hadFence": False,
        "hadDiff": True,
        "pressureBucket": 0,
    }
    for name in (*BridgeRequest.model_fields, "prompt"):
        with pytest.raises(ValidationError):
            features(**{name: "the user's words"})


async def test_a_turn_does_not_wait_for_the_advisor():
    session = Session()
    async with anyio.create_task_group() as tasks:
        assert session.bridge.request_refresh(features(), tasks)
        assert session.hint() is None
    assert session.hint() == HINT


async def test_a_hint_lasts_under_ten_turns_and_under_its_time_to_live():
    session = Session(ttl_ms=100_000)
    await session.refresh()
    assert not await session.refresh(after=60)
    assert [session.hint() for _ in range(10)] == [HINT] * 9 + [None]
    assert await session.refresh()
    session.now += 99
    assert session.hint() == HINT
    session.now += 1
    assert session.hint() is None


async def test_consultations_are_five_at_most_and_a_minute_apart():
    session = Session(reply=None)
    started = [await session.refresh(after=30) for _ in range(12)]
    assert started == [True, False] * 5 + [False, False]


async def test_the_cache_drops_its_oldest_entry():
    session = Session(max_consults_per_session=17)
    for length, pressure in itertools.islice(itertools.product(range(8), range(4)), 17):
        await session.refresh(features(len_bucket=length, pressure_bucket=pressure), after=60)
    session.now = 0  # Only eviction can now explain a miss.
    assert session.bridge.get_fresh_hint(features(len_bucket=0, pressure_bucket=0)) is None
    assert session.bridge.get_fresh_hint(features(len_bucket=0, pressure_bucket=1)) == HINT


@pytest.mark.parametrize(
    "reply",
    [
        {**ADVICE, "note": "extra"},
        {**ADVICE, "taskClass": "deploy"},
        {**ADVICE, "schemaVersion": True},
        "plan",
        lambda client: anyio.sleep_forever(),
        lambda client: client.run(prompt="p"),
    ],
)
async def test_three_failures_in_a_row_give_no_hint_and_pause_it_for_ten_minutes(reply):
    session = Session(reply, timeout_ms=1)
    assert [await session.refresh(after=60) for _ in range(3)] == [True] * 3
    assert session.hint() is None
    assert not await session.refresh(after=599)
    assert await session.refresh(after=1)


async def test_a_good_reply_resets_the_count_of_failures():
    session = Session()
    for session.reply in ("bad", "bad", None, "bad", "bad"):
        assert await session.refresh(after=60)


async def test_the_advisor_can_route_but_cannot_start_or_read_runs():
    async def advisor(client):
        await client.route_topology([{"id": "1"}])
        for call in (client.run(prompt="p"), client.get_run("r"), client.list_runs()):
            with pytest.raises(ToolError, match="may not call"):
                await call
        return ADVICE

    session = Session(advisor)
    await session.refresh()
    assert (session.hint(), session.tools_called) == (HINT, ["adaptorch_route_topology"])
