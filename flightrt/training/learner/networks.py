"""ReLU networks whose forward and backward passes are chains of native calls.

Every layer is kept as one block for each class of a `Basis`. Around the ReLU, a Hadamard transform takes a
hidden unit's classes to its mirror images and back. The first row of the first class always holds ones, and so
the first column of its block is the bias.
"""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from flightrt.compiler.calls import Call, chain
from flightrt.tracing.scalar import Scalar, maximum, where
from flightrt.training.learner.basis import Basis, block_diag, hadamard
from flightrt.training.learner.kernels import Floats, batch, each, flat, outer, product

type Blocks = list[Floats]
"""One matrix for each class."""
type Layer = tuple[NDArray[np.float64], NDArray[np.float64]]
"""A plain one: a matrix of outputs by inputs, and a bias."""


def _hadamard(values: Sequence[Scalar]) -> list[Scalar]:
    if (half := len(values) // 2) == 0:
        return list(values)
    pairs = list(zip(_hadamard(values[:half]), _hadamard(values[half:]), strict=True))
    return [a + b for a, b in pairs] + [a - b for a, b in pairs]


def _to_classes(images: list[Scalar]) -> list[Scalar]:
    return [value * len(images) ** -0.5 for value in _hadamard(images)]


def _activate(sums: list[Scalar]) -> list[Scalar]:
    return _to_classes([maximum(image, 0.0) for image in _hadamard(sums)])


def _deactivate(sums: list[Scalar], gradients: list[Scalar]) -> list[Scalar]:
    images = zip(_hadamard(sums), _hadamard(gradients), strict=True)
    return _to_classes([where(image > 0, gradient, 0.0) for image, gradient in images])


@cache
def _combination(matrix: tuple[tuple[float, ...], ...]) -> Callable[[list[Scalar]], list[Scalar]]:
    """One function for each matrix, so that its kernel is compiled once."""

    def combine(values: list[Scalar]) -> list[Scalar]:
        return [sum(value * weight for weight, value in zip(row, values, strict=True) if weight) for row in matrix]

    return combine


def rows_of(blocks: Blocks) -> list[Floats]:
    return [row for block in blocks for row in block]


def to_basis(basis: Basis, blocks: Blocks, plain: Floats) -> Call:
    return each(_combination(tuple(map(tuple, basis.matrix.tolist()))), rows_of(blocks), list(plain))


def from_basis(basis: Basis, plain: Floats, blocks: Blocks) -> Call:
    return each(_combination(tuple(map(tuple, basis.matrix.T.tolist()))), list(plain), rows_of(blocks))


def _without_ones(blocks: Blocks) -> Blocks:
    return [blocks[0][1:], *blocks[1:]]


class Shape:
    """A network's sizes. Its weights, and anything else with a number for each, are flat arrays."""

    def __init__(self, inputs: Basis, hidden: Sequence[int], outputs: Basis) -> None:
        self.inputs, self.outputs = inputs, outputs
        classes = len(inputs.classes)
        self.widths = [inputs.sizes, *([width // classes] * classes for width in hidden), outputs.sizes]
        self._blocks = [
            [(rows, columns + (index == 0)) for index, (columns, rows) in enumerate(zip(*pair, strict=True))]
            for pair in pairwise(self.widths)
        ]
        self.size = sum(math.prod(block) for layer in self._blocks for block in layer)

    def layers(self, weights: Floats) -> list[Blocks]:
        ends = accumulate((math.prod(block) for layer in self._blocks for block in layer), initial=0)
        parts = (weights[start:end] for start, end in pairwise(ends))
        return [[next(parts).reshape(block) for block in layer] for layer in self._blocks]

    def draw(self, random: np.random.Generator) -> Floats:
        """First weights, of the size that torch gives a dense layer."""
        weights = flat(self.size)
        for layer, width in zip(self.layers(weights), self.widths, strict=False):
            for block in layer:
                block[:] = random.uniform(-1, 1, block.shape) / math.sqrt(sum(width))
        return weights

    def _unfoldings(self) -> Iterator[tuple[NDArray[np.float64], NDArray[np.float64]]]:
        """For each layer, the matrices from plain inputs to its blocks, and from its blocks to plain outputs."""
        classes = len(self.inputs.classes)
        signs = hadamard(classes)
        before = self.inputs.matrix
        for width in self.widths[1:-1]:
            yield before, (after := np.asarray(np.kron(signs, np.eye(width[0])), np.float64))
            before = after * classes**-0.5
        yield before, self.outputs.matrix.T

    def dense(self, weights: Floats) -> Iterator[Layer]:
        """The same network as plain layers."""
        for layer, (before, after) in zip(self.layers(weights), self._unfoldings(), strict=True):
            whole = after @ block_diag(*layer)
            yield whole[:, 1:] @ before, whole[:, 0]

    def folded(self, dense: Sequence[Layer]) -> Floats:
        """The weights that are nearest to `dense`. They are exact if it respects these mirrors as we lay them out."""
        weights = flat(self.size)
        for layer, (matrix, bias), (before, after) in zip(self.layers(weights), dense, self._unfoldings(), strict=True):
            whole = np.linalg.solve(after, np.column_stack([bias, matrix @ before.T]))
            for block in layer:
                rows, columns = block.shape
                block[:], whole = whole[:rows, :columns], whole[rows:, columns:]
        return weights


class Pass:
    """The memory for taking one batch through networks of one shape. `backward` follows the latest `forward`."""

    def __init__(self, shape: Shape, columns: int) -> None:
        self._shape = shape

        def blocks(width: list[int], ones: int = 0) -> Blocks:
            rows = batch(ones + sum(width), columns)
            rows[:ones] = 1.0
            return np.split(rows, ones + np.cumsum(width[:-1], dtype=int))

        self._sums = [blocks(width) for width in shape.widths[1:]]
        self._active = [blocks(width, ones=1) for width in shape.widths[1:-1]]
        self._gradients = [blocks(width) for width in shape.widths[1:]]
        self._active_gradients = [blocks(width) for width in shape.widths[1:-1]]

    def strip(self, kept: slice, scratch: slice) -> Pass:
        """For a few samples, which stay in the cache. What `weight_gradients` reads goes to the `kept` columns."""

        def only(layers: list[Blocks], columns: slice) -> list[Blocks]:
            return [[block[:, columns] for block in blocks] for blocks in layers]

        part = copy.copy(self)
        part._sums, part._active_gradients = only(self._sums, scratch), only(self._active_gradients, scratch)
        part._active, part._gradients = only(self._active, kept), only(self._gradients, kept)
        return part

    def forward(self, outputs: Floats, weights: Floats, inputs: Blocks) -> Call:
        calls: list[Call] = []
        sources = [inputs, *self._active]
        for index, layer in enumerate(self._shape.layers(weights)):
            if index:
                calls.append(each(_activate, _without_ones(sources[index]), self._sums[index - 1]))
            calls += map(product, self._sums[index], layer, sources[index], strict=True)
        return chain([*calls, from_basis(self._shape.outputs, outputs, self._sums[-1])])

    def backward(self, output_gradients: Floats, weights: Floats) -> Call:
        """Find the loss's gradient along each hidden unit, for the two methods below."""
        calls = [to_basis(self._shape.outputs, self._gradients[-1], output_gradients)]
        for index, layer in reversed(list(enumerate(self._shape.layers(weights)[1:]))):
            transposed = _without_ones([block.T for block in layer])
            calls += map(product, self._active_gradients[index], transposed, self._gradients[index + 1], strict=True)
            calls.append(each(_deactivate, self._gradients[index], self._sums[index], self._active_gradients[index]))
        return chain(calls)

    def weight_gradients(self, gradient: Floats, inputs: Blocks) -> Call:
        layers = zip(self._shape.layers(gradient), self._gradients, [inputs, *self._active], strict=True)
        return chain(call for layer in layers for call in map(outer, *layer, strict=True))

    def input_gradients(self, gradients: Blocks, weights: Floats) -> Call:
        """For the last inputs of each class, as many as `gradients` has rows for."""
        layer = self._shape.layers(weights)[0]
        last = [block.T[block.shape[1] - len(rows) :] for block, rows in zip(layer, gradients, strict=True)]
        return chain(map(product, gradients, last, self._gradients[0], strict=True))
