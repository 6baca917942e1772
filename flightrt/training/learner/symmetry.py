"""The airframe's mirror planes, and what they do to each value that a network sees or gives.

A network that respects them answers a mirrored situation with exactly the mirrored action. So it learns up to four
cases from each one, and has no steady offset to either side.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from flightrt.policies.contract import Contract
from flightrt.training.learner.basis import Mirrors, block_diag, hadamard
from flightrt.training.learner.normalizer import Normalizer
from flightrt.training.learner.quantities import TRAITS, observation_at, size_of, source_sizes

_SAME, _X, _Y, _XY = hadamard(4)


def _signs(*columns: NDArray[np.float64]) -> Mirrors:
    return np.array([np.diag(signs) for signs in np.transpose(columns)], float)


KINDS = {
    "scalar": _signs(_SAME),
    "vector": _signs(_X, _Y, _SAME),
    "matrix": _signs(*(row * column for row in (_X, _Y, _SAME) for column in (_X, _Y, _SAME))),
    "turn": _signs(_Y, _X, _XY),
    "tilting": _signs(_Y, _X),
    "yawing": _signs(_XY),
    "command": _signs(_SAME, _Y, _X, _XY),
}
_OUTPUTS = {"x": _X, "y": _Y, "roll": _Y, "pitch": _X, "yaw": _XY}
_TRIED_SPREADS = np.geomspace(1e-2, 1e6, 9)


def joined(parts: Iterable[Mirrors]) -> Mirrors:
    """The mirrors of several values laid end to end."""
    return np.array([block_diag(*mirror) for mirror in zip(np.zeros((4, 0, 0)), *parts, strict=True)])


def _only(mirrors: Mirrors, elements: Sequence[int] | None) -> Mirrors:
    """An element whose image is not among `elements` is left as it is, which `find_symmetries` then finds wrong."""
    if not elements:
        return mirrors
    picked = mirrors[:, elements][:, :, elements]
    is_whole = (abs(picked).sum(axis=1) == 1).all(axis=1)
    return np.where(is_whole[:, None, None], picked, picked * np.eye(len(elements)))


def _rotor_orders(contract: Contract) -> list[list[int] | None]:
    """A mirror reverses spins too. Behind a rate loop that holds the heading, an actor cannot tell them."""
    allocation, with_spins = (
        contract.airframe.allocation,
        contract.action.per_rotor or contract.observes("rotor_thrust"),
    )
    return [allocation.mirrored(*signs, with_spins=with_spins) for signs in zip(_X, _Y, strict=True)]


def frame_symmetries(contract: Contract) -> list[int]:
    """Which of the four the frame has: all, two or only the first. Both mirrors together are a half turn."""
    return _group([index for index, order in enumerate(_rotor_orders(contract)) if order])


def _group(found: list[int]) -> list[int]:
    return found[:2] if len(found) == 3 else found  # two near misses can add up to a miss


def find_symmetries(contract: Contract) -> list[int]:
    """Those of the frame that the contract keeps. A lopsided clip or range, or some rotors alone, can break one."""
    found = frame_symmetries(contract)
    return _group(
        [index for index in found if not index or (_acts_alike(contract, index) and _sees_alike(contract, index))]
    )


def _acts_alike(contract: Contract, index: int) -> bool:
    """Each output counts by its place in its own range, which a squash bends."""
    if not contract.action.squash:
        return True
    ends, mirror = np.array(contract.action.bounds), action_mirrors(contract)[index]
    return np.allclose(np.sort(mirror @ ends), ends)


def _sees_alike(contract: Contract, index: int) -> bool:
    """Try the law's own observation on values of every size, and on their mirror images."""
    random, normalizer, mirror = np.random.default_rng(0), Normalizer.of(contract), observation_mirrors(contract)[index]
    sizes = source_sizes(contract)
    turns = {quantity: mirrors_of(contract, TRAITS[quantity].kind, size)[index] for quantity, size in sizes.items()}
    for spreads in _TRIED_SPREADS:
        values = {quantity: spreads * random.standard_normal(size) for quantity, size in sizes.items()}
        images = {quantity: turns[quantity] @ value for quantity, value in values.items()}
        seen, image = (normalizer.apply(observation_at(contract, one)) for one in (values, images))
        if not np.allclose(mirror @ seen, image, 1e-6, 1e-6):
            return False
    return True


def _rotors(contract: Contract) -> Mirrors:
    """Only those of `frame_symmetries` mean anything."""
    same = np.eye(contract.airframe.rotor_count)
    return np.array([same[order] if order else same for order in _rotor_orders(contract)])


def mirrors_of(contract: Contract, kind: str, size: int) -> Mirrors:
    """`kind` is "action", "rotors", or one of `KINDS`, which repeats to fill `size`."""
    if kind in ("action", "rotors"):
        return action_mirrors(contract) if kind == "action" else _rotors(contract)
    return joined([KINDS[kind]] * (size // KINDS[kind].shape[1]))


def observation_mirrors(contract: Contract) -> Mirrors:
    """As its `Normalizer` leaves it."""
    terms = [
        _only(mirrors_of(contract, TRAITS[term.quantity].kind, size_of(contract, term)), term.elements)
        for term in contract.observation
    ]
    return joined(terms[slot.term] for slot in contract.layout)


def action_mirrors(contract: Contract) -> Mirrors:
    """With each output's range as -1 to 1."""
    action = contract.action
    mirrors = _signs(*(_OUTPUTS.get(name, _SAME) for name in action.outputs))
    if action.names_rotors:
        places = np.array([action.outputs.index(name) for name in action.used])
        mirrors[:, places[:, None], places] = _only(_rotors(contract), action.rotor_indices)
    return mirrors
