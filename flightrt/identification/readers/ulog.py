"""PX4's logs."""

import io
import math
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from pyulog import ULog
from pyulog.exceptions import ULogException

from flightrt.errors import one_line
from flightrt.firmware_interface.mavlink.profile import MotorMap
from flightrt.identification.readers.autopilot import MULTIROTORS_ONLY, autopilot_record
from flightrt.identification.readers.px4_frames import allocated_frame, mixed_motors
from flightrt.identification.result import NoAirframe
from flightrt.identification.signals import FlightRecord, Frame, Series, Signals
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.thrust_curve import signal_for

_TOPICS = [
    "actuator_controls_0",
    "actuator_motors",
    "actuator_outputs",
    "sensor_combined",
    "vehicle_acceleration",
    "vehicle_angular_velocity",
    "vehicle_attitude",
    "vehicle_attitude_setpoint",
    "vehicle_land_detected",
    "vehicle_local_position",
    "vehicle_rates_setpoint",
    "vehicle_thrust_setpoint",
    "vehicle_torque_setpoint",
]
_ROTOR_COUNTS = {2: 4, 13: 6, 14: 8}  # by MAV_TYPE
_OTHER_VEHICLES = {1: "a plane", 4: "a helicopter", 10: "a rover", 11: "a boat", 12: "a submarine", 15: "a tricopter"}
_LONGEST_MESSAGE_BYTES = 10_000
_VTOLS = range(19, 26)


class _Log:
    def __init__(self, path: Path) -> None:
        # A download that broke off is padded to its full length, and pyulog is very slow to skip that.
        content = path.read_bytes().rstrip(b"\0\xff")
        try:
            with redirect_stdout(io.StringIO()):  # pyulog prints its warnings
                ulog = ULog(io.BytesIO(content), _TOPICS)
        except ULogException as error:
            raise NoAirframe(f"{path.name} cannot be read: {one_line(error)}", "Download the log again") from None
        changed = {name: value for _, name, value in ulog.changed_parameters}
        self.parameters = {
            name: float(value)
            for name, value in (ulog.initial_parameters | changed).items()
            if isinstance(value, int | float) and math.isfinite(value)
        }
        self.topics = {(topic.name, topic.multi_id): topic.data for topic in ulog.data_list}
        self.is_damaged = ulog.file_corruption or path.stat().st_size - len(content) > _LONGEST_MESSAGE_BYTES

    def columns(self, topic: str, names: list[str], instance: int = 0) -> tuple[Any, list[Any]] | None:
        """And their times, which are those of the sensors' samples where the topic has them."""
        data = self.topics.get((topic, instance), {})
        if not {"timestamp", *names} <= data.keys():
            return None
        is_measured = topic.startswith("vehicle_") and "setpoint" not in topic
        sampled_us = data.get("timestamp_sample", data["timestamp"]) if is_measured else data["timestamp"]
        return np.where(sampled_us > 0, sampled_us, data["timestamp"]) / 1e6, [data[name] for name in names]

    def series(self, topic: str, names: list[str], instance: int = 0) -> Series | None:
        found = self.columns(topic, names, instance)
        return found and Series.of(*found)


def _array(name: str, count: int = 3) -> list[str]:
    return [f"{name}[{index}]" for index in range(count)]


def read(path: Path, start: Airframe | None) -> FlightRecord:
    log, name = _Log(path), path.name
    count = _rotor_count(name, log)
    curve = min(max(log.parameters.get("THR_MDL_FAC", 0.0), 0.0), 1.0)
    torques = log.series("vehicle_torque_setpoint", _array("xyz")) or log.series(
        "actuator_controls_0", _array("control")
    )
    rates = _fastest(name, "gyro", log, "gyro_rad", "vehicle_angular_velocity")
    force = _fastest(name, "accelerometer", log, "accelerometer_m_s2", "vehicle_acceleration")
    if shares := log.columns("actuator_motors", _array("control", 1)):
        rotors, is_to_scale = allocated_frame(name, log.parameters)
        shares = log.columns("actuator_motors", _array("control", len(rotors))) or shares
        # A stopped motor is NaN.
        shares_s = Series.of(shares[0], np.nan_to_num(shares[1]))
        motors = Series(shares_s.times_s, np.vectorize(signal_for, otypes=[float])(shares_s.values.clip(0), curve))
    else:
        outputs = [log.series("actuator_outputs", _array("output", count), instance) for instance in range(4)]
        (rotors, motors), is_to_scale = mixed_motors(name, log.parameters, outputs, torques), False
    velocity, position = _navigation(log)
    landed = log.series("vehicle_land_detected", ["landed"])
    logged = Signals(
        rotors=motors,
        rates_b=rates,
        specific_force_b=force,
        attitude=log.series("vehicle_attitude", _array("q", 4)),
        velocity_w=velocity,
        position_w=position,
        rate_setpoints_b=log.series("vehicle_rates_setpoint", ["roll", "pitch", "yaw"]),
        thrust_setpoints=_thrust_setpoints(log),
        torque_setpoints_b=torques,
        attitude_setpoints=log.series("vehicle_attitude_setpoint", _array("q_d", 4)),
    )
    notes = ["Parts of the file are damaged, and were skipped."] * log.is_damaged
    frame = Frame(rotors, is_to_scale, motor_map=MotorMap(curve))
    return autopilot_record(name, frame, logged, landed and Series(landed.times_s, 1 - landed.values), notes, start)


def _rotor_count(name: str, log: _Log) -> int:
    if not log.topics or "MAV_TYPE" not in log.parameters:
        raise NoAirframe(f"{name} ends before its flight data begin", "Download the log again")
    if (kind := int(log.parameters["MAV_TYPE"])) not in _ROTOR_COUNTS:
        vehicle = "a VTOL" if kind in _VTOLS else _OTHER_VEHICLES.get(kind, f"a vehicle whose MAV_TYPE is {kind}")
        raise NoAirframe(f"{name} is the log of {vehicle}", MULTIROTORS_ONLY)
    return _ROTOR_COUNTS[kind]


def _fastest(name: str, sensor: str, log: _Log, raw_field: str, filtered_topic: str) -> Series:
    """The raw samples have no filter's delay, so they win unless the others are logged twice as fast."""
    raw, filtered = log.series("sensor_combined", _array(raw_field)), log.series(filtered_topic, _array("xyz"))
    if raw and not (filtered and len(filtered.times_s) > 2 * len(raw.times_s)):
        return raw
    if filtered is None:
        raise NoAirframe(f"{name} has no samples of the {sensor}", "Set bit 0 of SDLOG_PROFILE, and fly again")
    return filtered


def _thrust_setpoints(log: _Log) -> Series | None:
    if downwards := log.series("vehicle_thrust_setpoint", ["xyz[2]"]):
        return Series(downwards.times_s, -downwards.values)
    return log.series("actuator_controls_0", ["control[3]"])


def _navigation(log: _Log) -> tuple[Series | None, Series | None]:
    """Velocity and position, while the estimator has a source for them."""
    topic = "vehicle_local_position"
    if not (state := log.series(topic, ["vx", "vy", "vz", "x", "y", "z", "v_xy_valid", "v_z_valid"])):
        return None, None
    is_valid = state.values[:, 6:].all(axis=1)
    times_s, velocity, position = state.times_s[is_valid], state.values[is_valid, :3], state.values[is_valid, 3:6]
    if resets := log.series(topic, ["xy_reset_counter", "z_reset_counter"]):
        # The estimate jumps at a reset, and the vehicle does not.
        jumps = np.diff(position, axis=0) - velocity[1:] * np.diff(times_s)[:, None]
        is_reset = np.diff(resets.at(times_s), axis=0).any(axis=1, keepdims=True)
        position[1:] -= np.cumsum(jumps * is_reset, axis=0)
    return Series(times_s, velocity), Series(times_s, position)
