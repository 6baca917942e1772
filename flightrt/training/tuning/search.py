"""Which settings get runs: Optuna's proposals for the search, and the medoids of the best for validation.

The study's record is the only memory, so no Optuna database need stay readable.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import optuna
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from flightrt.training.tuning.space import Dimension, Settings, is_whole


def propose(
    space: Mapping[str, Dimension], tried: Sequence[tuple[Settings, float]], count: int, seed: int
) -> list[Settings]:
    """Random settings if none has been tried, and otherwise TPE's, for the highest merit."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # The liar keeps the proposals of one batch apart, by taking those that are still open for poor ones.
    sampler = optuna.samplers.TPESampler(n_startup_trials=1, seed=seed, constant_liar=True)
    study = optuna.create_study(direction="maximize", sampler=sampler if tried else optuna.samplers.RandomSampler(seed))
    distributions = {key: _distribution(key, dimension) for key, dimension in space.items()}
    for settings, merit in tried:
        drawn = {
            key: space[key].choices.index(value) if space[key].choices else value for key, value in settings.items()
        }
        study.add_trial(optuna.trial.create_trial(params=drawn, distributions=distributions, value=merit))
    asked = [study.ask(distributions).params for _ in range(count)]
    return [{key: _value(dimension, drawn[key]) for key, dimension in space.items()} for drawn in asked]


def _distribution(key: str, dimension: Dimension) -> BaseDistribution:
    if dimension.choices:
        return CategoricalDistribution(range(len(dimension.choices)))  # by place, since a choice may be a list
    low, high = dimension.bounds
    if is_whole(key):
        return IntDistribution(int(low), int(high), dimension.log)
    return FloatDistribution(low, high, dimension.log)


def _value(dimension: Dimension, drawn: Any) -> Any:
    if dimension.choices:
        return dimension.choices[drawn]
    if isinstance(drawn, int):
        return drawn
    low, high = dimension.bounds
    short = float(f"{drawn:.4g}")
    return short if low <= short <= high else float(drawn)


def medoids(distances: NDArray[np.float64], count: int) -> list[int]:
    """`count` points that leave the others a short total way to their nearest. A tie goes to the earlier point.

    This is Kaufman and Rousseeuw's partitioning around medoids.
    """

    def best_beside(others: list[int]) -> tuple[float, list[int]]:
        nearest = distances[others].min(axis=0, initial=np.inf)
        totals = np.minimum(distances, nearest).sum(axis=1).round(9)
        totals[others] = np.inf
        return float(totals.min()), sorted([*others, int(totals.argmin())])

    chosen: list[int] = []
    for _ in range(count):
        total, chosen = best_beside(chosen)
    while (swap := min(best_beside(chosen[:n] + chosen[n + 1 :]) for n in range(count))) < (total, chosen):
        total, chosen = swap
    return chosen
