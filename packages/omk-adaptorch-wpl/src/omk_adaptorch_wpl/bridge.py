"""Hints on how hard to think. Off by default; a turn never waits for one, nor must follow it."""

import math
import time
from collections.abc import Awaitable, Callable
from typing import Annotated, Final, Literal, NamedTuple, TypeAlias

import anyio
from anyio.abc import TaskGroup
from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, StrictBool

from omk_adaptorch_wpl.client import AdaptOrchClient
from omk_adaptorch_wpl.model import CamelModel, Model, Omissible
from omk_adaptorch_wpl.transport import Transport

TaskClass: TypeAlias = Literal[
    "trivial", "simple-edit", "code-gen", "debug", "refactor", "review", "plan"
]
ThinkingLevel: TypeAlias = Literal["minimal", "low", "medium", "high", "xhigh"]
LaneType: TypeAlias = Literal["planner", "security", "explorer", "coder", "reviewer", "tester"]

LEVELS: Final[dict[TaskClass, ThinkingLevel]] = {
    "trivial": "minimal",
    "simple-edit": "low",
    "code-gen": "medium",
    "debug": "high",
    "refactor": "high",
    "review": "high",
    "plan": "xhigh",
}
CONFIDENCE: Final = {"low": 0.5, "medium": 0.75, "high": 0.95}
ADVISORY_TOOLS: Final = ("adaptorch_capabilities", "adaptorch_route_topology")
CACHE_ENTRIES = 16
FRESH_TURNS = 10
SECONDS_BETWEEN_CONSULTS = 60
PAUSE_SECONDS = 600


class BridgeSettings(CamelModel):
    """Read these from the user's global settings only: a project must not switch them on."""

    enabled: StrictBool = False
    ttl_ms: int = Field(default=300_000, ge=30_000, le=300_000)
    timeout_ms: int = Field(default=1500, ge=1, le=30_000)
    max_consults_per_session: NonNegativeInt = 5
    failure_threshold: PositiveInt = 3


class BridgeRequest(CamelModel):
    """All that leaves the machine. No field can hold text, so no prompt, path or id can."""

    schema_version: Literal[1] = 1
    task_class: TaskClass
    runner_up: TaskClass | None
    margin_bucket: Literal["tie", "low", "medium", "high"]
    len_bucket: Annotated[int, AfterValidator(lambda bucket: min(max(bucket, 0), 7))]
    had_fence: bool
    had_diff: bool
    pressure_bucket: Annotated[int, AfterValidator(lambda bucket: min(max(bucket, 0), 3))]
    lane_type: Omissible[LaneType] = None


class _Advice(CamelModel):
    schema_version: Annotated[int, Field(strict=True, ge=1, le=1)]
    task_class: TaskClass
    confidence_band: Literal["low", "medium", "high"]


class Hint(Model):
    level: ThinkingLevel
    confidence: float


# Answers with `{schemaVersion: 1, taskClass, confidenceBand}`, or `None` for no opinion.
Advisor: TypeAlias = Callable[[BridgeRequest, AdaptOrchClient], Awaitable[object]]


class _Cached(NamedTuple):
    hint: Hint
    at: float
    turn: int


class ReasoningBridge:
    """One session's cache, budget and circuit breaker around an advisor.

    The advisor's client can call only the two read-only `ADVISORY_TOOLS`.
    """

    def __init__(
        self,
        advisor: Advisor,
        transport: Transport,
        settings: BridgeSettings | None = None,
        *,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._advisor = advisor
        self._client = AdaptOrchClient(transport, allowed_tools=ADVISORY_TOOLS)
        self._settings = settings or BridgeSettings()
        self._clock = clock
        self._cache: dict[BridgeRequest, _Cached] = {}
        self._turn = 0
        self._consults = 0
        self._failures_in_a_row = 0
        self._next_consult_at = -math.inf

    def get_fresh_hint(self, request: BridgeRequest) -> Hint | None:
        """Count a turn and read the cache. It never waits."""
        self._turn += 1
        return self._fresh(request)

    def request_refresh(self, request: BridgeRequest, tasks: TaskGroup) -> bool:
        """Start a consultation in `tasks` if one is needed and allowed, and say whether it did."""
        now = self._clock()
        if (
            not self._settings.enabled
            or self._consults >= self._settings.max_consults_per_session
            or now < self._next_consult_at
            or self._fresh(request)
        ):
            return False
        self._consults += 1
        self._next_consult_at = now + SECONDS_BETWEEN_CONSULTS
        tasks.start_soon(self._consult, request)
        return True

    def _fresh(self, request: BridgeRequest) -> Hint | None:
        cached = self._cache.get(request)
        if cached is None or self._turn - cached.turn >= FRESH_TURNS:
            return None
        return cached.hint if (self._clock() - cached.at) * 1000 < self._settings.ttl_ms else None

    async def _consult(self, request: BridgeRequest) -> None:
        try:
            with anyio.fail_after(self._settings.timeout_ms / 1000):
                reply = await self._advisor(request, self._client)
            advice = None if reply is None else _Advice.model_validate(reply, by_name=False)
        except Exception:  # Whatever goes wrong, the turn only goes without a hint.
            self._failures_in_a_row += 1
            if self._failures_in_a_row >= self._settings.failure_threshold:
                self._next_consult_at = self._clock() + PAUSE_SECONDS
            return
        self._failures_in_a_row = 0
        if advice is not None:
            level, confidence = LEVELS[advice.task_class], CONFIDENCE[advice.confidence_band]
            self._remember(request, Hint(level=level, confidence=confidence))

    def _remember(self, request: BridgeRequest, hint: Hint) -> None:
        self._cache.pop(request, None)
        self._cache[request] = _Cached(hint, self._clock(), self._turn)
        if len(self._cache) > CACHE_ENTRIES:
            del self._cache[next(iter(self._cache))]
