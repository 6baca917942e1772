"""How much work and memory a graph asks for, and what a narrower or an int8 one would."""

import math
from dataclasses import dataclass, replace

import numpy as np

from flightrt.compiler.graph import Dense, Graph, Map, Reduce, Step
from flightrt.compiler.memory import plan_memory
from flightrt.tracing.scalar import Op, in_order

# int8 adds a gain, two clamps and a rounding before a layer, and a scale after it.
_QUANTIZING_OPERATIONS = 6


@dataclass(frozen=True)
class Layer:
    inputs: int
    outputs: int
    int8: bool

    @property
    def size(self) -> int:
        return self.inputs * self.outputs


@dataclass(frozen=True)
class Workload:
    layers: tuple[Layer, ...]
    operations: float
    """Outside the dense layers, counted for each element."""
    vector_bytes: float
    """Biases, scales and other constants that are not weights."""
    working_bytes: float

    @staticmethod
    def of(graph: Graph) -> Workload:
        layers = (Layer(d.source.size, d.target.size, d.weights.dtype == np.int8) for d in graph.layers)
        constants = {span.vector for step in graph.steps for span in step.reads if span.vector.data is not None}
        _, working = plan_memory(graph, lambda vector: vector.size * np.dtype(vector.dtype).itemsize)
        return Workload(tuple(layers), sum(map(_operations, graph.steps)), sum(4 * v.size for v in constants), working)

    @property
    def multiply_accumulates(self) -> int:
        return sum(layer.size for layer in self.layers)

    @property
    def constant_bytes(self) -> int:
        return round(sum(layer.size * (1 if layer.int8 else 4) for layer in self.layers) + self.vector_bytes)

    @property
    def width(self) -> int:
        """Of the widest hidden layer, or 0 if there is none."""
        return max((layer.inputs for layer in self.layers[1:]), default=0)

    def as_int8(self) -> Workload:
        floats = [layer for layer in self.layers if not layer.int8]
        return Workload(
            tuple(replace(layer, int8=True) for layer in self.layers),
            self.operations + sum(_QUANTIZING_OPERATIONS * layer.inputs + layer.outputs for layer in floats),
            self.vector_bytes + sum(4 * (layer.inputs + layer.outputs) for layer in floats),
            self.working_bytes,
        )

    def narrowed(self, width: int) -> Workload:
        """With every hidden layer shrunk in proportion, so that the widest has `width` units."""
        share, last = width / self.width, len(self.layers) - 1
        layers = (
            Layer(
                math.ceil(layer.inputs * (share if index else 1)),
                math.ceil(layer.outputs * (share if index < last else 1)),
                layer.int8,
            )
            for index, layer in enumerate(self.layers)
        )
        return Workload(tuple(layers), self.operations * share, self.vector_bytes * share, self.working_bytes * share)


def _operations(step: Step) -> int:
    if isinstance(step, Dense):
        return 0
    if isinstance(step, Map):
        return step.target.size * max(sum(expr.op is not Op.INPUT for expr in in_order([step.body])), 1)
    return step.source.size if isinstance(step, Reduce) else step.target.size
