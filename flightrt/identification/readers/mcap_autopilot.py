"""What our log of a flight through an autopilot holds of that one's motors and IMU, all on the autopilot's clock."""

from dataclasses import fields, replace

import numpy as np
from scipy.signal import lfilter

from flightrt.control.timing import SECOND
from flightrt.firmware_interface.mavlink.connection import profile_of
from flightrt.firmware_interface.mavlink.motor_layouts import match_motors
from flightrt.firmware_interface.mavlink.profile import MotorMap, Values
from flightrt.firmware_interface.mavlink.releases import Autopilot, find_release
from flightrt.identification.readers import dataflash, px4_frames
from flightrt.identification.result import NoAirframe
from flightrt.identification.signals import Array, Frame, Series, Signals
from flightrt.runtime.log_reader import FlightLog
from flightrt.runtime.logs.events import PARAMETERS

_OWN_LOG = "Give the autopilot's own log of that flight"
_PX4_FIRST_MOTOR = 101  # among its output functions
_MOTORS_WRAP_S = 2**32 / 1e6
_WINDOW_S = 2.0  # in which some sample comes with the least delay, and the two clocks hardly drift


def through_autopilot(log: FlightLog, seen: Signals) -> tuple[Frame, Signals]:
    """`seen` is what the law had and sent, on the host's clock. The result is in the autopilot's order of motors."""
    # Samples go on coming after the hand-over, when there are no more ticks.
    samples = {kind: rows[rows["flown_ns"] <= log.ticks["flown_ns"][-1]] for kind, rows in log.samples.items()}
    name, imu, motors = log.path.name, samples.get("imu"), samples.get("motors")
    if imu is None or motors is None or min(len(imu), len(motors := motors[motors["port"] == 0])) < 2:
        raise NoAirframe(
            f"{name} has no samples of the autopilot's motors and IMU", f"{_OWN_LOG}, or fly with --excite"
        )
    kind, parameters = _parameters(log)
    profile = profile_of(find_release(kind))
    if not (rotors := profile.motor_rotors(parameters)):
        raise NoAirframe(f"The parameters in {name} give no frame that flightrt knows", _OWN_LOG)

    behind = _clock_behind(imu)

    def moved(series: Series, by_s: float = 0.0) -> Series:
        return Series.of(series.times_s - behind.at(series.times_s)[:, 0] + by_s, series.values.T)

    # The motors' stamps are in microseconds, which wrap.
    arrived_s = motors["flown_ns"] / SECOND
    wraps = np.round((arrived_s - behind.at(arrived_s)[:, 0] - motors["autopilot_s"]) / _MOTORS_WRAP_S)
    signals = _signals(name, kind, parameters, motors["outputs"], len(rotors))

    # The autopilot's clock was matched to when its samples arrive, so a command reaches it a round trip later.
    trip_s = max((log.facts.delay_s or 0.0) - log.facts.airframe.rate_loop.delay_s, 0.0)
    assert seen.rate_setpoints_b
    share = log.facts.timing.period_s / (log.facts.timing.period_s + profile.smoothing_s)
    sent_b = Series(seen.rate_setpoints_b.times_s, lfilter([share], [1, share - 1], seen.rate_setpoints_b.values, 0))
    logged = replace(
        Signals(**{part.name: (series := getattr(seen, part.name)) and moved(series) for part in fields(seen)}),
        rotors=Series.of(motors["autopilot_s"] + wraps * _MOTORS_WRAP_S, signals.T),
        rates_b=Series.of(imu["autopilot_s"], imu["rates_b"].T),
        specific_force_b=Series.of(imu["autopilot_s"], imu["specific_force_b"].T),
        rate_setpoints_b=None if log.facts.role == "watch" else moved(sent_b, trip_s),
        thrust_setpoints=None,
    )

    is_px4 = kind is Autopilot.PX4
    motor_map = MotorMap(parameters.get("THR_MDL_FAC", 0.0)) if is_px4 else dataflash.motor_map(parameters)
    is_to_scale, given = (
        is_px4 and px4_frames.allocated_frame(name, parameters)[1],
        log.facts.airframe.allocation.rotors,
    )
    if not is_to_scale and (order := match_motors(rotors, given)):
        rotors, is_to_scale = tuple(given[order.index(motor)] for motor in range(len(given))), True
    return Frame(rotors, is_to_scale, motor_map=motor_map), logged


def _parameters(log: FlightLog) -> tuple[Autopilot, Values]:
    notes = [event.text.split() for event in log.events if event.kind == PARAMETERS]
    if not notes:
        raise NoAirframe(
            f"{log.path.name} lacks the parameters that say which output is which motor",
            f"{_OWN_LOG}, or fly with --excite",
        )
    try:
        pairs = (word.split("=") for words in notes for word in words[1:])
        values = {name: float(value) for name, value in pairs}
        return Autopilot(notes[0][0]), {name: value for name, value in values.items() if np.isfinite(value)}
    except ValueError, IndexError:
        raise NoAirframe(f"The parameters in {log.path.name} are damaged", "Copy the log again") from None


def _clock_behind(imu: np.ndarray) -> Series:
    """By how much the autopilot's clock is behind the host's, with the least delay that the link has had."""
    arrived_s = imu["flown_ns"] / SECOND
    firsts = np.flatnonzero(np.diff((arrived_s - arrived_s[0]) // _WINDOW_S, prepend=-1))
    return Series.of(arrived_s[firsts] + _WINDOW_S / 2, [np.minimum.reduceat(arrived_s - imu["autopilot_s"], firsts)])


def _signals(name: str, kind: Autopilot, parameters: Values, outputs: np.ndarray, count: int) -> Array:
    if kind is Autopilot.PX4:
        functions = {parameters.get(f"PWM_MAIN_FUNC{channel}"): channel for channel in range(outputs.shape[1], 0, -1)}
        channels = [functions.get(_PX4_FIRST_MOTOR + motor, 0) for motor in range(count)]
    else:
        channels = dataflash.motor_channels(parameters, count)
    pulses = outputs[:, np.subtract(channels, 1).clip(0, outputs.shape[1] - 1)].astype(float)
    if not all(0 < channel <= outputs.shape[1] for channel in channels) or not np.ptp(pulses, axis=0).all():
        raise NoAirframe(f"The motors in {name} are not on the outputs that the autopilot reports", _OWN_LOG)
    is_px4 = kind is Autopilot.PX4
    lowest, highest = px4_frames.output_range(parameters, 0, pulses) if is_px4 else dataflash.pulse_range(parameters)
    return np.asarray((pulses - lowest) / max(highest - lowest, 1))
