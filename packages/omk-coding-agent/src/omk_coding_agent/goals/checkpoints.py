"""From what the user typed to a seam checkpoint."""

from typing import Annotated, TypeAlias

import msgspec
from msgspec import Meta

from omk_agent_core.records import Record
from omk_coding_agent.goals.records import Checkpoint, Goal, GoalError
from omk_coding_agent.redactor import Redactor

MAX_CHARS = 16_384

_Items: TypeAlias = Annotated[
    tuple[Annotated[str, Meta(max_length=512, pattern=r"\S")], ...], Meta(max_length=12)
]


class _Typed(Record, frozen=True, forbid_unknown_fields=True):
    core: _Items
    verified: _Items
    open: _Items
    next: Annotated[str, Meta(max_length=1024, pattern=r"\S")]


def parse_checkpoint(text: str, goal: Goal, now: str, redactor: Redactor) -> Checkpoint:
    if len(text) > MAX_CHARS:
        raise GoalError("invalid-input", f"A checkpoint has at most {MAX_CHARS:,} characters.")
    try:
        typed = msgspec.json.decode(text, type=_Typed)
    except (msgspec.DecodeError, UnicodeError) as error:
        shape = '{"core": [], "verified": [], "open": [], "next": ""}'
        raise GoalError("invalid-input", f"A checkpoint is {shape}: {error}.") from None

    def items(given: tuple[str, ...]) -> tuple[str, ...]:
        if len({item.strip() for item in given}) < len(given):
            raise GoalError("invalid-input", "A checkpoint's list repeats an item.")
        return tuple(redactor.text(item.strip()) for item in given)

    checkpoint = Checkpoint(
        "omk.goal.checkpoint.v1",
        goal.generation,
        items(typed.core),
        items(typed.verified),
        items(typed.open),
        redactor.text(typed.next.strip()),
        max(now, goal.updated_at),
        digest="",
    )
    return msgspec.structs.replace(checkpoint, digest=checkpoint.true_digest)
