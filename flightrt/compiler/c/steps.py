"""A graph's steps as C statements, on one static array for each type of element."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, zip_longest

import numpy as np

from flightrt.compiler.c import portable
from flightrt.compiler.c.expressions import emit_expressions, literal
from flightrt.compiler.c.fusion import Finish, before_saturation, requantization
from flightrt.compiler.c.kernels import ALIGNED, Kernels, padded
from flightrt.compiler.c.text import C_TYPES, loop
from flightrt.compiler.graph import Dense, Gather, Graph, Map, Reduce, Reduction, Span, Step, Vector
from flightrt.compiler.memory import plan_memory
from flightrt.tracing.scalar import in_order

_ARRAYS: dict[type, str] = {np.float32: "reals", np.int16: "levels", np.int32: "sums"}
_SHORT_BODY = 12  # operations, of which rounding and saturating to int16 are five


class Workspace:
    """Where each vector lies. Types do not share an array, which C's aliasing rules would forbid.

    The sums of an int8 layer stay integers until they are read, and the observation stays with the caller.
    """

    def __init__(self, graph: Graph) -> None:
        self._sums = {layer.target for layer in graph.layers if layer.weights.dtype == np.int8}
        self.places: dict[Vector, tuple[str, int]] = {}
        self._lengths: dict[type, int] = {}
        for kind, name in _ARRAYS.items():
            offsets, length = plan_memory(graph, partial(self._room, graph.observation, kind))
            self.places |= {vector: (name, offset) for vector, offset in offsets.items() if self.kind(vector) is kind}
            if length:
                self._lengths[kind] = length
        self.places[graph.observation] = ("observation", 0)

    @property
    def bytes(self) -> int:
        return sum(np.dtype(kind).itemsize * length for kind, length in self._lengths.items())

    @property
    def declarations(self) -> list[str]:
        return [
            f"static {C_TYPES[kind]} {_ARRAYS[kind]}[{length}]{f' {ALIGNED}' if kind is np.int16 else ''};"
            for kind, length in self._lengths.items()
        ]

    def kind(self, vector: Vector) -> type:
        return np.int32 if vector in self._sums else vector.dtype

    def _room(self, observation: Vector, kind: type, vector: Vector) -> int:
        if vector is observation or self.kind(vector) is not kind:
            return 0
        return vector.size if kind is np.float32 else padded(vector.size)


@dataclass(frozen=True)
class StepEmitter:
    workspace: Workspace
    kernels: Kernels
    finishes: dict[Step, Finish]

    def emit(self, step: Step) -> list[str]:
        match step:
            case Dense():
                return self._dense(step)
            case Map():
                return self._map(step)
            case Reduce():
                return self._reduce(step)
            case Gather():
                return self._gather(step)

    def join(self, target: str, start: int, spans: tuple[Span, ...]) -> list[str]:
        """Copy `spans` end to end into the array `target`."""
        lines = []
        for span in spans:
            if span.size == 1:
                lines += [f"{target}[{start}] = {self._read(span, '')};"]
            elif span.size:
                lines += loop(span.size, [f"{_element(target, start, 'i')} = {self._read(span, 'i')};"])
            start += span.size
        return lines

    def written(self, vector: Vector, index: str = "i") -> str:
        return _element(*self.workspace.places[vector], index)

    def _read(self, span: Span, index: str) -> str:
        """An element of `span` as a float. With no `index`, it is the first."""
        vector = span.vector
        if vector.data is not None:
            if span.size == 1:
                return f"({literal(vector.data[span.start])})"
            return _element(self.kernels.constant("constants", vector.data), span.start, index)
        name, offset = self.workspace.places[vector]
        cast = "" if self.workspace.kind(vector) is np.float32 else "(float)"
        return cast + _element(name, offset + span.start, index)

    def _pointer(self, vector: Vector) -> str:
        name, offset = self.workspace.places[vector]
        return f"{name} + {offset}" if offset else name

    def _dense(self, layer: Dense) -> list[str]:
        x, y = self._pointer(layer.source), self._pointer(layer.target)
        if layer.weights.dtype == np.int8:
            return self.kernels.integer_layer(layer.weights, x, y)
        return self.kernels.float_layer(layer.weights, self.finishes.get(layer), x, y)

    def _map(self, step: Map) -> list[str]:
        found = requantization(step)
        if found and self.workspace.kind(found[0]) is np.int32:
            return self.kernels.requantize(found[1], self._pointer(found[0]), self._pointer(step.target))
        size = step.target.size
        if len(in_order([step.body])) <= _SHORT_BODY:
            return ["FRT_UNROLL", *loop(size, self._element_of(step, 0, "t"))]
        if size == 1 or not self.kernels.tuned:
            return loop(size, self._element_of(step, 0, "t"))
        # If the size is odd, both halves compute the middle element.
        halves = zip_longest(self._element_of(step, 0, "a"), self._element_of(step, size // 2, "b"))
        remark = "/* Two elements abreast: the FPU stalls when a result is used at once. */"
        return [remark, *loop(size - size // 2, filter(None, chain.from_iterable(halves)))]

    def _element_of(self, step: Map, start: int, prefix: str) -> list[str]:
        """Statements that fill element `start + i` of the target."""

        def read(span: Span) -> str:
            return self._read(replace(span, start=span.start + start), "i") if span.size > 1 else self._read(span, "")

        integer = step.target.dtype == np.int16
        unrounded = before_saturation(step.body) if integer else None
        body = step.body if unrounded is None else unrounded
        lines, (value,) = emit_expressions([body], read, inline_results=True, prefix=prefix)
        name, offset = self.workspace.places[step.target]
        return [*lines, f"{_element(name, offset + start, 'i')} = {f'frt_to_int16({value})' if integer else value};"]

    def _reduce(self, step: Reduce) -> list[str]:
        length, summing = step.source.size // step.target.size, step.reduction is Reduction.SUM
        if not summing:
            self.kernels.require("larger")
        lines = portable.reduction(self._read(step.source, f"{length} * row + i"), length, summing)
        return loop(step.target.size, [*lines, f"{self.written(step.target, 'row')} = partial[0];"], "row")

    def _gather(self, step: Gather) -> list[str]:
        if step.indices is None:
            return self.join(*self.workspace.places[step.target], step.reads)
        narrow = step.indices.max() <= np.iinfo(np.int16).max
        table = self.kernels.constant("indices", step.indices.astype(np.int16 if narrow else np.int32))
        return loop(step.target.size, [f"{self.written(step.target)} = {self._read(step.reads[0], f'{table}[i]')};"])


def _element(name: str, offset: int, index: str) -> str:
    return f"{name}[{offset} + {index}]" if offset and index else f"{name}[{index or offset}]"
