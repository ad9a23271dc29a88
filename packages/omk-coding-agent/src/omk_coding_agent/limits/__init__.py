"""Limits on cost and turns, and the guard against a model that repeats itself."""

from omk_agent_core.events import TurnEnd
from omk_coding_agent.limits.budget import Budget
from omk_coding_agent.limits.repetition import Repetition
from omk_coding_agent.runner.events import Stop
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.hook_events import BeforeAgentStart, BeforeRequest, Spent

_WARNING = (
    "You have made the same tool calls {count} times with the same results. Repeating them will "
    "not help: change your approach, or stop and say what is in the way. The run will be stopped "
    "if this goes on."
)


def setup(omk: Extension) -> None:
    limits = omk.services.settings.limits
    budget, repetition = Budget(limits.max_cost, limits.max_turns), Repetition()
    omk.on(Spent, lambda spent: budget.add(spent.model, spent.usage.cost, spent.is_turn))
    omk.on(BeforeAgentStart, lambda _: repetition.reset())

    @omk.on(TurnEnd)
    def watch(turn: TurnEnd) -> None:
        if limits.max_repeats and turn.message.stop_reason not in ("error", "aborted"):
            repetition.add(turn.message.tool_calls, turn.tool_results)
            if repetition.count == limits.max_repeats - 2 > 1 and repetition.is_new_round:
                omk.send_message(_WARNING.format(count=repetition.count), delivery="steer")

    @omk.on(BeforeRequest)
    def gate(request: BeforeRequest) -> None:
        reason = budget.exhausted(for_turn=not request.side)
        if not request.side and repetition.count >= max(limits.max_repeats, 2):
            reason = (
                f"The model made the same calls {repetition.count} times with the same results."
            )
        if reason:
            request.stop = Stop("limit", f"Stopped: {reason}")
