"""What both controllers fly on: the state, filtered and brought up to now, and the force and torque that upset it.

It never reads the accelerometer, which many links lack and which vibration often clips.
"""

import math
from dataclasses import dataclass, field
from functools import reduce

from flightrt.control.filters import MIN_GAP_S, Observer, Smoother, Tuning, observe, smooth
from flightrt.control.screening import Samples, aged, screen_sample
from flightrt.tracing.functions import exp
from flightrt.tracing.records import choose
from flightrt.tracing.scalar import Flag, Scalar, absolute, clip, maximum, minimum, where
from flightrt.vehicle.geometry import GRAVITY, TINY, UP, Quat, Vec3
from flightrt.vehicle.model import Vehicle
from flightrt.vehicle.state import Command, State

MAX_DISTURBANCE_M_S2 = 2 * GRAVITY

_VELOCITY = Tuning(intensity=6.0, widest_rad_s=250.0, most_noise=0.3, alertness=0.3)
_RATES = Tuning(intensity=700.0, widest_rad_s=150.0, most_noise=0.5)
_GYRO = Tuning(intensity=1e4, widest_rad_s=400.0, most_noise=0.5)
# Along the thrust, and about each axis, an observer closes a loop through the rotors, so unknown delay limits it.
_LIFT_RAD_S, _TORQUE_RAD_S, _YAW_TORQUE_RAD_S = 12.0, 3.5, 3.0
_FIRST_TORQUE_RAD_S, _FIRST_TORQUE_S, _HARD_TURN = 15.0, 0.2, 0.15
_POSITION_RAD_S, _ATTITUDE_RAD_S = 6.0, 10.0
_VELOCITY_BIAS_SHARE, _VELOCITY_BIAS_RAD_S = 0.7, 25.0
_MOST_POSITION_NOISE_M, _MOST_ATTITUDE_NOISE_RAD = 0.02, 0.02
_WEIGHING_S = 3.0  # long beside a turn, in which the mixer may give up thrust for torque
_MAX_IMBALANCE = 0.5  # of a rotor's thrust in a hover
_GYRO_JUMP_RAD_S, _GYRO_JUMP_NOISES, _GYRO_DOUBT_S = 1.5, 6.0, 0.1
_MAX_LEAD_S = 0.06
_MAX_REPEAT_S = 0.025


@dataclass
class Present:
    position_w: Vec3 = field(default_factory=Vec3)
    velocity_w: Vec3 = field(default_factory=Vec3)
    attitude: Quat = field(default_factory=Quat)
    rates_b: Vec3 = field(default_factory=Vec3)


@dataclass
class Filters:
    """Each starts by expecting noise, and learns within a second how much there is."""

    position: Smoother = field(default_factory=lambda: Smoother(0.005**2))
    attitude: Smoother = field(default_factory=lambda: Smoother(0.01**2))
    velocity: Observer = field(default_factory=lambda: Observer(0.02**2))
    rates: Observer = field(default_factory=lambda: Observer(0.05**2))
    """It relies on the law's own rotor commands, which are not the ones obeyed behind an autopilot's rate loop."""
    gyro: Observer = field(default_factory=lambda: Observer(0.05**2))
    """The same with no model, and so right either way."""
    gyro_change_b: Vec3 = field(default_factory=Vec3)
    doubt_s: Scalar = 0.0
    """How much longer `rates` learns nothing, after the gyro has jumped as no rotors could make it."""
    velocity_bias_w: Vec3 = field(default_factory=Vec3)
    sensed_thrust_m_s2: Scalar = GRAVITY
    sensed_turning_b: Vec3 = field(default_factory=Vec3)
    """What the rotors should have been giving when the latest sample was taken."""
    modelled_gain_w: Vec3 = field(default_factory=Vec3)
    """The velocity that thrust and gravity have added in the last `modelled_s`, since the last new sample."""
    modelled_s: Scalar = 0.0
    repeated_s: Scalar = 0.0
    """How long one velocity has been given again and again, as by an estimator that is slower than the loop."""


@dataclass
class Estimate(Samples):
    now: Present = field(default_factory=Present)
    seen: Present = field(default_factory=Present)
    """For an actor, which has learnt to allow for delay itself: only its position is brought up to now."""
    thrust_m_s2: Scalar = GRAVITY
    """What the rotors should be giving by now, from the commands sent and the airframe's lag."""
    rotors_g: list[Scalar] = field(default_factory=lambda: [1.0] * 4)
    """The same for each rotor, over its thrust at hover."""
    turning_b: Vec3 = field(default_factory=Vec3)
    """The angular acceleration that those rotors would give a balanced vehicle."""
    disturbance_w: Vec3 = field(default_factory=Vec3)
    """The acceleration that thrust and gravity do not explain: wind, drag and model error."""
    expected_w: Vec3 = field(default_factory=Vec3)
    """The part of that which comes with the path. The observer is told of it, and has only the rest to find."""
    weight_m_s2: Scalar = GRAVITY
    """The lift that a hover has lately been taking."""
    imbalance_b: Vec3 = field(default_factory=Vec3)
    """The angular acceleration that the rotors do not explain, at the thrust of a hover. A weak rotor makes it."""
    angular_acceleration_b: Vec3 = field(default_factory=Vec3)
    rates_on_rotors_b: Vec3 = field(default_factory=Vec3)
    """These two hold only while the vehicle obeys the law's rotors."""
    filters: Filters = field(default_factory=Filters)

    @property
    def wind_w(self) -> Vec3:
        return self.disturbance_w - self.expected_w


def smoothing(dt_s: Scalar, lag_s: Scalar) -> Scalar:
    """The share of the way to its input that a first-order lag covers in `dt_s`."""
    return 1 - exp(-dt_s / maximum(lag_s, 1e-6))


def lead_s(vehicle: Vehicle, age_s: Scalar) -> Scalar:
    """How far behind the present a sample of that age is known to be."""
    return clip(vehicle.delay_s + age_s, 0.0, _MAX_LEAD_S)


def update_estimate(
    estimate: Estimate,
    vehicle: Vehicle,
    sample: State,
    sent: Command,
    dt_s: Scalar,
    reads_accelerometer: bool = False,
    turning_b: Vec3 | None = None,
) -> None:
    """Take in `sample`, `dt_s` after `sent` went out. A rate loop, if one is flying, is giving `turning_b`."""
    before = aged(estimate, dt_s)
    screen_sample(estimate, sample, dt_s, reads_accelerometer)
    _model_rotors(estimate, vehicle, sent, dt_s, turning_b)
    _follow_rotation(estimate, vehicle, before, per_rotor=turning_b is None)
    _follow_translation(estimate, vehicle, before, dt_s)


def _model_rotors(estimate: Estimate, vehicle: Vehicle, sent: Command, dt_s: Scalar, turning_b: Vec3 | None) -> None:
    filters, share = estimate.filters, dt_s / (vehicle.rotor_lag_s + dt_s + TINY)
    estimate.thrust_m_s2 += (sent.thrust_m_s2 - estimate.thrust_m_s2) * share
    if turning_b:  # a mixer gives torque first, and thrust from what is left
        swing_m_s2 = GRAVITY * reduce(
            maximum, (absolute(rotor.per_turning.horizontal().dot(turning_b)) for rotor in vehicle.rotors)
        )
        estimate.thrust_m_s2 = minimum(
            maximum(estimate.thrust_m_s2, swing_m_s2),
            maximum(vehicle.level_thrust_m_s2 - swing_m_s2, vehicle.level_thrust_m_s2 / 2),
        )
    rotors_g = zip(estimate.rotors_g, vehicle.in_hovers(sent.rotors), strict=True)
    estimate.rotors_g = [rotor + (wanted - rotor) * share for rotor, wanted in rotors_g]
    estimate.turning_b = vehicle.turning_b(estimate.rotors_g)

    share = dt_s / (lead_s(vehicle, estimate.rotation.age_s) + dt_s + TINY)
    filters.sensed_thrust_m_s2 += (estimate.thrust_m_s2 - filters.sensed_thrust_m_s2) * share
    filters.sensed_turning_b += (estimate.turning_b - filters.sensed_turning_b) * share


def _new_gap_s(before_age_s: Scalar, age_s: Scalar, had_one: Flag) -> Scalar:
    """Between the last sample and this one, or 0 if it is not new: a link may bring fewer samples than ticks."""
    return where(had_one & (before_age_s - age_s > MIN_GAP_S), before_age_s - age_s, 0.0)


def _imbalance_width_rad_s(estimate: Estimate, vehicle: Vehicle) -> Vec3:
    """Wide at first, when nothing is known. Narrow in a hard turn, where an error in lag would pass for imbalance."""
    turn_b = (estimate.filters.sensed_turning_b + estimate.imbalance_b).horizontal()
    hardness = turn_b.dot(turn_b) / (_HARD_TURN**2 * vehicle.hover_turning_b.x * vehicle.hover_turning_b.y)
    first = _FIRST_TORQUE_RAD_S / (1 + estimate.running_s / _FIRST_TORQUE_S)
    width = maximum(first, _TORQUE_RAD_S) / (1 + hardness)
    return Vec3(width, width, _YAW_TORQUE_RAD_S)


def _follow_rotation(estimate: Estimate, vehicle: Vehicle, before: Samples, per_rotor: bool) -> None:
    filters, old, new = estimate.filters, before.rotation, estimate.rotation
    gap_s = _new_gap_s(old.age_s, new.age_s, before.has_rotation)
    roll, pitch, yaw = old.rates_b + filters.rates.residual
    gyroscopic_b = vehicle.coupling.times(Vec3(pitch * yaw, yaw * roll, roll * pitch))
    # An imbalance grows with the thrust. The observer itself allows for as much as a hover has.
    beyond_hover_b = estimate.imbalance_b * (filters.sensed_thrust_m_s2 / GRAVITY - 1)
    change_b = choose(gap_s > 0, new.rates_b - old.rates_b, Vec3())
    roughness_b = (change_b - filters.gyro_change_b) / math.sqrt(6)  # as large as white noise, and blind to motion
    filters.gyro_change_b = choose(gap_s > 0, change_b, filters.gyro_change_b)
    miss_b = (filters.sensed_turning_b + gyroscopic_b + beyond_hover_b) * gap_s - change_b
    # The observer would take a glitch for an imbalance, and that for a hard turn, in which it stays narrow.
    possible_rad_s = _GYRO_JUMP_RAD_S + 2 * vehicle.hover_turning_b.norm() * gap_s
    jumped = change_b.dot(change_b) > possible_rad_s * possible_rad_s + _GYRO_JUMP_NOISES**2 * filters.rates.noise
    filters.doubt_s = where(jumped, _GYRO_DOUBT_S, maximum(filters.doubt_s - gap_s, 0.0))
    miss_b = choose(filters.doubt_s > 0, filters.rates.disturbance * -gap_s, miss_b)
    observe(filters.rates, miss_b, gap_s, _RATES, _imbalance_width_rad_s(estimate, vehicle), roughness_b)
    most_b = vehicle.hover_turning_b * _MAX_IMBALANCE
    estimate.imbalance_b = filters.rates.disturbance = filters.rates.disturbance.clipped(most_b)
    estimate.angular_acceleration_b = (
        estimate.turning_b + gyroscopic_b + estimate.imbalance_b * (estimate.thrust_m_s2 / GRAVITY)
    )

    turn = old.attitude.inverse() * new.attitude
    miss_b = (old.rates_b + new.rates_b) * (gap_s / 2) - turn.vector() * where(turn.w < 0, -2.0, 2.0)
    smooth(filters.attitude, choose(gap_s > 0, miss_b, Vec3()), gap_s, _ATTITUDE_RAD_S, _MOST_ATTITUDE_NOISE_RAD)

    now = estimate.now
    now.rates_b = estimate.rates_on_rotors_b = new.rates_b + filters.rates.correction()
    if not per_rotor:
        observe(filters.gyro, Vec3() - change_b, gap_s, _GYRO, Vec3(*[_GYRO.widest_rad_s] * 3), roughness_b)
        now.rates_b = new.rates_b + filters.gyro.correction()
    ahead_b = filters.attitude.residual + now.rates_b * lead_s(vehicle, new.age_s)
    now.attitude = (new.attitude * Quat(1.0, *(ahead_b / 2))).normalized()
    estimate.seen.attitude = (new.attitude * Quat(1.0, *(filters.attitude.residual / 2))).normalized()
    estimate.seen.rates_b = now.rates_b


def _follow_translation(estimate: Estimate, vehicle: Vehicle, before: Samples, dt_s: Scalar) -> None:
    filters, old, new = estimate.filters, before.translation, estimate.translation
    axis_w = (before.rotation.attitude.thrust_axis() + estimate.rotation.attitude.thrust_axis()) / 2
    axis_w = choose(before.has_rotation, axis_w, UP)
    modelled_w = axis_w * filters.sensed_thrust_m_s2 - UP * GRAVITY + estimate.expected_w
    filters.modelled_gain_w += modelled_w * dt_s
    filters.modelled_s += dt_s

    gap_s = _new_gap_s(old.age_s, new.age_s, before.has_translation & estimate.has_translation)
    miss_w = (old.velocity_w + new.velocity_w) * (gap_s / 2) - (new.position_w - old.position_w)
    smooth(filters.position, choose(gap_s > 0, miss_w, Vec3()), gap_s, _POSITION_RAD_S, _MOST_POSITION_NOISE_M)

    change_w, span_s = new.velocity_w - old.velocity_w, filters.repeated_s + gap_s
    is_new = (gap_s > 0) & ((change_w.dot(change_w) > 0) | (span_s > _MAX_REPEAT_S))
    miss_w = filters.modelled_gain_w * (span_s / maximum(filters.modelled_s, TINY)) - change_w
    widths_rad_s = Vec3(_VELOCITY.widest_rad_s, _VELOCITY.widest_rad_s, _LIFT_RAD_S)
    observe(filters.velocity, choose(is_new, miss_w, Vec3()), where(is_new, span_s, 0.0), _VELOCITY, widths_rad_s)
    wind_w = filters.velocity.disturbance = filters.velocity.disturbance.limited(MAX_DISTURBANCE_M_S2)
    estimate.disturbance_w = wind_w + estimate.expected_w
    estimate.weight_m_s2 += (GRAVITY - wind_w.z - estimate.weight_m_s2) * minimum(dt_s / _WEIGHING_S, 1.0)
    filters.modelled_gain_w = choose(is_new, Vec3(), filters.modelled_gain_w)
    filters.modelled_s, filters.repeated_s = where(is_new, 0.0, filters.modelled_s), where(is_new, 0.0, span_s)

    # A velocity that keeps outrunning the position has a bias, which the position's residual measures.
    bias_w = filters.position.residual * (_VELOCITY_BIAS_SHARE * _POSITION_RAD_S)
    filters.velocity_bias_w += (bias_w - filters.velocity_bias_w) * minimum(dt_s * _VELOCITY_BIAS_RAD_S, 1.0)
    now, ahead_s = estimate.now, lead_s(vehicle, new.age_s)
    gain_w = (modelled_w + wind_w) * ahead_s
    estimate.seen.velocity_w = new.velocity_w + filters.velocity.correction() - filters.velocity_bias_w
    now.velocity_w = estimate.seen.velocity_w + gain_w
    now.position_w = estimate.seen.position_w = (
        new.position_w + filters.position.residual + (now.velocity_w - gain_w / 2) * ahead_s
    )
