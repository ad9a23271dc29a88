"""From a verdict to a thinking level."""

from collections.abc import Sequence
from typing import Annotated, get_args

from msgspec import Meta

from omk_agent_core.models import ThinkingLevel
from omk_agent_core.records import Record
from omk_coding_agent.routing.classifier import CLASS_LEVELS, LADDER, Verdict
from omk_coding_agent.runner.task_kinds import Lane

_LANE_STEPS: dict[Lane | None, int] = {"planner": 1, "security": 1, "explorer": -1}


class Hint(Record, frozen=True):
    level: ThinkingLevel
    confidence: Annotated[float, Meta(ge=0, le=1)]


def rank(level: ThinkingLevel) -> int:
    """Its place on the ladder. `off` is below the ladder and `ultra` above it."""
    return get_args(ThinkingLevel).index(level) - 1


def resolve(
    verdict: Verdict,
    supported: Sequence[ThinkingLevel] = LADDER,
    *,
    lane: Lane | None = None,
    bias: int = 0,
    hint: Hint | None = None,
) -> ThinkingLevel:
    """`supported` is what the model accepts, lowest first."""
    step = rank(CLASS_LEVELS[verdict.task_class]) + _LANE_STEPS.get(lane, 0)
    step = _on_ladder(step + _at_most_two(bias))
    if hint and hint.confidence >= 0.7:
        step = _on_ladder(step + _at_most_two(rank(hint.level) - step))
    if verdict.confidence_band == "low" or verdict.fallback_reason:
        step = _on_ladder(step + 1)
    usable = [level for level in supported if level in LADDER] or supported
    return next((level for level in reversed(usable) if rank(level) <= step), usable[0])


def _on_ladder(step: int) -> int:
    return max(0, min(len(LADDER) - 1, step))


def _at_most_two(steps: int) -> int:
    return max(-2, min(2, steps))
