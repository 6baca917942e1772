"""What to measure in a trial, and how early, so that trials rank as they would after a whole run."""

from collections.abc import Sequence

from flightrt.config import Config
from flightrt.training.tuning.design import Objective
from flightrt.training.tuning.runs import Figures


class Calibration(Config):
    objective: Objective
    budget: int
    """The checkpoint at which a trial stops, counted from 1."""
    correlations: dict[Objective, tuple[float, ...]]
    """Spearman's, between each objective at each checkpoint and the error at the last."""

    @property
    def correlation(self) -> float | None:
        return self.correlations[self.objective][self.budget - 1] if self.correlations else None


def calibrate(
    curves: Sequence[Sequence[Figures]], objectives: Sequence[Objective], least: float, checkpoints: int
) -> Calibration:
    """The objective whose correlation is soonest at `least` and stays there. With no such evidence, a whole run."""
    if not curves:
        return Calibration(objective=objectives[0], budget=checkpoints, correlations={})
    final = [curve[-1].merit("error_m") for curve in curves]
    table = {
        objective: tuple(
            _spearman([curve[at].merit(objective) for curve in curves], final) for at in range(checkpoints)
        )
        for objective in objectives
    }

    def rank(objective: Objective) -> tuple[int, float]:
        short = [number for number, value in enumerate(table[objective], 1) if value < least]
        budget = min(max(short, default=0) + 1, checkpoints)
        return budget, -table[objective][budget - 1]

    best = min(objectives, key=rank)
    return Calibration(objective=best, budget=rank(best)[0], correlations=table)


def _spearman(one: list[float], other: list[float]) -> float:
    """A figure that all the runs share ranks nothing."""
    from scipy.stats import spearmanr  # slow to load, and reading a study has no need of it

    return round(float(spearmanr(one, other).statistic), 9) if min(len(set(one)), len(set(other))) > 1 else 0.0
