"""The geometric controller of Lee, Leok and McClamroch, as a baseline on trajectories.

The path's jerk and snap give its desired body rates and angular acceleration. It has the law's observers of
disturbance, drag and imbalance, and none of the law's feed-forward. benchmarks/tune_baselines.py found its gains.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

from flightrt.control.pid import hold_heading
from flightrt.control.setpoint import Setpoint
from flightrt.evaluation.baselines import Sight
from flightrt.tracing.scalar import Scalar, maximum
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import GRAVITY, UP, Vec3
from flightrt.vehicle.mixer import mix
from flightrt.vehicle.model import Vehicle

GEOMETRIC = "geometric"
_QUICK_LAG_S = 0.03
_MIN_LIFT_M_S2 = 0.3 * GRAVITY


@dataclass
class Geometric:
    """The defaults are for rotors that lag by `_QUICK_LAG_S` or less."""

    BALANCED: ClassVar[bool] = True
    FEEDS_FORWARD: ClassVar[bool] = True
    position_per_s2: Scalar = 33.4
    velocity_per_s: Scalar = 14.1
    height_per_s2: Scalar = 43.6
    climb_per_s: Scalar = 16.4
    attitude_per_s2: Scalar = 337.0
    rate_per_s: Scalar = 48.6
    disturbance_share: Scalar = 1.03
    lead_share: Scalar = 1.4
    """Of the rotors' lag, by which the thrust is asked for early."""

    def scaled_to(self, airframe: Airframe, powers: tuple[float, ...] = (1.45, 0.389, 0.943, 0.311)) -> Geometric:
        """Slower rotors lower the gains on position, velocity, attitude and rate, each by one of `powers`."""
        pace = _QUICK_LAG_S / max(airframe.rotors.lag_s + airframe.rate_loop.delay_s, _QUICK_LAG_S)
        position, velocity, attitude, rate = (pace**power for power in powers)
        return replace(
            self,
            position_per_s2=self.position_per_s2 * position,
            velocity_per_s=self.velocity_per_s * velocity,
            height_per_s2=self.height_per_s2 * position,
            climb_per_s=self.climb_per_s * velocity,
            attitude_per_s2=self.attitude_per_s2 * attitude,
            rate_per_s=self.rate_per_s * rate,
        )

    def rotors(self, vehicle: Vehicle, sight: Sight) -> list[Scalar]:
        pull_w = Vec3(self.position_per_s2, self.position_per_s2, self.height_per_s2).times(sight.position_w)
        pull_w += Vec3(self.velocity_per_s, self.velocity_per_s, self.climb_per_s).times(sight.velocity_w)
        pull_w += sight.disturbance_w * self.disturbance_share
        force_w = sight.path_acceleration_w - pull_w.horizontal().limited(GRAVITY) + UP * (GRAVITY - pull_w.z)
        force_w = force_w.horizontal() + UP * maximum(force_w.z, _MIN_LIFT_M_S2)

        # The thrust axis turns with the jerk across it, and the rate of that changes with the snap.
        size_m_s2, jerk_w = force_w.norm(), sight.path_jerk_w
        axis_w = force_w / size_m_s2
        leaning_w = axis_w.cross(jerk_w) / size_m_s2
        swinging_w = (axis_w.cross(sight.path_snap_w) - leaning_w * (2 * axis_w.dot(jerk_w))) / size_m_s2

        attitude, rates_b, inertia = sight.attitude, sight.rates_b, vehicle.inertia_kg_m2
        wanted_b = attitude.unrotate(leaning_w)
        turning_b = (
            UP.cross(attitude.unrotate(axis_w)) * self.attitude_per_s2
            + (wanted_b - rates_b) * self.rate_per_s
            + attitude.unrotate(swinging_w)
            - rates_b.cross(wanted_b)
        ).horizontal()
        turning_b = turning_b.clipped(vehicle.hover_turning_b)  # any more, and the mixer would raise the thrust
        yaw_rate = hold_heading(vehicle, sight.estimate(), Setpoint(heading_rate_rad_s=sight.heading_rate_rad_s))
        turning_b += UP * ((yaw_rate - rates_b.z) * vehicle.own_loop.gains_per_s.z)
        thrust_m_s2 = attitude.unrotate(force_w).z + axis_w.dot(jerk_w) * vehicle.rotor_lag_s * self.lead_share
        return mix(vehicle, thrust_m_s2, inertia.times(turning_b) + rates_b.cross(inertia.times(rates_b)))
