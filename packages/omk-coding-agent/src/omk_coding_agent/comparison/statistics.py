"""What paired outcomes say. The rules are fixed here, and their numbers in the manifest."""

from collections import Counter
from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist
from typing import Literal, TypeAlias

from omk_agent_core.records import Record
from omk_coding_agent.significance import mcnemar_exact

Finding: TypeAlias = Literal["candidate-better", "baseline-better", "equivalent", "inconclusive"]


class Analysis(Record, frozen=True):
    both_passed: int
    only_baseline: int
    only_candidate: int
    neither_passed: int
    difference: float
    """The candidate's pass rate less the baseline's."""
    interval: tuple[float, float]
    p_value: float


def analyse(pairs: Sequence[tuple[bool, bool]], confidence: float) -> Analysis:
    """Each pair says whether the baseline passed, and whether the candidate did."""
    counts = Counter(pairs)
    both, lost = counts[True, True], counts[True, False]
    won, neither = counts[False, True], counts[False, False]
    interval = _newcombe(both, won, lost, neither, NormalDist().inv_cdf((1 + confidence) / 2))
    difference = (won - lost) / len(pairs)
    return Analysis(both, lost, won, neither, difference, interval, mcnemar_exact(lost, won))


def finding(analysis: Analysis, confidence: float, minimum_effect: float) -> Finding:
    low, high = analysis.interval
    if analysis.p_value <= 1 - confidence and abs(analysis.difference) >= minimum_effect:
        return "candidate-better" if analysis.difference > 0 else "baseline-better"
    return "equivalent" if -minimum_effect < low and high < minimum_effect else "inconclusive"


def _newcombe(both: int, won: int, lost: int, neither: int, z: float) -> tuple[float, float]:
    """Newcombe's score interval for a difference of paired proportions, which keeps its width
    when there are few pairs or when all of them agree."""
    count = both + won + lost + neither
    margins = (both + won) * (lost + neither) * (both + lost) * (won + neither)
    agreement: float = both * neither - won * lost
    agreement = max(agreement - count / 2, 0) if agreement > 0 else agreement
    correlation = agreement / sqrt(margins) if margins else 0

    def reach(first: float, second: float) -> float:
        return sqrt(max(first**2 - 2 * correlation * first * second + second**2, 0))

    candidate_down, candidate_up = _wilson(both + won, count, z)
    baseline_down, baseline_up = _wilson(both + lost, count, z)
    difference = (won - lost) / count
    low = difference - reach(candidate_down, baseline_up)
    return max(low, -1), min(difference + reach(candidate_up, baseline_down), 1)


def _wilson(passed: int, count: int, z: float) -> tuple[float, float]:
    """How far Wilson's interval reaches below the rate, and above it."""
    rate = passed / count
    centre = (passed + z**2 / 2) / (count + z**2)
    half = z * sqrt(count * rate * (1 - rate) + z**2 / 4) / (count + z**2)
    return rate - centre + half, centre + half - rate
