"""The checklist that must pass before flightrt commands a vehicle."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, replace

from flightrt.control.suitability import describe, shortfalls
from flightrt.control.timing import SECOND
from flightrt.firmware_interface.mavlink.connection import FRAME_TYPES, MIN_STATE_HZ
from flightrt.firmware_interface.mavlink.motor_layouts import match_motors
from flightrt.firmware_interface.mavlink.parameters import Parameter, Parameters
from flightrt.firmware_interface.mavlink.profile import (
    AutopilotProfile,
    Failsafes,
    MotorMap,
    Requirement,
    ThrustMap,
    Values,
)
from flightrt.firmware_interface.mavlink.session import Session
from flightrt.policies.contract import Contract
from flightrt.runtime.actor import Actor
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.allocation import Allocation
from flightrt.vehicle.geometry import GRAVITY

MIN_POSITION_HZ = 80  # PX4 on a board gives a nominal 100, in whole IMU samples
MAX_DELAY_S = 0.03
MAX_HOVER_ERROR = 0.2
_LISTEN_S = 1.5
_RATE_SLACK = 0.97  # a stream at exactly the least rate must not fail on where the window fell


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    found: str
    remedy: str = ""


@dataclass(frozen=True)
class PreflightResult:
    checks: list[Check]
    thrust: ThrustMap
    failsafes: Failsafes
    delay_s: float
    """What the link adds to the airframe's rate loop."""
    motor_parameters: Values
    """Those that a log needs for its motors' outputs to mean anything, if they were read."""

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]


def preflight(
    session: Session,
    profile: AutopilotProfile,
    airframe: Airframe,
    actor: Actor | None,
    set_parameters: bool,
    reads_frame: bool = False,
) -> PreflightResult:
    """It changes a parameter only with `set_parameters`, and only on a vehicle that is disarmed."""
    link_checks, delay_s = _measure_link(session, profile)
    store = Parameters(session, profile.integers_as_bits)
    found = store.read([*(requirement.name for requirement in profile.requirements), *profile.facts])
    parameter_checks = []
    for requirement in profile.requirements:
        if requirement.name in found or not requirement.is_optional:
            check, parameter = _require(requirement, found.get(requirement.name), store, set_parameters, session)
            parameter_checks.append(check)
            found |= {requirement.name: parameter} if parameter else {}

    values = {name: parameter.value for name, parameter in found.items() if math.isfinite(parameter.value)}
    unread = [name for name in profile.facts if name not in values]
    motors = None if unread else profile.motor_map(values)
    if motors and not (0 <= motors.curve <= 1 and 0 <= motors.lowest < motors.highest <= 1):
        motors = None
    thrust = ThrustMap.of(airframe, motors or MotorMap(0.0))
    stations = [int(values[name]) for name in profile.station_parameters if name in values]
    frame = store.read(profile.frame_parameters(airframe.rotor_count)) if reads_frame else {}
    framing = {name: parameter.value for name, parameter in frame.items() if math.isfinite(parameter.value)}
    checks = [
        *link_checks,
        *parameter_checks,
        *_frame_checks(session, profile, airframe, framing),
        *_thrust_checks(profile, airframe, thrust, values.get(profile.hover_parameter) if motors else None, unread),
        *_station_checks(session, profile, stations),
        *([Check("Failsafe action", False, *objection)] if (objection := profile.objection(values)) else []),
        *_pilot_checks(actor.contract if actor else None, bool(actor and actor.backend.recurrent), airframe, delay_s),
    ]
    setpoint_s, station_s = (values.get(n, 0.0) for n in (profile.timeout_parameter, profile.station_timeout_parameter))
    failsafes = Failsafes(setpoint_s, station_s, stations[0] if stations else None)
    facts = {name: values[name] for name in profile.facts if name in values}
    return PreflightResult(checks, thrust, failsafes, delay_s, framing and framing | facts)


def _frame_checks(session: Session, profile: AutopilotProfile, airframe: Airframe, values: Values) -> Iterator[Check]:
    """MAVLink has no type for an odd number of rotors, so either neighbour will do for that."""
    reported = next(count for count, kind in FRAME_TYPES.items() if kind == session.vehicle.frame_type)
    if abs(reported - airframe.rotor_count) > 1:
        found = f"it reports {reported} rotors, and {airframe.name} has {airframe.rotor_count}"
        yield Check("Frame", False, found, "Give this vehicle's own --airframe, or on PX4 correct MAV_TYPE")
    elif motors := profile.motor_rotors(values):
        if match_motors(motors, airframe.allocation.rotors):
            yield Check("Frame", True, f"its parameters match {airframe.name}")
        else:
            found = f"its parameters have {Allocation(motors, 1.0)}, and {airframe.name} has {airframe.allocation}"
            yield Check(
                "Frame", False, found, "Give this vehicle's own --airframe, or correct its rotors' places and spins"
            )


def _measure_link(session: Session, profile: AutopilotProfile) -> tuple[list[Check], float]:
    receiver, clock = session.vehicle.receiver, session.clock
    counts, start_ns = (receiver.attitude.count, receiver.position.count), clock.now()
    trips_s, ages_s, reports = [], [], session.vehicle.counts[profile.mode_report.id]
    while clock.now() - start_ns < _LISTEN_S * SECOND:
        trips_s.append(session.round_trip_s())
        session.pause(0.1, lambda: ages_s.append(receiver.age_s))
    elapsed_s = (clock.now() - start_ns) / SECOND
    attitude_hz, position_hz = (
        (stream.count - before) / elapsed_s
        for stream, before in zip((receiver.attitude, receiver.position), counts, strict=True)
    )
    is_fast = attitude_hz >= MIN_STATE_HZ * _RATE_SLACK
    remedy = "use a faster link, turn off its other streams, and on PX4 raise MAV_n_RATE"
    why = "its estimator has no position" if not position_hz else profile.slow_position_remedy if is_fast else remedy
    checks = [
        Check("Attitude rate", is_fast, f"{attitude_hz:.0f} Hz", f"It needs {MIN_STATE_HZ} Hz: {remedy}"),
        Check(
            "Position rate",
            position_hz >= MIN_POSITION_HZ * _RATE_SLACK,
            f"{position_hz:.0f} Hz",
            f"It needs {MIN_POSITION_HZ} Hz: {why}",
        ),
    ]

    rate_hz = (session.vehicle.counts[profile.mode_report.id] - reports) / elapsed_s
    remedy = "flightrt would not see the pilot take over in time: update the firmware, or try again"
    checks.append(Check("Mode reports", rate_hz >= profile.min_mode_hz, f"{rate_hz:.0f} Hz", remedy))

    answered = [trip_s for trip_s in trips_s if trip_s is not None]
    delay_s = statistics.median(answered) + statistics.median(ages_s) if answered else math.inf
    found = f"{delay_s * 1000:.0f} ms from state to setpoint" if delay_s < 10 else "could not be measured"
    remedy = f"It needs {MAX_DELAY_S * 1000:g} ms or less: use a wire, and turn off the link's other streams"
    return [*checks, Check("Delay", delay_s <= MAX_DELAY_S, found, remedy)], min(delay_s, MAX_DELAY_S)


def _require(
    requirement: Requirement, parameter: Parameter | None, store: Parameters, may_set: bool, session: Session
) -> tuple[Check, Parameter | None]:
    if parameter is None or not math.isfinite(parameter.value):
        return Check(requirement.name, False, "could not be read", "Check the firmware's version"), None
    name, value = parameter.name, round(parameter.value, 6)
    is_accepted, better = requirement.accepts(value), requirement.better(value)
    if is_accepted and better == value:
        return Check(name, True, f"{value:g}"), parameter
    if not may_set:
        remedy = f"Set it to {better:g}, or pass --set-parameters"
    elif session.vehicle.armed:
        remedy = "Land and disarm first: flightrt changes no parameter on an armed vehicle"
    elif store.write(parameter, better):
        changed = replace(parameter, value=better)
        return Check(name, True, f"{better:g} (changed from {value:g}, and read back)"), changed
    else:
        remedy = f"It did not keep {better:g}; set it from a ground station"
    if is_accepted:
        return Check(name, True, f"{value:g}, and {better:g} would be safer"), parameter
    return Check(name, False, f"{value:g}: {requirement.risk}", remedy), parameter


def _thrust_checks(
    profile: AutopilotProfile, airframe: Airframe, thrust: ThrustMap, hover: float | None, unread: list[str]
) -> Iterator[Check]:
    if hover is None:
        found = f"{', '.join(unread)} could not be read" if unread else "its parameters are out of range"
        yield Check("Thrust curve", False, found, "Check the autopilot's motor parameters")
        return
    motors = thrust.motors
    span = f"signal {motors.lowest:g} to {motors.highest:g}"
    yield Check("Thrust curve", True, f"{motors.curve:g} on the autopilot ({span}), {thrust.curve:g} on the airframe")
    yield Check(
        "Hover thrust",
        abs(thrust.thrust_m_s2(min(max(hover, 0.0), 1.0)) / GRAVITY - 1) <= MAX_HOVER_ERROR,
        f"{profile.hover_parameter} is {hover:.2f}, and {airframe.name} needs {thrust.field(GRAVITY):.2f}",
        f"Correct the airframe's mass, thrust or curve, or {profile.hover_parameter} if that has never been set",
    )


def _station_checks(session: Session, profile: AutopilotProfile, stations: list[int]) -> Iterator[Check]:
    """ArduCopter obeys a joystick only from the systems that its failsafe watches."""
    if not stations:
        return
    vehicle, first, name = session.vehicle, stations[0], profile.station_parameters[0]
    if not 0 < first < 256:
        yield Check("Failsafe source", False, f"{name} is {first}", "Set it to a number from 1 to 255")
    elif masking := [system for system in vehicle.other_systems if first <= system <= max(stations)]:
        remedy = (
            "If the pilot's sticks are a radio's, give the ground station another system number. "
            if vehicle.radio and vehicle.radio.chancount
            else "No radio is heard, so fit one first, and then give the ground station another system number. "
        )
        yield Check(
            "Failsafe source",
            False,
            f"system {min(masking)} is a ground station, which would hide the loss of this computer",
            f"{remedy}A joystick on it stops working if either its number or {name} changes",
        )
    else:
        yield Check("Failsafe source", True, f"system {first} is free")


def _pilot_checks(contract: Contract | None, adapts: bool, airframe: Airframe, delay_s: float) -> Iterator[Check]:
    found = shortfalls(contract, airframe, adapts=adapts, on_rotors=False, link_delay_s=delay_s)
    for shortfall in found:
        yield Check("Pilots", False, describe(shortfall, airframe), shortfall.remedy)
    if not found:
        yield Check(
            "Pilots", True, f"{airframe.name} is within what {'the actor and ' * bool(contract)}the PID can hold"
        )
