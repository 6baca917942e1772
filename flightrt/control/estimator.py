"""The last good state, and the one disturbance observer that both controllers share."""

from dataclasses import dataclass, field, replace
from typing import Any

from flightrt.tracing.functions import exp
from flightrt.tracing.records import choose, leaves
from flightrt.tracing.scalar import Flag, Scalar, absolute, all_of, maximum, negate, where
from flightrt.vehicle.airframe import Vehicle
from flightrt.vehicle.geometry import GRAVITY, TINY, UP, Quat, Vec3
from flightrt.vehicle.state import Command, Rotation, State, Translation

OBSERVER_LAG_S = 0.02
MAX_DISTURBANCE_M_S2 = 2 * GRAVITY

# No vehicle reports more than these, and below them no later arithmetic can overflow.
_MAX_VALUE = 1e6
_MAX_SPEED_M_S = 200.0
MAX_REAL_RATE_RAD_S = 100.0
_MAX_NORM_ERROR = 0.1
_MIN_SAMPLE_GAP_S = 1e-4
_STAMP_SLACK_S, _MAX_FIRST_AGE_S = 0.01, 0.1
_JUMP_M, _TRUSTED_AFTER_S, _MAX_START_S = 0.4, 0.08, 0.25


@dataclass
class Estimate:
    translation: Translation = field(default_factory=Translation)
    rotation: Rotation = field(default_factory=Rotation)
    has_translation: Flag = False
    has_rotation: Flag = False
    thrust_m_s2: Scalar = GRAVITY
    """What the rotors should be giving by now, from the commands sent and the airframe's lag."""
    rotors_g: list[Scalar] = field(default_factory=lambda: [1.0] * 4)
    """The same for each rotor, over its thrust at hover."""
    disturbance_w: Vec3 = field(default_factory=Vec3)
    """The acceleration that thrust and gravity do not explain: wind, drag and model error."""
    modelled_gain_w: Vec3 = field(default_factory=Vec3)
    """The velocity that thrust and gravity have added in the last `modelled_s`, since the last new sample."""
    modelled_s: Scalar = 0.0
    running_s: Scalar = 0.0
    steady_s: Scalar = 0.0
    """Since the start, or since the position last jumped near it."""


def smoothing(dt_s: Scalar, lag_s: Scalar) -> Scalar:
    """The share of the way to its input that a first-order lag covers in `dt_s`."""
    return 1 - exp(-dt_s / maximum(lag_s, 1e-6))


def update_estimate(estimate: Estimate, vehicle: Vehicle, sample: State, sent: Command, dt_s: Scalar) -> None:
    """Take in `sample`, `dt_s` after `sent` went out. A half of it that cannot be real counts as missing."""
    held = replace(estimate.rotation, age_s=estimate.rotation.age_s + dt_s)
    rotation_is_good = (
        is_bounded(sample.rotation)
        & is_real_rotation(sample.rotation.attitude, sample.rotation.rates_b)
        & _is_timely(sample.rotation.age_s, held.age_s, estimate.has_rotation)
    )
    estimate.rotation = choose(
        rotation_is_good, replace(sample.rotation, attitude=sample.rotation.attitude.normalized()), held
    )
    estimate.has_rotation |= rotation_is_good

    before = replace(estimate.translation, age_s=estimate.translation.age_s + dt_s)
    translation_is_good = (
        is_bounded(sample.translation)
        & is_real_velocity(sample.translation.velocity_w)
        & _is_timely(sample.translation.age_s, before.age_s, estimate.has_translation)
    )
    estimate.translation = choose(translation_is_good, sample.translation, before)

    _model_thrust(estimate, vehicle, sent, dt_s)
    _observe_disturbance(estimate, before)
    starts_again = _starts_again(estimate, before, dt_s)
    estimate.has_translation = (estimate.has_translation | translation_is_good) & negate(starts_again)


def is_bounded(record: Any) -> Flag:
    return all_of(absolute(value) < _MAX_VALUE for value in leaves(record))  # false for NaN


def is_real_rotation(attitude: Quat, rates_b: Vec3) -> Flag:
    return (absolute(attitude.norm() - 1) < _MAX_NORM_ERROR) & (rates_b.norm() < MAX_REAL_RATE_RAD_S)


def is_real_velocity(velocity: Vec3) -> Flag:
    return velocity.norm() < _MAX_SPEED_M_S


def _is_timely(age_s: Scalar, held_age_s: Scalar, holds_one: Flag) -> Flag:
    """Neither from the future nor older than the sample in hand, as one with a damaged stamp would seem."""
    return (age_s > -_STAMP_SLACK_S) & (age_s < held_age_s + where(holds_one, _STAMP_SLACK_S, _MAX_FIRST_AGE_S))


def _starts_again(estimate: Estimate, before: Translation, dt_s: Scalar) -> Flag:
    """The set-point starts at the first position, which nothing has vouched for. An early jump casts doubt on it."""
    gap_s = before.age_s - estimate.translation.age_s
    surprise_w = estimate.translation.position_w - before.position_w - before.velocity_w * gap_s
    is_early = (estimate.steady_s < _TRUSTED_AFTER_S) & (estimate.running_s < _MAX_START_S)
    jumped = is_early & estimate.has_translation & (surprise_w.dot(surprise_w) > _JUMP_M**2)
    estimate.steady_s = where(jumped, 0.0, estimate.steady_s + dt_s)
    estimate.running_s += dt_s
    return jumped


def _model_thrust(estimate: Estimate, vehicle: Vehicle, sent: Command, dt_s: Scalar) -> None:
    share = smoothing(dt_s, vehicle.rotor_lag_s)
    shortfall = sent.thrust_m_s2 - estimate.thrust_m_s2
    impulse = sent.thrust_m_s2 * dt_s - shortfall * vehicle.rotor_lag_s * share
    estimate.modelled_gain_w += estimate.rotation.attitude.thrust_axis() * impulse - UP * (GRAVITY * dt_s)
    estimate.modelled_s += dt_s
    estimate.thrust_m_s2 += shortfall * share
    thrust_to_weight = vehicle.max_thrust_m_s2 / GRAVITY
    estimate.rotors_g = [
        rotor + (wanted * thrust_to_weight * mix.per_load - rotor) * share
        for rotor, wanted, mix in zip(estimate.rotors_g, sent.rotors, vehicle.rotors, strict=True)
    ]


def _observe_disturbance(estimate: Estimate, before: Translation) -> None:
    # Only a new sample says anything about acceleration, and a link may bring fewer of those than ticks.
    gap_s = before.age_s - estimate.translation.age_s
    is_new = gap_s > _MIN_SAMPLE_GAP_S
    measured_w = (estimate.translation.velocity_w - before.velocity_w) / maximum(gap_s, _MIN_SAMPLE_GAP_S)
    modelled_w = estimate.modelled_gain_w / maximum(estimate.modelled_s, TINY)
    share = where(is_new & estimate.has_translation, smoothing(gap_s, OBSERVER_LAG_S), 0.0)
    disturbance_w = estimate.disturbance_w + (measured_w - modelled_w - estimate.disturbance_w) * share
    estimate.disturbance_w = disturbance_w.limited(MAX_DISTURBANCE_M_S2)
    estimate.modelled_gain_w = choose(is_new, Vec3(), estimate.modelled_gain_w)
    estimate.modelled_s = where(is_new, 0.0, estimate.modelled_s)
