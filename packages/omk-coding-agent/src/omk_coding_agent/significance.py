"""Exact statistics for paired pass-or-fail results."""

from math import comb


def mcnemar_exact(only_first: int, only_second: int) -> float:
    """The two-sided p-value of McNemar's exact test.

    The arguments count the pairs in which only that side succeeded. If neither side is better,
    each such pair is a fair coin; pairs that agree say nothing either way.
    """
    if only_first < 0 or only_second < 0:
        raise ValueError("A count of pairs cannot be negative.")
    discordant = only_first + only_second
    tail = sum(comb(discordant, count) for count in range(min(only_first, only_second) + 1))
    return min(1.0, 2 * tail / (1 << discordant))
