"""Figures with their doubt, held as draws so that it carries through any arithmetic."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from flightrt.identification.signals import Array
from flightrt.vehicle.intervals import Interval

DRAWS = 1000
QUANTILES = 0.05, 0.5, 0.95
_DECIMALS = 12  # past which a figure is only what a subtraction left of zero
_MEASURED_SPREAD = 0.5
"""A figure is measured when the flight leaves it at most this share of the spread that it had beforehand."""


def normal(name: str) -> Array:
    """Standard normal draws, which are always the same for one name, and unrelated to those for another."""
    half = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(DRAWS // 2)
    return np.asarray(np.r_[half, -half] / np.sqrt(np.mean(half**2)))


@dataclass(frozen=True)
class Gaussian:
    mean: float
    spread: float

    def draws(self, name: str) -> Array:
        return self.mean + self.spread * normal(name)

    def given(self, evidence: Gaussian) -> Gaussian:
        trust = self.spread**2 / (self.spread**2 + evidence.spread**2)
        return Gaussian(self.mean + trust * (evidence.mean - self.mean), evidence.spread * trust**0.5)

    def is_narrowed_to(self, spread: Any) -> bool:
        return bool(spread <= _MEASURED_SPREAD * self.spread)


@dataclass(frozen=True)
class Estimate:
    draws: Array
    is_measured: bool = False

    @property
    def value(self) -> float:
        return float(np.median(self.draws))

    @property
    def interval(self) -> Interval:
        low, value, high = (rounded(max(figure, 0.0)) for figure in np.quantile(self.draws, QUANTILES))
        return Interval(value=value, low=low, high=high, basis="measured" if self.is_measured else "assumed")


def about(name: str, value: float, spread: float, is_measured: bool = False) -> Estimate:
    """`spread` is that of its logarithm."""
    return Estimate(value * np.exp(spread * normal(name)), is_measured)


def exactly(value: float) -> Estimate:
    return Estimate(np.full(DRAWS, value), True)


def rounded(figure: float) -> float:
    return float(f"{round(figure, _DECIMALS):.4g}")
