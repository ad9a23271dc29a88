"""A memory, and the page that holds it."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, TypeAlias

import msgspec

from okf_harness_core import Anchor, Span
from omk_agent_core.records import Record, to_wire

KEY = "x-omk-memory"
MAX_STATEMENT_CHARS = 600
MAX_ANCHORS = 8

Kind: TypeAlias = Literal["semantic", "procedural", "episodic"]
State: TypeAlias = Literal["fresh", "stale", "expired", "untrusted", "foreign", "invalid"]
Days: TypeAlias = Annotated[int, msgspec.Meta(ge=1, le=3650)]


class MemorySettings(Record, frozen=True):
    enabled: bool = False
    max_tokens: Annotated[int, msgspec.Meta(ge=200, le=20_000)] = 1500
    expire_after_days: Days = 90


class Origin(Record, frozen=True, kw_only=True):
    """How a memory came to be stored."""

    schema: Literal["omk.memory.v1"]
    policy: Annotated[str, msgspec.Meta(max_length=40)]
    """The version of the rules for admission and for secrets."""
    workspace: str
    kind: Kind
    admitted: Literal["by-evidence", "by-user"]
    created: Annotated[str, msgspec.Meta(max_length=40)]
    evidence: tuple[str, ...] = ()
    """The digests of tool results, and the ids of receipts."""


class Memory(Record, frozen=True, kw_only=True):
    id: str
    state: State
    statement: str
    spans: list[Span]
    sha256: str
    origin: Origin | None = None
    expires: str | None = None
    why: str | None = None
    """What keeps it from being recalled."""

    @property
    def sources(self) -> str:
        return ", ".join(map(str, self.spans))


class Draft(Record, frozen=True):
    """A memory that has passed admission."""

    statement: str
    anchors: Sequence[Anchor]
    kind: Kind
    admitted: Literal["by-evidence", "by-user"]
    days: int
    evidence: tuple[str, ...] = ()

    def page(self, workspace: str) -> bytes:
        from okf_harness_core import anchors_block

        now = datetime.now(UTC)
        origin = Origin(
            schema="omk.memory.v1",
            policy="admission-1",
            workspace=workspace,
            kind=self.kind,
            admitted=self.admitted,
            created=_time(now),
            evidence=self.evidence,
        )
        # A sealed page still shows its title, so that says where the memory is from, not what.
        title = ", ".join(f"{a.path} {a.symbol or ''}".strip() for a in self.anchors)
        lines = [
            "---",
            "type: Memory",
            f"title: {json.dumps(title, ensure_ascii=not title.isprintable())}",
            f"stale_after: {_time(now + timedelta(days=self.days))}",
            f"{KEY}:",
            *(f"  {key}: {json.dumps(value)}" for key, value in to_wire(origin).items()),
            f"{anchors_block(self.anchors)}---",
            self.statement,
        ]
        return "".join(f"{line}\n" for line in lines).encode()


def one_line(text: str) -> str:
    return re.sub(r"\s+", " ", text).strip()


def _time(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
