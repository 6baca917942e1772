"""What no envelope shows: a spin or an oscillation that goes on, and whether an actor in shadow is right."""

import math
from dataclasses import dataclass, field

from flightrt.control.estimator import Estimate
from flightrt.control.faults import Fault
from flightrt.control.feed_forward import FeedForward
from flightrt.control.setpoint import Setpoint, apparent_disturbance
from flightrt.tracing.scalar import Flag, Scalar, absolute, all_of, clip, maximum, where
from flightrt.vehicle.geometry import GRAVITY, Vec3
from flightrt.vehicle.model import Vehicle
from flightrt.vehicle.state import Command

_SPIN_RAD, _ROCKING_RAD = math.pi, 3.0
_IDLE_SPIN_RAD_S, _IDLE_ROCKING_RAD_S = 0.4, 0.5
_SPIN_LAG_S = 0.05  # so that one wild sample is no spin
_SPIN_GOES_ON_S = 0.7  # yaw has little torque, and the first to be given up
_LEANS_PER_GUST = 4.0  # a pilot leans past the wind to win back its ground, and then back again
_MAX_CREDIT_RAD = 2.0
_RECOVERY_RAD, _CAUTION_LASTS_S = 1.0, 60.0
_GUST_LAG_S = 0.1
_HEAVE_AS_RATE_S_M = 0.4

_THRUST_AS_RATE_S_M = 0.6
_MAX_DIFFERENCE_RAD_S = 3.0
_LEAST_SHARE, _DOUBT_RAD2_S = 0.1, 0.1


@dataclass
class Unrest:
    """Two leaky buckets, of the turning that neither the reference nor the wind calls for."""

    spun_rad: Scalar = 0.0
    rocked_rad: Scalar = 0.0
    spin_rad_s: Scalar = 0.0
    wind_w: Vec3 = field(default_factory=Vec3)
    pid_rocked_rad: Scalar = 0.0
    caution: Scalar = 0.0
    """From 0 to 1, how much the PID slows down because the vehicle has rocked in its own hands. It wears off slowly."""

    def fault(self, limits: Scalar = 1.0, ahead_s: float = _SPIN_GOES_ON_S) -> Scalar:
        """Whether either bucket holds that many times its limit, or the present spin would fill it in `ahead_s`."""
        fault = where(self.rocked_rad > limits * _ROCKING_RAD, Fault.OSCILLATION, Fault.NONE)
        return where(absolute(self.spun_rad + self.spin_rad_s * ahead_s) > limits * _SPIN_RAD, Fault.SPIN, fault)


def watch_unrest(
    unrest: Unrest,
    estimate: Estimate,
    setpoint: Setpoint,
    fed: FeedForward,
    pid_flies: Flag,
    step_s: Scalar,
    excited_b: Vec3 | None = None,
) -> None:
    """`excited_b` is the part of the body rates that an excitation has caused."""
    rates_b, leak_rad = estimate.now.rates_b, _IDLE_SPIN_RAD_S * step_s
    asked_rad_s = setpoint.heading_rate_rad_s + fed.rates_b.z
    unrest.spin_rad_s += (rates_b.z - asked_rad_s - unrest.spin_rad_s) * (step_s / _SPIN_LAG_S)
    spun_rad = unrest.spun_rad + unrest.spin_rad_s * step_s
    unrest.spun_rad = spun_rad - clip(spun_rad, -leak_rad, leak_rad)

    wind_w = apparent_disturbance(estimate, setpoint)
    # The steps of an excitation's reference take no lean, and so must earn no credit.
    leant_on_w = wind_w if excited_b is None else estimate.disturbance_w
    change_w = (leant_on_w - unrest.wind_w).horizontal() * (step_s / _GUST_LAG_S)
    unrest.wind_w = (unrest.wind_w + change_w).horizontal()
    heave_m_s2 = estimate.now.attitude.thrust_axis().z * estimate.thrust_m_s2 + wind_w.z - GRAVITY
    rocking = Vec3(rates_b.x, rates_b.y, heave_m_s2 * _HEAVE_AS_RATE_S_M) - (excited_b or Vec3())
    rocked_rad = (rocking.norm() - _IDLE_ROCKING_RAD_S) * step_s
    rocked_rad -= change_w.horizontal().norm() * (_LEANS_PER_GUST / GRAVITY)
    unrest.rocked_rad = maximum(unrest.rocked_rad + rocked_rad, -_MAX_CREDIT_RAD)
    unrest.pid_rocked_rad = where(pid_flies, maximum(unrest.pid_rocked_rad + rocked_rad, -_MAX_CREDIT_RAD), 0.0)
    alarm = (unrest.pid_rocked_rad - _RECOVERY_RAD) / _ROCKING_RAD
    unrest.caution = clip(maximum(unrest.caution - step_s / _CAUTION_LASTS_S, alarm), 0.0, 1.0)


@dataclass
class Shadow:
    """For thrust, roll and pitch: the actor's effort along the PID's, beyond `_LEAST_SHARE` of it, summed over time."""

    agreement: list[Scalar] = field(default_factory=lambda: [0.0] * 3)


def _efforts(vehicle: Vehicle, estimate: Estimate, per_rotor: bool, command: Command) -> list[Scalar]:
    """Thrust, roll, pitch and yaw, from those of a hover, and on the scale of a rate in rad/s."""
    thrust = (command.thrust_m_s2 - GRAVITY) * _THRUST_AS_RATE_S_M
    if not per_rotor:
        return [thrust, *command.rates_b]
    turning_b = vehicle.turning_b(vehicle.in_hovers(command.rotors)) + estimate.imbalance_b
    reach_b = Vec3(*(2 * _MAX_DIFFERENCE_RAD_S / most for most in vehicle.hover_turning_b))
    return [thrust, *turning_b.times(reach_b)]


def judge_shadow(
    shadow: Shadow,
    vehicle: Vehicle,
    estimate: Estimate,
    per_rotor: bool,
    proposed: Command,
    standby: Command,
    is_judged: Flag,
    step_s: Scalar,
) -> Flag:
    """Whether the actor is right. A calm hover shows little, so each tick counts by how hard the PID is pushing."""
    actor, pid = (_efforts(vehicle, estimate, per_rotor, command) for command in (proposed, standby))
    for axis, (old, own, right) in enumerate(zip(shadow.agreement, actor, pid, strict=False)):
        shadow.agreement[axis] = old + where(is_judged, (own - _LEAST_SHARE * right) * right * step_s, 0.0)
    is_near = all_of(absolute(own - right) < _MAX_DIFFERENCE_RAD_S for own, right in zip(actor, pid, strict=True))
    return is_near & all_of(agreement > -_DOUBT_RAD2_S for agreement in shadow.agreement)
