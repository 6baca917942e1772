"""Adam, and moving averages of weights, as native calls."""

import math

import numpy as np

from flightrt.compiler.calls import Call
from flightrt.tracing.scalar import Scalar, absolute, sqrt, where
from flightrt.training.learner.kernels import Floats, each, flat

_MOMENTUM, _MEMORY, _EPSILON = 0.9, 0.999, 1e-8
# A dead unit's moments would sink into the denormal numbers, on which some processors are a hundred times slower.
_NEGLIGIBLE = 1e-30


def _descend(
    weight: Scalar, gradient: Scalar, mean: Scalar, square: Scalar, size: Scalar, scale: Scalar
) -> list[Scalar]:
    mean = _MOMENTUM * mean + (1 - _MOMENTUM) * gradient
    square = _MEMORY * square + (1 - _MEMORY) * gradient * gradient + _NEGLIGIBLE
    step = size * mean / (sqrt(square) * scale + _EPSILON)
    return [weight - step, where(absolute(mean) < _NEGLIGIBLE, 0.0, mean), square]


class Adam:
    """`step` moves `weights` against `gradient`. Call `schedule` before each."""

    def __init__(self, weights: Floats) -> None:
        self.weights = weights
        self.gradient, self.mean, self.square = (flat(weights.size) for _ in range(3))
        self._size, self._scale = np.zeros((), np.float32), np.zeros((), np.float32)
        moments = self.mean, self.square
        self.step = each(_descend, [weights, *moments], weights, self.gradient, *moments, self._size, self._scale)

    def schedule(self, rate: float, number: int) -> None:
        """`number` counts the steps from 1."""
        self._size[()] = rate / (1 - _MOMENTUM**number)
        self._scale[()] = 1 / math.sqrt(1 - _MEMORY**number)


def _approach(target: Scalar, source: Scalar, share: Scalar) -> list[Scalar]:
    return [target + (source - target) * share]


def polyak_update(target: Floats, source: Floats, share: float) -> Call:
    return each(_approach, [target], target, source, np.array(share, np.float32))


def copy_of(weights: Floats) -> Floats:
    copy = flat(weights.size)
    copy[:] = weights
    return copy
