"""Airframe files, and the figures that follow from them."""

import math
import os
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast

import numpy as np
from pydantic import Field, field_validator, model_validator

from flightrt.config import UNSET, Config, Name, Number, find_toml, name_after, read_toml, validate
from flightrt.errors import InputError
from flightrt.vehicle.allocation import (
    MAX_ROTORS,
    MIN_ROTORS,
    Allocation,
    Layout,
    Rotor,
    Spin,
    named_layout,
    stretched_x,
)
from flightrt.vehicle.geometry import GRAVITY, Vec3
from flightrt.vehicle.intervals import Intervals
from flightrt.vehicle.model import MAX_SWING_G, OwnLoop, RotorMix, Vehicle

MANUAL = "docs/simulator.md"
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
# The law's own rate loop. It stays well damped with 20 ms of delay that it is not told of, or with twice the lag.
_QUICKEST_LAG_S, _OWN_DAMPING, _HIDDEN_DELAY_S, _MAX_OVERDRIVE = 0.028, 0.75, 0.013, 5.0
_OVERDRIVEN_RAD = 0.05  # about the lean that it can ask of overdriven rotors before they saturate
_LEANING_RAD = 0.25
_MEASURING_SLACK = (
    1.15  # a flat vehicle lies on the limit of the triangle inequality, so measurements fall on both sides
)
_MOST_INERTIA_SHARE = 1.5
_WAYS = (("x_m", "y_m"), ("positions_m", "spins"), ("layout", "arm_m"))
_SINCE_FORMAT_2 = ("positions_m", "spins", "layout", "arm_m", "drag_per_s", "intervals")


class Rotors(Config):
    """All alike. Their places are given in one of `_WAYS`."""

    x_m: _Offset | None = UNSET
    y_m: _Offset | None = UNSET
    positions_m: tuple[tuple[_Position, _Position], ...] | None = UNSET
    spins: tuple[Spin, ...] | None = UNSET
    layout: Layout | None = UNSET
    arm_m: _Offset | None = UNSET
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
        return _allocation(self.layout, self.arm_m, self.x_m, self.y_m, self.positions_m, self.spins, self.yaw_torque_m)


@lru_cache(maxsize=64)  # training makes a vehicle for every episode, out of very few frames
def _allocation(
    layout: Layout | None,
    arm_m: float | None,
    x_m: float | None,
    y_m: float | None,
    positions_m: tuple[tuple[float, float], ...] | None,
    spins: tuple[Spin, ...] | None,
    yaw_torque_m: float,
) -> Allocation:
    if layout and arm_m:
        return Allocation(named_layout(layout, arm_m), yaw_torque_m)
    if x_m and y_m:
        return Allocation(stretched_x(x_m, y_m), yaw_torque_m)
    places = zip(positions_m or (), spins or (), strict=True)
    return Allocation(tuple(Rotor(*position_m, spin) for position_m, spin in places), yaw_torque_m)


class RateLoop(Config):
    """The inner loop that turns thrust and body rates into rotor commands."""

    gain_per_s: _Gain | None = None
    yaw_gain_per_s: _Gain | None = None
    max_acceleration_rad_s2: Number | None = Field(default=None, ge=1)
    delay_s: Number = Field(default=0.0, ge=0, le=0.05)


class Airframe(Config):
    format: Literal[1, 2] = 2
    name: Name
    mass_kg: Number = Field(ge=0.005, le=200)
    inertia_kg_m2: tuple[_Inertia, _Inertia, _Inertia] | None = None
    """As given. `inertia` is the one to use."""
    drag_n_s2_m2: Number = Field(default=0.0, ge=0, le=10)
    drag_per_s: Annotated[Number, Field(ge=0, le=5)] | None = UNSET
    rotors: Rotors
    rate_loop: RateLoop = Field(default_factory=RateLoop)
    intervals: Intervals | None = UNSET
    """What `flightrt identify` found."""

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
        if max(self.inertia) > _MEASURING_SLACK * (sum(self.inertia) - max(self.inertia)):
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
        """In roll and pitch: what the rotors can give near a hover, or the rate loop's limit if that is lower."""
        allocation = self.allocation
        axes = zip(allocation.swings, allocation.arms_m, self.inertia, strict=False)
        per_newton = min(swing * len(allocation.rotors) * arm_m / inertia for swing, arm_m, inertia in axes)
        # More torque than this would take so much thrust from one side that the vehicle would shoot up.
        usable_n = self.rotors.max_thrust_n * min(MAX_SWING_G * 2 / self.level_thrust_to_weight, 1.0)
        return min(usable_n * per_newton, self.rate_loop.max_acceleration_rad_s2 or math.inf)

    @property
    def rate_gains_per_s(self) -> tuple[float, float]:
        """For roll and pitch, and for yaw. By default, as high as the rotors' lag leaves well damped."""
        gain = self.rate_loop.gain_per_s or 0.7 / max(self.rotors.lag_s, 0.02)
        return gain, self.rate_loop.yaw_gain_per_s or min(gain, 8.0)

    @property
    def rate_half_rise_s(self) -> float:
        """How long a small step in roll or pitch rate takes to be half done, as the controller sees it."""
        return self.rate_loop.delay_s + _half_rise_s(self.rate_gains_per_s[0], self.rotors.lag_s)

    @property
    def least_half_rise_s(self) -> float:
        return math.sqrt(_LEANING_RAD / self.max_acceleration_rad_s2)

    @property
    def max_yaw_acceleration_rad_s2(self) -> float:
        """In a hover, from the thrust that each rotor has to spare or to give up."""
        room_n = self.mass_kg * GRAVITY * min(self.level_thrust_to_weight - 1, 1.0) * self.allocation.loads.min()
        return float(room_n * self.allocation.arms_m[2] / self.inertia[2])

    @property
    def own_loop(self) -> OwnLoop:
        """It overdrives slow rotors as far as their torque allows, and is no brisker than a gain in the file asks."""
        lag_s, (gain, yaw_gain) = self.rotors.lag_s, self.rate_gains_per_s
        seeming_s = max(math.cbrt(_OVERDRIVEN_RAD * lag_s / self.max_acceleration_rad_s2), _QUICKEST_LAG_S)
        overdrive = min(max(lag_s / seeming_s, 1.0), _MAX_OVERDRIVE)
        gain = min(gain * overdrive, _OWN_DAMPING / (max(lag_s / overdrive, _QUICKEST_LAG_S) + _HIDDEN_DELAY_S))
        half_rise_s = _half_rise_s(gain, lag_s / overdrive)
        return OwnLoop(
            Vec3(gain, gain, min(yaw_gain, 0.7 / max(lag_s, 0.02))), overdrive, self.rate_loop.delay_s + half_rise_s
        )

    @property
    def own_half_rise_s(self) -> float:
        return cast(float, self.own_loop.half_rise_s)

    def vehicle(self) -> Vehicle:
        rotors, allocation, (gain, yaw_gain) = self.rotors, self.allocation, self.rate_gains_per_s
        inertia, own_loop = np.array(self.inertia), self.own_loop
        hover_n = allocation.loads[:, None] * self.mass_kg * GRAVITY / self.rotor_count
        turning, per_turning = (
            allocation.matrix[1:].T * hover_n / inertia,
            allocation.inverse[:, 1:] * inertia / hover_n,
        )
        rows = zip(
            *(part.tolist() for part in (allocation.loads, allocation.factors, turning, per_turning)), strict=True
        )
        return Vehicle(
            mass_kg=self.mass_kg,
            inertia_kg_m2=Vec3(*self.inertia),
            coupling=Vec3(*((inertia[[1, 2, 0]] - inertia[[2, 0, 1]]) / inertia).tolist()),
            torque_arms_m=Vec3(*allocation.arms_m),
            hover_turning_b=Vec3(*(1 / abs(per_turning).max(axis=0)).tolist()),
            rate_gains_per_s=Vec3(gain, gain, yaw_gain),
            rotors=[
                RotorMix(load, 1 / load, roll / load, pitch / load, yaw, 1 / max(abs(yaw), 1e-6), Vec3(*to), Vec3(*per))
                for load, (roll, pitch, yaw), to, per in rows
            ],
            own_loop=own_loop,
            rotor_thrust_n=rotors.max_thrust_n,
            max_thrust_m_s2=self.thrust_to_weight * GRAVITY,
            level_share=allocation.level_share,
            rotor_lag_s=rotors.lag_s,
            drag_n_s2_m2=self.drag_n_s2_m2,
            drag_per_s=self.drag_per_s or 0.0,
            max_acceleration_rad_s2=self.max_acceleration_rad_s2,
            heading_per_s=min(0.4 * own_loop.gains_per_s.z, math.sqrt(self.max_yaw_acceleration_rad_s2), 3.0),
            rate_half_rise_s=self.rate_half_rise_s,
            least_half_rise_s=self.least_half_rise_s,
            delay_s=self.rate_loop.delay_s,
        )


def _half_rise_s(gain_per_s: float, lag_s: float) -> float:
    # A proportional loop around a lag is second order. This is the usual quadratic fit of its delay time
    # in the damping ratio, up to critical damping; past that it tends to the first-order ln 2 / gain.
    if 4 * gain_per_s * lag_s < 1:
        return math.log(2) / gain_per_s + 0.73 * lag_s
    frequency, damping = math.sqrt(gain_per_s / lag_s), 1 / (2 * math.sqrt(gain_per_s * lag_s))
    return (1 + 0.6 * damping + 0.15 * damping**2) / frequency


def find_airframe(name: str | os.PathLike[str] | Airframe) -> Airframe:
    """A built-in airframe by name, or one from a TOML file."""
    if isinstance(name, Airframe):
        return name
    path = find_toml(name, BUILT_IN, "airframe")
    airframe = validate(Airframe, {"name": name_after(path), **read_toml(path, "airframe")}, str(path), MANUAL)
    # This is not the model's own check, since a policy or a log that holds such an airframe must still open.
    at_rotors = airframe.mass_kg * max(rotor.forward_m**2 + rotor.left_m**2 for rotor in airframe.allocation.rotors)
    if max(airframe.inertia) > _MOST_INERTIA_SHARE * at_rotors:
        raise InputError(
            f"{path}: inertia_kg_m2 has {max(airframe.inertia):.3g}, which is {max(airframe.inertia) / at_rotors:.1f} "
            "times what the vehicle would have with all of its mass at the rotors",
            "Check that it is in kg m², and the rotors' places in metres. Or leave it out, for an estimate",
        )
    return airframe
