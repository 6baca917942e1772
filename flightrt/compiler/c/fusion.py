"""Finds the element-wise work after a dense layer that its kernel can take over."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from flightrt.compiler.c.expressions import as_limit
from flightrt.compiler.graph import Dense, Graph, Map, Span, Step, Vector
from flightrt.tracing.scalar import Expr, Op, Scalar


@dataclass(frozen=True)
class Finish:
    """`relu(sum * scale + bias) * gain`, where the ReLU is optional. An int16 target then rounds and saturates."""

    scale: NDArray[np.float32]
    bias: NDArray[np.float32]
    rectified: bool
    gain: NDArray[np.float32]


def fuse_float_layers(graph: Graph) -> tuple[Graph, dict[Step, Finish]]:
    """Drop each map that only adds a bias to a float layer and rectifies it. The layer gets its target."""
    readers = Counter(span.vector for spans in (graph.results, *(step.reads for step in graph.steps)) for span in spans)
    layers = {layer.target: layer for layer in graph.layers if layer.weights.dtype == np.float32}
    replaced: dict[Step, Step | None] = {}
    finishes: dict[Step, Finish] = {}
    for step in graph.steps:
        if isinstance(step, Map) and step.target.dtype == np.float32 and (found := _finish(step.body, step.target)):
            sums, finish = found
            if sums in layers and readers[sums] == 1 and (finish.scale == 1).all() and (finish.gain == 1).all():
                fused: Dense = replace(layers[sums], target=step.target)
                replaced |= {layers[sums]: fused, step: None}
                finishes[fused] = finish
    steps = (replaced.get(step, step) for step in graph.steps)
    return replace(graph, steps=tuple(step for step in steps if step)), finishes


def requantization(step: Map) -> tuple[Vector, Finish] | None:
    """The vector that `step` turns into int16 and how, if that is all it does."""
    real = before_saturation(step.body) if step.target.dtype == np.int16 else None
    found = None if real is None else _finish(real, step.target)
    # With positive gains, the ReLU can wait until the value is an integer.
    return found if found and (found[1].gain > 0).all() and np.isfinite(found[1].gain).all() else None


def before_saturation(body: Scalar) -> Scalar | None:
    """`x`, if `body` is `x` rounded and clipped to the range of int16."""
    rounded = _unclipped(_unclipped(body, 32767.0, upper=True), -32768.0)
    return rounded.args[0] if isinstance(rounded, Expr) and rounded.op is Op.ROUND else None


def _finish(body: Scalar, target: Vector) -> tuple[Vector, Finish] | None:
    rest, gain = _peel(body, Op.MUL, target.size)
    unrectified = _unclipped(rest, 0.0)
    rest, bias = _peel(rest if unrectified is None else unrectified, Op.ADD, target.size)
    rest, scale = _peel(rest, Op.MUL, target.size)
    if not (isinstance(rest, Expr) and rest.op is Op.INPUT):
        return None
    span = cast(Span, rest.source)
    whole = span == span.vector.whole and span.size == target.size
    return (span.vector, Finish(scale, bias, unrectified is not None, gain)) if whole else None


def _peel(body: Scalar, op: Op, size: int) -> tuple[Scalar, NDArray[np.float32]]:
    """The variable and the constant that `op` joins in `body`. Failing that, `body` and a constant with no effect."""
    if isinstance(body, Expr) and body.op is op:
        for variable, other in (body.args, body.args[::-1]):
            if not isinstance(other, Expr):
                return variable, np.full(size, other, np.float32)
            span = cast(Span, other.source)
            if other.op is Op.INPUT and span.vector.data is not None:
                return variable, np.broadcast_to(span.vector.data[span.start : span.start + span.size], size)
    return body, np.full(size, op is Op.MUL, np.float32)


def _unclipped(body: Scalar | None, limit: float, *, upper: bool = False) -> Scalar | None:
    operands = as_limit(body, upper=upper)
    return operands[0] if operands and operands[1] == limit else None
