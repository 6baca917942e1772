"""Values sorted by the sign that each mirror gives them, which is the form that the networks work in."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

type Mirrors = NDArray[np.float64]
"""Shape (4, n, n): what becomes of n values as they are, mirrored front to back, left to right, and both."""


# scipy.linalg has these two, and takes a quarter of a second to import.
def hadamard(size: int) -> NDArray[np.float64]:
    return np.asarray(np.kron([[1, 1], [1, -1]], hadamard(size // 2)) if size > 1 else [[1]], np.float64)


def block_diag(*blocks: NDArray[np.floating]) -> NDArray[np.float64]:
    corners = np.cumsum([(0, 0), *(block.shape for block in blocks)], axis=0)
    whole = np.zeros(corners[-1])
    for block, (top, left), (bottom, right) in zip(blocks, corners, corners[1:], strict=False):
        whole[top:bottom, left:right] = block
    return whole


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
