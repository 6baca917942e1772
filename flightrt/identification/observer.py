"""What the last second before a rollout tells of its error: wind, the battery, and the estimator's own corrections.

It is a disturbance observer whose gains are fitted, and it reads nothing that was measured after the rollout began.
"""

from collections.abc import Sequence

import numpy as np

from flightrt.identification.rollouts import Model, Motion, Starts
from flightrt.identification.segments import STEP_S, Segment, integral
from flightrt.identification.signals import Array
from flightrt.vehicle.geometry import GRAVITY

HISTORY_S = 1.0
_WINDOWS_S = 0.1, 0.3, HISTORY_S
_RIDGE, _PASSES = 0.003, 4
_OUTLYING = 3.0  # times the median error, as at a jump of the estimator
_ALIKE = [0, 1], [2]  # the world's axes that share their gains
_UP = np.array([0.0, 0.0, 1.0])


def innovations(model: Model, segment: Segment, starts: Starts, motion: Motion) -> Array:
    """A row for each start, a column for each of the world's axes, and a layer for each sign of error."""
    attitude, velocity_w, position_w = segment.attitude, segment.velocity_w, segment.position_w
    assert attitude is not None and velocity_w is not None and position_w is not None
    thrust_w = attitude.apply(_UP) * GRAVITY * model.efforts(segment)[:, :1]
    modelled_w = thrust_w - model.drag_per_s * velocity_w
    followed_b = model.followed_b(segment)
    overturned_b = segment.rates_b.values - (segment.rates_b.values if followed_b is None else followed_b)
    totals_w = (
        velocity_w - integral(modelled_w - GRAVITY * _UP),
        integral(attitude.apply(segment.specific_force_b.values) - modelled_w),
        position_w - integral(velocity_w),
        integral(attitude.apply(np.cross(overturned_b, _UP))),
    )
    recent = [total[starts] - total[starts - round(past_s / STEP_S)] for total in totals_w for past_s in _WINDOWS_S]
    # The last is for an estimator whose position and velocity are not of quite the same moment.
    return np.dstack([*recent, motion.velocity_w - velocity_w[starts]])


def fit_gains(signs: Sequence[Array], errors_w: Sequence[Array]) -> Array:
    """A row for each of the world's axes."""
    every, error_w = np.concatenate(signs), np.concatenate(errors_w)
    gains = np.zeros(every.shape[1:])
    for axes in _ALIKE:
        rows = every[:, axes].reshape(-1, every.shape[2])
        target, weights = error_w[:, axes].ravel(), np.ones(len(rows))
        for _ in range(_PASSES):
            products = (rows.T * weights) @ rows
            ridge = np.diag(_RIDGE * np.diag(products) + 1e-12)
            gains[axes] = found = np.linalg.solve(products + ridge, (rows.T * weights) @ target)
            missed = abs(target - rows @ found) + 1e-9
            weights = 1 / (1 + (missed / (_OUTLYING * np.median(missed))) ** 2)
    return gains
