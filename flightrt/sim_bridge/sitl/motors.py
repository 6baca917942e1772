"""How each autopilot drives an airframe's rotors: which output goes to which, and by what mix."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flightrt.errors import InputError
from flightrt.firmware_interface.mavlink.motor_layouts import MOTOR_LAYOUTS, gap_deg
from flightrt.firmware_interface.mavlink.releases import Autopilot
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.allocation import Allocation

# The regular ones of ArduCopter's frames. The others reorder their motors, or stack or stretch them.
_REGULAR_FRAMES = (1, 1), (1, 0), (1, 3), (1, 6), (2, 1), (2, 0), (3, 1), (3, 0)


@dataclass(frozen=True)
class Motors:
    rotors: list[int]
    """The airframe's rotor on each of the autopilot's outputs."""
    mix: NDArray[np.float64]
    """A row for each output: its change in thrust for a unit of roll, pitch and yaw from the rate loop."""
    frame: tuple[int, int] | None = None
    """ArduCopter's FRAME_CLASS and FRAME_TYPE."""


def motors_of(autopilot: Autopilot, airframe: Airframe) -> Motors:
    return _px4(airframe.allocation) if autopilot is Autopilot.PX4 else _arducopter(airframe)


def _px4(allocation: Allocation) -> Motors:
    """It inverts the geometry that it is given, and scales the result as ControlAllocationPseudoInverse.cpp does."""
    rotors = [0, 2, 3, 1] if allocation.is_quad_x else list(range(len(allocation.rotors)))  # its own order for an X
    mix = allocation.inverse[rotors, 1:]
    tilting = max(np.sqrt(2 * np.mean(axis[abs(axis) > 1e-3 * abs(axis).max()] ** 2)) for axis in mix.T[:2])
    return Motors(rotors, mix / (tilting, tilting, abs(mix[:, 2]).max()))


def _arducopter(airframe: Airframe) -> Motors:
    """Its frames are compiled in. It flies the nearest, and its integrators take up what that gets wrong."""
    rotors, fits = airframe.allocation.rotors, []
    for frame in _REGULAR_FRAMES:
        motors = MOTOR_LAYOUTS[frame]
        gaps_deg = np.array([[gap_deg(motor, rotor) for rotor in rotors] for motor in motors])
        order, worst_deg = gaps_deg.argmin(axis=1).tolist(), gaps_deg.min(axis=1).max()
        # A stretched X is still an X, however far its arms are from 45 degrees.
        is_x = frame == (1, 1) and airframe.allocation.is_quad_x
        if is_x or (sorted(order) == list(range(len(rotors))) and worst_deg < 120 / len(rotors)):
            mix = Allocation(motors, 1.0).matrix[1:].T
            fits.append((0.0 if is_x else worst_deg, Motors(order, 0.5 * mix / abs(mix).max(axis=0), frame)))
    if not fits:
        raise InputError(
            f"ArduCopter has no frame with rotors like those of {airframe.name} ({airframe.allocation})",
            "Give --autopilot px4, which takes any geometry, or a frame near a regular X or plus",
        )
    return min(fits, key=lambda fit: fit[0])[1]
