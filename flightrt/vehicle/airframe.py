"""Airframe files, and the constants that the flight law takes from them."""

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from flightrt.config import Config, Name, Number, find_toml, name_after, read_toml, validate
from flightrt.tracing.scalar import Scalar
from flightrt.vehicle.geometry import GRAVITY, Vec3

BUILT_IN = Path(__file__).parent / "airframes"
MIN_THRUST_TO_WEIGHT, MAX_THRUST_TO_WEIGHT = 1.1, 30.0

# The bounds are wide of any real quadcopter, and catch a value in grams, millimetres or milliseconds.
_Inertia = Annotated[Number, Field(ge=1e-7, le=100)]
_Offset = Annotated[Number, Field(ge=0.005, le=3)]
_Gain = Annotated[Number, Field(ge=1, le=200)]


class Rotors(Config):
    """Four alike, in an X. The front right one turns anticlockwise, seen from above."""

    x_m: _Offset
    y_m: _Offset
    max_thrust_n: Number = Field(gt=0)
    yaw_torque_m: Number = Field(ge=1e-4, le=0.5)
    lag_s: Number = Field(ge=0, le=0.5)
    curve: Number = Field(default=1.0, ge=0, le=1)
    """How thrust follows a motor's signal, from 0 for linearly to 1 for as its square. Only autopilots need it."""


class RateLoop(Config):
    """The inner loop that turns thrust and body rates into rotor commands."""

    gain_per_s: _Gain | None = None
    yaw_gain_per_s: _Gain | None = None
    max_acceleration_rad_s2: Number | None = Field(default=None, ge=1)
    delay_s: Number = Field(default=0.0, ge=0, le=0.05)


@dataclass(frozen=True)
class Vehicle:
    """An airframe as a record, which traced code reads."""

    mass_kg: Scalar
    inertia_kg_m2: Vec3
    torque_arms_m: Vec3
    """Torque about each body axis for one newton from one rotor, sign aside."""
    rotor_thrust_n: Scalar
    max_thrust_m_s2: Scalar
    rotor_lag_s: Scalar
    drag_n_s2_m2: Scalar
    rate_gains_per_s: Vec3
    max_acceleration_rad_s2: Scalar
    rate_half_rise_s: Scalar

    def quickened(self, factor: Scalar) -> "Vehicle":
        """The vehicle as its rate loop would see it, with rotors `factor` times as quick."""
        return replace(
            self, rate_gains_per_s=self.rate_gains_per_s * factor, rate_half_rise_s=self.rate_half_rise_s / factor
        )


class Airframe(Config):
    format: Literal[1] = 1
    name: Name
    mass_kg: Number = Field(ge=0.005, le=200)
    inertia_kg_m2: tuple[_Inertia, _Inertia, _Inertia]
    drag_n_s2_m2: Number = Field(default=0.0, ge=0, le=10)
    rotors: Rotors
    rate_loop: RateLoop = Field(default_factory=RateLoop)

    @model_validator(mode="after")
    def _can_fly(self) -> Self:
        if not MIN_THRUST_TO_WEIGHT <= self.thrust_to_weight <= MAX_THRUST_TO_WEIGHT:
            raise ValueError(
                f"four rotors of max_thrust_n = {self.rotors.max_thrust_n:g} lift {self.thrust_to_weight:.3g} "
                f"times mass_kg = {self.mass_kg:g}, and a quadcopter needs "
                f"{MIN_THRUST_TO_WEIGHT:g} to {MAX_THRUST_TO_WEIGHT:g} times"
            )
        if 2 * max(self.inertia_kg_m2) > sum(self.inertia_kg_m2):
            raise ValueError("one inertia_kg_m2 is larger than the other two together, which no body can have")
        return self

    @property
    def thrust_to_weight(self) -> float:
        return 4 * self.rotors.max_thrust_n / (self.mass_kg * GRAVITY)

    @property
    def max_acceleration_rad_s2(self) -> float:
        """In roll and pitch: what the rotors can give, or the rate loop's limit if that is lower."""
        roll_inertia, pitch_inertia, _ = self.inertia_kg_m2
        arm_per_inertia = min(self.rotors.y_m / roll_inertia, self.rotors.x_m / pitch_inertia)
        return min(2 * self.rotors.max_thrust_n * arm_per_inertia, self.rate_loop.max_acceleration_rad_s2 or math.inf)

    @property
    def rate_gains_per_s(self) -> tuple[float, float]:
        """For roll and pitch, and for yaw. By default, as high as the rotors' lag leaves well damped."""
        gain = self.rate_loop.gain_per_s or 0.7 / max(self.rotors.lag_s, 0.02)
        return gain, self.rate_loop.yaw_gain_per_s or min(gain, 8.0)

    @property
    def rate_half_rise_s(self) -> float:
        """How long a small step in roll or pitch rate takes to be half done, as the controller sees it."""
        # A proportional loop around a lag is second order. This is the usual quadratic fit of its delay time
        # in the damping ratio, up to critical damping; past that it tends to the first-order ln 2 / gain.
        (gain, _), lag = self.rate_gains_per_s, self.rotors.lag_s
        if 4 * gain * lag < 1:
            return self.rate_loop.delay_s + math.log(2) / gain + 0.73 * lag
        frequency, damping = math.sqrt(gain / lag), 1 / (2 * math.sqrt(gain * lag))
        return self.rate_loop.delay_s + (1 + 0.6 * damping + 0.15 * damping**2) / frequency

    def vehicle(self) -> Vehicle:
        rotors, (gain, yaw_gain) = self.rotors, self.rate_gains_per_s
        return Vehicle(
            mass_kg=self.mass_kg,
            inertia_kg_m2=Vec3(*self.inertia_kg_m2),
            torque_arms_m=Vec3(rotors.y_m, rotors.x_m, rotors.yaw_torque_m),
            rotor_thrust_n=rotors.max_thrust_n,
            max_thrust_m_s2=self.thrust_to_weight * GRAVITY,
            rotor_lag_s=rotors.lag_s,
            drag_n_s2_m2=self.drag_n_s2_m2,
            rate_gains_per_s=Vec3(gain, gain, yaw_gain),
            max_acceleration_rad_s2=self.max_acceleration_rad_s2,
            rate_half_rise_s=self.rate_half_rise_s,
        )


def find_airframe(name: str | os.PathLike[str] | Airframe) -> Airframe:
    """A built-in airframe by name, or one from a TOML file."""
    if isinstance(name, Airframe):
        return name
    path = find_toml(name, BUILT_IN, "airframe")
    return validate(Airframe, {"name": name_after(path), **read_toml(path, "airframe")}, str(path), "docs/simulator.md")
