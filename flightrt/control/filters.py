"""Filters whose width follows the noise that they meet.

Each keeps its estimate as a residual from the latest sample, and never gives one further from that sample than its
noise explains. So exact samples pass all but unchanged, and no filter can hide a real jump from the guard.
"""

import math
from dataclasses import dataclass, field

from flightrt.tracing.scalar import Scalar, clip, maximum, minimum, sqrt, where
from flightrt.vehicle.geometry import Vec3

MIN_GAP_S = 1e-4
_LEARNING_PER_S = 12.0
_LEAST_NOISE = 1e-14
_PLAUSIBLE = 3.0  # times the median residual
_SURPRISING, _MOST_WIDENING = 3.0, 2.0
_SMOOTHED_LEARNING_SHARE = 0.3


@dataclass
class Smoother:
    """A complementary filter, for a vector whose rate of change is measured too."""

    noise: Scalar
    """The median of the squared residual. Unlike the mean, it is not moved by a gust or a wild sample."""
    residual: Vec3 = field(default_factory=Vec3)

    def correction(self) -> Vec3:
        """To add to the latest sample."""
        size = maximum(self.residual.dot(self.residual), _LEAST_NOISE)
        return self.residual * minimum(sqrt(_PLAUSIBLE**2 * self.noise / size), 1.0)


@dataclass
class Observer(Smoother):
    """For a vector whose rate of change is modelled, but for a disturbance that it also estimates.

    Its three poles lie as a Butterworth filter's do. With only two, each sample's noise would be a step at the rotors.
    """

    smoothed: Vec3 = field(default_factory=Vec3)
    """The residual, low-passed."""
    smoothed_noise: Scalar = 5e-4
    disturbance: Vec3 = field(default_factory=Vec3)
    width_rad_s: Scalar = 50.0


def _learnt(noise: Scalar, residual: Vec3, gap_s: Scalar, most: float) -> Scalar:
    step = 1 + minimum(_LEARNING_PER_S * gap_s, 0.3)
    return clip(where(residual.dot(residual) > noise, noise * step, noise / step), _LEAST_NOISE, most * most)


def smooth(smoother: Smoother, miss: Vec3, gap_s: Scalar, width_rad_s: float, most_noise: float) -> None:
    """`miss` is the change that was expected over `gap_s`, less the one measured. Both are 0 with no new sample."""
    smoother.residual = (smoother.residual + miss) / (1 + width_rad_s * gap_s)
    smoother.noise = _learnt(smoother.noise, smoother.residual, gap_s, most_noise)
    smoother.residual = smoother.correction()


@dataclass(frozen=True)
class Tuning:
    intensity: float
    """Of the disturbance's random walk. As in a Kalman filter, the width is the fourth root of it over the noise's."""
    widest_rad_s: float
    most_noise: float
    alertness: float = 0.0
    """How much a residual that noise does not explain widens it. Gusts come as steps, with calm between."""


def observe(
    observer: Observer,
    miss: Vec3,
    gap_s: Scalar,
    tuning: Tuning,
    disturbance_rad_s: Vec3,
    roughness: Vec3 | None = None,
) -> None:
    """As `smooth`. On each axis, the disturbance is followed no faster than `disturbance_rad_s`.

    Noise must not be learnt from anything that the rotors cause, or an oscillation would narrow the filter and so feed
    itself. It is learnt from `roughness`, or else from the level part of the residual, which owes them little.
    """
    residual = observer.residual + miss + observer.disturbance * gap_s
    span_s = maximum(gap_s, MIN_GAP_S)
    width = sqrt(sqrt(tuning.intensity / (observer.noise * span_s)))
    if tuning.alertness:
        level = observer.smoothed.horizontal()
        excess = level.dot(level) / observer.smoothed_noise - _SURPRISING
        observer.smoothed_noise = _learnt(
            observer.smoothed_noise, level, gap_s * _SMOOTHED_LEARNING_SHARE, tuning.most_noise
        )
        width = width * (1 + clip(tuning.alertness * excess, 0.0, _MOST_WIDENING))
    width = minimum(width, minimum(1 / span_s, tuning.widest_rad_s))
    observer.noise = _learnt(
        observer.noise, roughness or residual.horizontal() * math.sqrt(1.5), gap_s, tuning.most_noise
    )

    share = width * gap_s
    observer.smoothed += (residual - observer.smoothed) * minimum(2 * share, 1.0)
    observer.residual = residual - observer.smoothed * share
    following = Vec3(*(minimum(width / 2, most) for most in disturbance_rad_s))
    observer.disturbance -= observer.smoothed.times(following) * share
    observer.width_rad_s = where(gap_s > 0, width, observer.width_rad_s)
