"""Compaction: the older part of a conversation gives way to a summary and the user's rules."""

from functools import cache
from typing import TYPE_CHECKING

from omk_coding_agent.compaction.trigger import Trigger
from omk_coding_agent.runner import hook_events as on
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.ports.compactor import Compactor

if TYPE_CHECKING:
    from omk_coding_agent.compaction.compactor import SessionCompactor


def setup(omk: Extension) -> None:
    trigger = Trigger(omk.runtime)

    @cache
    def compactor() -> "SessionCompactor":
        from omk_coding_agent.compaction.compactor import SessionCompactor

        return SessionCompactor(omk.runtime, trigger)

    async def before_request(request: on.BeforeRequest) -> None:
        if not request.side and (urgency := trigger.check()):
            await compactor().make_room(urgency)

    async def overflowed(overflow: on.ContextOverflow) -> None:
        if trigger.automatic and not overflow.recovered:
            overflow.recovered = await compactor().make_room("rejected")

    async def compact(focus: str) -> str:
        result = await compactor().compact(focus or None)
        return f"Compacted from about {result.tokens_before:,} tokens to {trigger.tokens():,}."

    omk.on(on.BeforeAgentStart, lambda start: trigger.expect(start.prompt))
    omk.on(on.BeforeRequest, before_request)
    omk.on(on.ContextOverflow, overflowed)
    omk.on(on.SessionBeforeTree, lambda move: compactor().summarise_branch(move))
    omk.runtime.ports.provide(Compactor, compactor)
    omk.register_command("compact", compact, "Summarise the older messages; words give a focus.")
    omk.register_command(
        "rules",
        lambda words: compactor().rules_command(words),
        "List the rules that outlive compaction; /rules drop N withdraws one.",
    )
