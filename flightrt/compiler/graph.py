"""The form that every emitter starts from: four kinds of step on flat vectors of fixed size.

Each step fills a vector of its own, which nothing changes afterwards. An emitter adds one rule to the steps:
if any of the observation is not finite, the whole action is NaN and the state stays as it was.
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from flightrt.tracing.scalar import Op, Scalar, in_order

REDUCTION_LANES = 16


@dataclass(frozen=True, eq=False)
class Vector:
    size: int
    dtype: type[np.float32 | np.int16] = np.float32
    """Only the source of an int8 `Dense` is int16. A `Map` fills it, with whole numbers that fit."""
    data: NDArray[np.float32] | None = None
    """Its contents, if it is a constant."""

    @property
    def whole(self) -> Span:
        return Span(self, 0, self.size)


@dataclass(frozen=True)
class Span:
    vector: Vector
    start: int
    size: int


@dataclass(frozen=True, eq=False)
class Dense:
    """target = weights @ source, where the source is a whole vector and no constant.

    With int8 weights the sum is exact, cannot leave int32 in any order, and is then rounded to float32.
    """

    target: Vector
    source: Vector
    weights: NDArray[Any]

    @property
    def reads(self) -> tuple[Span, ...]:
        return (self.source.whole,)


@dataclass(frozen=True, eq=False)
class Map:
    """`body`, for each element. Its inputs' sources are spans: as long as the target, or one value for all."""

    target: Vector
    body: Scalar

    @cached_property
    def reads(self) -> tuple[Span, ...]:
        inputs = (cast(Span, expr.source) for expr in in_order([self.body]) if expr.op is Op.INPUT)
        return tuple(dict.fromkeys(inputs))


class Reduction(Enum):
    SUM = auto()
    MAX = auto()


@dataclass(frozen=True, eq=False)
class Reduce:
    """One value for each row of the source, which has as many rows as the target has elements.

    So that all emitters round alike, element i joins partial result i % REDUCTION_LANES, and the upper half of
    the partial results is then folded onto the lower until one is left.
    """

    target: Vector
    source: Span
    reduction: Reduction

    @property
    def reads(self) -> tuple[Span, ...]:
        return (self.source,)


@dataclass(frozen=True, eq=False)
class Gather:
    """The spans end to end; or, given `indices`, those elements of the only span."""

    target: Vector
    reads: tuple[Span, ...]
    indices: NDArray[np.int32] | None = None


type Step = Dense | Map | Reduce | Gather


@dataclass(frozen=True)
class Graph:
    observation: Vector
    state: Vector
    steps: tuple[Step, ...]
    action: Span
    next_state: tuple[Span, ...]
    """End to end, these are as long as the state."""

    @property
    def results(self) -> tuple[Span, ...]:
        return (self.action, *self.next_state)

    @property
    def layers(self) -> list[Dense]:
        return [step for step in self.steps if isinstance(step, Dense)]

    @property
    def multiply_accumulates(self) -> int:
        return sum(layer.weights.size for layer in self.layers)

    @property
    def quantized(self) -> bool:
        """If so, an emitter must not fuse multiplies with adds: a last bit may decide an integer."""
        return any(layer.weights.dtype == np.int8 for layer in self.layers)
