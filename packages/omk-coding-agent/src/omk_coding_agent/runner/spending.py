"""One cost limit over a run and the runs that it starts."""

from omk_agent_core.records import to_wire
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.hook_events import BeforeRequest, Spent
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.sessions.entries import CustomEntry
from omk_coding_agent.sessions.stats import SIDE_USAGE


def charge_to(parent: Runtime, child: Extension) -> None:
    """What the child spends counts as the parent's, and the parent's limit stops it."""

    @child.on(BeforeRequest)
    async def keep_the_limit(request: BeforeRequest) -> None:
        request.stop = (await parent.hooks.run(BeforeRequest(side=True))).stop

    @child.on(Spent)
    async def charge(spent: Spent) -> None:
        entry = CustomEntry(custom_type=SIDE_USAGE, data=to_wire(spent.usage))
        parent.conversation.session.append(entry)
        await parent.hooks.run(Spent(spent.model, spent.usage, is_turn=False))
