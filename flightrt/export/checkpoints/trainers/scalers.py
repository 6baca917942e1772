"""The running normaliser of each trainer, as its source computes it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Scaler:
    """clip((observation - mean) / (sqrt(variance + inside) + outside), -limit, limit), and its tensors' names."""

    mean: str
    spread: str
    is_variance: bool
    """Whether `spread` holds the variance, and not the standard deviation."""
    inside: float = 0.0
    outside: float = 0.0
    limit: float = math.inf
    count: str = ""
    """The tensor that counts its samples, where the first was made up."""

    def variance(self, spread: NDArray[np.float64]) -> NDArray[np.float64]:
        return spread if self.is_variance else spread**2

    def gain(self, spread: NDArray[np.float64]) -> NDArray[np.float64]:
        return 1 / (np.sqrt(self.variance(spread) + self.inside) + self.outside)


RSL_RL = Scaler("_mean", "_std", is_variance=False, outside=1e-2)
RL_GAMES = SAMPLE_FACTORY = Scaler(
    "running_mean", "running_var", is_variance=True, inside=1e-5, limit=5.0, count="count"
)
SKRL = Scaler("running_mean", "running_variance", is_variance=True, outside=1e-8, limit=5.0, count="current_count")
PHOENIX = Scaler("mean", "std", is_variance=False, outside=1e-5)
