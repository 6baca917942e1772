"""An estimator often resets its heading soon after take-off. The vehicle does not turn when it does."""

import math
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from flightrt.identification.signals import Series, Signals

_LEAST_RESET_RAD = math.radians(2)
_CALM_RAD_S = 1.0  # above this, slow samples cannot tell a reset from a turn


def without_heading_resets(stretch: Signals) -> Signals:
    """The heading after a reset is the better one, so what came before it is turned to match."""
    attitude = stretch.attitude
    if attitude is None:
        return stretch
    times_s, rotations = attitude.times_s, Rotation.from_quat(attitude.values, scalar_first=True)
    rates_b = stretch.rates_b.at((times_s[1:] + times_s[:-1]) / 2)
    expected = rotations[:-1] * Rotation.from_rotvec(rates_b * np.diff(times_s)[:, None])
    jumps_rad = (rotations[1:] * expected.inv()).as_rotvec()[:, 2]
    jumps_rad *= (abs(jumps_rad) > _LEAST_RESET_RAD) & (np.linalg.norm(rates_b, axis=1) < _CALM_RAD_S)
    to_come_rad = jumps_rad.sum() - np.cumulative_sum(jumps_rad, include_initial=True)

    def turned(series: Series) -> Series:
        angles_rad = to_come_rad[np.searchsorted(times_s[1:], series.times_s, side="right")]
        turns = Rotation.from_rotvec(np.outer(angles_rad, (0, 0, 1)))
        moved = turns * Rotation.from_quat(series.values, scalar_first=True)
        return Series(series.times_s, moved.as_quat(scalar_first=True))

    setpoints = stretch.attitude_setpoints
    return replace(stretch, attitude=turned(attitude), attitude_setpoints=setpoints and turned(setpoints))
