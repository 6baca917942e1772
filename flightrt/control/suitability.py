"""The one check of the PID and an actor against a vehicle, for every way of flying. docs/safety.md has its limits."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from flightrt.errors import InputError
from flightrt.policies.contract import Contract
from flightrt.vehicle.airframe import Airframe

# Within these, the PID held every airframe that was drawn at random and flown in the realistic protocol.
MAX_OWN_HALF_RISE_S, MAX_OTHER_HALF_RISE_S = 0.12, 0.2  # another rate loop has already dealt with the imbalance
MIN_ACCELERATION_RAD_S2 = 25.0
MAX_ROTOR_LAG_S = 0.25
MAX_UPSET_RAD = 3.0

_ALIKE = 1.5
_HOVER_ERROR = 0.15  # of the weight, in the thrust that the actor takes for a hover
_SLOWER_S = 0.03
_RETRAIN = "Train one for it with `flightrt train --airframe`, or fly sac.onnx or pid"


@dataclass(frozen=True)
class Shortfall:
    pilot: str
    cause: str
    remedy: str


def shortfalls(
    contract: Contract | None,
    airframe: Airframe,
    *,
    adapts: bool = False,
    on_rotors: bool = True,
    link_delay_s: float = 0.0,
) -> list[Shortfall]:
    """With no `contract`, of the PID alone. `on_rotors` says that the law's own rate loop flies, and not the vehicle's.

    An actor that `adapts` has a memory, so its contract's airframe says nothing of which others it can fly.
    """
    half_rise_s = link_delay_s + (airframe.own_half_rise_s if on_rotors else airframe.rate_half_rise_s)
    found = [Shortfall("the PID", *words) for words in _for_the_pid(airframe, half_rise_s, on_rotors)]
    if contract:
        # Unless the user is told to fly by the rotors, the vehicle's own rate loop may be the one that acts.
        either_s = max(half_rise_s, airframe.rate_half_rise_s + link_delay_s)
        causes = [*_past_its_ranges(contract, airframe, either_s)]
        if not (adapts or contract.observes("rate_half_rise")):
            causes += _unlike_its_own(contract, airframe, half_rise_s if needs_rotors(contract, airframe) else either_s)
        if not adapts:
            causes += _off_its_thrust_scale(contract, airframe)
        found += [Shortfall("the actor", cause, _RETRAIN) for cause in dict.fromkeys(causes)]
    return found


def needs_rotors(contract: Contract, airframe: Airframe) -> bool:
    """Whether only a command's rotors can fly the vehicle, and not its thrust and rates."""
    return contract.action.per_rotor or airframe.rate_half_rise_s > MAX_OTHER_HALF_RISE_S


ROTORS_ONLY = "The airframe's own rate loop is too slow for the PID, so fly it by the command's rotors."


def describe(shortfall: Shortfall, airframe: Airframe) -> str:
    return f"{airframe.name} is more than {shortfall.pilot} can hold: {shortfall.cause}"


def require_suitable(contract: Contract | None, airframe: Airframe, *, adapts: bool = False) -> None:
    for shortfall in shortfalls(contract, airframe, adapts=adapts):
        raise InputError(describe(shortfall, airframe), shortfall.remedy)


def _for_the_pid(airframe: Airframe, half_rise_s: float, on_rotors: bool) -> Iterator[tuple[str, str]]:
    if (acceleration := airframe.max_acceleration_rad_s2) < MIN_ACCELERATION_RAD_S2:
        yield (
            f"it turns at {acceleration:.3g} rad/s² at most, and a gust takes {MIN_ACCELERATION_RAD_S2:g}",
            "Check inertia_kg_m2 and the rotors' places, and raise or leave out rate_loop.max_acceleration_rad_s2",
        )
    elif airframe.rotors.lag_s > MAX_ROTOR_LAG_S:
        yield (
            f"its rotors lag {airframe.rotors.lag_s:g} s, and the limit is {MAX_ROTOR_LAG_S:g} s",
            "Check rotors.lag_s, which is the time that a step in thrust takes to be 63% done",
        )
    elif half_rise_s > (limit_s := MAX_OWN_HALF_RISE_S if on_rotors else MAX_OTHER_HALF_RISE_S):
        own = "" if on_rotors else "tune the autopilot's rate loop and give its gain as rate_loop.gain_per_s, "
        yield (
            f"its rate loop takes {half_rise_s:.3f} s to be half done, and the limit is {limit_s:g} s",
            f"Check rotors.lag_s and the [rate_loop] table; {own}or cut the delay",
        )
    elif on_rotors and upset_rad(airframe) > MAX_UPSET_RAD:
        yield (
            "it is so quick to tip, and its rotors so slow, that an ordinary imbalance would turn it over",
            "Check inertia_kg_m2, which may be too small, or leave it out for an estimate. Check rotors.lag_s too",
        )


def upset_rad(airframe: Airframe) -> float:
    """The lean that a hover's whole thrust on one side would give before the rotors could answer."""
    turning = airframe.vehicle().hover_turning_b
    answer_s = max(airframe.own_half_rise_s, airframe.rotors.lag_s / 2)
    return max(cast(float, turning.x), cast(float, turning.y)) * answer_s**2


def _past_its_ranges(contract: Contract, airframe: Airframe, half_rise_s: float) -> Iterator[str]:
    """An actor that is told of the vehicle clips each figure to the range that it was trained on."""
    slowest_s = max(half_rise_s, airframe.least_half_rise_s)
    pace = min(contract.paced_half_rise_s / slowest_s, 1.0) if contract.paced_half_rise_s else 1.0
    figures = {
        "thrust_to_weight": ("thrust to weight", airframe.level_thrust_to_weight, 1.0, False),
        "max_angular_acceleration": ("angular acceleration", airframe.max_acceleration_rad_s2, pace**2, False),
        "rate_half_rise": ("rate loop's half-rise time", half_rise_s, 1 / pace, True),
        "rotor_lag": ("rotor lag", airframe.rotors.lag_s, 1 / pace, True),
    }
    for term in contract.observation:
        if term.quantity in figures and term.clip:
            name, value, scale, less_is_easier = figures[term.quantity]
            limit = term.clip[less_is_easier] * scale
            if value > limit * 1.001 if less_is_easier else value < limit * 0.999:
                way = "up" if less_is_easier else "down"
                yield f"its {name} is {value:.3g}, and the actor was trained {way} to {limit:.3g}"


def _unlike_its_own(contract: Contract, airframe: Airframe, half_rise_s: float) -> Iterator[str]:
    """An actor that is told nothing of the vehicle knows only the one that it was trained on."""
    own = contract.airframe
    if not contract.action.per_rotor:
        if half_rise_s > _ALIKE * own.rate_half_rise_s + _SLOWER_S:
            yield f"its rate loop's half-rise time is {half_rise_s:.3g} s, {_against(own.rate_half_rise_s, own)}"
        return
    if airframe.rotors.lag_s > _ALIKE * own.rotors.lag_s + 0.01:
        yield f"its rotor lag is {airframe.rotors.lag_s:.3g} s, {_against(own.rotors.lag_s, own)}"
    ours, theirs = (cast(float, one.vehicle().hover_turning_b.x) for one in (airframe, own))
    if not 1 / _ALIKE <= ours / theirs <= _ALIKE:
        yield f"a hover's thrust turns it at {ours:.3g} rad/s², {_against(theirs, own)}"
    for axis, ours, theirs in zip(contract.action.axes, airframe.inertia, own.inertia, strict=False):
        if not 1 / _ALIKE <= ours / theirs <= _ALIKE:  # torques are in N m
            yield f"its {axis} inertia is {ours:.3g} kg m², {_against(theirs, own)}"
    ours, theirs = airframe.level_thrust_to_weight, own.level_thrust_to_weight
    if ours - 1 < (theirs - 1) / _ALIKE and ours < 2:
        yield f"its thrust to weight is {ours:.3g}, {_against(theirs, own)}"


def _off_its_thrust_scale(contract: Contract, airframe: Airframe) -> Iterator[str]:
    """Thrust in newtons, or as a share of full thrust, lifts another vehicle differently."""
    own, unit = contract.airframe, contract.action.thrust.unit if contract.action.thrust else ""
    if unit.startswith("full") and not contract.observes("thrust_to_weight"):
        ours, theirs = airframe.level_thrust_to_weight, own.level_thrust_to_weight
        if abs(ours / theirs - 1) >= _HOVER_ERROR:
            yield f"its thrust to weight is {ours:.3g}, {_against(theirs, own)}"
    ratio = airframe.mass_kg / own.mass_kg
    # Newtons above a hover still hover, and only their gain is wrong.
    is_off = {"newtons": abs(ratio - 1) >= _HOVER_ERROR, "newtons_above_hover": not 1 / _ALIKE <= ratio <= _ALIKE}
    if is_off.get(unit):
        yield f"its mass is {airframe.mass_kg:.3g} kg, {_against(own.mass_kg, own)}"


def _against(figure: float, own: Airframe) -> str:
    return f"against {figure:.3g} on {own.name}, which the actor was made for"
