"""Whether something beyond the default bounds may happen: by a rule, or by asking the user."""

from collections.abc import Awaitable, Callable, Iterable
from fnmatch import fnmatchcase
from typing import Literal, TypeAlias, get_args

import anyio

from omk_agent_core import untimed
from omk_agent_core.records import Record

Kind: TypeAlias = Literal[
    "read", "write", "command", "network", "port", "git-config", "fetch", "unsandboxed"
]


class Ask(Record, frozen=True):
    """A request to go beyond the bounds. The rule that grants it is `kind:subject`."""

    kind: Kind
    subject: str
    """The path, host, port or command; empty where the kind says it all."""
    reason: str
    """One sentence for the person who decides."""

    @property
    def rule(self) -> str:
        return f"{self.kind}:{self.subject}" if self.subject else self.kind


class Answer(Record, frozen=True):
    scope: Literal["no", "once", "session", "always"]
    reason: str | None = None
    """With `no`: what to tell the model."""


Approver: TypeAlias = Callable[[Ask], Awaitable[Answer]]


class DeniedError(Exception):
    """The message tells the model why, and how the user can allow it."""


class Rule(Record, frozen=True):
    """`kind`, or `kind:glob` to cover only some subjects."""

    kind: str
    pattern: str

    @classmethod
    def parse(cls, text: str) -> "Rule":
        kind, _, pattern = text.partition(":")
        if kind not in get_args(Kind):
            raise ValueError(f"{text!r} is not a rule: start it with one of {get_args(Kind)}")
        return cls(kind, pattern or "*")

    def covers(self, ask: Ask) -> bool:
        return self.kind == ask.kind and fnmatchcase(ask.subject, self.pattern)


class Permissions:
    def __init__(
        self,
        allow: Iterable[str] = (),
        deny: Iterable[str] = (),
        *,
        approver: Approver | None = None,
        save: Callable[[Ask], None] | None = None,
    ) -> None:
        self.allow = [Rule.parse(rule) for rule in allow]
        self.deny = [Rule.parse(rule) for rule in deny]
        self.approver = approver
        """Unset when nobody is there to ask."""
        self._save = save
        self._approved: set[str] = set()
        self._asking = anyio.Lock()

    def denies(self, ask: Ask) -> bool:
        return any(rule.covers(ask) for rule in self.deny)

    def grants(self, ask: Ask) -> bool:
        """Whether it is allowed without asking."""
        allowed = ask.rule in self._approved or any(rule.covers(ask) for rule in self.allow)
        return allowed and not self.denies(ask)

    async def require(self, ask: Ask) -> None:
        """Return if it is allowed, asking the user if need be; otherwise raise `DeniedError`."""
        if self.denies(ask):
            raise DeniedError(f"[{ask.kind}] {ask.reason} The user's settings deny it.")
        if self.grants(ask):
            return
        if self.approver is None:
            raise DeniedError(
                f"[{ask.kind}] {ask.reason} Nobody is here to approve it; "
                f"the user can allow it with --allow {ask.rule!r}."
            )
        with untimed():  # a call does not time out while a person thinks
            async with self._asking:  # parallel calls that need the same thing ask once
                if not self.grants(ask):
                    self._apply(ask, await self.approver(ask))

    def _apply(self, ask: Ask, answer: Answer) -> None:
        if answer.scope == "no":
            because = f": {answer.reason}" if answer.reason else "."
            raise DeniedError(f"[{ask.kind}] {ask.reason} The user declined{because}")
        if answer.scope != "once":
            self._approved.add(ask.rule)
        if answer.scope == "always" and self._save:
            self._save(ask)
