"""The running normaliser of each trainer, as its source computes it."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from flightrt.errors import InputError


@dataclass(frozen=True)
class Scaler:
    """clip((observation - mean) / (deviation + epsilon), -limit, limit), and its tensors' names."""

    mean: str
    spread: str
    is_variance: bool
    """Whether `spread` holds the variance, and not the standard deviation."""
    epsilon: float = 0.0
    under_root: bool = False
    """Whether `epsilon` is added to the variance, and not to the standard deviation."""
    limit: float = math.inf
    count: str = ""
    """The tensor that counts its samples, where the first was made up."""

    def variance(self, spread: NDArray[np.float64]) -> NDArray[np.float64]:
        return spread if self.is_variance else spread**2

    def gain(self, spread: NDArray[np.float64]) -> NDArray[np.float64]:
        variance = self.variance(spread)
        return 1 / (np.sqrt(variance + self.epsilon) if self.under_root else np.sqrt(variance) + self.epsilon)

    def with_constants(self, text: str) -> Scaler:
        """With the EPSILON[,CLIP] of --normalizer-constants. Without CLIP, the limit stays."""
        try:
            epsilon, limit = map(float, text.split(",") if "," in text else (text, str(self.limit)))
        except ValueError:
            epsilon = limit = math.nan
        if not (0 <= epsilon < math.inf and limit > 0):
            raise InputError(
                f"--normalizer-constants cannot be '{text}'", "Give EPSILON or EPSILON,CLIP, such as 1e-8,10"
            )
        return replace(self, epsilon=epsilon, limit=limit)


RSL_RL = Scaler("_mean", "_std", is_variance=False, epsilon=1e-2)
RL_GAMES = SAMPLE_FACTORY = Scaler(
    "running_mean", "running_var", is_variance=True, epsilon=1e-5, under_root=True, limit=5.0, count="count"
)
SKRL = Scaler("running_mean", "running_variance", is_variance=True, epsilon=1e-8, limit=5.0, count="current_count")
PHOENIX = Scaler("mean", "std", is_variance=False, epsilon=1e-5)
