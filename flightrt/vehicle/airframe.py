"""Airframe files, and the constants that the flight law takes from them."""

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from flightrt.config import Config, Name, Number, find_toml, name_after, read_toml, validate
from flightrt.tracing.scalar import Scalar
from flightrt.vehicle.allocation import (
    MAX_ROTORS,
    MIN_ROTORS,
    Allocation,
    Layout,
    Rotor,
    Spin,
    allocation_of,
    named_layout,
    stretched_x,
)
from flightrt.vehicle.geometry import GRAVITY, Vec3

BUILT_IN = Path(__file__).parent / "airframes"
MIN_THRUST_TO_WEIGHT, MAX_THRUST_TO_WEIGHT = 1.1, 30.0

# The bounds are wide of any real multirotor, and catch a value in grams, millimetres or milliseconds.
_Inertia = Annotated[Number, Field(ge=1e-7, le=100)]
_Offset = Annotated[Number, Field(ge=0.005, le=3)]
_Gain = Annotated[Number, Field(ge=1, le=200)]
_Position = Annotated[Number, Field(ge=-3, le=3)]

# Published vehicles have 0.35 to 0.85 of the roll and pitch inertia that all their mass would have at the rotors,
# and 0.7 to 0.95 of the sum of those two in yaw.
_INERTIA_SHARE, _YAW_INERTIA_SHARE = 0.45, 0.85
_WAYS = (("x_m", "y_m"), ("positions_m", "spins"), ("layout", "arm_m"))
_SINCE_FORMAT_2 = ("positions_m", "spins", "layout", "arm_m", "drag_per_s")
# Left out when stored, so that an airframe in format 1 is written just as it was read.
_UNSET: Any = Field(default=None, exclude_if=lambda value: value is None)


class Rotors(Config):
    """All alike. Their places are given in one of `_WAYS`."""

    x_m: _Offset | None = _UNSET
    y_m: _Offset | None = _UNSET
    positions_m: tuple[tuple[_Position, _Position], ...] | None = _UNSET
    spins: tuple[Spin, ...] | None = _UNSET
    layout: Layout | None = _UNSET
    arm_m: _Offset | None = _UNSET
    max_thrust_n: Number = Field(gt=0)
    yaw_torque_m: Number = Field(ge=1e-4, le=0.5)
    lag_s: Number = Field(ge=0, le=0.5)
    curve: Number = Field(default=1.0, ge=0, le=1)
    """How thrust follows a motor's signal, from 0 for linearly to 1 for as its square. Only autopilots need it."""

    @field_validator("layout", "spins", mode="before")
    @classmethod
    def _however_written(cls, value: Any) -> Any:
        if isinstance(value, list):
            return [cls._however_written(part) for part in value]
        return value.lower().replace("_", "-").replace(" ", "-") if isinstance(value, str) else value

    @model_validator(mode="after")
    def _can_steer(self) -> Self:
        ways = [way for way in _WAYS if any(getattr(self, key) is not None for key in way)]
        if len(ways) != 1:
            raise ValueError(f"their places need just one of these pairs: {'; '.join(map(' and '.join, _WAYS))}")
        for key, other in (ways[0], ways[0][::-1]):
            if getattr(self, key) is None:
                raise ValueError(f"{key} is missing, and {other} needs it")
        if self.positions_m is not None and self.spins is not None:
            if not MIN_ROTORS <= (count := len(self.positions_m)) <= MAX_ROTORS:
                raise ValueError(f"positions_m lists {count} rotors, and flightrt flies {MIN_ROTORS} to {MAX_ROTORS}")
            if len(self.spins) != count:
                raise ValueError(f"positions_m lists {count} rotors, but spins lists {len(self.spins)}")
            self.allocation.check()
        return self

    @property
    def allocation(self) -> Allocation:
        if self.layout and self.arm_m:
            rotors = named_layout(self.layout, self.arm_m)
        elif self.x_m and self.y_m:
            rotors = stretched_x(self.x_m, self.y_m)
        else:
            places = zip(self.positions_m or (), self.spins or (), strict=True)
            rotors = tuple(Rotor(*position_m, spin) for position_m, spin in places)
        return allocation_of(rotors, self.yaw_torque_m)


class RateLoop(Config):
    """The inner loop that turns thrust and body rates into rotor commands."""

    gain_per_s: _Gain | None = None
    yaw_gain_per_s: _Gain | None = None
    max_acceleration_rad_s2: Number | None = Field(default=None, ge=1)
    delay_s: Number = Field(default=0.0, ge=0, le=0.05)


@dataclass(frozen=True)
class RotorMix:
    """One rotor's row of the mixer, with the reciprocals that would otherwise be divisions on every tick."""

    load: Scalar = 1.0
    """Its thrust in a hover, over the mean."""
    per_load: Scalar = 1.0
    roll: Scalar = 0.0
    pitch: Scalar = 0.0
    """These two are over `load`."""
    yaw: Scalar = 0.0
    per_yaw: Scalar = 0.0
    """One over the size of `yaw`."""


@dataclass(frozen=True)
class Vehicle:
    """An airframe as a record, which traced code reads."""

    mass_kg: Scalar
    inertia_kg_m2: Vec3
    torque_arms_m: Vec3
    """`Allocation.arms_m`."""
    rotor_thrust_n: Scalar
    max_thrust_m_s2: Scalar
    """With every rotor at full thrust."""
    rotor_lag_s: Scalar
    drag_n_s2_m2: Scalar
    rate_gains_per_s: Vec3
    max_acceleration_rad_s2: Scalar
    rate_half_rise_s: Scalar
    drag_per_s: Scalar
    level_share: Scalar
    """Of `max_thrust_m_s2`, which can be had with no torque."""
    rotors: list[RotorMix]

    @staticmethod
    def blank(rotors: int) -> "Vehicle":
        """To trace with: only its shape means anything."""
        ones = Vec3(1.0, 1.0, 1.0)
        return Vehicle(1.0, ones, ones, 1.0, 1.0, 1.0, 1.0, ones, 1.0, 1.0, 1.0, 1.0, [RotorMix()] * rotors)

    @property
    def level_thrust_m_s2(self) -> Scalar:
        return self.max_thrust_m_s2 * self.level_share

    def quickened(self, factor: Scalar) -> "Vehicle":
        """The vehicle as its rate loop would see it, with rotors `factor` times as quick."""
        return replace(
            self, rate_gains_per_s=self.rate_gains_per_s * factor, rate_half_rise_s=self.rate_half_rise_s / factor
        )


class Airframe(Config):
    format: Literal[1, 2] = 2
    name: Name
    mass_kg: Number = Field(ge=0.005, le=200)
    inertia_kg_m2: tuple[_Inertia, _Inertia, _Inertia] | None = None
    """As given. `inertia` is the one to use."""
    drag_n_s2_m2: Number = Field(default=0.0, ge=0, le=10)
    drag_per_s: Annotated[Number, Field(ge=0, le=5)] | None = _UNSET
    rotors: Rotors
    rate_loop: RateLoop = Field(default_factory=RateLoop)

    @model_validator(mode="before")
    @classmethod
    def _has_the_keys_of_its_format(cls, content: Any) -> Any:
        """A file that names no format has the lowest that can hold it."""
        if not (isinstance(content, dict) and isinstance(rotors := content.get("rotors"), dict)):
            return content
        later = [key for key in _SINCE_FORMAT_2 if (content | rotors).get(key) is not None]
        if content.get("format") == 1 and later:
            raise ValueError(f"{later[0]} needs format = 2")
        return {"format": 2 if later or "inertia_kg_m2" not in content else 1, **content}

    @model_validator(mode="after")
    def _can_fly(self) -> Self:
        if self.format == 1 and self.inertia_kg_m2 is None:
            raise ValueError("inertia_kg_m2 is missing, and only format = 2 estimates it")
        if not MIN_THRUST_TO_WEIGHT <= self.level_thrust_to_weight <= MAX_THRUST_TO_WEIGHT:
            unevenly = "" if self.allocation.level_share == 1 else ", loaded as unevenly as their places make them,"
            raise ValueError(
                f"{self.rotor_count} rotors of max_thrust_n = {self.rotors.max_thrust_n:g}{unevenly} lift "
                f"{self.level_thrust_to_weight:.3g} times mass_kg = {self.mass_kg:g}, and a multirotor needs "
                f"{MIN_THRUST_TO_WEIGHT:g} to {MAX_THRUST_TO_WEIGHT:g} times"
            )
        if 2 * max(self.inertia) > sum(self.inertia):
            raise ValueError("one inertia_kg_m2 is larger than the other two together, which no body can have")
        return self

    @property
    def allocation(self) -> Allocation:
        return self.rotors.allocation

    @property
    def rotor_count(self) -> int:
        return len(self.allocation.rotors)

    @property
    def label(self) -> str:
        return self.name + (" (inertia estimated)" if self.inertia_kg_m2 is None else "")

    @property
    def inertia(self) -> tuple[float, float, float]:
        """In kg m^2: the file's, or else an estimate from the mass and the rotors' places."""
        if self.inertia_kg_m2:
            return self.inertia_kg_m2
        roll, pitch = (_INERTIA_SHARE * self.mass_kg * (self.allocation.matrix[1:3] ** 2).mean(axis=1)).tolist()
        return roll, pitch, max(_YAW_INERTIA_SHARE * (roll + pitch), roll, pitch)

    @property
    def thrust_to_weight(self) -> float:
        """With every rotor at full thrust, which is what an autopilot's thrust is a share of."""
        return self.rotor_count * self.rotors.max_thrust_n / (self.mass_kg * GRAVITY)

    @property
    def level_thrust_to_weight(self) -> float:
        """With no torque. On a lopsided frame one rotor is at full thrust before the others."""
        return self.thrust_to_weight * self.allocation.level_share

    @property
    def max_acceleration_rad_s2(self) -> float:
        """In roll and pitch: what the rotors can give, or the rate loop's limit if that is lower."""
        allocation = self.allocation
        axes = zip(allocation.swings, allocation.arms_m, self.inertia, strict=False)
        per_newton = min(swing * len(allocation.rotors) * arm_m / inertia for swing, arm_m, inertia in axes)
        return min(self.rotors.max_thrust_n * per_newton, self.rate_loop.max_acceleration_rad_s2 or math.inf)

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
        rotors, allocation, (gain, yaw_gain) = self.rotors, self.allocation, self.rate_gains_per_s
        rows = zip(allocation.loads.tolist(), allocation.factors.tolist(), strict=True)
        return Vehicle(
            mass_kg=self.mass_kg,
            inertia_kg_m2=Vec3(*self.inertia),
            torque_arms_m=Vec3(*allocation.arms_m),
            rotor_thrust_n=rotors.max_thrust_n,
            max_thrust_m_s2=self.thrust_to_weight * GRAVITY,
            rotor_lag_s=rotors.lag_s,
            drag_n_s2_m2=self.drag_n_s2_m2,
            rate_gains_per_s=Vec3(gain, gain, yaw_gain),
            max_acceleration_rad_s2=self.max_acceleration_rad_s2,
            rate_half_rise_s=self.rate_half_rise_s,
            drag_per_s=self.drag_per_s or 0.0,
            level_share=allocation.level_share,
            rotors=[
                RotorMix(load, 1 / load, roll / load, pitch / load, yaw, 1 / max(abs(yaw), 1e-6))
                for load, (roll, pitch, yaw) in rows
            ],
        )


def find_airframe(name: str | os.PathLike[str] | Airframe) -> Airframe:
    """A built-in airframe by name, or one from a TOML file."""
    if isinstance(name, Airframe):
        return name
    path = find_toml(name, BUILT_IN, "airframe")
    return validate(Airframe, {"name": name_after(path), **read_toml(path, "airframe")}, str(path), "docs/simulator.md")
