"""The actor's observation, term by term, as its contract says."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import batched, islice

from flightrt.control.estimator import Estimate, smoothing
from flightrt.control.feed_forward import FeedForward, command_in_frame, estimate_in_frame, into_frame
from flightrt.control.rate_loop import Response, balance, pace
from flightrt.control.setpoint import Setpoint, coasting_w
from flightrt.policies.contract import Contract
from flightrt.policies.terms import Term
from flightrt.tracing.records import choose
from flightrt.tracing.scalar import Flag, Scalar, clip, negate, sqrt, where
from flightrt.vehicle.geometry import GRAVITY, UP
from flightrt.vehicle.model import Vehicle
from flightrt.vehicle.state import Command


@dataclass
class ObservationMemory:
    filtered: list[Scalar]
    """The low-pass state of each term that has one, in the contract's order."""
    past: list[Scalar]
    """The earlier values of each term that has a history, oldest first."""
    present: list[Scalar]
    """Each term's values on the latest tick, which join `past` when a training step ends."""
    last_action: list[Scalar]
    started: Flag = False

    @staticmethod
    def for_contract(contract: Contract) -> ObservationMemory:
        terms = [(term, contract.width(term)) for term in contract.observation]
        return ObservationMemory(
            filtered=[0.0] * sum(width for term, width in terms if term.lowpass_s),
            past=[0.0] * sum(width * term.depth for term, width in terms),
            present=[0.0] * sum(width for _, width in terms),
            last_action=[0.0] * contract.action_size,
        )


def quantities(
    contract: Contract,
    vehicle: Vehicle,
    estimate: Estimate,
    response: Response,
    setpoint: Setpoint,
    fed: FeedForward,
    sent: Command,
    last_action: list[Scalar],
) -> dict[tuple[str, str | None], Iterable[Scalar]]:
    """Everything that a term can ask for, by quantity and frame. Tracing keeps only what is used."""
    pace = actor_pace(contract, vehicle, response)
    coasted_w = coasting_w(setpoint.velocity_w, setpoint.acceleration_w, contract.ahead_s)
    if contract.is_fed_forward:
        estimate, sent = estimate_in_frame(fed, vehicle, estimate, setpoint), command_in_frame(fed, vehicle, sent)
        seen = estimate.seen
        if contract.action.steers_yaw:
            seen = replace(seen, rates_b=seen.rates_b - UP * setpoint.heading_rate_rad_s)
    else:
        seen = estimate.seen
        seen = replace(
            seen, position_w=seen.position_w - setpoint.position_w, velocity_w=seen.velocity_w - setpoint.velocity_w
        )
    attitude = seen.attitude
    # An actor's "world" has x along the held heading, so that it can take over a vehicle facing any way.
    relative = setpoint.heading.inverse() * attitude
    heading, rotors_g = attitude.heading(), estimate.rotors_g
    if contract.action.balanced:
        rotors_g = [rotor / factor for rotor, factor in zip(rotors_g, balance(vehicle, estimate), strict=True)]
    found: dict[tuple[str, str | None], Iterable[Scalar]] = {
        ("up", None): attitude.rows()[2] - UP,
        ("projected_gravity", None): attitude.rows()[2] * -1.0,
        ("rotation_matrix", None): [value for row in relative.rows() for value in row],
        ("quaternion", None): [where(relative.w < 0, -part, part) for part in relative],
        ("euler", None): relative.euler(),
        ("action", None): last_action,
        ("command", None): [sent.thrust_m_s2 / GRAVITY - 1, *(sent.rates_b / pace)],
        ("thrust", None): [estimate.thrust_m_s2 / GRAVITY - 1],
        ("rotor_thrust", None): [rotor - 1 for rotor in rotors_g],
        ("angular_acceleration", None): [*((response.acceleration_b - fed.turning_b) / (pace * pace))][:2],
        ("thrust_to_weight", None): [vehicle.level_thrust_m_s2 / GRAVITY / fed.load],
        ("max_angular_acceleration", None): [vehicle.max_acceleration_rad_s2 / (pace * pace)],
        ("rate_half_rise", None): [response.half_rise_s * pace],
        ("rotor_lag", None): [vehicle.rotor_lag_s * pace],
        ("observer_lag", None): [2 * pace / estimate.filters.velocity.width_rad_s],
        ("heading_rate", None): [setpoint.heading_rate_rad_s / pace],
    }
    offset_w = seen.position_w - into_frame(fed, setpoint.trim_w)
    ahead_w = [into_frame(fed, one + other) - offset_w for one, other in zip(coasted_w, setpoint.curve_w, strict=True)]
    for name, vectors_w in (
        ("position_error", [offset_w * (pace * pace)]),
        ("velocity", [seen.velocity_w * pace]),
        ("absolute_position", [setpoint.position_w + offset_w]),
        ("absolute_velocity", [(into_frame(fed, setpoint.velocity_w) + seen.velocity_w) * pace]),
        ("disturbance", [estimate.disturbance_w]),
        ("ahead", [point_w * (pace * pace) for point_w in ahead_w]),
        ("curve_ahead", [into_frame(fed, point_w) for point_w in setpoint.curve_w]),
        ("path_velocity", [into_frame(fed, setpoint.velocity_w) * pace]),
        ("path_acceleration", [into_frame(fed, setpoint.acceleration_w)]),
        ("path_jerk", [into_frame(fed, setpoint.jerk_w) / pace]),
        ("path_snap", [into_frame(fed, setpoint.snap_w) / (pace * pace)]),
    ):
        for frame, turn in (("world", setpoint.heading), ("body", attitude), ("heading", heading)):
            found[name, frame] = [value for vector_w in vectors_w for value in turn.unrotate(vector_w)]
    for name, vector_b in (("rates", seen.rates_b / pace), ("specific_force", estimate.rotation.specific_force_b)):
        found[name, "world"], found[name, "body"] = relative.rotate(vector_b), vector_b
        found[name, "heading"] = (heading.inverse() * attitude).rotate(vector_b)
    return found


def actor_pace(contract: Contract, vehicle: Vehicle, response: Response) -> Scalar:
    """The actor's seconds in one of ours. A slow vehicle moves as a quick one does, on a larger scale."""
    return pace(vehicle, response.half_rise_s, contract.paced_half_rise_s) if contract.paced_half_rise_s else 1.0


def observe(
    contract: Contract,
    memory: ObservationMemory,
    available: dict[tuple[str, str | None], Iterable[Scalar]],
    dt_s: Scalar,
    step_ended: Flag,
) -> list[Scalar]:
    """The observation for this tick. `step_ended` says that a training step ended with the last one."""
    old_filtered, old_past, old_present = iter(memory.filtered), iter(memory.past), iter(memory.present)
    memory.filtered, memory.past, memory.present = [], [], []
    by_age: list[list[list[Scalar]]] = []
    for term in contract.observation:
        values = _picked(contract, term, available)
        if term.lowpass_s:
            share = where(memory.started, smoothing(dt_s, term.lowpass_s), 1.0)
            values = [old + (new - old) * share for new, old in zip(values, old_filtered, strict=False)]
            memory.filtered += values
        values = _shaped(term, values)
        *past, before = (list(islice(source, len(values))) for source in [old_past] * term.depth + [old_present])
        if contract.hold:
            values = choose(step_ended | negate(memory.started), values, before)
        past = choose(step_ended, [*past, before][1:], past)
        past = choose(memory.started, past, [values] * len(past))
        memory.past += [value for step in past for value in step]
        memory.present += values
        by_age.append([values, *past[::-1]])
    return [value for slot in contract.layout for value in by_age[slot.term][slot.age]]


def _picked(contract: Contract, term: Term, available: dict[tuple[str, str | None], Iterable[Scalar]]) -> list[Scalar]:
    values: list[Scalar] = list(term.value or available[term.quantity, term.frame])
    if term.ahead_s:
        points = dict(zip(contract.ahead_s, batched(values, 3, strict=True), strict=True))
        values = [value for time_s in term.ahead_s for value in points[time_s]]
    return [values[index] for index in term.elements or range(len(values))]


def _shaped(term: Term, values: list[Scalar]) -> list[Scalar]:
    if term.soft_limit:
        shrink = 1 / sqrt(1 + sum(value * value for value in values) / term.soft_limit**2)
        values = [value * shrink for value in values]
    if term.clip:
        values = [clip(value, *term.clip) for value in values]
    scales, offsets = (x if isinstance(x, tuple) else (x,) * len(values) for x in (term.scale, term.offset))
    return [value * scale + offset for value, scale, offset in zip(values, scales, offsets, strict=True)]
