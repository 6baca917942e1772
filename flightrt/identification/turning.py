"""Angular acceleration from the rotors' torques, with the coefficients that fly best over half a second.

They serve prediction alone. Feedback biases them, so none goes into an airframe.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from flightrt.identification.segments import STEP_S, Segment
from flightrt.identification.signals import Array

_DAMPINGS_PER_S = 0.0, 0.5, 1.0, 2.0, 3.0, 5.0, 8.0, 12.0, 20.0
_HORIZONS_S = 0.05, 0.1, 0.2, 0.5
_STRIDE = 10


@dataclass(frozen=True)
class Turning:
    coefficients: Array
    """A row for each axis, and a column for each of `_terms`."""
    damping_per_s: Array

    def acceleration_b(self, torques: Array, changes: Array, rates_b: Array, velocity_b: Array) -> Array:
        terms = _terms(torques, changes, rates_b, velocity_b)
        return np.asarray((terms * self.coefficients).sum(axis=2) - self.damping_per_s * rates_b)


def fit_turning(segments: Sequence[Segment], torques: Sequence[Array]) -> Turning:
    """For one damping, a rollout is linear in the rest. So each is tried, and the best kept for each axis."""
    terms = [
        _terms(torque, np.gradient(torque, STEP_S, axis=0), segment.rates_b.values, _velocity_b(segment))
        for segment, torque in zip(segments, torques, strict=True)
    ]
    fits = []
    for damping_per_s in _DAMPINGS_PER_S:
        kept, products = 1 - damping_per_s * STEP_S, 0.0
        for segment, term in zip(segments, terms, strict=True):
            turned = np.dstack([lfilter([0, STEP_S], [1, -kept], term, axis=0), segment.rates_b.values])
            for steps in (round(horizon_s / STEP_S) for horizon_s in _HORIZONS_S):
                rows = (turned[steps::_STRIDE] - kept**steps * turned[:-steps:_STRIDE]).transpose(1, 0, 2)
                products += rows.transpose(0, 2, 1) @ rows / steps
        fits.append([_solve(axis) for axis in np.asarray(products)])
    best = np.argmin([[error for error, _ in fit] for fit in fits], axis=0)
    return Turning(np.array([fits[index][axis][1] for axis, index in enumerate(best)]), np.take(_DAMPINGS_PER_S, best))


def _solve(products: Array) -> tuple[float, Array]:
    """The squared error and the coefficients, from the products of the terms and, last, the rate."""
    coefficients = np.linalg.lstsq(products[:-1, :-1], products[:-1, -1], rcond=1e-10)[0]
    return products[-1, -1] - coefficients @ products[:-1, -1], coefficients


def _terms(torques: Array, changes: Array, rates_b: Array, velocity_b: Array) -> Array:
    """On each axis: torque, the rotors' own acceleration, the gyroscopic term, blade flapping, and a constant."""
    gyroscopic = rates_b[:, [1, 2, 0]] * rates_b[:, [2, 0, 1]]
    return np.dstack([torques, changes, gyroscopic, velocity_b[:, [1, 0, 2]], np.ones_like(torques)])


def _velocity_b(segment: Segment) -> Array:
    if segment.attitude is None or segment.velocity_w is None:
        return np.zeros_like(segment.rates_b.values)
    return np.asarray(segment.attitude.apply(segment.velocity_w, inverse=True))
