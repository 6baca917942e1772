"""What training must work out for a contract that is not its own."""

import math

import numpy as np
from numpy.typing import NDArray

from flightrt.config import validate
from flightrt.control.law import LawShape, propose
from flightrt.errors import InputError
from flightrt.policies.contract import MANUAL, Contract
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import GRAVITY

_SATURATED = 2.0  # for an output that is squashed later. Its tanh is 0.96, and more would make the middle too steep.
_FULL_THRUST = 1.3  # weights, which the full wind needs
_FULL_LEVEL = math.sqrt(_FULL_THRUST**2 - 1)
_LEAST_MARGIN = 0.01


def on_airframe(contract: Contract, airframe: Airframe) -> Contract:
    """For a new actor, so without the old one's examples."""
    content = {**dict(contract), "airframe": airframe, "examples": ()}
    return validate(Contract, content, f"The contract on {airframe.name}", MANUAL)


def output_ranges(contract: Contract) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The middle and half the width of each output's range. Training counts an output from -1 to 1 over it."""
    ends = np.array(contract.action.network_bounds)
    low, high = np.nan_to_num(ends, posinf=_SATURATED, neginf=-_SATURATED).T
    return (high + low) / 2, (high - low) / 2


def _thrust_range(contract: Contract) -> list[float]:
    """In weights."""
    action, vehicle = contract.action, contract.airframe.vehicle()
    memory, (middle, half) = LawShape(contract, contract.airframe.rotor_count).memory(), output_ranges(contract)
    lifts = np.array([name == "thrust" or action.names_rotors for name in action.outputs])
    commands = (propose(contract, vehicle, memory, (middle + end * half * lifts).tolist()) for end in (-1, 1))
    return [float(command.thrust_m_s2) / GRAVITY for command in commands]  # type: ignore[arg-type]


def check_can_hover(contract: Contract) -> None:
    if contract.action.thrust:
        low, high = _thrust_range(contract)
        if not low + _LEAST_MARGIN < 1 < high - _LEAST_MARGIN:
            raise InputError(
                f"The contract's thrust runs from {low:.2f} to {high:.2f} times the weight of "
                f"{contract.airframe.name}, so no actor could hover",
                "Widen action.thrust.range, or give another --airframe",
            )


def bearable_wind(contract: Contract) -> float:
    """The share of the full wind that the action's ranges can stand against."""
    action, shares = contract.action, [1.0]
    if action.thrust:
        shares.append((_thrust_range(contract)[1] - 1) / (_FULL_THRUST - 1))
    level = [abs(top) for axis, top in action.tops.items() if axis in ("roll", "pitch", "x", "y")]
    if action.kind == "thrust_attitude":
        shares += [math.tan(min(top, math.pi / 4)) / _FULL_LEVEL for top in level]
    if action.kind == "acceleration":
        shares += [top / GRAVITY / _FULL_LEVEL for top in level]
    return min(shares)
