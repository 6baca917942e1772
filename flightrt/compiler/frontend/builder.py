"""Tensors as arrays of references to elements, and the graph steps that computing on them adds.

Every element of every vector has a number. Slicing, joining, transposing or broadcasting a tensor only
rearranges such numbers, and costs nothing at run time unless a step then needs the elements side by side.
"""

import bisect
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flightrt.compiler import limits
from flightrt.compiler.graph import Dense, Gather, Map, Reduce, Reduction, Span, Step, Vector
from flightrt.tracing.scalar import Expr, Op, Scalar, in_order

FLOAT = np.dtype(np.float32)

_MOST_PIECES = 16  # past this many separate copies, a table of indices is smaller than the code
_STEP_OPERATIONS = 10  # what a step's loop costs to compile, in element-wise operations
_WEIGHT_SUM_LIMIT = 2**31 // 2**15 - 1  # times any int16, this still fits int32


class UnsupportedError(Exception):
    """A form of an operator that the compiler lacks. The message completes "it ..."."""


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value that depends on the inputs. Whatever its ONNX type, it is computed in float32."""

    elements: NDArray[np.int64]
    dtype: np.dtype[Any] = FLOAT

    @property
    def shape(self) -> tuple[int, ...]:
        return self.elements.shape

    @property
    def ndim(self) -> int:
        return self.elements.ndim

    @property
    def size(self) -> int:
        return self.elements.size

    def reshape(self, shape: tuple[int, ...]) -> Tensor:
        return Tensor(self.elements.reshape(shape), self.dtype)

    def transpose(self, axes: tuple[int, ...] | None = None) -> Tensor:
        return Tensor(self.elements.transpose(axes), self.dtype)

    def __getitem__(self, index: Any) -> Tensor:
        return Tensor(np.asarray(self.elements[index]), self.dtype)


type Value = Tensor | NDArray[Any]


class GraphBuilder:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._vectors: list[Vector] = []
        self._starts = [0]
        self._operations = self._products = 0

    def declare(self, vector: Vector) -> Tensor:
        """Number the elements of `vector`."""
        start = self._starts[-1]
        limits.check_limit(start + vector.size, limits.VALUES, "intermediate values")
        self._vectors.append(vector)
        # The gap keeps a run of consecutive numbers inside one vector.
        self._starts.append(start + vector.size + 1)
        return Tensor(np.arange(start, start + vector.size))

    def tensor(self, value: Value) -> Tensor:
        if isinstance(value, Tensor):
            return value
        constant = Vector(value.size, data=_single(value).ravel())
        return Tensor(self.declare(constant).elements.reshape(value.shape), value.dtype)

    def span(self, value: Value) -> Span:
        """The elements of `value` side by side, copied there if they are not already."""
        elements = self.tensor(value).elements.ravel()
        if not elements.size:
            raise UnsupportedError("computes on an empty tensor")
        starts = [0, *(np.flatnonzero(np.diff(elements) != 1) + 1).tolist(), elements.size]
        if len(starts) - 1 <= _MOST_PIECES:
            pieces = [self._locate(int(elements[a]), b - a) for a, b in itertools.pairwise(starts)]
            return pieces[0] if len(pieces) == 1 else self._join(pieces).whole
        owners, ranks = np.unique(np.searchsorted(self._starts, elements, "right") - 1, return_inverse=True)
        sources = [self._vectors[owner].whole for owner in owners]
        offsets = np.cumsum([0, *(source.size for source in sources[:-1])])
        indices = elements - np.take(self._starts, owners)[ranks] + offsets[ranks]
        pool = sources[0] if len(sources) == 1 else self._join(sources).whole
        self._add(gather := Gather(Vector(elements.size), (pool,), indices.astype(np.int32)))
        return gather.target.whole

    def map(self, function: Callable[..., Scalar], *values: Value, dtype: np.dtype[Any] = FLOAT) -> Tensor:
        """`function` of scalars, on each element of `values` broadcast together."""
        shape = np.broadcast_shapes(*(value.shape for value in values))
        size = math.prod(shape)
        limits.check_limit(size, limits.VALUES, "intermediate values")
        if not size:
            return Tensor(np.zeros(shape, np.int64), dtype)
        body = function(*(self._operand(value, shape) for value in values))
        result = self._add(Map(Vector(size), body), len(in_order([body])))
        return Tensor(result.elements.reshape(shape), dtype)

    def reduce(self, reduction: Reduction, x: Value, axes: tuple[int, ...]) -> Tensor:
        """Reduce over `axes`, which stay with size one."""
        axes = tuple(sorted(np.arange(x.ndim)[list(axes)]))
        others = tuple(axis for axis in range(x.ndim) if axis not in axes)
        shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
        source = self.span(x.transpose(others + axes))
        return self._add(Reduce(Vector(math.prod(shape)), source, reduction), _STEP_OPERATIONS).reshape(shape)

    def dense(self, x: Tensor, weights: NDArray[Any]) -> Tensor:
        """`x @ weights.T`. With int8 weights, `x` holds whole numbers that fit int16."""
        if x.shape[-1] != weights.shape[1]:
            raise ValueError(f"a matrix that takes {weights.shape[1]} values is given {x.shape[-1]}")
        if weights.dtype == np.int8:
            magnitudes = np.abs(weights.astype(np.int16))
            if magnitudes.sum(axis=1).max() > _WEIGHT_SUM_LIMIT:
                halves = slice(weights.shape[1] // 2), slice(weights.shape[1] // 2, None)
                return self.map(lambda a, b: a + b, *(self.dense(x[..., h], weights[:, h]) for h in halves))
        elif not np.isfinite(weights := _single(weights)).all():
            raise ValueError("some of its weights are not finite")
        rows = [self._dense_row(Tensor(row), weights) for row in x.elements.reshape(-1, x.shape[-1])]
        return Tensor(np.stack([row.elements for row in rows])).reshape((*x.shape[:-1], len(weights)))

    def _dense_row(self, x: Tensor, weights: NDArray[Any]) -> Tensor:
        self._products += weights.size
        limits.check_limit(self._products, limits.WEIGHTS, "multiply-accumulates")
        span = self.span(x)
        source = span.vector
        if weights.dtype == np.int8 or span != source.whole or source.data is not None:
            source = Vector(x.size, np.int16 if weights.dtype == np.int8 else np.float32)
            self._add(Map(source, Expr(Op.INPUT, source=span)))
        return self._add(Dense(Vector(len(weights)), source, weights), 4 * _STEP_OPERATIONS)

    def _add(self, step: Step, operations: int = 0) -> Tensor:
        self._operations += _STEP_OPERATIONS + operations
        limits.check_limit(self._operations, limits.OPERATIONS, "operations")
        self.steps.append(step)
        return self.declare(step.target)

    def _join(self, pieces: list[Span]) -> Vector:
        target = Vector(sum(piece.size for piece in pieces))
        self._add(Gather(target, tuple(pieces)), _STEP_OPERATIONS * len(pieces))
        return target

    def _locate(self, element: int, size: int) -> Span:
        owner = bisect.bisect_right(self._starts, element) - 1
        return Span(self._vectors[owner], int(element - self._starts[owner]), int(size))

    def _operand(self, value: Value, shape: tuple[int, ...]) -> Scalar:
        if not isinstance(value, Tensor):
            if (value == value.flat[0]).all():
                return float(_single(value).flat[0])
            value = self.tensor(np.broadcast_to(value, shape))
        if (value.elements == value.elements.flat[0]).all():
            return Expr(Op.INPUT, source=self._locate(int(value.elements.flat[0]), 1))
        return Expr(Op.INPUT, source=self.span(Tensor(np.broadcast_to(value.elements, shape))))


def _single(values: NDArray[Any]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        return values.astype(np.float32, copy=False)
