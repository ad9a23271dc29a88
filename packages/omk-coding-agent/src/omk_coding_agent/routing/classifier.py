"""Which of seven kinds of task a prompt asks for. Local, deterministic and bounded."""

from collections.abc import Sequence
from math import exp
from typing import Literal, TypeAlias, get_args

from omk_agent_core.models import ThinkingLevel
from omk_agent_core.records import Record
from omk_coding_agent.routing.features import Features, extract
from omk_coding_agent.routing.weights import Weights, load_weights
from omk_coding_agent.runner.task_kinds import Lane, TaskClass

Band: TypeAlias = Literal["low", "medium", "high"]
Pressure: TypeAlias = Literal[0, 1, 2, 3]

CLASSES: tuple[TaskClass, ...] = get_args(TaskClass)
"""In the order in which ties resolve."""
FOLLOW_UP = "follow-up"
"""The model's eighth label: "go on", "try again", "yes". It names no task of its own."""
HISTORY = 8
LADDER: tuple[ThinkingLevel, ...] = ("minimal", "low", "medium", "high", "xhigh", "max")
CLASS_LEVELS: dict[TaskClass, ThinkingLevel] = {
    "trivial": "minimal",
    "simple-edit": "low",
    "code-gen": "medium",
    "debug": "high",
    "refactor": "high",
    "review": "high",
    "plan": "xhigh",
}

_POINTS = 4
"""For one unit of log-odds."""
_SHORT, _FOLLOW_UP_LENGTH, _LONG = 40, 120, 2400
_LANE_CLASSES: dict[Lane | None, TaskClass] = {
    "planner": "plan",
    "security": "review",
    "explorer": "review",
    "reviewer": "review",
}


class Signals(Record, frozen=True):
    """What is known besides the prompt."""

    history: Sequence[TaskClass] = ()
    """The classes of earlier prompts, newest first."""
    lane_type: Lane | None = None
    pressure_bucket: Pressure = 0
    judge_vote: TaskClass | None = None


class Verdict(Record, frozen=True, kw_only=True):
    """It holds no text of the prompt."""

    task_class: TaskClass
    scores: dict[TaskClass, float]
    runner_up: TaskClass
    margin: float
    confidence: float
    confidence_band: Band
    tie_break: bool
    fallback_reason: str | None
    inherited: bool
    """The prompt is a follow-up, and takes the class of the task in hand."""
    reasons: list[str]
    suppressed_feature_ids: list[str]
    compound_intent: bool
    second_clause_intent: TaskClass | None
    """The class of a later clause that asks for another kind of work than the first."""
    had_fence: bool
    had_diff: bool


def classify(
    prompt: str, signals: Signals | None = None, weights: Weights | None = None
) -> Verdict:
    signals, weights = signals or Signals(), weights or load_weights()
    features = extract(prompt, weights.lexicon)
    odds = weights.log_odds(features)
    follows_up = max(odds, key=odds.__getitem__) == FOLLOW_UP
    odds["trivial"] = max(odds["trivial"], odds[FOLLOW_UP])
    known = weights.knows(features)
    scores = {each: _POINTS * odds[each] if known else 0.0 for each in CLASSES}
    reasons = _add_signals(scores, signals) if known else []
    scores = {each: round(score, 2) for each, score in scores.items()}

    ranked = sorted(CLASSES, key=lambda each: -scores[each])
    task_class, margin = ranked[0], scores[ranked[0]] - scores[ranked[1]]
    shares = [exp((scores[each] - scores[task_class]) / _POINTS) for each in ranked]
    confidence = round((shares[0] - shares[1]) / sum(shares), 3)
    fallback = None
    in_hand = next((each for each in signals.history[:HISTORY] if each != "trivial"), None)
    names_no_task = follows_up or confidence < (0.7 if task_class == "trivial" else 0.2)
    inherited = False
    if (
        in_hand
        and names_no_task
        and len(prompt) <= _FOLLOW_UP_LENGTH
        and (follows_up or _effort(in_hand) >= _effort(task_class))  # doubt never lowers the level
    ):
        task_class, confidence, inherited, reasons = in_hand, 1.0, True, [FOLLOW_UP]
    elif known:
        reasons = _strongest(features, weights, task_class) + reasons
    else:
        task_class, fallback = _fall_back(len(prompt), signals.lane_type)
        reasons = [f"fallback:{fallback}"]
    second = _second_intent(features, weights)
    return Verdict(
        task_class=task_class,
        scores=scores,
        runner_up=next(each for each in ranked if each != task_class),
        margin=round(margin, 2),
        confidence=confidence,
        confidence_band="low" if confidence <= 0.35 else "high" if confidence >= 0.7 else "medium",
        tie_break=known and not inherited and margin == 0,
        fallback_reason=fallback,
        inherited=inherited,
        reasons=reasons,
        suppressed_feature_ids=[f"cue:{concept}" for concept in features.suppressed],
        compound_intent=second is not None,
        second_clause_intent=second,
        had_fence="fence" in features.shapes,
        had_diff="diff" in features.shapes,
    )


def pressure_bucket(tokens: int, window: int) -> Pressure:
    share = tokens / window
    return 3 if share >= 0.9 else 2 if share >= 0.75 else 1 if share >= 0.5 else 0


def _effort(task_class: TaskClass) -> int:
    return LADDER.index(CLASS_LEVELS[task_class])


def _second_intent(features: Features, weights: Weights) -> TaskClass | None:
    def favoured(action: str) -> TaskClass:
        return max(CLASSES, key=lambda each: weights.weight(f"cue:{action}", each))

    intents = list(dict.fromkeys(map(favoured, dict.fromkeys(features.requests))))
    return intents[1] if len(intents) > 1 else None


def _add_signals(scores: dict[TaskClass, float], signals: Signals) -> list[str]:
    reasons = []
    if signals.history:
        scores[signals.history[0]] += 2
        reasons.append("signal:multiTurnPrior")
    if signals.judge_vote:
        scores[signals.judge_vote] += 2
        reasons.append("signal:judgeVote")
    if signals.pressure_bucket:
        for demanding in ("debug", "review", "plan"):
            scores[demanding] += signals.pressure_bucket
        reasons.append("signal:pressureBucket")
    return reasons


def _strongest(features: Features, weights: Weights, task_class: TaskClass) -> list[str]:
    """The cues and shapes that speak most for the class."""
    support = {
        name: weight
        for name in features.general
        if name.startswith(("cue:", "has:")) and (weight := weights.weight(name, task_class)) > 0
    }
    return sorted(support, key=lambda name: -support[name])[:4] or ["wording"]


def _fall_back(length: int, lane: Lane | None) -> tuple[TaskClass, str]:
    if length < _SHORT:
        return "trivial", "trivial-length"
    if length >= _LONG:
        return "plan", "long-prose"
    return _LANE_CLASSES.get(lane, "code-gen"), "lane-fallback" if lane else "default"
