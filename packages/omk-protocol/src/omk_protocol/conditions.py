"""What a claim asks of the observations."""

from __future__ import annotations

from typing import Annotated, Literal, TypeAlias

from pydantic import Field, StrictBool

from omk_protocol.fields import MAX_DEPTH, TOO_DEEP, Facts, Model, NestedError, Steps, Text

Scope: TypeAlias = Literal["attempt", "task"]


class ObservationCondition(Model):
    """Satisfied when some observation of a kind has these facts, whatever the others say."""

    kind: Literal["observation"] = "observation"
    observation_kind: Text
    scope: Scope
    facts: Facts


# A kind of its own, not more keys on `observation`: a reader that ignores unknown keys would
# judge those by the plain rule without a word, whereas it refuses an unknown kind.
class SelectCondition(Model):
    """Picks the observations that are about something, then judges only those."""

    kind: Literal["select"] = "select"
    observation_kind: Text
    scope: Scope
    where: Facts = Field(default_factory=dict)
    """The facts that make an observation a candidate."""
    fresh: StrictBool = False
    """A candidate's `fingerprint` fact must also equal the one given to `evaluate_task`."""
    match: Literal["some", "latest", "every"]
    """Which candidates must have `facts`."""
    facts: Facts


class AllCondition(Model):
    """Satisfied when every child is; violated when some child is."""

    kind: Literal["all"] = "all"
    conditions: tuple[Condition, ...] = Field(min_length=1)


class AnyCondition(Model):
    """Satisfied when some child is; violated when every child is."""

    kind: Literal["any"] = "any"
    conditions: tuple[Condition, ...] = Field(min_length=1)


class NotCondition(Model):
    """Swaps satisfied and violated. Missing evidence stays inconclusive."""

    kind: Literal["not"] = "not"
    condition: Condition


Condition: TypeAlias = Annotated[
    ObservationCondition | SelectCondition | AllCondition | AnyCondition | NotCondition,
    Field(discriminator="kind"),
]


def check_depth(condition: Condition, steps: Steps, depth: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise NestedError(steps, TOO_DEEP)
    if isinstance(condition, NotCondition):
        check_depth(condition.condition, (*steps, "condition"), depth + 1)
    elif isinstance(condition, AllCondition | AnyCondition):
        for index, child in enumerate(condition.conditions):
            check_depth(child, (*steps, "conditions", index), depth + 1)
