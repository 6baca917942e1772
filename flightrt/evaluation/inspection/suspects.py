"""The usual mistakes in a contract, each as the contract that would be right if it were the one."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations, permutations, product
from typing import Any, get_args

import numpy as np
from pydantic import ValidationError

from flightrt.evaluation.inspection.activations import COMMON
from flightrt.policies.action import UNUSED, Action, Thrust
from flightrt.policies.contract import Contract
from flightrt.policies.terms import Frame, Term
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import GRAVITY

MAX_TERMS = 24
"""Only this many terms are suspected, which bounds the search."""
_FACTORS = (2, 3, 5, 10, 20, 30, math.degrees(1), 100, 1000)
_BOTH_WAYS = (*_FACTORS, *(1 / factor for factor in _FACTORS))
_STEPS = [2 ** (step / 3) for step in range(-12, 13)]
_SIGNS = [signs for signs in product((1, -1), repeat=3) if -1 in signs]
_NED = np.array([1, -1, -1])
_AXES_OF = ("up", "projected_gravity", "euler")
_MATRICES: dict[int, list[Sequence[int]]] = {
    9: [range(9), (0, 3, 6, 1, 4, 7, 2, 5, 8)],
    6: [range(6), (0, 3, 6, 1, 4, 7), (0, 1, 3, 4, 6, 7), (0, 3, 1, 4, 2, 5)],
    3: [(0, 1, 2), (0, 3, 6), (6, 7, 8), (2, 5, 8)],
}
MOST_PERMUTED = 4


class Mistake(StrEnum):
    QUATERNION_ORDER = "quaternion order"
    FRAME = "frame"
    SIGN = "sign"
    MOTOR_ORDER = "motor order"
    ORDER = "order"
    OFFSET = "offset"
    SCALE = "scale"
    ACTIVATION = "activation"


@dataclass(frozen=True)
class Suspect:
    mistake: Mistake
    contract: Contract
    activation: str | None = None
    """To export the network with, in place of its own."""

    @property
    def doubt(self) -> float:
        """What its cost is multiplied by. Among many unlikely changes, some will beat the right one by a little."""
        is_rare = self.activation not in (None, *COMMON)
        return 1.3 if is_rare or self.mistake in (Mistake.ORDER, Mistake.OFFSET, Mistake.SCALE) else 1.0


type _Edit = tuple[Mistake, dict[str, Any]]
"""New values for the keys of a term, of the action, or of the contract."""


def suspects(contract: Contract, airframe: Airframe, likely_outputs: Sequence[str] = ()) -> list[Suspect]:
    """`likely_outputs` is one more order to try, for a frame with too many rotors to try them all."""
    found: dict[tuple[Any, ...], Suspect] = {(contract.observation, contract.action): Suspect(Mistake.SIGN, contract)}
    for mistake, keys in _edits(contract.model_copy(update={"airframe": airframe}), likely_outputs):
        try:
            changed = _with(contract, keys)
        except ValidationError:  # such as a rate past the limit
            continue
        found.setdefault((changed.observation, changed.action), Suspect(mistake, changed))
    return list(found.values())[1:]


def _with(contract: Contract, keys: dict[str, Any]) -> Contract:
    terms = tuple(Term(**term) if isinstance(term, dict) else term for term in keys.get("observation", ()))
    action = Action(**dict(contract.action) | keys["action"]) if "action" in keys else contract.action
    terms = terms or contract.observation
    least = 2 if any(part.since_format_2 for part in (*terms, action)) else 1
    parts = {"observation": terms, "action": action, "format": max(contract.format, least), "examples": ()}
    return Contract.model_validate(dict(contract) | parts)


def _edits(contract: Contract, likely_outputs: Sequence[str]) -> Iterator[_Edit]:
    terms = contract.observation
    edits = [list(_of_term(term, contract)) for term in terms[:MAX_TERMS]]
    # Whoever misreads a quantity does so in each term that has it.
    alike = defaultdict(list)
    for index, own in enumerate(edits):
        alike[terms[index].quantity, len(own)].append(index)
    for group in (*([index] for index in range(len(edits))), *(group for group in alike.values() if group[1:])):
        for together in zip(*(edits[index] for index in group), strict=True):
            changed = {index: dict(terms[index]) | keys for index, (_, keys) in zip(group, together, strict=True)}
            yield together[0][0], {"observation": [changed.get(index, term) for index, term in enumerate(terms)]}
    for mistake, keys in _of_action(contract, likely_outputs):
        yield mistake, {"action": keys}
    yield from _of_axes(contract)
    yield from _of_layout(terms)


def _tidy(values: Iterable[float]) -> tuple[float, ...]:
    """As a person would write them."""
    return tuple(float(f"{value:.6g}") + 0.0 for value in values)


def _scaled(term: Term, factors: Any) -> dict[str, Any]:
    scales = _tidy(np.atleast_1d(np.multiply(term.scale, factors)))
    return {"scale": scales[0] if len(set(scales)) == 1 else scales}


def _elements(term: Term, contract: Contract) -> list[int]:
    return list(term.elements or range(contract.width(term)))


def _picking(term: Term, elements: Iterable[int], contract: Contract) -> dict[str, Any]:
    picked, size = tuple(elements), term.size(contract.action_size, contract.airframe.rotor_count)
    return {"elements": None if picked == tuple(range(size)) else picked}


def _has_axes(term: Term) -> bool:
    return bool(term.frame) or term.quantity in _AXES_OF


def _in_ned(term: Term, contract: Contract) -> dict[str, Any]:
    """Half a turn about x, of the world and of the body."""
    signs = {"quaternion": np.array([1, *_NED]), "rotation_matrix": np.outer(_NED, _NED).ravel()}
    pattern = _NED if _has_axes(term) else signs.get(term.quantity, np.ones(1))
    return _scaled(term, pattern[np.array(_elements(term, contract)) % len(pattern)])


def _of_term(term: Term, contract: Contract) -> Iterator[_Edit]:
    elements = _elements(term, contract)
    yield from _of_attitude(term, contract)
    if term.frame:
        yield from ((Mistake.FRAME, {"frame": frame}) for frame in ("world", "body"))
    yield Mistake.FRAME, _in_ned(term, contract)
    yield Mistake.SIGN, _scaled(term, -1)
    yield Mistake.SIGN, _scaled(term, np.sign(term.scale))
    if _has_axes(term):
        axes = np.array(elements) % 3
        yield from ((Mistake.SIGN, _scaled(term, np.array(signs)[axes])) for signs in _SIGNS)
        for order in permutations(range(3)):
            yield Mistake.ORDER, _picking(term, (at - at % 3 + order[at % 3] for at in elements), contract)
        x_for_y = _picking(term, (at + (1, -1, 0)[at % 3] for at in elements), contract)
        yield Mistake.FRAME, x_for_y | _scaled(term, np.where(axes == 2, -1, 1))  # ENU for NED
    elif term.quantity != "rotation_matrix" and len(elements) <= 8:
        yield from ((Mistake.SIGN, _scaled(term, 1 - 2 * row)) for row in np.eye(len(elements)))
    yield Mistake.ORDER, _picking(term, sorted(elements), contract)

    yield Mistake.OFFSET, {"offset": 0.0}
    if _has_axes(term) and len(elements) == 3:  # a target 1 m up, or gravity left in
        for sign in (1, -1):
            yield Mistake.OFFSET, {"offset": _tidy(term.offset + np.multiply(term.scale, [0, 0, sign]))}
    yield Mistake.SCALE, _scaled(term, 1 / np.maximum(np.abs(term.scale), 1e-9))
    yield Mistake.SCALE, _scaled(term, 1 / np.maximum(np.square(term.scale), 1e-9))  # a divisor taken for a factor
    yield from ((Mistake.SCALE, _scaled(term, factor)) for factor in _BOTH_WAYS)


def _of_attitude(term: Term, contract: Contract) -> Iterator[_Edit]:
    width = contract.width(term)
    if term.quantity == "quaternion" and width == 4:
        for order in ((0, 1, 2, 3), (1, 2, 3, 0)):
            yield Mistake.QUATERNION_ORDER, _picking(term, order, contract)
        yield Mistake.FRAME, _scaled(term, np.where(np.array(_elements(term, contract)) == 0, 1, -1))  # the inverse
    if term.quantity == "rotation_matrix":
        yield from ((Mistake.FRAME, _picking(term, picked, contract)) for picked in _MATRICES.get(width, ()))
    if term.quantity in ("up", "projected_gravity"):
        yield from ((Mistake.FRAME, {"quantity": name}) for name in ("up", "projected_gravity"))


def _of_axes(contract: Contract) -> Iterator[_Edit]:
    """One convention that is wrong in all the terms, and perhaps in the action too."""
    terms, action = contract.observation, contract.action
    in_ned = [dict(term) | _in_ned(term, contract) for term in terms]
    yield Mistake.FRAME, {"observation": in_ned}
    if action.axes:
        signs = [1 if axis in ("x", "roll") else -1 for axis in action.axes]
        yield Mistake.FRAME, {"observation": in_ned, "action": _with_tops(action, signs)}
    for frame in ("world", "body"):
        moved = [dict(term) | {"frame": frame} if term.frame and term.quantity != "rates" else term for term in terms]
        yield Mistake.FRAME, {"observation": moved}


def _of_layout(terms: tuple[Term, ...]) -> Iterator[_Edit]:
    for one, other in combinations(range(min(len(terms), MAX_TERMS)), 2):
        swapped = list(terms)
        swapped[one], swapped[other] = terms[other], terms[one]
        yield Mistake.ORDER, {"observation": swapped}
    for group in dict.fromkeys(term.stack or term for term in terms[:MAX_TERMS] if term.history > 1):
        turned = [
            dict(term) | {"newest_first": not term.newest_first} if group in (term, term.stack) else term
            for term in terms
        ]
        yield Mistake.ORDER, {"observation": turned}
    for stack in (None, "frames"):
        yield Mistake.ORDER, {"observation": [dict(t) | {"stack": stack} if t.history > 1 else t for t in terms]}


def _with_tops(action: Action, factors: Any) -> dict[str, Any]:
    tops, keys = _tidy(np.multiply([*action.tops.values()], factors)), {}
    for key in dict.fromkeys((action.tops_key or "rates_rad_s", "rates_rad_s")):
        count = len(getattr(action, key))
        keys[key], tops = tops[:count], tops[count:]
    return keys


def _of_action(contract: Contract, likely_outputs: Sequence[str]) -> Iterator[_Edit]:
    action = contract.action
    for order in (*_orders(action.used), *filter(None, [likely_outputs])):
        names = iter(order)
        outputs = tuple(name if name == UNUSED else next(names) for name in action.outputs)
        yield Mistake.MOTOR_ORDER if action.names_rotors else Mistake.ORDER, {"outputs": outputs}
    if action.frame:
        yield from ((Mistake.FRAME, {"frame": frame}) for frame in get_args(Frame.__value__))
    if axes := action.axes:
        yield from ((Mistake.SIGN, _with_tops(action, signs)) for signs in product((1, -1), repeat=len(axes)))
        for factor in _BOTH_WAYS:
            yield Mistake.SCALE, _with_tops(action, factor)
            yield Mistake.SCALE, _with_tops(action, [factor if axis == "yaw" else 1 for axis in axes])
    yield from ((Mistake.SCALE, {"range": ends}) for ends in ((-1.0, 1.0), (0.0, 1.0)))
    yield Mistake.SCALE, {"squash": None if action.squash else "tanh"}
    if action.thrust:
        for keys in _of_thrust(action.thrust, contract):
            yield Mistake.SCALE, {"thrust": dict(action.thrust) | keys}


def _orders(names: Sequence[str]) -> Iterator[Sequence[str]]:
    if len(names) <= MOST_PERMUTED:
        yield from permutations(names)
        return
    for base in (names, sorted(names)):
        for turn in range(len(names)):
            yield (turned := [*base[turn:], *base[:turn]])
            yield turned[::-1]
    for one, other in combinations(names, 2):
        yield [{one: other, other: one}.get(name, name) for name in names]


def _of_thrust(thrust: Thrust, contract: Contract) -> Iterator[dict[str, Any]]:
    airframe, (low, high) = contract.airframe, thrust.range
    weight_n, rotors = airframe.mass_kg * GRAVITY, airframe.rotor_count
    share = weight_n / (rotors * airframe.rotors.max_thrust_n)
    hovers = {
        "newtons": weight_n / (rotors if contract.action.names_rotors else 1),
        "newtons_above_hover": 0.0,
        "full_thrust": share,
        "full_speed": math.sqrt(share),
    }
    hover = hovers.get(thrust.unit, 1.0)
    yield from ({"unit": unit} for unit in get_args(Thrust.model_fields["unit"].annotation))
    yield from ({"range": ends} for ends in ((0.0, 1.0), (0.0, 2.0)))
    for factor in (rotors, 1 / rotors, GRAVITY, 1 / GRAVITY, *_STEPS):
        about_hover = (hover + (low - hover) * factor, hover + (high - hover) * factor)
        about_middle = (hover - (high - low) / 2 * factor, hover + (high - low) / 2 * factor)
        for ends in ((low * factor, high * factor), about_hover, about_middle, (low, low + (high - low) * factor)):
            yield {"range": tuple(float(f"{end:.3g}") + 0.0 for end in ends)}
