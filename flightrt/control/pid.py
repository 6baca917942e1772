"""The fallback: a position and attitude cascade whose integral term is the disturbance observer."""

from dataclasses import dataclass, replace

from flightrt.control.estimator import Estimate
from flightrt.control.feed_forward import MIN_LIFT_M_S2, FeedForward
from flightrt.control.setpoint import Setpoint, apparent_disturbance
from flightrt.tracing.scalar import Flag, Scalar, clip, maximum, minimum, sqrt, where
from flightrt.vehicle.geometry import GRAVITY, TINY, UP, Vec3, tilt
from flightrt.vehicle.model import Vehicle

_MAX_HEADING_ERROR_RAD = 0.5
_CALMING_LEAN = 0.8


@dataclass(frozen=True)
class Gains:
    """For a rate loop that is half done in `half_rise_s`. On a slower one, the whole cascade slows in step."""

    half_rise_s: Scalar = 0.06
    position_per_s: Scalar = 2.3
    velocity_per_s: Scalar = 7.4
    height_per_s: Scalar = 2.8
    climb_per_s: Scalar = 5.5
    attitude_per_s: Scalar = 7.8
    max_speed_m_s: Scalar = 1.2
    max_rate_rad_s: Scalar = 6.0
    max_lean: Scalar = 1.7
    """The tangent of the largest tilt that it asks for in a hover. A path's own acceleration comes on top."""
    climb_share: Scalar = 0.1
    """How much of the spare thrust a gentle climb may take from holding position."""
    urgency_per_g: Scalar = 0.5
    """How much more it may take, for each g of lift that is wanted beyond what the rotors have."""
    braking_share: Scalar = 0.38
    """How much of the vehicle's angular acceleration it counts on to end a turn."""
    height_weight: Scalar = 4.0
    """While it leans the wrong way, how many times more its thrust heeds height than position."""

    def exciting(self, on_rotors: Flag) -> Gains:
        """A looser hold does not ring with an excitation. Overdriven rotors have little to spare for hard turns too."""
        return replace(
            self,
            position_per_s=0.7 * self.position_per_s,
            velocity_per_s=0.7 * self.velocity_per_s,
            height_per_s=0.8 * self.height_per_s,
            climb_per_s=0.8 * self.climb_per_s,
            attitude_per_s=where(on_rotors, 0.8, 1.0) * self.attitude_per_s,
            max_rate_rad_s=where(on_rotors, 0.6, 1.0) * self.max_rate_rad_s,
        )

    def calming(self) -> Gains:
        """For the seconds before a hand-over, when coming to rest matters more than holding the place."""
        return replace(
            self,
            position_per_s=0.5 * self.position_per_s,
            velocity_per_s=0.6 * self.velocity_per_s,
            max_lean=minimum(self.max_lean, _CALMING_LEAN),
        )


def hold_heading(vehicle: Vehicle, estimate: Estimate, setpoint: Setpoint) -> Scalar:
    """The yaw rate that turns the vehicle to the set-point's heading, the short way round."""
    turn = (setpoint.heading.inverse() * estimate.now.attitude).heading()
    ahead_rad, most_rad_s = 2 * where(turn.w < 0, -turn.z, turn.z), vehicle.heading_per_s * _MAX_HEADING_ERROR_RAD
    return setpoint.heading_rate_rad_s - clip(vehicle.heading_per_s * ahead_rad, -most_rad_s, most_rad_s)


def cascade(
    gains: Gains, vehicle: Vehicle, estimate: Estimate, setpoint: Setpoint, pace: Scalar, fed: FeedForward | None = None
) -> tuple[Scalar, Vec3]:
    """Thrust in m/s^2, and body rates."""
    fed = fed or FeedForward()
    now, disturbance_w = estimate.now, apparent_disturbance(estimate, setpoint)
    offset_w = setpoint.position_w - now.position_w
    approach_w = Vec3(gains.position_per_s, gains.position_per_s, gains.height_per_s).times(offset_w) * pace
    slip_w = setpoint.velocity_w + approach_w.limited(gains.max_speed_m_s) - now.velocity_w
    acceleration_w = Vec3(gains.velocity_per_s, gains.velocity_per_s, gains.climb_per_s).times(slip_w) * pace
    leaning_m_s2 = (setpoint.acceleration_w - estimate.expected_w).horizontal().norm()
    force_w = acceleration_w - disturbance_w + UP * GRAVITY
    thrust, rates_b = push(gains, vehicle, estimate, force_w, pace, leaning_m_s2, fed.surge_m_s2)
    return thrust, rates_b + UP * hold_heading(vehicle, estimate, setpoint) + fed.early_rates_b


def push(
    gains: Gains,
    vehicle: Vehicle,
    estimate: Estimate,
    force_w: Vec3,
    pace: Scalar,
    leaning_m_s2: Scalar = 0.0,
    surge_m_s2: Scalar = 0.0,
) -> tuple[Scalar, Vec3]:
    """The thrust, and the roll and pitch rates, that bring about a specific force."""
    force_w = _within_reach(gains, vehicle, force_w, estimate.weight_m_s2, leaning_m_s2)

    # The thrust that comes nearest to that force at the present tilt, with more care for height than for drift.
    axis_w = estimate.now.attitude.thrust_axis()
    weighted_w = weighted_axis(gains, axis_w)
    thrust = force_w.dot(weighted_w) / axis_w.dot(weighted_w)
    thrust = estimate.thrust_m_s2 + (thrust - estimate.thrust_m_s2) * vehicle.own_loop.overdrive + surge_m_s2
    return clip(thrust, MIN_LIFT_M_S2, vehicle.level_thrust_m_s2), turn_towards(gains, vehicle, estimate, force_w, pace)


def weighted_axis(gains: Gains, axis_w: Vec3) -> Vec3:
    return Vec3(axis_w.x, axis_w.y, axis_w.z * gains.height_weight)


def _within_reach(gains: Gains, vehicle: Vehicle, force_w: Vec3, weight_m_s2: Scalar, leaning_m_s2: Scalar) -> Vec3:
    """The nearest specific force that the rotors can give, height first.

    `weight_m_s2` is what a hover is taking, and `leaning_m_s2` is what the path takes to the side.
    """
    most = vehicle.level_thrust_m_s2
    lift, weight_m_s2 = maximum(force_w.z, MIN_LIFT_M_S2), clip(weight_m_s2, MIN_LIFT_M_S2, most)
    # The harder it is falling, the more of the spare thrust goes to height: the ground is worse than drift.
    share = clip(gains.climb_share + gains.urgency_per_g * (lift - most) / GRAVITY, gains.climb_share, 0.9)
    reserved = minimum(lift, weight_m_s2 + share * (most - weight_m_s2))
    sideways = minimum(sqrt(maximum(most * most - reserved * reserved, 0.0)), gains.max_lean * lift + leaning_m_s2)
    level_w = force_w.horizontal().limited(sideways)
    return level_w + UP * minimum(lift, sqrt(maximum(most * most - level_w.dot(level_w), reserved * reserved)))


def turn_towards(gains: Gains, vehicle: Vehicle, estimate: Estimate, force_w: Vec3, pace: Scalar) -> Vec3:
    force_b = estimate.now.attitude.unrotate(force_w)
    angle = tilt(force_b)
    axis_b = Vec3(TINY - force_b.y, force_b.x, 0.0)  # the nudge picks a side when exactly upside down
    # By the time that the rate loop has answered, a spinning body has turned under that axis.
    spun_rad = estimate.now.rates_b.z * (gains.half_rise_s / pace)
    axis_b = Vec3(axis_b.x + axis_b.y * spun_rad, axis_b.y - axis_b.x * spun_rad, 0.0)
    can_stop_from = sqrt(2 * gains.braking_share * vehicle.max_acceleration_rad_s2 * angle)
    rate = minimum(minimum(gains.attitude_per_s * angle, gains.max_rate_rad_s) * pace, can_stop_from)
    return axis_b * (rate / maximum(axis_b.horizontal().norm(), TINY))
