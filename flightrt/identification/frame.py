"""What is known of a vehicle before any fit: from the user, from the logs' parameters, and from others of its size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import ValidationError

from flightrt.errors import InputError
from flightrt.identification.estimates import Estimate, about, exactly, rounded
from flightrt.identification.result import NoAirframe
from flightrt.identification.signals import Array, FlightRecord
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.allocation import Allocation, Layout, Rotor, named_layout
from flightrt.vehicle.geometry import GRAVITY

_LAYOUTS: dict[int, Layout] = {4: "x", 6: "hexa", 8: "octo"}
# From a Crazyflie to a 22 kg lifter, the arm is within a third of this power of the mass.
_ARM_OF_1_KG_M, _ARM_POWER, _ARM_SPREAD = 0.185, 0.41, 0.25
_USUAL_MASS_KG, _MASS_SPREAD = 1.5, 1.5
_USUAL_YAW_TORQUE = 0.07  # over the arm
_USUAL_LAG_S, _LARGE_KG = 0.055, 3.0  # past that mass, the lag grows as the arm does
_MIN_MASS_KG, _MAX_MASS_KG = 0.005, 200.0
_MOST_ARM_RATIO = 4.0  # to the usual arm. A mass in grams gives 17.
_SAME_SIZE, _ROUNDING = 1.1, 1e-3


@dataclass(frozen=True)
class Known:
    airframe: Airframe
    """A first guess, with its rotors in the order of the logs."""
    mass_kg: Estimate
    arm_m: Estimate
    has_layout: bool

    @property
    def levers_m(self) -> Array:
        """About each axis, the RMS of the rotors' torques over their thrusts."""
        return np.asarray(np.sqrt((self.airframe.allocation.matrix[1:] ** 2).mean(axis=1)))

    @property
    def effectiveness_rad_s2(self) -> Array:
        return np.asarray(self.airframe.mass_kg * GRAVITY * self.levers_m / self.airframe.inertia)


def check_mass(mass_kg: float | None) -> None:
    if mass_kg is not None and not _MIN_MASS_KG <= mass_kg <= _MAX_MASS_KG:
        raise InputError(
            f"A mass of {mass_kg:g} kg is not a multirotor's",
            f"Give --mass in kilograms, from {_MIN_MASS_KG:g} to {_MAX_MASS_KG:g}",
        )


def has_guessed_mass(airframe: Airframe) -> bool:
    """Whether an earlier identification assumed it, and nobody has corrected it since."""
    guess = airframe.intervals and airframe.intervals.mass_kg
    return bool(guess and math.isclose(guess.value, airframe.mass_kg, rel_tol=_ROUNDING))


def has_guessed_size(airframe: Airframe) -> bool:
    guess = airframe.intervals and airframe.intervals.arm_m
    return bool(guess and math.isclose(guess.value, airframe.allocation.arm_m, rel_tol=_ROUNDING))


def gather_known(records: Sequence[FlightRecord], mass_kg: float | None, start: Airframe | None) -> Known:
    check_mass(mass_kg)
    rotors, is_to_scale, has_layout = _places(records, start)
    size_m = Allocation(rotors, 1.0).arm_m
    if mass_kg and is_to_scale and _ARM_OF_1_KG_M * mass_kg**_ARM_POWER > _MOST_ARM_RATIO * size_m:
        raise InputError(
            f"A mass of {mass_kg:g} kg is far too much for arms of {size_m:.2g} m",
            "Give --mass in kilograms. If it is, give the rotors' places in a file with --airframe",
        )
    if start and not has_guessed_mass(start):
        mass_kg = mass_kg or start.mass_kg
    if mass_kg:
        mass = exactly(mass_kg)
    elif is_to_scale:
        usual_kg = np.clip((size_m / _ARM_OF_1_KG_M) ** (1 / _ARM_POWER), _MIN_MASS_KG, _MAX_MASS_KG)
        mass = about("mass", rounded(usual_kg), _ARM_SPREAD / _ARM_POWER)
    else:
        mass = about("mass", _USUAL_MASS_KG, _MASS_SPREAD)
    arm = exactly(size_m)
    if not is_to_scale:
        arm = Estimate(about("arm", _ARM_OF_1_KG_M, _ARM_SPREAD).draws * mass.draws**_ARM_POWER)

    scale = arm.value / size_m
    guess: dict[str, Any] = {
        "name": start.name if start else "identified",
        "mass_kg": rounded(mass.value),
        "rotors": {
            "positions_m": [(rounded(forward_m * scale), rounded(left_m * scale)) for forward_m, left_m, _ in rotors],
            "spins": [rotor.spin for rotor in rotors],
            "max_thrust_n": 6 * mass.value * GRAVITY / len(rotors),
            "yaw_torque_m": start.rotors.yaw_torque_m if start else _USUAL_YAW_TORQUE * arm.value,
            "lag_s": start.rotors.lag_s if start else _USUAL_LAG_S * max(mass.value / _LARGE_KG, 1) ** _ARM_POWER,
            "curve": start.rotors.curve if start else 1.0,
        },
    }
    if start:
        inertia = [
            each * mass.value / start.mass_kg * (arm.value / start.allocation.arm_m) ** 2 for each in start.inertia
        ]
        guess |= {"inertia_kg_m2": inertia, "drag_n_s2_m2": start.drag_n_s2_m2, "drag_per_s": start.drag_per_s}
        guess["rate_loop"] = start.rate_loop
    return Known(checked({key: value for key, value in guess.items() if value is not None}), mass, arm, has_layout)


def checked(content: dict[str, Any]) -> Airframe:
    try:
        return Airframe.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        reason = f"{'.'.join(map(str, problem['loc']))}: {problem['msg'].removeprefix('Value error, ')}".lstrip(": ")
        raise NoAirframe(
            f"The logs give a vehicle that flightrt cannot fly ({reason})",
            "Check --mass, and give the rotors' places and spins in a file with --airframe",
        ) from None


def _places(records: Sequence[FlightRecord], start: Airframe | None) -> tuple[tuple[Rotor, ...], bool, bool]:
    """The rotors; whether their places are in metres; and whether anything told their layout."""
    counts = {stretch.rotors.values.shape[1] for record in records for stretch in record.stretches}
    frames = sorted(
        (record.frame for record in records if record.frame.rotors), key=lambda frame: not frame.is_to_scale
    )
    logged = [Allocation(frame.rotors or (), 1.0) for frame in frames]
    if len(counts) > 1 or not all(other.is_like(logged[0]) for other in logged):
        raise NoAirframe("The logs are of vehicles with different frames", "Give the logs of one vehicle")
    sizes_m = [each.arm_m for each, frame in zip(logged, frames, strict=True) if frame.is_to_scale]
    has_size = bool(start and not has_guessed_size(start))
    if sizes_m and not has_size and max(sizes_m) > _SAME_SIZE * min(sizes_m):
        raise NoAirframe(
            f"The logs are of vehicles with arms of {min(sizes_m):.2g} m and of {max(sizes_m):.2g} m",
            "Give the logs of one vehicle. If they are, give its rotors' places in a file with --airframe",
        )
    (count,) = counts
    if start and start.rotor_count != count:
        raise NoAirframe(
            f"The logs are of {count} rotors, and {start.name} has {start.rotor_count}",
            "Give --airframe a file of this vehicle, or leave it out",
        )
    if start and (not logged or (has_size and start.allocation.is_like(logged[0]))):
        return start.allocation.rotors, has_size, True
    if logged:
        scale = start.allocation.arm_m / logged[0].arm_m if start and has_size else 1.0
        rotors = tuple(Rotor(forward * scale, left * scale, spin) for forward, left, spin in logged[0].rotors)
        return rotors, has_size or frames[0].is_to_scale, True
    if count not in _LAYOUTS:
        raise NoAirframe(
            f"The logs do not say where their {count} rotors are", "Give their places in a file with --airframe"
        )
    return named_layout(_LAYOUTS[count], 1.0), False, False
