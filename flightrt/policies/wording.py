"""A contract in words."""

from collections.abc import Iterator

from flightrt.policies.contract import Action, Contract, Term

_QUANTITIES = {
    "position_error": "position less set-point",
    "velocity": "velocity",
    "rates": "angular velocity",
    "disturbance": "estimated disturbance",
    "specific_force": "accelerometer",
    "ahead": "the path in 0.1, 0.2, 0.3 and 0.4 s, less the position",
    "curve_ahead": "the path in 0.1, 0.2, 0.3 and 0.4 s, less what its velocity and acceleration explain",
    "path_velocity": "the set-point's velocity",
    "path_acceleration": "the set-point's acceleration",
    "path_jerk": "the set-point's jerk",
    "path_snap": "the set-point's snap",
    "heading_rate": "the set-point's rate of heading",
    "up": "up direction in the body frame, less (0, 0, 1)",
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
    start = 0
    for term in contract.observation:
        end = start + contract.width(term) * term.history
        yield f"{start}-{end - 1}" if end - start > 1 else f"{start}", ", ".join(_phrases(term))
        start = end


def _phrases(term: Term) -> Iterator[str]:
    yield _QUANTITIES[term.quantity]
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


def describe_action(action: Action) -> str:
    low, high = action.thrust.range
    text = (
        f"{', '.join(name.replace('_', ' ') for name in action.outputs)}, each in {_numbers(action.range)}: "
        f"{low:g} to {high:g} {_UNITS[action.thrust.unit]}"
    )
    if action.thrust.fit_to_vehicle:
        text += " (or the vehicle's limit)"
    if action.thrust.slope:
        text += f", on a curve whose middle has a slope of {action.thrust.slope:g}"
    if action.balanced:
        text += ", which the law balances"
    if action.rates_rad_s:
        text += f", and rates up to {_numbers(action.rates_rad_s)} rad/s"
    return text


def _numbers(values: float | tuple[float, ...]) -> str:
    return f"[{', '.join(f'{value:g}' for value in values)}]" if isinstance(values, tuple) else f"{values:g}"
