"""What ArduCopter does to body rates before its rate loop gets them, and its stock yaw loop."""

import math

from flightrt.control.timing import SECOND
from flightrt.sim_bridge.standin.vehicle import STEP_NS, StandInVehicle

_STEP_S = STEP_NS / SECOND
_ANGLE_PER_S, _YAW_P, _YAW_FILTER_S = 4.5, 0.18, 1 / (math.tau * 2.5)  # ATC_ANG_*_P, ATC_RAT_YAW_P and _FLTE
_MAX_BEHIND_RAD = math.radians(45)


class RateShaper:
    """One axis's target rate, which follows the wanted one within a limit on acceleration."""

    def __init__(self) -> None:
        self._rate = self._acceleration = 0.0

    def follow(self, wanted: float, most_rad_s2: float, lag_s: float, limits_jerk: bool) -> float:
        gap = wanted - self._rate
        if limits_jerk:
            lag_s = lag_s or 0.025
            most_jerk = most_rad_s2 / lag_s
            can_stop = math.sqrt(2 * most_jerk * abs(gap))
            asked = math.copysign(min(abs(gap) * 2 / lag_s, can_stop, most_rad_s2), gap)
            self._acceleration += _within(asked - self._acceleration, most_jerk * _STEP_S)
        else:
            self._acceleration = _within(gap / max(lag_s, _STEP_S), most_rad_s2)
        self._rate += self._acceleration * _STEP_S
        return self._rate


class AngleHold:
    """It holds the angle that one axis's rates add up to."""

    def __init__(self) -> None:
        self._behind_rad = 0.0

    def follow(self, wanted: float, rate: float, is_holding: bool) -> float:
        """What it asks of its rate loop."""
        self._behind_rad = _within(self._behind_rad + (wanted - rate) * _STEP_S, _MAX_BEHIND_RAD) * is_holding
        return wanted + _ANGLE_PER_S * self._behind_rad


class StockYaw:
    """A rate loop so weak that it rings with the hold on heading."""

    def __init__(self, body: StandInVehicle) -> None:
        airframe, self._body = body.airframe, body
        torque_n_m = abs(airframe.allocation.matrix[3]).sum() * airframe.rotors.max_thrust_n / 2
        self._share = min(_YAW_P * torque_n_m / airframe.inertia[2] / airframe.rate_gains_per_s[1], 1.0)
        self._hold, self._error, self.filter_s = AngleHold(), 0.0, _YAW_FILTER_S

    def follow(self, wanted: float) -> float:
        """The rate to ask of the plant's stronger loop, so that it gives the torque that the stock one would."""
        rate = self._body.state.rotation.rates_b.z
        asked = self._hold.follow(wanted, rate, not self._body.is_on_ground)
        self._error += (asked - rate - self._error) * _STEP_S / self.filter_s
        return float(rate + self._share * self._error)


def _within(value: float, most: float) -> float:
    return min(max(value, -most), most)
