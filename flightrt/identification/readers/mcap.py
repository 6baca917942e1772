"""flightrt's own flight log. It holds what the law was given and what it sent, and nothing of a simulator's truth."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from flightrt.compiler.routines import compile_routines
from flightrt.control.suitability import needs_rotors
from flightrt.control.timing import SECOND
from flightrt.firmware_interface.mavlink.profile import MotorMap
from flightrt.identification.frame import has_guessed_size
from flightrt.identification.readers.autopilot import ordered_record
from flightrt.identification.readers.mcap_autopilot import through_autopilot
from flightrt.identification.result import NoAirframe
from flightrt.identification.signals import Array, FlightRecord, Frame, Series, Signals
from flightrt.runtime.log_reader import FlightLog, read_log
from flightrt.runtime.logs.rerun import for_each
from flightrt.sim_bridge.plant import MAX_STEP_S
from flightrt.sim_bridge.scenario import Scenario
from flightrt.tracing.records import allocate
from flightrt.tracing.routine import trace
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import GRAVITY, UP, Quat, Vec3
from flightrt.vehicle.mixer import track_rates
from flightrt.vehicle.model import Vehicle
from flightrt.vehicle.state import Command
from flightrt.vehicle.thrust_curve import signal_for

_FIELDS = (
    *("wake_ns", "sent_ns", "position_w", "velocity_w", "position_age_s", "attitude", "rates_b", "attitude_age_s"),
    *("specific_force_b", "command_thrust_m_s2", "command_rates_b", "command_rotors", "setpoint_placed"),
    *("excitation_thrust_m_s2", "excitation_rates_b", "excitation_on_rotors", "imu", "motors"),
)
_NEW_S = 1e-4  # between the times of two samples that are not the same one
_MOTORS_UNSEEN = (
    "The log does not show that the vehicle obeyed the command's rotors, so only their sum is used. "
    "For inertia, fly with --excite on the rotors, or give the vehicle's own log of its motors."
)
_NO_ACCELEROMETER = "The link gave no accelerometer, so any lag of its velocity counts as a delay of thrust."


def read(path: Path, start: Airframe | None) -> FlightRecord:
    log = read_log(path, _FIELDS)
    log = replace(log, ticks=log.ticks[log.ticks["setpoint_placed"]])
    if len(log.ticks) < 2:
        raise NoAirframe(f"{path.name} holds no flight", "Give the log of one that got under way")
    notes, airframe, logged = [f"{loss}." for loss in log.losses], log.facts.airframe, _as_the_law_saw_it(log)
    if log.facts.role:
        frame, logged = through_autopilot(log, logged)
    else:
        frame, logged = _on_a_direct_link(log, logged, notes)
    if frame.rotors and set(frame.rotors) == set(airframe.allocation.rotors):
        frame = replace(frame, is_to_scale=not has_guessed_size(airframe))
        notes += [f"The rotors' places are those of {airframe.name}, which it was flown with."] * (not start)
    # A user's link counts on the order of rotors that it was flown with.
    return ordered_record(path.name, frame, logged, None, notes, start or (None if log.facts.role else airframe))


def _as_the_law_saw_it(log: FlightLog) -> Signals:
    """Its `rotors` are the law's shares of thrust. A command is dated at the middle of its hold."""
    ticks = log.ticks
    woke_s = (ticks["flown_ns"] + ticks["wake_ns"]) / SECOND
    turned_s, moved_s = woke_s - ticks["attitude_age_s"], woke_s - ticks["position_age_s"]
    held_s = (ticks["flown_ns"] + ticks["sent_ns"]) / SECOND + log.facts.timing.period_s / 2

    def sampled(times_s: Array, name: str) -> Series:
        is_new = np.diff(times_s, prepend=-np.inf) > _NEW_S
        return Series.of(times_s[is_new], ticks[name][is_new].T)

    added = [ticks["excitation_thrust_m_s2"], *ticks["excitation_rates_b"].T]
    return Signals(
        rotors=Series.of(held_s, ticks["command_rotors"].T),
        rates_b=sampled(turned_s, "rates_b"),
        specific_force_b=sampled(turned_s, "specific_force_b"),
        attitude=sampled(turned_s, "attitude"),
        velocity_w=sampled(moved_s, "velocity_w"),
        position_w=sampled(moved_s, "position_w"),
        rate_setpoints_b=Series.of(held_s, ticks["command_rates_b"].T),
        thrust_setpoints=Series.of(
            held_s, [ticks["command_thrust_m_s2"] / log.facts.airframe.vehicle().max_thrust_m_s2]
        ),
        excitation=Series.of(held_s, added) if log.facts.excite else None,
    )


def _on_a_direct_link(log: FlightLog, logged: Signals, notes: list[str]) -> tuple[Frame, Signals]:
    """The simulator, or a link of the user's own. Either is sent shares of thrust, so the curve is the file's."""
    facts, airframe, shares = log.facts, log.facts.airframe, logged.rotors
    assert logged.thrust_setpoints
    if facts.link == "sim":
        on_rotors = Scenario(realistic=facts.realistic).on_rotors(facts.contract.action.per_rotor)
        shares = shares if on_rotors else _simulated_shares(log, logged)
    else:
        on_rotors = needs_rotors(facts.contract, airframe) or bool(log.ticks["excitation_on_rotors"][-1])
        if not on_rotors:
            shares = Series(logged.thrust_setpoints.times_s, logged.thrust_setpoints.values * airframe.allocation.loads)
            notes.append(_MOTORS_UNSEEN)
    if not len(logged.specific_force_b.times_s):
        logged = replace(logged, specific_force_b=_force_from_velocity(logged))
        notes.append(_NO_ACCELEROMETER)
    curve = airframe.rotors.curve
    signals = np.vectorize(signal_for, otypes=[float])(shares.values.clip(0, 1), curve)
    frame = Frame(airframe.allocation.rotors, True, motor_map=MotorMap(curve), has_own_rate_loop=on_rotors)
    rate_setpoints_b = None if facts.contract.action.per_rotor else logged.rate_setpoints_b
    return frame, replace(logged, rotors=Series(shares.times_s, signals), rate_setpoints_b=rate_setpoints_b)


def _force_from_velocity(logged: Signals) -> Series:
    assert logged.velocity_w and logged.attitude
    times_s, velocity_w = logged.velocity_w.times_s, logged.velocity_w.values
    between_s, change_w = (times_s[1:] + times_s[:-1]) / 2, np.diff(velocity_w.T) / np.diff(times_s)
    nearest = np.searchsorted(logged.attitude.times_s, between_s).clip(max=len(logged.attitude.times_s) - 1)
    force_b: Any = Quat(*logged.attitude.values[nearest].T).unrotate(Vec3(*change_w) + UP * GRAVITY)
    return Series.of(between_s, force_b)


@dataclass
class _Step:
    command: Command
    gyro_b: Vec3 = field(default_factory=Vec3)


def _track(vehicle: Vehicle, step: _Step) -> None:
    step.command.rotors = track_rates(vehicle, step.command.thrust_m_s2, step.command.rates_b, step.gyro_b)


def _simulated_shares(log: FlightLog, logged: Signals) -> Series:
    """The simulator's own rate loop is run again on the logged commands and gyro, to give what it sent the motors."""
    assert logged.rate_setpoints_b and logged.thrust_setpoints
    airframe, held_s, period_s = log.facts.airframe, logged.rotors.times_s, log.facts.timing.period_s
    vehicle, step = airframe.vehicle(), _Step(Command.blank(airframe.rotor_count))
    read_s = held_s - min(period_s, MAX_STEP_S) / 2 + airframe.rate_loop.delay_s
    thrust_m_s2 = logged.thrust_setpoints.at(held_s) * airframe.thrust_to_weight * GRAVITY
    rows = [thrust_m_s2, logged.rate_setpoints_b.at(held_s), logged.rotors.values, logged.rates_b.at(read_s)]
    struct, (track,) = allocate(step), compile_routines(trace("track", _track, vehicle=vehicle, step=step))
    steps = for_each(np.hstack(rows, dtype=np.float32), struct, track.bind(allocate(vehicle), struct).run, struct)
    return Series.of(held_s, steps["command"]["rotors"].T)
