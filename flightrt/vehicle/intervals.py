"""How well each figure of an airframe is known."""

from typing import Literal, Self

from pydantic import model_validator

from flightrt.config import UNSET, Config, Number


class Interval(Config):
    """A figure, and the range that holds its true value nine times in ten."""

    value: Number
    low: Number
    high: Number
    basis: Literal["measured", "assumed"]

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if not 0 <= self.low <= self.value <= self.high:
            raise ValueError("low, value and high must rise in that order, from 0 or more")
        return self


class Intervals(Config):
    mass_kg: Interval | None = UNSET
    arm_m: Interval | None = UNSET
    """These two are here only if they were not given, and so are assumed."""
    thrust_to_weight: Interval | None = UNSET
    hover_signal: Interval | None = UNSET
    curve: Interval | None = UNSET
    rotor_lag_s: Interval | None = UNSET
    delay_s: Interval | None = UNSET
    roll_inertia_kg_m2: Interval | None = UNSET
    pitch_inertia_kg_m2: Interval | None = UNSET
    yaw_inertia_kg_m2: Interval | None = UNSET
    yaw_torque_m: Interval | None = UNSET
    roll_effectiveness_rad_s2: Interval | None = UNSET
    pitch_effectiveness_rad_s2: Interval | None = UNSET
    yaw_effectiveness_rad_s2: Interval | None = UNSET
    """Weight times the rotors' RMS lever, over inertia. A log tells these three without the mass or the arms."""
    rate_half_rise_s: Interval | None = UNSET
    yaw_half_rise_s: Interval | None = UNSET
    drag_per_s: Interval | None = UNSET
    imbalance: Interval | None = UNSET
    sag_per_minute: Interval | None = UNSET
    gyro_noise_rad_s: Interval | None = UNSET
    accelerometer_noise_m_s2: Interval | None = UNSET
