import pytest

from omk_agent_core import Executor, writes
from scripted_agent import ticks

pytestmark = pytest.mark.anyio


async def test_any_tasks_with_claims_follow_both_their_graph_and_their_conflicts():
    log = []
    executor = Executor([[writes("/a")], [writes("/b")], [writes("/a")], []], [(), (), (), (1,)])

    async def task(index):
        async with executor.admitted(index):
            log.append(f"+{index}")
            await ticks(20 if index == 0 else 1)
            log.append(f"-{index}")

    await executor.run(task)
    assert log == ["+0", "+1", "-1", "+3", "-3", "-0", "+2", "-2"]


async def test_a_cycle_is_reported():
    with pytest.raises(ValueError, match="cycle"):
        await Executor([[], []], [(1,), (0,)]).run(ticks)
