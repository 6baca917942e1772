"""The checklist that must pass before flightrt commands a vehicle."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, replace

from flightrt.control.suitability import describe, shortfalls
from flightrt.control.timing import SECOND
from flightrt.firmware_interface.mavlink.connection import FRAME_TYPES, MIN_STATE_HZ
from flightrt.firmware_interface.mavlink.parameters import Parameter, Parameters
from flightrt.firmware_interface.mavlink.profile import AutopilotProfile, MotorMap, Requirement, ThrustMap
from flightrt.firmware_interface.mavlink.session import Session
from flightrt.policies.contract import Contract
from flightrt.runtime.actor import Actor
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import GRAVITY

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
    timeout_s: float
    """After this long without a setpoint, the autopilot acts by itself."""
    station: int | None
    """The system to be while commanding, so that the autopilot's failsafe watches our heartbeat."""
    delay_s: float
    """What the link adds to the airframe's rate loop."""

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]


def preflight(
    session: Session, profile: AutopilotProfile, airframe: Airframe, actor: Actor | None, set_parameters: bool
) -> PreflightResult:
    """It changes a parameter only with `set_parameters`, and only on a vehicle that is disarmed."""
    link_checks, delay_s = _measure_link(session, profile)
    store = Parameters(session, profile.integers_as_bits)
    found = store.read([*(requirement.names for requirement in profile.requirements), *profile.facts])
    parameter_checks = []
    for requirement in profile.requirements:
        check, parameter = _require(requirement, found.get(requirement.names[0]), store, set_parameters, session)
        parameter_checks.append(check)
        found |= {requirement.names[0]: parameter} if parameter else {}

    values = {name: parameter.value for name, parameter in found.items() if math.isfinite(parameter.value)}
    unread = [names[0] for names in profile.facts if names[0] not in values]
    motors = None if unread else profile.motor_map(values)
    if motors and not (0 <= motors.curve <= 1 and 0 <= motors.lowest < motors.highest <= 1):
        motors = None
    thrust = ThrustMap.of(airframe, motors or MotorMap(0.0))
    station = int(values[profile.station_parameter]) if profile.station_parameter in values else None
    checks = [
        *link_checks,
        *parameter_checks,
        *_frame_checks(session, airframe),
        *_thrust_checks(profile, airframe, thrust, values.get(profile.hover_parameter) if motors else None, unread),
        *_station_checks(session, profile, station),
        *_pilot_checks(actor.contract if actor else None, bool(actor and actor.backend.recurrent), airframe, delay_s),
    ]
    return PreflightResult(checks, thrust, values.get(profile.timeout_parameter, 0.0), station, delay_s)


def _frame_checks(session: Session, airframe: Airframe) -> Iterator[Check]:
    """MAVLink has no type for an odd number of rotors, so either neighbour will do for that."""
    reported = next(count for count, kind in FRAME_TYPES.items() if kind == session.vehicle.frame_type)
    if abs(reported - airframe.rotor_count) > 1:
        found = f"it reports {reported} rotors, and {airframe.name} has {airframe.rotor_count}"
        yield Check("Frame", False, found, "Give this vehicle's own --airframe, or on PX4 correct MAV_TYPE")


def _measure_link(session: Session, profile: AutopilotProfile) -> tuple[list[Check], float]:
    receiver, clock = session.vehicle.receiver, session.clock
    counts, start_ns = (receiver.attitude.count, receiver.position.count), clock.now()
    trips_s, ages_s, reports = [], [], session.vehicle.counts[profile.mode_report.id]
    while clock.now() - start_ns < _LISTEN_S * SECOND:
        trips_s.append(session.round_trip_s())
        session.pause(0.1, lambda: ages_s.append(receiver.age_s))
    elapsed_s = (clock.now() - start_ns) / SECOND
    checks = []
    for name, stream, before in zip(
        ("Attitude", "Position"), (receiver.attitude, receiver.position), counts, strict=True
    ):
        rate_hz = (stream.count - before) / elapsed_s
        remedy = (
            f"It needs {MIN_STATE_HZ} Hz: use a faster link, turn off its other streams, and on PX4 raise MAV_n_RATE"
        )
        checks.append(Check(f"{name} rate", rate_hz >= MIN_STATE_HZ * _RATE_SLACK, f"{rate_hz:.0f} Hz", remedy))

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
        return Check(requirement.names[0], False, "could not be read", "Check the firmware's version"), None
    name, value = parameter.name, parameter.value
    if requirement.accepts(round(value, 6)):
        return Check(name, True, f"{value:g}"), parameter
    better = requirement.better(value)
    if not may_set:
        remedy = f"Set it to {better:g}, or pass --set-parameters"
    elif session.vehicle.armed:
        remedy = "Land and disarm first: flightrt changes no parameter on an armed vehicle"
    elif store.write(parameter, better):
        return Check(name, True, f"{better:g} (changed from {value:g}, and read back)"), replace(
            parameter, value=better
        )
    else:
        remedy = f"It did not keep {better:g}; set it from a ground station"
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


def _station_checks(session: Session, profile: AutopilotProfile, station: int | None) -> Iterator[Check]:
    if station is not None:
        masked = station in session.vehicle.other_systems or not 0 < station < 256
        yield Check(
            "Failsafe source",
            not masked,
            f"system {station} is " + ("a ground station, which would hide flightrt's death" if masked else "free"),
            f"Set {profile.station_parameter} to a number that no ground station uses, such as 250",
        )


def _pilot_checks(contract: Contract | None, adapts: bool, airframe: Airframe, delay_s: float) -> Iterator[Check]:
    found = shortfalls(contract, airframe, adapts=adapts, on_rotors=False, link_delay_s=delay_s)
    for shortfall in found:
        yield Check("Pilots", False, describe(shortfall, airframe), shortfall.remedy)
    if not found:
        yield Check(
            "Pilots", True, f"{airframe.name} is within what {'the actor and ' * bool(contract)}the PID can hold"
        )
