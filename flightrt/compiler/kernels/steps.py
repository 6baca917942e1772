"""A graph's steps as LLVM. Vectors are padded, so a loop may read and write on past its last element."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from flightrt.compiler.expressions import constant, emit_expressions, intrinsic, like
from flightrt.compiler.graph import REDUCTION_LANES, Dense, Gather, Graph, Map, Reduce, Reduction, Span, Step, Vector
from flightrt.compiler.kernels.dense import DenseEmitter, scratch_bytes
from flightrt.compiler.kernels.products import ByteProducts, FloatProducts, WordProducts
from flightrt.compiler.kernels.vectors import BIT, CACHE_LINE, FLOAT, INT, SHORT, WORD, Offset, VectorBuilder, round_up
from flightrt.compiler.memory import plan_memory
from flightrt.compiler.targets import Target
from flightrt.tracing.scalar import Expr, Op, Scalar, clip

_WHOLE_NUMBERS_ONLY = 2.0**23  # from here on, float32 has no bits for a fraction
_SHORTS = (-32768.0, 32767.0)


@dataclass
class Layout:
    """Where everything lies, in the two blocks of memory that the code is given."""

    offsets: dict[Vector, int]
    layer_scratch: int
    scratch_bytes: int
    constants: bytearray = field(default_factory=bytearray)
    placed: dict[object, int] = field(default_factory=dict)

    @staticmethod
    def plan(graph: Graph, target: Target) -> Layout:
        def room(vector: Vector) -> int:
            return round_up(vector.size, 4 * target.lanes) * np.dtype(vector.dtype).itemsize + overrun(target)

        offsets, size = plan_memory(graph, lambda vector: round_up(room(vector), CACHE_LINE))
        return Layout(offsets, size, size + max(map(scratch_bytes, graph.layers), default=0))

    def place(self, key: object, make: Callable[[], NDArray[Any]]) -> int:
        """The offset of a constant. They lie in the order of their first use, which prefetchers follow."""
        if key not in self.placed:
            self.placed[key] = len(self.constants)
            self.constants += make().tobytes()
            self.constants += bytes(-len(self.constants) % CACHE_LINE)
        return self.placed[key]


def _before_saturation(body: Scalar) -> Scalar | None:
    """The x of `clip(round_even(x), *_SHORTS)`, if that is what `body` is."""
    match body:
        case Expr(op=Op.SELECT, args=(_, _, Expr(op=Op.SELECT, args=(_, _, Expr(op=Op.ROUND) as rounded)))):
            if _is_same(body, clip(rounded, *_SHORTS)):
                return rounded.args[0]
    return None


def _is_same(a: Scalar, b: Scalar) -> bool:
    if a is b or not (isinstance(a, Expr) and isinstance(b, Expr)):
        return a is b or a == b
    return a.op is b.op and a.source == b.source and all(map(_is_same, a.args, b.args, strict=True))


def overrun(target: Target) -> int:
    """How many bytes past the end of a span a step may touch."""
    return 4 * max(2 * target.lanes, REDUCTION_LANES)


@dataclass(frozen=True)
class StepEmitter:
    """Emits into a function whose first arguments are the constants and the scratch memory."""

    builder: VectorBuilder
    layout: Layout
    target: Target
    flags: tuple[str, ...]

    def emit(self, step: Step) -> None:
        match step:
            case Dense():
                self._dense(step)
            case Map():
                self._map(step)
            case Reduce():
                self._reduce(step)
            case Gather():
                self._gather(step)

    def address(self, span: Span) -> ir.Value:
        vector, b = span.vector, self.builder
        if (data := vector.data) is not None:
            return b.at(self._constant(vector, lambda: data), span.start, 4)
        return b.at(b.function.args[1], self.layout.offsets[vector] + 4 * span.start)

    def join(self, target: ir.Value, spans: tuple[Span, ...]) -> None:
        start = 0
        for span in spans:
            self.builder.copy(self.builder.at(target, start, 4), self.address(span), span.size, self.target.lanes)
            start += span.size

    def _constant(self, key: object, make: Callable[[], NDArray[Any]]) -> ir.Value:
        return self.builder.at(self.builder.function.args[0], self.layout.place(key, make))

    def _dense(self, layer: Dense) -> None:
        b, integer = self.builder, layer.weights.dtype == np.int8
        integers = ByteProducts if self.target.multiplies_bytes else WordProducts
        products = integers(b, self.target) if integer else FloatProducts(b, self.target, self.flags)
        source, target = self.address(layer.source.whole), self.address(layer.target.whole)
        scratch = b.at(b.function.args[1], self.layout.layer_scratch)
        DenseEmitter(b, layer, products, source, target, scratch, self._constant).emit()

    def _map(self, step: Map) -> None:
        b, size, lanes = self.builder, step.target.size, self.target.lanes
        # Two vectors at a time fill the gaps in each other's chain of dependent operations.
        lanes = 2 * lanes if size > lanes else lanes if size > 4 else 4
        kind, target = ir.VectorType(FLOAT, lanes), self.address(step.target.whole)
        addresses = {span: self.address(span) for span in step.reads}
        shared = {span: b.splat(b.read(addresses[span], FLOAT), lanes) for span in step.reads if span.size == 1}
        rounding = None if self.target.can_round else self._round
        unrounded = _before_saturation(step.body) if step.target.dtype == np.int16 else None
        # Making an integer rounds anyway, and on Arm it saturates too.
        body = step.body if unrounded is None else clip(unrounded, *_SHORTS) if self.target.is_x86 else unrounded

        def emit_vector(index: Offset) -> None:
            def read(span: Any) -> ir.Value:
                return shared[span] if span in shared else b.read(addresses[span], kind, index)

            (value,) = emit_expressions(b, kind, [body], read, self.flags, rounding)
            b.write(target, self._to_short(value) if step.target.dtype == np.int16 else value, index)

        b.repeat(-(-size // lanes), emit_vector)

    def _to_short(self, x: ir.Value) -> ir.Value:
        """The nearest integer. Unlike LLVM's own conversion, this is defined for NaN too."""
        b, count = self.builder, x.type.count
        if self.target.is_x86:  # the sum holds the integer in its low bits
            shifted = b.fadd(x, constant(x.type, 1.5 * _WHOLE_NUMBERS_ONLY))
            return b.trunc(b.bitcast(shifted, like(x.type, INT)), like(x.type, SHORT))
        parts = []
        for start in range(0, count, 4):
            part = b.pick(x, x, range(start, start + 4))
            whole = b.intrinsic("aarch64.neon.fcvtns.v4i32.v4f32", like(part.type, INT), part)
            parts.append(b.intrinsic("aarch64.neon.sqxtn.v4i16", like(part.type, SHORT), whole))
        return b.pick(parts[0], parts[-1], range(count))

    def _round(self, x: ir.Value) -> ir.Value:
        """Round with plain additions, where LLVM would call the C library for every lane."""
        b = self.builder
        size, limit = intrinsic(b, "fabs", x), constant(x.type, _WHOLE_NUMBERS_ONLY)
        rounded = intrinsic(b, "copysign", b.fsub(b.fadd(size, limit), limit), x)
        return b.select(b.fcmp_ordered("<", size, limit), rounded, x)

    def _reduce(self, step: Reduce) -> None:
        b, kind = self.builder, ir.VectorType(FLOAT, REDUCTION_LANES)
        length = step.source.size // step.target.size
        source, target = self.address(step.source), self.address(step.target.whole)
        summing = step.reduction is Reduction.SUM
        neutral = constant(kind, 0.0 if summing else -math.inf)

        def combine(a: ir.Value, c: ir.Value) -> ir.Value:
            return b.fadd(a, c) if summing else intrinsic(b, "maximum", a, c)

        def reduce_row(row: Offset) -> None:
            start = b.at(source, row, 4 * length)
            vectors, rest = divmod(length, REDUCTION_LANES)
            (partial,) = b.repeat(vectors, lambda index, so_far: [combine(so_far, b.read(start, kind, index))], neutral)
            if rest:
                inside = ir.Constant(like(kind, BIT), [lane < rest for lane in range(REDUCTION_LANES)])
                partial = combine(partial, b.select(inside, b.read(start, kind, vectors), neutral))
            b.write(target, b.fold(partial, combine), row)

        b.repeat(step.target.size, reduce_row)

    def _gather(self, step: Gather) -> None:
        b, target = self.builder, self.address(step.target.whole)
        if (indices := step.indices) is None:
            self.join(target, step.reads)
            return
        source, table = self.address(step.reads[0]), self._constant(step, lambda: indices)

        def move(index: Offset) -> None:
            b.write(target, b.read(source, FLOAT, b.zext(b.read(table, INT, index), WORD)), index)

        b.repeat(step.target.size, move)
