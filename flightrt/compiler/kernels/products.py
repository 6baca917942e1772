"""The arithmetic of a dense layer, in float32 and in int8 times int16. `dense.py` has the loops around it.

Weights are read a vector at a time. One holds the weights from `depth` inputs to `outputs` outputs, and feeds `spread`
vectors of sums. A row is all the vectors that the same inputs multiply.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from flightrt.compiler.expressions import constant
from flightrt.compiler.kernels.vectors import BYTE, FLOAT, INT, SHORT, Offset, VectorBuilder
from flightrt.compiler.targets import Target

type Sums = Sequence[ir.Value]


class FloatProducts:
    element = FLOAT
    """The type of the layer's inputs."""
    depth = spread = 1
    chains = 8
    """Sums that must grow side by side to keep the multipliers busy."""

    def __init__(self, builder: VectorBuilder, target: Target, flags: tuple[str, ...]) -> None:
        self.builder, self.outputs, self.flags = builder, target.lanes, flags
        self.sums = self.inputs = self.weights = self.dot_weights = ir.VectorType(FLOAT, target.lanes)
        self.widest = target.registers * 3 // 4
        """How many vectors of weights can have their sums in registers at once."""
        self.dots_below = 2 * target.lanes
        """With fewer outputs than this, `dot` is quicker than `accumulate`."""

    def add(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.builder.fadd(a, b, flags=self.flags)

    def dot(self, weights: ir.Value, inputs: ir.Value) -> ir.Value:
        return self.builder.fmul(weights, inputs, flags=self.flags)

    def to_float(self, sums: ir.Value) -> ir.Value:
        return sums

    def encode(self, weights: NDArray[Any]) -> NDArray[Any]:
        """From [..., outputs, depth] to the vectors that `accumulate` takes."""
        return weights[..., 0]

    def initial_sums(self, weights: NDArray[Any]) -> NDArray[Any] | None:
        """What the first sum of each output starts from, unless that is zero."""
        return None

    def prepare(self, source: ir.Value, size: int, scratch: ir.Value) -> ir.Value:
        """Do what the inputs need once for the whole layer, and say where `factors` is to read them."""
        return source

    def factors(self, inputs: ir.Value, row: Offset) -> Sums:
        return [self.builder.splat(self.builder.read(inputs, FLOAT, row), self.outputs)]

    def accumulate(self, sums: Sums, weights: ir.Value, factors: Sums) -> Sums:
        return [self.add(self.dot(weights, factors[0]), sums[0])]

    def finish(self, sums: Sums) -> Sums:
        """The outputs of one vector of weights, as floats."""
        return sums


class _IntegerProducts:
    """Sums may wrap on the way, which does no harm: they are right modulo 2^32, and the graph says that they fit."""

    element = SHORT
    spread, chains = 2, 8

    def __init__(self, builder: VectorBuilder, target: Target) -> None:
        self.builder, self.lanes, self._is_x86 = builder, target.lanes, target.is_x86
        self.dots_below = 2 * target.lanes if target.is_x86 else 0
        self.sums = ir.VectorType(INT, target.lanes)
        self.inputs = ir.VectorType(SHORT, 2 * target.lanes)
        self.dot_weights = ir.VectorType(BYTE, 2 * target.lanes)

    def add(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.builder.add(a, b)

    def dot(self, weights: ir.Value, inputs: ir.Value) -> ir.Value:
        """The sums of neighbouring products, in the form that LLVM knows as pmaddwd."""
        b, wide = self.builder, ir.VectorType(INT, 2 * self.lanes)
        products = b.mul(b.sext(weights, wide), b.sext(inputs, wide))
        return b.add(*(b.pick(products, products, range(odd, 2 * self.lanes, 2)) for odd in (0, 1)))

    def to_float(self, sums: ir.Value) -> ir.Value:
        return self.builder.sitofp(sums, ir.VectorType(FLOAT, sums.type.count))


class WordProducts(_IntegerProducts):
    """For multipliers of 16 bits. Two outputs' weights share a word, which saves widening one of them.

    The word is 256 high + (low + 128). One accumulator sums word * x, and another high * x. The sum of low * x
    is then their difference, less 128 times the sum of x.
    """

    def __init__(self, builder: VectorBuilder, target: Target) -> None:
        super().__init__(builder, target)
        self.depth, self.outputs = 2, 2 * target.lanes
        self.weights = self.inputs
        self.widest = 6  # with more, LLVM shifts many words ahead of their use, and spills sums

    def encode(self, weights: NDArray[Any]) -> NDArray[Any]:
        low, high = np.split(weights.astype("<i2"), 2, axis=-2)
        words: NDArray[Any] = 256 * high + (low + 128)
        return (words if self._is_x86 else words.swapaxes(-1, -2)).reshape(*words.shape[:-2], -1)

    def initial_sums(self, weights: NDArray[Any]) -> NDArray[Any] | None:
        return None

    def prepare(self, source: ir.Value, size: int, scratch: ir.Value) -> ir.Value:
        b = self.builder

        def add_inputs(index: Offset, total: ir.Value) -> Sums:
            return [b.add(total, self.dot(constant(self.inputs, 128), b.read(source, self.inputs, index)))]

        (offsets,) = b.repeat(-(-size // self.inputs.count), add_inputs, constant(self.sums, 0))
        b.write(scratch, b.splat(b.fold(offsets, b.add), self.lanes))
        self._offset = scratch
        return source

    def factors(self, inputs: ir.Value, row: Offset) -> Sums:
        b = self.builder
        if self._is_x86:
            return [b.bitcast(b.splat(b.read(inputs, INT, row), self.lanes), self.inputs)]
        return [b.splat(b.read(b.at(inputs, row, 4), SHORT, member), self.lanes) for member in (0, 1)]

    def accumulate(self, sums: Sums, weights: ir.Value, factors: Sums) -> Sums:
        b, totals = self.builder, []
        for total, words in zip(sums, (weights, b.ashr(weights, constant(self.weights, 8))), strict=True):
            if self._is_x86:
                total = b.add(total, self.dot(words, factors[0]))
            else:
                for member, x in enumerate(factors):
                    half = b.pick(words, words, range(member * self.lanes, (member + 1) * self.lanes))
                    total = b.add(total, b.mul(b.sext(half, self.sums), b.sext(x, self.sums)))
            totals.append(total)
        return totals

    def finish(self, sums: Sums) -> Sums:
        b, (mixed, high) = self.builder, sums
        low = b.sub(b.sub(mixed, b.read(self._offset, self.sums)), b.shl(high, constant(self.sums, 8)))
        return [self.to_float(low), self.to_float(high)]


class ByteProducts(_IntegerProducts):
    """For dot products of bytes, which take an input's two bytes apart: it is 256 high + low, with only high signed.

    Arm's SDOT wants both signed, and x86's VPDPBUSD neither. So the top bit of one is flipped, and each output's sum
    starts from the constant that makes up for that.
    """

    depth = 4

    def __init__(self, builder: VectorBuilder, target: Target) -> None:
        super().__init__(builder, target)
        self.outputs, self.weights = target.lanes, ir.VectorType(BYTE, 4 * target.lanes)
        self.widest = 12 if target.is_x86 else 14  # the most for which LLVM spills no sum
        self._flipped = -(2**15) if target.is_x86 else 2**7

    def encode(self, weights: NDArray[Any]) -> NDArray[Any]:
        return weights.reshape(*weights.shape[:-2], -1)

    def initial_sums(self, weights: NDArray[Any]) -> NDArray[Any] | None:
        return np.array(self._flipped * weights.sum(axis=1, dtype=np.int64)).astype("<i4")

    def prepare(self, source: ir.Value, size: int, scratch: ir.Value) -> ir.Value:
        b = self.builder
        order = np.arange(self.weights.count).reshape(-1, self.depth, 2).swapaxes(1, 2).ravel().tolist()

        def split(index: Offset) -> None:
            flipped = b.xor(b.read(source, self.inputs, index), constant(self.inputs, self._flipped))
            halves = b.bitcast(flipped, self.weights)
            b.write(scratch, b.pick(halves, halves, order), index)

        b.repeat(-(-size // self.inputs.count), split)
        return scratch

    def factors(self, inputs: ir.Value, row: Offset) -> Sums:
        b = self.builder
        if self._is_x86:
            return [b.splat(b.read(b.at(inputs, row, 8), INT, half), self.lanes) for half in (0, 1)]
        both = b.read(inputs, ir.VectorType(INT, 2), row)
        return [b.bitcast(b.pick(both, both, [half] * self.lanes), self.weights) for half in (0, 1)]

    def accumulate(self, sums: Sums, weights: ir.Value, factors: Sums) -> Sums:
        b, pairs = self.builder, zip(sums, factors, strict=True)
        if self._is_x86:
            name, signed = "x86.avx512.vpdpbusd.512", b.bitcast(weights, self.sums)
            return [b.intrinsic(name, self.sums, total, x, signed) for total, x in pairs]
        return [b.intrinsic("aarch64.neon.sdot.v4i32.v16i8", self.sums, total, weights, x) for total, x in pairs]

    def finish(self, sums: Sums) -> Sums:
        b, (low, high) = self.builder, sums
        return [self.to_float(b.add(low, b.shl(high, constant(self.sums, 8))))]


Products = FloatProducts | WordProducts | ByteProducts
