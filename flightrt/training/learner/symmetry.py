"""The airframe's mirror planes, and what they do to each value that a network sees or gives.

A network that respects them answers a mirrored situation with exactly the mirrored action. So it learns up to four
cases from each one, and has no steady offset to either side.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag, hadamard

from flightrt.control.reference import AHEAD_S
from flightrt.policies.contract import Contract

type Mirrors = NDArray[np.float64]
"""Shape (4, n, n): what becomes of n values as they are, mirrored front to back, left to right, and both."""

_SAME, _X, _Y, _XY = hadamard(4)


def _signs(*columns: NDArray[np.int64]) -> Mirrors:
    return np.array([np.diag(signs) for signs in np.transpose(columns)], float)


KINDS = {
    "scalar": _signs(_SAME),
    "vector": _signs(_X, _Y, _SAME),
    "points": _signs(*(_X, _Y, _SAME) * len(AHEAD_S)),
    "turn": _signs(_Y, _X, _XY),
    "tilting": _signs(_Y, _X),
    "command": _signs(_SAME, _Y, _X, _XY),
}
_QUANTITY_KINDS = {
    **dict.fromkeys(("position_error", "velocity", "up", "disturbance"), "vector"),
    **dict.fromkeys(("thrust_to_weight", "max_angular_acceleration", "rate_half_rise"), "scalar"),
    **dict.fromkeys(("thrust", "rotor_lag", "observer_lag"), "scalar"),
    **dict.fromkeys(("rates", "euler"), "turn"),
    "angular_acceleration": "tilting",
    "command": "command",
    "curve_ahead": "points",
}


def joined(parts: Iterable[Mirrors]) -> Mirrors:
    """The mirrors of several values laid end to end."""
    return np.array([block_diag(*mirror) for mirror in zip(np.zeros((4, 0, 0)), *parts, strict=True)])


def _only(mirrors: Mirrors, elements: Sequence[int] | None) -> Mirrors:
    return mirrors[:, elements][:, :, elements] if elements else mirrors


def _rotor_orders(contract: Contract) -> list[list[int] | None]:
    """A mirror reverses spins too. Behind a rate loop that holds the heading, an actor cannot tell them."""
    allocation = contract.airframe.allocation
    return [allocation.mirrored(*signs, with_spins=contract.action.per_rotor) for signs in zip(_X, _Y, strict=True)]


def frame_symmetries(contract: Contract) -> list[int]:
    """Which of the four the frame has: all, two or only the first. Both mirrors together are a half turn."""
    found = [index for index, order in enumerate(_rotor_orders(contract)) if order]
    return found[:2] if len(found) == 3 else found  # two near misses can add up to a miss


def _rotors(contract: Contract) -> Mirrors:
    """Only those of `frame_symmetries` mean anything."""
    same = np.eye(contract.airframe.rotor_count)
    return np.array([same[order] if order else same for order in _rotor_orders(contract)])


def observation_mirrors(contract: Contract) -> Mirrors:
    def of(quantity: str) -> Mirrors:
        return _rotors(contract) if quantity == "rotor_thrust" else KINDS[_QUANTITY_KINDS[quantity]]

    return joined(_only(of(term.quantity), term.elements) for term in contract.observation)


def action_mirrors(contract: Contract) -> Mirrors:
    return _rotors(contract) if contract.action.per_rotor else _only(KINDS["command"], range(contract.action_size))


@dataclass(frozen=True)
class Basis:
    """Orthonormal combinations of some values, sorted into classes by the sign that each mirror gives them.

    A layer that respects the mirrors joins only values of one class. With all four it is four small layers, and
    a quarter of the arithmetic. The first class is the one that no mirror changes.
    """

    classes: tuple[NDArray[np.float64], ...]

    @staticmethod
    def of(mirrors: Mirrors, symmetries: Sequence[int] = range(4)) -> Basis:
        """There is a class for each of `symmetries`. With only the first, it is of the values as they are."""
        classes = []
        for projection in np.tensordot(hadamard(len(symmetries)), mirrors[list(symmetries)], 1):
            # Values that the mirrors exchange give the same row, so only the first of them is kept.
            rows = projection[[row[i] > 0 and not row[:i].any() for i, row in enumerate(projection)] or slice(0)]
            classes.append(rows / np.linalg.norm(rows, axis=1, keepdims=True))
        return Basis(tuple(classes))

    @staticmethod
    def side_by_side(*parts: Basis) -> Basis:
        """For the values of `parts` laid end to end. Within each class they keep that order."""
        return Basis(tuple(block_diag(*rows) for rows in zip(*(part.classes for part in parts), strict=True)))

    @property
    def sizes(self) -> list[int]:
        return [len(rows) for rows in self.classes]

    @property
    def matrix(self) -> NDArray[np.float64]:
        return np.vstack(self.classes)
