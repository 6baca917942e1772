"""The set-point: it starts with the vehicle, and moves to the target at a pace that either controller can keep."""

from dataclasses import dataclass, field

from flightrt.policies.estimator import Estimate, is_bounded
from flightrt.tracing.records import choose
from flightrt.tracing.scalar import Flag, Scalar, minimum
from flightrt.vehicle.geometry import Quat, Vec3

MAX_SPEED_M_S = 0.8
MAX_START_SPEED_M_S = 1.0
MAX_ACCELERATION_M_S2 = 1.0
MAX_TRIM_M = 0.05
_MAX_STEP_S = 0.02  # a stall of the host must not become a jump
_TRIMMED_ERROR_M = 0.005  # of any error, only this much counts, so that gusts hardly move the trim
_APPROACH_PER_S = 1.5
_STEERING_PER_S = 4 * _APPROACH_PER_S  # critically damped


@dataclass
class Setpoint:
    position_w: Vec3 = field(default_factory=Vec3)
    velocity_w: Vec3 = field(default_factory=Vec3)
    heading: Quat = field(default_factory=Quat)
    placed: Flag = False
    trim_w: Vec3 = field(default_factory=Vec3)
    """Added to the position that the actor is given. It takes out the actor's steady offset."""
    goal_w: Vec3 = field(default_factory=Vec3)
    """Where the vehicle ought to be now, which tracking error is measured against. In a hover, the target."""


def move_setpoint(setpoint: Setpoint, estimate: Estimate, target_w: Vec3, dt_s: Scalar) -> None:
    step_s = minimum(dt_s, _MAX_STEP_S)
    target_w = choose(is_bounded(target_w), target_w, setpoint.position_w)
    setpoint.goal_w = target_w
    wanted_w = ((target_w - setpoint.position_w) * _APPROACH_PER_S).limited(MAX_SPEED_M_S)
    acceleration_w = ((wanted_w - setpoint.velocity_w) * _STEERING_PER_S).limited(MAX_ACCELERATION_M_S2)
    velocity_w = setpoint.velocity_w + acceleration_w * step_s
    position_w = setpoint.position_w + velocity_w * step_s

    setpoint.velocity_w = choose(
        setpoint.placed, velocity_w, estimate.translation.velocity_w.limited(MAX_START_SPEED_M_S)
    )
    setpoint.position_w = choose(setpoint.placed, position_w, estimate.translation.position_w)
    setpoint.heading = choose(setpoint.placed, setpoint.heading, estimate.rotation.attitude.heading())
    setpoint.placed = estimate.has_translation & estimate.has_rotation


def trim_setpoint(setpoint: Setpoint, estimate: Estimate, gain_per_s: Scalar, dt_s: Scalar) -> None:
    error_w = (setpoint.position_w - estimate.translation.position_w).limited(_TRIMMED_ERROR_M)
    setpoint.trim_w = (setpoint.trim_w + error_w * (gain_per_s * minimum(dt_s, _MAX_STEP_S))).limited(MAX_TRIM_M)
