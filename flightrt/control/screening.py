"""The last good sample of each half of the state."""

from dataclasses import dataclass, field, replace
from typing import Any

from flightrt.tracing.records import choose, leaves
from flightrt.tracing.scalar import Flag, Scalar, absolute, all_of, negate, where
from flightrt.vehicle.geometry import Quat, Vec3
from flightrt.vehicle.state import Rotation, State, Translation

# No vehicle reports more than these, and below them no later arithmetic can overflow.
_MAX_VALUE = 1e6
_MAX_SPEED_M_S = 200.0
MAX_REAL_RATE_RAD_S = 100.0
_MAX_NORM_ERROR = 0.1
_STAMP_SLACK_S, _MAX_FIRST_AGE_S = 0.01, 0.1
_JUMP_M, _TRUSTED_AFTER_S, _MAX_START_S = 0.4, 0.08, 0.25


@dataclass
class Samples:
    translation: Translation = field(default_factory=Translation)
    rotation: Rotation = field(default_factory=Rotation)
    has_translation: Flag = False
    has_rotation: Flag = False
    running_s: Scalar = 0.0
    steady_s: Scalar = 0.0
    """Since the start, or since the position last jumped near it."""


def aged(samples: Samples, dt_s: Scalar) -> Samples:
    """A copy of just the samples, `dt_s` later."""
    translation = replace(samples.translation, age_s=samples.translation.age_s + dt_s)
    rotation = replace(samples.rotation, age_s=samples.rotation.age_s + dt_s)
    return Samples(translation, rotation, samples.has_translation, samples.has_rotation)


def screen_sample(samples: Samples, sample: State, dt_s: Scalar, reads_accelerometer: bool) -> None:
    """A half of `sample` that cannot be real counts as missing. What no controller reads is not judged."""
    held, translation, rotation = aged(samples, dt_s), sample.translation, sample.rotation
    rotation_is_good = is_real_rotation(rotation.attitude, rotation.rates_b) & _is_timely(
        rotation.age_s, held.rotation.age_s, held.has_rotation
    )
    if reads_accelerometer:
        rotation_is_good &= is_bounded(rotation.specific_force_b)
    # One that is a unit already stays as it is, so that a logged attitude screens to the same bits again.
    attitude = choose(absolute(rotation.attitude.norm() - 1) < 1e-6, rotation.attitude, rotation.attitude.normalized())
    samples.rotation = choose(rotation_is_good, replace(rotation, attitude=attitude), held.rotation)
    samples.has_rotation |= rotation_is_good

    translation_is_good = (
        is_bounded(translation.position_w)
        & is_real_velocity(translation.velocity_w)
        & _is_timely(translation.age_s, held.translation.age_s, held.has_translation)
    )
    samples.translation = choose(translation_is_good, translation, held.translation)
    starts_again = _starts_again(samples, held.translation, dt_s)
    samples.has_translation = (samples.has_translation | translation_is_good) & negate(starts_again)


def is_bounded(record: Any) -> Flag:
    return all_of(absolute(value) < _MAX_VALUE for value in leaves(record))  # false for NaN


def is_real_rotation(attitude: Quat, rates_b: Vec3) -> Flag:
    return (absolute(attitude.norm() - 1) < _MAX_NORM_ERROR) & (rates_b.dot(rates_b) < MAX_REAL_RATE_RAD_S**2)


def is_real_velocity(velocity: Vec3) -> Flag:
    return velocity.dot(velocity) < _MAX_SPEED_M_S**2


def _is_timely(age_s: Scalar, held_age_s: Scalar, holds_one: Flag) -> Flag:
    """Neither from the future nor older than the sample in hand, as one with a damaged stamp would seem."""
    return (age_s > -_STAMP_SLACK_S) & (age_s < held_age_s + where(holds_one, _STAMP_SLACK_S, _MAX_FIRST_AGE_S))


def _starts_again(samples: Samples, before: Translation, dt_s: Scalar) -> Flag:
    """The set-point starts at the first position, which nothing has vouched for. An early jump casts doubt on it."""
    gap_s = before.age_s - samples.translation.age_s
    surprise_w = samples.translation.position_w - before.position_w - before.velocity_w * gap_s
    is_early = (samples.steady_s < _TRUSTED_AFTER_S) & (samples.running_s < _MAX_START_S)
    jumped = is_early & samples.has_translation & (surprise_w.dot(surprise_w) > _JUMP_M**2)
    samples.steady_s = where(jumped, 0.0, samples.steady_s + dt_s)
    samples.running_s += dt_s
    return jumped
