"""ArduCopter's logs, from release 3.3 on."""

import math
import re
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from flightrt.firmware_interface.mavlink.motor_layouts import MOTOR_LAYOUTS
from flightrt.firmware_interface.mavlink.profile import MotorMap, Values
from flightrt.identification.readers.autopilot import MULTIROTORS_ONLY, autopilot_record
from flightrt.identification.readers.dataflash_file import DataFlash
from flightrt.identification.result import NoAirframe
from flightrt.identification.signals import FlightRecord, Frame, Series, Signals
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.allocation import Rotor

_OTHER_VEHICLES = {"Plane": "a plane", "Rover": "a rover or a boat", "Sub": "a submarine", "Blimp": "a blimp"}
_FIRMWARE = re.compile(rf"(?:Ardu|APM:)?({'|'.join(_OTHER_VEHICLES)}) V\d")
_CLASSES = {"QUAD": 1, "HEXA": 2, "OCTA": 3, "OCTA_QUAD": 4, "Y6": 5}  # compiled in until 3.5, and named in a message
_Y6 = 5
_FIRST_MOTOR = 33  # among the servo functions
_CHANNELS = {"RCOU": range(1, 15), "RCO2": range(15, 19), "RCO3": range(19, 33)}
_FIRST_DIGITAL = 4  # MOT_PWM_TYPE
_ESTIMATORS = {3: "XKF", 2: "NKF", 1: "EKF"}  # by AHRS_EKF_TYPE
_HAS_VELOCITY, _HOLDS_POSITION = 1 << 1, 1 << 7  # in the estimator's status
_IS_FLYING = {28: 1.0, 18: 0.0, 11: 0.0}  # after the events NOT_LANDED, LAND_COMPLETE and DISARMED


def read(path: Path, start: Airframe | None) -> FlightRecord:
    log, name = DataFlash(path), path.name
    values = (log.messages("PARM", ["Value"]) or [np.empty(0)])[0].tolist()
    pairs = zip(log.texts("PARM", "Name"), values, strict=False)
    parameters = {key: value for key, value in pairs if math.isfinite(value)}
    rotors = _rotors(name, log, parameters)
    channels = motor_channels(parameters, len(rotors))
    imu = log.series("IMU", ["GyrX", "GyrY", "GyrZ", "AccX", "AccY", "AccZ"], ("I", 0))
    motors = _motors(log, parameters, channels)
    if not (imu and motors):
        raise NoAirframe(
            f"{name} has no samples of the {'motors' if imu else 'IMU'}",
            "Set bits 7 (IMU) and 10 (RC output) of LOG_BITMASK, and give a log of an armed flight",
        )
    # The IMU's samples are of the board, and the logged angles are of the vehicle that it is mounted on.
    trim = Rotation.from_euler("xyz", [parameters.get(f"AHRS_TRIM_{axis}", 0.0) for axis in "XYZ"])
    rates, force = (Series(imu.times_s, trim.apply(part)) for part in np.hsplit(imu.values, 2))
    velocity, position = _navigation(log, parameters)
    rate_setpoints, thrust_setpoints, torque_setpoints = _setpoints(log, rates)
    logged = Signals(
        rotors=motors,
        rates_b=rates,
        specific_force_b=force,
        attitude=_attitude(log.series("ATT", ["Roll", "Pitch", "Yaw"])),
        velocity_w=velocity,
        position_w=position,
        rate_setpoints_b=rate_setpoints,
        thrust_setpoints=thrust_setpoints,
        torque_setpoints_b=torque_setpoints,
        attitude_setpoints=_attitude(log.series("ATT", ["DesRoll", "DesPitch", "DesYaw"])),
    )
    notes = ["Parts of the file are damaged, and were skipped."] * log.is_damaged
    frame = Frame(rotors, motor_map=motor_map(parameters, _voltage(log, parameters)))
    return autopilot_record(name, frame, logged, _flying(log), notes, start)


def _rotors(name: str, log: DataFlash, parameters: Values) -> tuple[Rotor, ...]:
    texts = log.texts("MSG", "Message")
    if other := next(filter(None, map(_FIRMWARE.match, texts)), None):
        raise NoAirframe(f"{name} is the log of {_OTHER_VEHICLES[other[1]]}", MULTIROTORS_ONLY)
    named = next((text.removeprefix("Frame: ") for text in texts if text.startswith("Frame: ")), "")
    frame_class = parameters.get("FRAME_CLASS", _CLASSES.get(named))
    frame_type = parameters.get("FRAME_TYPE", parameters.get("FRAME"))
    if frame_class is None or frame_type is None:
        raise NoAirframe(
            f"{name} names no multirotor frame", f"If it is cut off, download it again. {MULTIROTORS_ONLY}"
        )
    rotors = MOTOR_LAYOUTS.get((int(frame_class), int(frame_type)))
    if rotors is None and frame_class != _Y6:
        raise NoAirframe(
            f"{name} is the log of a vehicle with FRAME_CLASS {frame_class:g} and FRAME_TYPE {frame_type:g}",
            MULTIROTORS_ONLY,
        )
    return rotors or MOTOR_LAYOUTS[_Y6, 0]


def motor_channels(parameters: Values, count: int) -> list[int]:
    functions = {parameters.get(f"SERVO{channel}_FUNCTION"): channel for channel in range(32, 0, -1)}
    return [functions.get(_FIRST_MOTOR + motor, motor + 1) for motor in range(count)]


def pulse_range(parameters: Values) -> tuple[float, float]:
    lowest, highest = parameters.get("MOT_PWM_MIN", 0), parameters.get("MOT_PWM_MAX", 0)
    if parameters.get("MOT_PWM_TYPE", 0) >= _FIRST_DIGITAL:
        return 1000, 2000
    if not 0 < lowest < highest:  # until 4.2, the throttle stick's range stood in
        return parameters.get("RC3_MIN", 1100), parameters.get("RC3_MAX", 1900)
    return lowest, highest


def _motors(log: DataFlash, parameters: Values, channels: list[int]) -> Series | None:
    pulses = []
    for channel in channels:
        message = next(message for message, held in _CHANNELS.items() if channel in held)
        spellings = (log.series(message, [f"{prefix}{channel}"]) for prefix in ("C", "Ch", "Chan"))
        pulses.append(next(filter(None, spellings), None))
    together, (lowest, highest) = _together(pulses), pulse_range(parameters)
    return together and Series(together.times_s, (together.values - lowest) / max(highest - lowest, 1))


def _together(columns: list[Series | None]) -> Series | None:
    """At the times of the first, if the log has them all."""
    found = [column for column in columns if column and len(column.times_s)]
    if len(found) < len(columns):
        return None
    return Series(found[0].times_s, np.hstack([column.at(found[0].times_s) for column in found]))


def motor_map(parameters: Values, voltage: Series | None = None) -> MotorMap:
    curve = min(max(parameters.get("MOT_THST_EXPO", 0.65), 0.0), 1.0)
    lowest = parameters.get("MOT_SPIN_MIN", parameters.get("THR_MIN", 130) / 1000)
    highest = parameters.get("MOT_SPIN_MAX", parameters.get("MOT_THST_MAX", 1.0))
    full_v = parameters.get("MOT_BAT_VOLT_MAX", parameters.get("MOT_THST_BAT_MAX", 0))
    if voltage and len(voltage.times_s) and full_v > 0 and (charge := float(np.median(voltage.values)) / full_v) > 0.25:
        # Its compensation keeps full thrust at the full signal, and uses less of the curve as the voltage falls.
        charge = min(max(charge, 0.6), 1.0)
        curve = curve * charge / (1 - curve + curve * charge)
    return MotorMap(curve, round(lowest, 6), round(highest, 6))


def _voltage(log: DataFlash, parameters: Values) -> Series | None:
    for column in ("Inst", "Instance"):
        if log.messages("BAT", [column]):
            return log.series("BAT", ["Volt"], (column, int(parameters.get("MOT_BAT_IDX", 0))))
    voltage = log.series("BAT", ["Volt"]) or log.series("CURR", ["Volt"])
    if not voltage or not len(voltage.times_s):
        return None
    is_in_centivolts = np.median(voltage.values) > 200  # until 3.4
    return Series(voltage.times_s, voltage.values / (100 if is_in_centivolts else 1))


def _attitude(angles_deg: Series | None) -> Series | None:
    if angles_deg is None:
        return None
    rotations = Rotation.from_euler("xyz", angles_deg.values, degrees=True)
    return Series(angles_deg.times_s, rotations.as_quat(scalar_first=True))


def _navigation(log: DataFlash, parameters: Values) -> tuple[Series | None, Series | None]:
    """Velocity and position, while the estimator has a source for them."""
    for prefix in (_ESTIMATORS.get(int(parameters.get("AHRS_EKF_TYPE", 3)), "XKF"), *_ESTIMATORS.values()):
        if state := log.series(f"{prefix}1", ["VN", "VE", "VD", "PN", "PE", "PD"], ("C", 0)):
            is_valid = np.ones(len(state.times_s), bool)
            if status := log.series(f"{prefix}4", ["SS"], ("C", 0)):
                is_aided = status.values.astype(int) & (_HAS_VELOCITY | _HOLDS_POSITION) == _HAS_VELOCITY
                is_valid = Series(status.times_s, is_aided * 1.0).at(state.times_s)[:, 0] == 1
            times_s, values = state.times_s[is_valid], state.values[is_valid]
            return Series(times_s, values[:, :3]), Series(times_s, values[:, 3:])
    return None, None


def _setpoints(log: DataFlash, gyro: Series) -> tuple[Series | None, Series | None, Series | None]:
    """Of the rates, the thrust and the torques."""
    rate = log.series("RATE", ["RDes", "PDes", "YDes", "R", "P", "Y", "ROut", "POut", "YOut", "AOut"])
    if not rate or not len(rate.times_s):
        return None, None, None
    wanted, measured, torques, thrust = np.split(rate.values, (3, 6, 9), axis=1)
    # Early releases logged centidegrees, and outputs of up to 4500 and 1000. No message says which.
    is_in_centidegrees = abs(measured).mean() > 10 * np.degrees(abs(gyro.at(rate.times_s)).mean())
    if np.quantile(thrust, 0.99) > 1.5:
        torques, thrust = torques / 4500, thrust / 1000
    wanted = np.radians(wanted) / (100 if is_in_centidegrees else 1)
    return Series(rate.times_s, wanted), Series(rate.times_s, thrust), Series(rate.times_s, torques)


def _flying(log: DataFlash) -> Series | None:
    """None unless it logged a take-off, since a log may begin in the air."""
    events = log.series("EV", ["Id"])
    if not events:
        return None
    states = np.array([_IS_FLYING.get(int(event), math.nan) for event in events.values[:, 0]])
    return Series.of(np.r_[0, events.times_s], [np.r_[0, states]]) if (states == 1).any() else None
