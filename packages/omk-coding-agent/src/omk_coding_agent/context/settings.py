"""The `contextBudget` section of the settings, its variables, and the budget that they give."""

import math
import os

from omk_agent_core.models import Model
from omk_agent_core.records import Record
from omk_coding_agent.settings.files import ConfigError
from omk_coding_agent.settings.schema import Count

SWITCH = "OMK_CONTEXT_GOVERNOR"
_SMALLEST_BUDGET = 4000


class BudgetSettings(Record, frozen=True):
    enabled: bool = False
    tool_result_tokens: Count = 2000
    """What older tool results may still take when they have just been shortened."""

    @property
    def is_on(self) -> bool:
        given = os.environ.get(SWITCH, "")
        if given not in ("", "0", "1"):
            raise ConfigError(f"{SWITCH} is {given!r}. Set it to 1 or 0.")
        return given == "1" if given else self.enabled


class PromptBudget:
    def __init__(self) -> None:
        self._tokens = _number("MAX_PROMPT_TOKENS")
        self._reserve = _number("RESPONSE_RESERVE_TOKENS")
        self._prompt_ratio = _number("PROMPT_RATIO", most=1)
        self._response_ratio = _number("RESPONSE_RATIO", most=1)

    def tokens(self, model: Model, window: int) -> int:
        """The reserve and the margin come off here, and nowhere else."""
        if self._tokens:
            return int(self._tokens)
        own = model.max_tokens if model.max_tokens and model.max_tokens < window else 0
        reserve = self._reserve or self._response_ratio * window or own or max(0.2 * window, 8192)
        return max(_SMALLEST_BUDGET, int(self._prompt_ratio * window or 0.9 * window - reserve))


def _number(suffix: str, most: float = 2**31) -> float:
    """0 if it is unset."""
    name = f"{SWITCH}_{suffix}"
    if not (given := os.environ.get(name)):
        return 0
    try:
        value = float(given)
    except ValueError:
        value = math.nan
    if not 0 < value <= most:
        raise ConfigError(f"{name} is {given!r}. Set it to a number above 0 and at most {most}.")
    return value
