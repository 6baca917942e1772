"""When a path or a figure must slow down for the vehicle, and how much time that has cost."""

from dataclasses import dataclass
from functools import reduce

from flightrt.control.estimator import Estimate
from flightrt.control.rate_loop import Response, balance, most_turning_rad_s2
from flightrt.control.setpoint import Setpoint
from flightrt.tracing.scalar import Flag, Scalar, absolute, clip, maximum, where
from flightrt.vehicle.geometry import GRAVITY
from flightrt.vehicle.model import Vehicle

_BEHIND_M, _OUTRUN_M = 0.5, 0.1
_THRUST_SHARE = 0.9  # of what the vehicle has beyond a hover
_YAW_MISS_RAD_S = 0.5
_LAG_S, _EAGERNESS = 0.15, 3.0


@dataclass
class Strain:
    level: Scalar = 0.0
    """The share of the recent ticks on which the vehicle strained. A bare flag would jerk the set-point about."""
    has_slowed: Flag = False
    """The pace has been cut, and is not yet back."""
    lost_s: Scalar = 0.0

    @property
    def urge(self) -> Scalar:
        """From 1, to gain pace at the full rate, to -1, to shed it."""
        return clip(1 - _EAGERNESS * self.level, -1.0, 1.0)

    def feel(self, strains: Flag, step_s: Scalar) -> None:
        self.level += (where(strains, 1.0, 0.0) - self.level) * (step_s / (_LAG_S + step_s))
        self.level = where(self.level > 1e-3, self.level, 0.0)

    def count(self, pace: Scalar, is_under_way: Flag, step_s: Scalar) -> None:
        self.has_slowed = is_under_way & (pace < 1) & (self.has_slowed | (self.urge < 0))
        self.lost_s += where(self.has_slowed, (1 - pace) * step_s, 0.0)


def is_straining(
    vehicle: Vehicle, estimate: Estimate, response: Response, setpoint: Setpoint, pid_flies: Flag, yaw_rad_s: Scalar
) -> Flag:
    """The rotors have nothing left to steer with, or the PID or the rate loop is not keeping up.

    `yaw_rad_s` is the rate that was last asked for.
    """
    astray_m = (estimate.now.position_w - setpoint.position_w).norm()
    # The path may have been planned for a quicker loop than the one that turns out to fly.
    most_m_s4 = GRAVITY * most_turning_rad_s2(response.half_rise_s, vehicle.rotor_lag_s)
    is_outrun = (setpoint.snap_w.horizontal().norm() > most_m_s4) & (astray_m > _OUTRUN_M)
    # On an unbalanced vehicle one rotor runs out before the others, and yaw goes first. Behind another's rate loop the
    # imbalance is no measure of the rotors, so it counts only while the yaw bears it out.
    is_losing_yaw = absolute(yaw_rad_s - estimate.now.rates_b.z) > _YAW_MISS_RAD_S
    busiest_m_s2 = estimate.thrust_m_s2 * where(is_losing_yaw, reduce(maximum, balance(vehicle, estimate)), 1.0)
    is_out_of_thrust = busiest_m_s2 > GRAVITY + _THRUST_SHARE * (vehicle.level_thrust_m_s2 - GRAVITY)
    return is_out_of_thrust | is_outrun | (pid_flies & (astray_m > _BEHIND_M))
