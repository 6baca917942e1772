"""An estimator often resets its heading soon after take-off. The vehicle does not turn when it does."""

import math
from dataclasses import replace

import numpy as np

from flightrt.identification.signals import Series, Signals
from flightrt.vehicle.geometry import Quat, Vec3

_LEAST_RESET_RAD = math.radians(2)
_CALM_RAD_S = 1.0  # above this, slow samples cannot tell a reset from a turn


def without_heading_resets(stretch: Signals) -> Signals:
    """The heading after a reset is the better one, so what came before it is turned to match."""
    attitude = stretch.attitude
    if attitude is None:
        return stretch
    times_s, before, after = attitude.times_s, Quat(*attitude.values[:-1].T), Quat(*attitude.values[1:].T)
    step, rates_b = after * before.inverse(), stretch.rates_b.at((times_s[1:] + times_s[:-1]) / 2)
    jumps_rad = 2 * np.arctan2(step.z, step.w) - before.rotate(Vec3(*rates_b.T)).z * np.diff(times_s)
    jumps_rad *= (abs(jumps_rad) > _LEAST_RESET_RAD) & (np.linalg.norm(rates_b, axis=1) < _CALM_RAD_S)
    to_come_rad = jumps_rad.sum() - np.cumulative_sum(jumps_rad, include_initial=True)

    def turned(series: Series) -> Series:
        half_rad = to_come_rad[np.searchsorted(times_s[1:], series.times_s, side="right")] / 2
        return Series.of(series.times_s, Quat(np.cos(half_rad), z=np.sin(half_rad)) * Quat(*series.values.T))

    setpoints = stretch.attitude_setpoints
    return replace(stretch, attitude=turned(attitude), attitude_setpoints=setpoints and turned(setpoints))
