"""What is known of a vehicle before any fit: from the user, from the logs' parameters, and from others of its size."""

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


def gather_known(records: Sequence[FlightRecord], mass_kg: float | None, start: Airframe | None) -> Known:
    if mass_kg is not None and not _MIN_MASS_KG <= mass_kg <= _MAX_MASS_KG:
        raise InputError(
            f"A mass of {mass_kg:g} kg is not a multirotor's",
            f"Give --mass in kilograms, from {_MIN_MASS_KG:g} to {_MAX_MASS_KG:g}",
        )
    rotors, is_to_scale, has_layout = _places(records, start)
    size_m, mass_kg = Allocation(rotors, 1.0).arm_m, mass_kg or (start.mass_kg if start else None)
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
        inertia = [each * mass.value / start.mass_kg for each in start.inertia]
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
    (count,) = counts
    if start and start.rotor_count != count:
        raise NoAirframe(
            f"The logs are of {count} rotors, and {start.name} has {start.rotor_count}",
            "Give --airframe a file of this vehicle, or leave it out",
        )
    if start and (not logged or start.allocation.is_like(logged[0])):
        return start.allocation.rotors, True, True
    if logged:
        scale = start.allocation.arm_m / logged[0].arm_m if start else 1.0
        rotors = tuple(Rotor(forward * scale, left * scale, spin) for forward, left, spin in logged[0].rotors)
        return rotors, bool(start) or frames[0].is_to_scale, True
    if count not in _LAYOUTS:
        raise NoAirframe(
            f"The logs do not say where their {count} rotors are", "Give their places in a file with --airframe"
        )
    return named_layout(_LAYOUTS[count], 1.0), False, False
