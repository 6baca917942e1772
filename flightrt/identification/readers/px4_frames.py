"""Where a PX4 vehicle's rotors are: from its control allocation, or on older releases from what its mixer did."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from flightrt.firmware_interface.mavlink.motor_layouts import MOTOR_LAYOUTS, allocated_rotors
from flightrt.identification.readers.autopilot import MULTIROTORS_ONLY
from flightrt.identification.result import NoAirframe
from flightrt.identification.signals import Array, Series
from flightrt.vehicle.allocation import MAX_ROTORS, MIN_ROTORS, Allocation, Rotor

type Parameters = Mapping[str, float]

_MULTIROTOR = 0  # CA_AIRFRAME
_MOST_CANT_RAD = math.radians(20)
# The generic airframes put their rotors at places like these, whatever the vehicle's size.
_PLACEHOLDERS = ({1.0}, {0.0, 1.0}, {0.15}, {0.0, 0.15}, {0.35}, {0.19, 0.46}, {0.0, 0.35, 0.5}, {0.0, 0.25, 0.43, 0.5})
_DSHOT_RANGE, _UAVCAN_RANGE = (0.0, 1999.0), (0.0, 8191.0)
_LEAST_EXPLAINED = 0.3
_MOST_SAMPLES = 20_000


def allocated_frame(name: str, parameters: Parameters) -> tuple[tuple[Rotor, ...], bool]:
    """Each motor's rotor, and whether their places are in metres."""
    count = int(parameters.get("CA_ROTOR_COUNT", 0))
    if parameters.get("CA_AIRFRAME", _MULTIROTOR) != _MULTIROTOR or not MIN_ROTORS <= count <= MAX_ROTORS:
        kind = f"CA_AIRFRAME {parameters.get('CA_AIRFRAME', _MULTIROTOR):g} and CA_ROTOR_COUNT {count}"
        raise NoAirframe(f"{name} is the log of a vehicle with {kind}", MULTIROTORS_ONLY)
    for index in range(count):
        axis = (parameters.get(f"CA_ROTOR{index}_{key}", 0.0) for key in ("AX", "AY"))
        if math.atan2(math.hypot(*axis), -parameters.get(f"CA_ROTOR{index}_AZ", -1.0)) > _MOST_CANT_RAD:
            raise NoAirframe(f"Motor {index + 1} in {name} does not push upwards", MULTIROTORS_ONLY)
    rotors = allocated_rotors(parameters)
    offsets = {round(abs(offset), 2) for rotor in rotors for offset in rotor[:2]}
    return rotors, offsets not in _PLACEHOLDERS


def mixed_motors(
    name: str, parameters: Parameters, outputs: Sequence[Series | None], torques: Series | None
) -> tuple[tuple[Rotor, ...], Series]:
    """Each motor's rotor, and their signals.

    The mixer is a file that is not logged, and any group of outputs may drive the motors. So this finds the layout
    and the group that best follow the torque set-points.
    """
    groups = [(instance, group) for instance, group in enumerate(outputs) if group and len(group.times_s) > 1]
    if not groups or not torques or len(torques.times_s) < 2:
        raise NoAirframe(
            f"{name} has no samples of the motors", "Set bit 0 of SDLOG_PROFILE, and give a log of an armed flight"
        )
    fits = [(share, rotors, instance, group) for instance, group in groups for share, rotors in _fits(group, torques)]
    share, rotors, instance, group = max(fits, key=lambda fit: fit[0])
    lowest, highest = output_range(parameters, instance, group.values)
    motors = Series(group.times_s, ((group.values - lowest) / (highest - lowest)).clip(0))
    # A vehicle that stayed on the ground shows no mixer, and is refused for that.
    if share < _LEAST_EXPLAINED and np.quantile(motors.values.min(axis=1), 0.9) > 0.15 and np.ptp(torques.values) > 0.1:
        raise NoAirframe(
            f"The motors in {name} follow none of PX4's usual mixers", "Give the flight as a CSV file instead"
        )
    return rotors, motors


def _fits(group: Series, torques: Series) -> Iterator[tuple[float, tuple[Rotor, ...]]]:
    """Each layout, after the share of the differences between the motors that it explains."""
    every = len(group.times_s) // _MOST_SAMPLES + 1
    values, wanted = group.values[::every], torques.at(group.times_s[::every]) * (1, -1, -1)
    is_running = values.min(axis=1) > values.min()  # a mixer gives up torque near the lowest output
    differences = (values - values.mean(axis=1, keepdims=True))[is_running].ravel()
    for rotors in MOTOR_LAYOUTS.values():
        if len(rotors) == values.shape[1]:
            parts = (wanted[is_running, None, :] * Allocation(rotors, 1.0).factors).reshape(-1, 3)
            errors = differences - parts @ np.linalg.lstsq(parts, differences)[0].clip(0)
            yield float(1 - (errors @ errors + 1) / (differences @ differences + 1)), rotors


def output_range(parameters: Parameters, instance: int, outputs: Array) -> tuple[float, float]:
    """A pulse is never under 900 µs while a motor turns, where the digital protocols count from 0."""
    running = outputs[outputs > 0]
    if len(running) and running.max() > 2500:
        return _UAVCAN_RANGE
    if len(running) and np.quantile(running, 0.02) < 850:
        return _DSHOT_RANGE
    prefixes = ("PWM_AUX",) if instance and parameters.get("SYS_USE_IO") else ("PWM_MAIN", "PWM")

    def limit(end: str, usual: float) -> float:
        values = (parameters.get(f"{prefix}_{end}{channel}", -1) for prefix in prefixes for channel in ("1", ""))
        return next((value for value in values if value > 0), usual)

    lowest, highest = limit("MIN", 1000), limit("MAX", 2000)
    return (lowest, highest) if lowest < highest else (1000, 2000)
