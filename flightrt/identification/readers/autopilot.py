"""What the two autopilots' logs have in common: their frames, their motors' order and their thrust curve."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from flightrt.firmware_interface.mavlink.motor_layouts import match_motors
from flightrt.firmware_interface.mavlink.profile import MotorMap
from flightrt.identification.readers.airborne import airborne_record
from flightrt.identification.readers.heading import without_heading_resets
from flightrt.identification.result import NoAirframe
from flightrt.identification.signals import FlightRecord, Frame, Series, Signals
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.allocation import Allocation, Rotor
from flightrt.vehicle.frames import swap_attitude, swap_body, swap_world
from flightrt.vehicle.geometry import Quat, Vec3
from flightrt.vehicle.thrust_curve import thrust_of

MULTIROTORS_ONLY = "flightrt identifies multirotors of 4 to 8 fixed rotors, so give a log of one"
_MOST_SIGNAL = 1.05


def autopilot_record(
    name: str, frame: Frame, logged: Signals, flying: Series | None, notes: list[str], start: Airframe | None
) -> FlightRecord:
    """`frame` and `logged` are in the autopilot's order of motors, and `logged` is in NED and FRD."""
    ours = replace(
        logged,
        rates_b=_swapped(logged.rates_b, swap_body),
        specific_force_b=_swapped(logged.specific_force_b, swap_body),
        attitude=_swapped(logged.attitude, swap_attitude),
        velocity_w=_swapped(logged.velocity_w, swap_world),
        position_w=_swapped(logged.position_w, swap_world),
        rate_setpoints_b=_swapped(logged.rate_setpoints_b, swap_body),
        torque_setpoints_b=_swapped(logged.torque_setpoints_b, swap_body),
        attitude_setpoints=_swapped(logged.attitude_setpoints, swap_attitude),
    )
    return ordered_record(name, frame, ours, flying, notes, start)


def ordered_record(
    name: str, frame: Frame, logged: Signals, flying: Series | None, notes: list[str], start: Airframe | None
) -> FlightRecord:
    """The same for signals that are in our frames already."""
    assert frame.rotors and frame.motor_map
    try:
        Allocation(frame.rotors, 0.05).check()
    except ValueError as error:
        raise NoAirframe(
            f"The frame in the parameters of {name} cannot fly: {error}", "Correct the autopilot's geometry"
        ) from None
    order, motors = _order(name, frame.rotors, start), logged.rotors
    if len(motors.times_s) and np.quantile(motors.values.max(axis=1), 0.9) > _MOST_SIGNAL:
        raise NoAirframe(
            f"The motors in {name} run past the range in its parameters", "Give the flight as a CSV file instead"
        )
    ours = replace(logged, rotors=Series(motors.times_s, motors.values[:, order].clip(0, 1)))
    rotors = tuple(frame.rotors[motor] for motor in order)
    frame = replace(frame, rotors=rotors, curve=_nearest_curve(frame.motor_map))
    record = airborne_record(name, frame, ours, flying, tuple(notes))
    return replace(record, stretches=tuple(map(without_heading_resets, record.stretches)))


def _swapped(series: Series | None, swap: Callable[[Any], Any]) -> Any:
    if series is None:
        return None
    kind = Quat if swap is swap_attitude else Vec3
    return Series(series.times_s, np.column_stack(list(swap(kind(*series.values.T)))))


def _order(name: str, motors: tuple[Rotor, ...], start: Airframe | None) -> list[int]:
    """The motor of each of our rotors. They go clockwise from the nose, unless `start` has its own order."""
    if start is None:
        return sorted(range(len(motors)), key=lambda i: (round(motors[i].bearing_deg) % 360, motors[i].spin))
    if not (order := match_motors(motors, start.allocation.rotors)):
        raise NoAirframe(
            f"The rotors in {name} ({Allocation(motors, 1.0)}) are not those of {start.name} ({start.allocation})",
            "Give --airframe a file with the same frame, or leave it out",
        )
    return order


def _nearest_curve(motor_map: MotorMap) -> float:
    """Ours starts from no signal, where the autopilot's starts from the lowest that it flies on."""
    fields = np.linspace(0.1, 1, 10)
    curves = np.linspace(0, 1, 101)
    thrusts = thrust_of(np.array([motor_map.signal(field) for field in fields.tolist()]), curves[:, None])
    return round(float(curves[(thrusts @ fields / np.linalg.norm(thrusts, axis=1)).argmax()]), 2)
