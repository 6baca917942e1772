"""A contract in words."""

from collections.abc import Iterator

from flightrt.policies.action import Action, Thrust
from flightrt.policies.contract import Contract
from flightrt.policies.terms import Term

_QUANTITIES = {
    "position_error": "position less set-point",
    "velocity": "velocity",
    "absolute_position": "position",
    "absolute_velocity": "velocity over the ground",
    "rates": "angular velocity",
    "disturbance": "estimated disturbance",
    "specific_force": "accelerometer",
    "ahead": "the path in {times} s, less the position",
    "curve_ahead": "the path in {times} s, less what its velocity and acceleration explain",
    "path_velocity": "the set-point's velocity",
    "path_acceleration": "the set-point's acceleration",
    "path_jerk": "the set-point's jerk",
    "path_snap": "the set-point's snap",
    "heading_rate": "the set-point's rate of heading",
    "up": "up direction in the body frame, less (0, 0, 1)",
    "projected_gravity": "down direction in the body frame",
    "constant": "the constant {value}",
    "rotation_matrix": "rotation matrix by rows",
    "quaternion": "quaternion (w, x, y, z)",
    "euler": "roll, pitch, yaw",
    "action": "previous action",
    "command": "last command (thrust in g less 1, rates)",
    "thrust": "modelled thrust in g, less 1",
    "angular_acceleration": "modelled roll and pitch acceleration",
    "observer_lag": "the disturbance observer's lag",
    "rotor_lag": "the airframe's rotor lag",
    "rotor_thrust": "modelled rotor thrusts over hover, less 1",
    "thrust_to_weight": "the airframe's thrust to weight",
    "max_angular_acceleration": "the airframe's angular acceleration limit",
    "rate_half_rise": "the rate loop's half-rise time",
}
_UNITS = {
    "weight": "times the hover thrust",
    "newtons": "N",
    "newtons_above_hover": "N above hover",
    "full_thrust": "of full thrust",
    "hover_speed": "times the hover speed",
    "full_speed": "of full speed",
}

_TOPS = {
    "torques_n_m": "torques up to {} N m",
    "angles_rad": "angles up to {} rad",
    "velocity_m_s": "velocities up to {} m/s",
    "acceleration_m_s2": "accelerations up to {} m/s²",
    "rates_rad_s": "rates up to {} rad/s",
}


def describe_contract(contract: Contract) -> str:
    terms = (f"  {indices:>7}  {words}" for indices, words in describe_observation(contract))
    heading = f"Trained at {contract.rate_hz:g} Hz on {contract.airframe.label}. It observes:"
    lines = [heading, *terms, f"It gives {describe_action(contract.action)}."]
    if contract.paced_half_rise_s:
        lines.append(f"Its clock slows to match a rate loop that takes over {contract.paced_half_rise_s * 1000:g} ms.")
    if not contract.is_fed_forward:
        lines.append("It follows a path by itself, with no feed-forward from the law.")
    return "\n".join(lines)


def describe_observation(contract: Contract) -> Iterator[tuple[str, str]]:
    """For each term, its indices in the observation and what it holds."""
    layout = contract.layout
    for index, term in enumerate(contract.observation):
        slots = [slot for slot in layout if slot.term == index]
        spans = [_span(slot.start, slot.stop) for slot in slots] if term.stack else []
        spans = [*spans[:2], "..."] if len(spans) > 3 else spans
        yield ", ".join(spans) or _span(slots[0].start, slots[-1].stop), ", ".join(_phrases(term))


def _span(start: int, stop: int) -> str:
    return f"{start}-{stop - 1}" if stop - start > 1 else f"{start}"


def _phrases(term: Term) -> Iterator[str]:
    *sooner, last = [f"{time_s:g}" for time_s in term.ahead_s] or [""]
    times = f"{', '.join(sooner)} and {last}" if sooner else last
    yield _QUANTITIES[term.quantity].format(times=times, value=_numbers(term.value or ()))
    if term.frame:
        yield f"{term.frame} frame"
    if term.elements:
        yield f"elements {_numbers(term.elements)}"
    if term.lowpass_s:
        yield f"low-passed at {term.lowpass_s * 1000:g} ms"
    if term.soft_limit:
        yield f"softly limited to {term.soft_limit:g}"
    if term.clip:
        yield f"clipped to {_numbers(term.clip)}"
    if term.scale != 1:
        yield f"times {_numbers(term.scale)}"
    if term.offset != 0:
        yield f"plus {_numbers(term.offset)}"
    if term.history > 1:
        yield f"the last {term.history}, {'newest' if term.newest_first else 'oldest'} first"
    if term.delay:
        yield f"up to {term.delay} step{'s' * (term.delay > 1)} ago"
    if term.stack and term.history > 1:
        yield "by whole frames"


def describe_action(action: Action) -> str:
    ranges = [_numbers(ends) for ends in action.bounds]
    within = f"each in {ranges[0]}" if len({*ranges}) == 1 else f"in {', '.join(ranges)}"
    meanings = [_describe_thrust(action.thrust)] if action.thrust else []
    if action.balanced:
        meanings[0] += ", which the law balances"
    meanings += [words.format(_numbers(tops)) for key, words in _TOPS.items() if (tops := getattr(action, key))]
    if action.frame:
        meanings[0] += f" in the {action.frame} frame"
    names = ", ".join(name.replace("_", " ") for name in action.outputs)
    return f"{names}, {f'through {action.squash}, ' if action.squash else ''}{within}: {', and '.join(meanings)}"


def _describe_thrust(thrust: Thrust) -> str:
    text = f"{thrust.range[0]:g} to {thrust.range[1]:g} {_UNITS[thrust.unit]}"
    if thrust.fit_to_vehicle:
        text += " (or the vehicle's limit)"
    if thrust.slope:
        text += f", on a curve whose middle has a slope of {thrust.slope:g}"
    return text


def _numbers(values: float | tuple[float, ...]) -> str:
    return f"[{', '.join(f'{value:g}' for value in values)}]" if isinstance(values, tuple) else f"{values:g}"
