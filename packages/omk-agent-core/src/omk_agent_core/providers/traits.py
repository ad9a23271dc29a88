"""What is known about a model from its name, and the limits and thinking levels that follow.

The price catalogue has no output limits and no capabilities. Whatever a `Model` sets wins.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TypeAlias, get_args

from omk_agent_core.models import Model, Request, ThinkingLevel
from omk_agent_core.records import JsonObject, Record

LevelMap: TypeAlias = Mapping[ThinkingLevel, str | None]

LEVELS: tuple[ThinkingLevel, ...] = get_args(ThinkingLevel)
_OPT_IN_LEVELS = ("xhigh", "max", "ultra")
_BUDGETS: dict[ThinkingLevel, int] = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384}
_TOP_BUDGET = 24_576


class Traits(Record, frozen=True):
    output_limit: int = 16_384
    levels: LevelMap | None = None
    """As in `Model.thinking_level_map`. None: the model does not think."""
    images: bool = True
    compat: JsonObject = {}


_NO_MINIMAL: LevelMap = {"minimal": None}
_ALWAYS: LevelMap = {"off": None, "minimal": None}
_NONE: LevelMap = {"off": "none", "minimal": None}
_XHIGH: LevelMap = {"xhigh": "xhigh"}
_MAX: LevelMap = {"max": "max"}
_CLAUDE: JsonObject = {"bindsThinking": True}
_ADAPTIVE = _CLAUDE | {"adaptiveThinking": True}
_BOUND = _ADAPTIVE | {"supportsBlockBinding": True}
_CACHE_OPTIONS: JsonObject = {"supportsCacheOptions": True}
_BUDGETED: JsonObject = {"adaptiveThinking": False}

# A word of the name, then patterns for the name with its dots as dashes. The first match wins,
# and the last row of a family stands for its future models.
_FAMILIES: dict[str, list[tuple[str, Traits]]] = {
    "claude": [
        ("claude-3-7", Traits(64_000, {}, compat=_CLAUDE)),
        ("claude-3-5", Traits(8192)),
        ("claude-3", Traits(4096)),
        (r"-4-6\b", Traits(64_000, {**_NO_MINIMAL, **_MAX}, compat=_ADAPTIVE)),
        (r"-4-[7-9]\b", Traits(128_000, {**_NO_MINIMAL, **_XHIGH, **_MAX}, compat=_ADAPTIVE)),
        (r"opus-4(?!-5\b)", Traits(32_000, {}, compat=_CLAUDE)),
        (r"(opus|sonnet|haiku|claude)-4\b", Traits(64_000, {}, compat=_CLAUDE)),
        (
            r"(opus|sonnet)-5(?!-\d\b)",
            Traits(64_000, {**_NO_MINIMAL, **_XHIGH, **_MAX}, compat=_ADAPTIVE),
        ),
        ("", Traits(64_000, {**_ALWAYS, **_XHIGH, **_MAX}, compat=_BOUND)),
    ],
    "gpt": [
        ("gpt-oss", Traits(32_768, _ALWAYS, images=False)),
        ("gpt-4-1", Traits(32_768)),
        ("gpt-4o|chat", Traits()),
        ("gpt-[34]", Traits(4096, images=False)),
        ("-pro", Traits(128_000, {**_ALWAYS, "low": None, "medium": None})),
        ("codex", Traits(128_000, _ALWAYS)),
        (r"gpt-5-1\b", Traits(128_000, _NONE)),
        (r"gpt-5-[2-5]\b", Traits(128_000, {**_NONE, **_XHIGH})),
        (r"gpt-5-[6-9]\b", Traits(128_000, {**_NONE, **_XHIGH, **_MAX}, compat=_CACHE_OPTIONS)),
        ("gpt-5", Traits(128_000, {"off": None})),
        ("", Traits(128_000, {**_ALWAYS, **_XHIGH, **_MAX}, compat=_CACHE_OPTIONS)),
    ],
    "gemini": [
        ("gemini-2-5-pro", Traits(65_536, {"off": None}, compat=_BUDGETED)),
        ("gemini-2-5", Traits(65_536, {}, compat=_BUDGETED)),
        ("gemini-[12]", Traits(8192, compat=_BUDGETED)),
        ("gemini-3-pro", Traits(65_536, {**_ALWAYS, "medium": None})),
        ("", Traits(65_536, _ALWAYS)),
    ],
    "deepseek": [
        ("v4|deepseek-flash", Traits(65_536, {**_NO_MINIMAL, "medium": None, **_MAX}, False))
    ],
    "grok": [
        ("grok-3-mini", Traits(levels={**_ALWAYS, "medium": None}, images=False)),
        (r"grok-4-[3-9]\b", Traits(levels=_ALWAYS)),
        ("grok-[4-9]", Traits()),
    ],
    "glm": [("glm-(4-[5-9]|[5-9])", Traits(65_536, _NO_MINIMAL, images=False))],
    "kimi": [("for-coding", Traits(32_768, {})), (r"k2-[5-9]\b|k[3-9]", Traits(32_768))],
    "stral": [("(mi|magi)stral-(large|medium|small)", Traits())],
    "o": [("^o[13]-mini", Traits(65_536, _ALWAYS, False)), (r"^o\d", Traits(100_000, _ALWAYS))],
}
_WINDOWS = {"claude": 200_000, "gemini": 1_000_000, "kimi-for-coding": 262_144}


@lru_cache(maxsize=256)
def traits_of(model_id: str) -> Traits:
    name = model_id.lower().rpartition("/")[2].replace(".", "-")
    rows = next((rows for word, rows in _FAMILIES.items() if word in name), [])
    matches = (traits for pattern, traits in rows if re.search(pattern, name))
    return next(matches, Traits(images=False))


def assumed_window(model: Model) -> int:
    """For a model that the catalogue gives no window."""
    return next((size for word, size in _WINDOWS.items() if word in model.id.lower()), 128_000)


def output_limit(model: Model) -> int:
    """The most tokens that one reply can have."""
    return model.max_tokens or traits_of(model.id).output_limit


def thinking_levels(model: Model) -> tuple[ThinkingLevel, ...]:
    """The levels that the model accepts, lowest first."""
    values = _level_map(model)
    accepted = tuple(level for level in LEVELS if values.get(level, level not in _OPT_IN_LEVELS))
    return accepted if model.reasoning and accepted else ("off",)


def clamp_thinking_level(model: Model, level: ThinkingLevel) -> ThinkingLevel:
    """`level` if the model accepts it, else the next higher one that it does, else its highest."""
    if level not in LEVELS:
        raise ValueError(f"Unknown thinking level {level!r}: use {', '.join(LEVELS)}.")
    accepted = thinking_levels(model)
    return next((near for near in LEVELS[LEVELS.index(level) :] if near in accepted), accepted[-1])


class Effort(Record, frozen=True):
    """A request's thinking level, in the terms that APIs use."""

    on: bool
    value: str | None
    """The provider's word. None when thinking is off and the model has no word for that."""
    budget: int


def effort_of(request: Request) -> Effort | None:
    """None for a model that does not think, to which nothing about thinking is sent."""
    if not request.model.reasoning:
        return None
    level = clamp_thinking_level(request.model, request.thinking_level)
    value = _level_map(request.model).get(level)
    if level == "off":
        return Effort(False, value, 0)
    budget = request.thinking_budgets.get(level) or _BUDGETS.get(level, _TOP_BUDGET)
    return Effort(True, value or level, budget)


def _level_map(model: Model) -> LevelMap:
    return {**(traits_of(model.id).levels or {}), **model.thinking_level_map}
