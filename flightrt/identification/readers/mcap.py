"""flightrt's own flight log. It holds what the law was given and what it sent, and nothing of a simulator's truth."""

from pathlib import Path

import numpy as np

from flightrt.compiler.routines import compile_routines
from flightrt.control.timing import SECOND
from flightrt.identification.signals import Array, FlightRecord, Frame, Series, Signals
from flightrt.runtime.log_reader import FlightLog, read_log
from flightrt.runtime.logs.rerun import for_each
from flightrt.tracing.records import allocate
from flightrt.tracing.routine import trace
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import Vec3
from flightrt.vehicle.mixer import track_rates
from flightrt.vehicle.model import Vehicle
from flightrt.vehicle.state import Command
from flightrt.vehicle.thrust_curve import signal_for

_FIELDS = (
    *("wake_ns", "sent_ns", "position_w", "velocity_w", "position_age_s", "attitude", "rates_b", "attitude_age_s"),
    *("specific_force_b", "command_thrust_m_s2", "command_rates_b", "command_rotors", "setpoint_placed"),
    *("excitation_thrust_m_s2", "excitation_rates_b", "excitation_marker_rad_s", "imu", "motors", "own_commands"),
)


def read(path: Path, start: Airframe | None) -> FlightRecord:
    log = read_log(path, _FIELDS)
    facts, ticks, airframe = log.facts, log.ticks, log.facts.airframe
    woke_s = (ticks["flown_ns"] + ticks["wake_ns"]) / SECOND
    turned_s, moved_s = woke_s - ticks["attitude_age_s"], woke_s - ticks["position_age_s"]
    sent_s = (ticks["flown_ns"] + ticks["sent_ns"]) / SECOND + facts.timing.period_s / 2
    on_rotors = facts.link != "sim" or facts.realistic or facts.contract.action.per_rotor
    rates_b = _series(turned_s, ticks["rates_b"])
    shares = ticks["command_rotors"] if on_rotors else _simulated_shares(log, rates_b, woke_s)
    added = np.column_stack([ticks["excitation_thrust_m_s2"], ticks["excitation_rates_b"]])
    signals = Signals(
        _series(sent_s, np.vectorize(signal_for)(shares, airframe.rotors.curve)),
        rates_b,
        _series(turned_s, ticks["specific_force_b"]),
        _series(turned_s, ticks["attitude"]),
        _series(moved_s, ticks["velocity_w"]),
        _series(moved_s, ticks["position_w"] - ticks["position_w"][0]),
        rate_setpoints_b=_series(sent_s, ticks["command_rates_b"]),
        excitation=_series(sent_s, added) if facts.excite else None,
    )
    return FlightRecord(
        path.name, Frame(airframe.allocation.rotors, True, airframe.rotors.curve, on_rotors), (signals,)
    )


def _series(times_s: Array, values: Array) -> Series:
    is_new = np.diff(times_s, prepend=-np.inf) > 1e-4
    return Series(times_s[is_new].astype(float), values[is_new].astype(float))


def _track(vehicle: Vehicle, command: Command, gyro_b: Vec3) -> None:
    command.rotors = track_rates(vehicle, command.thrust_m_s2, command.rates_b, Vec3(*command.rotors[:3]))


def _simulated_shares(log: FlightLog, rates_b: Series, woke_s: Array) -> Array:
    airframe, ticks = log.facts.airframe, log.ticks
    vehicle, command = airframe.vehicle(), Command.blank(airframe.rotor_count)
    struct = allocate(command)
    run = compile_routines(trace("track", _track, vehicle=vehicle, command=command, gyro_b=Vec3()))[0]
    rows = np.zeros((len(ticks), 4 + airframe.rotor_count), np.float32)
    rows[:, :7] = np.column_stack(
        [ticks["command_thrust_m_s2"], ticks["command_rates_b"], rates_b.at(woke_s + airframe.rate_loop.delay_s)]
    )
    return for_each(rows, struct, run.bind(allocate(vehicle), struct, allocate(Vec3())).run, struct)["rotors"]
