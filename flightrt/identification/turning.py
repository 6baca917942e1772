"""Angular acceleration from the rotors' torques, with the coefficients that predict best over one horizon.

They serve prediction alone. Feedback biases them, so none goes into an airframe.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from flightrt.identification.segments import STEP_S, Segment
from flightrt.identification.signals import Array

_DAMPINGS_PER_S = np.r_[0.0, np.geomspace(0.3, 30, 21)]
_STRIDE = 10


@dataclass(frozen=True)
class Turning:
    coefficients: Array
    """A row for each axis, and a column for each of `_terms`."""
    damping_per_s: Array

    def acceleration_b(self, torques: Array, changes: Array, rates_b: Array, velocity_b: Array) -> Array:
        driven_b = (_terms(torques, changes, velocity_b) * self.coefficients).sum(axis=2)
        return np.asarray(driven_b - self.damping_per_s * rates_b)


def fit_turning(segments: Sequence[Segment], torques: Sequence[Array], horizon_s: float) -> Turning:
    """For one damping, a rollout is linear in the coefficients. So each is tried, and the best kept for each axis."""
    steps = round(horizon_s / STEP_S)
    kept = (1 - _DAMPINGS_PER_S * STEP_S) ** np.arange(steps, -1, -1)[:, None]
    products = np.zeros(())
    for segment, torque in zip(segments, torques, strict=True):
        terms, rates_b = (
            _terms(torque, np.gradient(torque, STEP_S, axis=0), _velocity_b(segment)),
            segment.rates_b.values,
        )
        driven = sliding_window_view(terms[:-1], steps, axis=0)[::_STRIDE] @ kept[1:] * STEP_S
        gained = rates_b[steps::_STRIDE, :, None] - rates_b[:-steps:_STRIDE, :, None] * kept[0]
        rows = np.concatenate([driven, gained[:, :, None]], axis=2).transpose(1, 3, 2, 0)
        products = products + rows @ rows.mT  # by axis, and then by damping
    coefficients = (np.linalg.pinv(products[..., :-1, :-1], rcond=1e-10) @ products[..., :-1, -1:])[..., 0]
    best = (products[..., -1, -1] - (coefficients * products[..., -1, :-1]).sum(axis=2)).argmin(axis=1)
    return Turning(coefficients[range(3), best], _DAMPINGS_PER_S[best])


def _terms(torques: Array, changes: Array, velocity_b: Array) -> Array:
    """On each axis: torque, the rotors' own acceleration, the flapping of their blades at speed, and a constant."""
    return np.dstack([torques, changes, velocity_b[:, [1, 0, 2]], np.ones_like(torques)])


def _velocity_b(segment: Segment) -> Array:
    if segment.attitude is None or segment.velocity_w is None:
        return np.zeros_like(segment.rates_b.values)
    return np.asarray(segment.attitude.apply(segment.velocity_w, inverse=True))
