"""What follows a failed request: a wait, another route, or the end."""

import random

from omk_agent_core.messages import Failure
from omk_agent_core.models import Model
from omk_agent_core.providers.retry import RetryPolicy
from omk_agent_core.records import Record
from omk_coding_agent.runner.services import Services
from omk_coding_agent.settings.models import reference

SWITCH_DELAY_MS = 400


class Retry(Record, frozen=True):
    attempt: int
    delay_ms: int
    model: Model | None = None
    """Set when the retry goes elsewhere."""
    note: str = ""


class Retries:
    """One sequence of failures. Switching spends the same budget as waiting."""

    def __init__(self, services: Services) -> None:
        self.count = 0
        self._services = services
        self._tried: set[str] = set()

    def plan(self, failure: Failure, model: Model) -> Retry | None:
        settings = self._services.settings.retry
        attempt = self.count + 1
        if attempt > settings.max_retries:
            return None
        self._tried.add(reference(model))
        how, candidates = self._alternatives(failure, model)
        if other := next((each for each in candidates if reference(each) not in self._tried), None):
            delay = min(SWITCH_DELAY_MS, settings.base_delay_ms)
            return Retry(attempt, delay, other, f" → {how} {reference(other)}")
        policy = RetryPolicy(
            settings.max_retries,
            settings.base_delay_ms,
            max_retry_after_ms=settings.provider.max_retry_delay_ms,
        )
        backoff = policy.delay_ms(failure, attempt, random.random())
        return None if backoff is None else Retry(attempt, round(backoff))

    def _alternatives(self, failure: Failure, model: Model) -> tuple[str, list[Model]]:
        models, settings = self._services.models, self._services.settings
        if failure.kind == "network" and model.family:
            return "route", [each for each in models.configured() if each.family == model.family]
        if failure.kind == "quota" and not self._services.options.model:
            routes = settings.provider_resilience.failover_candidates
            ready = (route for route in routes if models.keys.is_ready(route.provider))
            return "failover", [models.get(route.provider, route.id) for route in ready]
        return "", []
