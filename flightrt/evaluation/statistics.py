"""Means with their standard errors, and paired tests."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

ALPHA = 0.05
_MAX_EXACT_PAIRS = 50


@dataclass
class Moments:
    """The sums are exact, so the order in which values arrive changes nothing."""

    count: int = 0
    total: Fraction = Fraction(0)
    squares: Fraction = Fraction(0)

    @staticmethod
    def of(values: Iterable[float | None]) -> Moments:
        moments = Moments()
        for value in values:
            moments.add(value)
        return moments

    def add(self, value: float | None) -> None:
        if value is not None:
            self.count += 1
            self.total += Fraction(value)
            self.squares += Fraction(value) ** 2

    @property
    def mean(self) -> float | None:
        return float(self.total / self.count) if self.count else None

    @property
    def standard_error(self) -> float | None:
        count = self.count
        return math.sqrt((self.squares - self.total**2 / count) / (count * (count - 1))) if count > 1 else None


@dataclass(frozen=True)
class SignedRanks:
    differing: int
    """How many pairs are not tied. Only they are ranked."""
    p: float
    effect: float
    """The rank-biserial correlation: 1 if every difference is positive, and -1 if every one is negative."""

    @property
    def least_p(self) -> float:
        """What so many pairs would give if they all went one way."""
        return min(2.0 ** (1 - self.differing), 1.0)


def signed_ranks(differences: ArrayLike, tie: float = 0.0) -> SignedRanks:
    """Wilcoxon's two-sided test. A difference no larger than `tie` is none."""
    from scipy import stats

    values = np.asarray(differences, np.float64)
    values = values[np.abs(values) > tie]
    if not values.size:
        return SignedRanks(0, 1.0, 0.0)
    ranks = stats.rankdata(np.abs(values))
    p = stats.wilcoxon(values, method="exact" if values.size <= _MAX_EXACT_PAIRS else "approx").pvalue
    return SignedRanks(values.size, float(p), float(ranks @ np.sign(values) / ranks.sum()))


def holm(p_values: ArrayLike) -> list[float]:
    """Holm's step-down correction, in the order given."""
    values = np.asarray(p_values, np.float64)
    order = np.argsort(values)
    corrected = np.empty_like(values)
    corrected[order] = np.maximum.accumulate(values[order] * np.arange(values.size, 0, -1))
    return [float(p) for p in np.minimum(corrected, 1.0)]


def could_show(tests: Sequence[SignedRanks], index: int) -> bool:
    """Whether that test would pass Holm's correction beside the others, had all its pairs gone one way."""
    least_p = tests[index].least_p
    if least_p * len(tests) <= ALPHA:
        return True
    return holm([least_p if place == index else test.p for place, test in enumerate(tests)])[index] <= ALPHA


def share_interval(hits: int, count: int) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval. Unlike a standard error, it still says something at 0 and at 100%."""
    from scipy.special import betaincinv

    low = betaincinv(hits, count - hits + 1, ALPHA / 2) if hits else 0.0
    high = betaincinv(hits + 1, count - hits, 1 - ALPHA / 2) if hits < count else 1.0
    return float(low), float(high)
