"""The vector kernels from which a whole gradient step is chained as one native call.

A batch is a float32 matrix with a row for each feature and a column for each sample, so that every kernel runs
along rows in whole vectors.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import count
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from flightrt.compiler.calls import Call, Function, chain
from flightrt.compiler.expressions import constant, emit_expressions, intrinsic
from flightrt.compiler.jit import Library
from flightrt.compiler.kernels.vectors import (
    CACHE_LINE,
    FLOAT,
    INT,
    POINTER,
    WORD,
    Offset,
    VectorBuilder,
    round_up,
    word,
)
from flightrt.compiler.targets import host_target
from flightrt.tracing.scalar import Expr, Op, Scalar

type Floats = NDArray[np.float32]

COLUMNS = 32
"""A batch's width is a multiple of this, which is two of the widest vectors."""
# Eight sums keep both multiply-add units busy, and leave AVX2 the registers for their operands.
_TALL, _WIDE = 4, 2


def batch(rows: int, columns: int) -> Floats:
    """Zeros. Each row is a cache line longer than it needs to be, or all would compete for the same few cache sets."""
    assert columns % COLUMNS == 0
    stride = columns + CACHE_LINE // 4
    memory = np.zeros(rows * stride + CACHE_LINE, np.float32)
    start = -memory.ctypes.data % CACHE_LINE // 4
    return memory[start : start + rows * stride].reshape(rows, stride)[:, :columns]


def flat(size: int) -> Floats:
    """At least `size` zeros, in the shape that `each` takes."""
    zeros: Floats = batch(1, round_up(size, COLUMNS))[0]
    return zeros


def product(result: Floats, weights: Floats, inputs: Floats) -> Call:
    """`result = weights @ inputs`. With no weights, `result` is left alone."""
    assert result.shape == (len(weights), inputs.shape[1]) and weights.shape[1] == len(inputs)
    if not weights.size:
        return chain([])
    kernel = _product(weights.shape, weights.strides, result.shape[1], result.strides[0], inputs.strides[0])
    return kernel.bind(result, weights, inputs)


def outer(result: Floats, left: Floats, right: Floats) -> Call:
    """`result = left @ right.T`, which sums over the samples."""
    assert result.shape == (len(left), len(right)) and left.shape[1] == right.shape[1]
    if not result.size:
        return chain([])
    kernel = _outer(result.shape, result.strides, left.shape[1], left.strides[0], right.strides[0])
    return kernel.bind(result, left, right)


def gather(result: Floats, rows: Floats, chosen: NDArray[np.int64]) -> Call:
    """`result = rows[chosen].T`."""
    assert result.shape == (rows.shape[1], len(chosen)) and rows.flags.c_contiguous
    return _gather(result.shape, result.strides[0]).bind(result, rows, chosen)


def each(function: Callable[..., Sequence[Scalar]], results: Sequence[Floats], *inputs: Floats | list[Floats]) -> Call:
    """`results = function(*inputs)` for each element, where `function` is traced on scalars and lists of them.

    The arrays all have one shape, but for those of no dimensions, which every element shares.
    """
    arrays = [*results, *(array for item in inputs for array in (item if isinstance(item, list) else [item]))]
    shape = results[0].shape
    assert all(array.shape == shape for array in arrays if array.ndim)
    strides = tuple(array.strides[0] * (array.ndim - 1) if array.ndim else None for array in arrays)
    lengths = tuple(len(item) if isinstance(item, list) else None for item in inputs)
    addresses = np.array([array.ctypes.data for array in arrays], np.uintp)
    call = _each(function, (1, *shape)[-2:], strides, lengths).bind(addresses)
    return Call(call.rows, (call.owners, arrays))


class _Builder(VectorBuilder):
    @property
    def vector(self) -> ir.VectorType:
        return ir.VectorType(FLOAT, host_target().lanes)

    def tiles(self, size: int, most: int, body: Callable[[Offset, int], None]) -> None:
        """Emit `body(start, length)` over `size` items, `most` at a time."""
        self.repeat(size // most, lambda index: body(index and self.mul(index, WORD(most)), most))
        if size % most:
            body(size - size % most, size % most)

    def rows(self, matrix: ir.Value, start: Offset, number: int, stride: int) -> list[ir.Value]:
        first = self.at(matrix, start, stride)
        return [self.at(first, row, stride) for row in range(number)]

    def prefetch(self, pointer: ir.Value) -> None:
        signature, reading, every_level, data = ir.FunctionType(ir.VoidType(), [POINTER, INT, INT, INT]), 0, 3, 1
        ask = self.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature)
        self.call(ask, [pointer, INT(reading), INT(every_level), INT(data)])

    def sums(self, steps: int, shape: tuple[int, int], operands: Callable[[Offset], Any]) -> list[list[ir.Value]]:
        """For each pair of a left and a right operand, the sum of their products over the steps."""

        def add(step: Offset, *sums: ir.Value) -> list[ir.Value]:
            lefts, rights = operands(step)
            pairs = ((left, right) for left in lefts for right in rights)
            return [intrinsic(self, "fmuladd", *pair, total) for pair, total in zip(pairs, sums, strict=True)]

        tall, wide = shape
        totals = list(self.repeat(steps, add, *[constant(self.vector, 0.0)] * (tall * wide)))
        return [totals[row * wide : (row + 1) * wide] for row in range(tall)]

    @staticmethod
    def begin(arguments: int) -> _Builder:
        builder = _Builder.define(ir.Module(), "kernel", arguments)
        assert isinstance(builder, _Builder)
        return builder

    def finish(self) -> Function:
        self.ret_void()
        library = Library(self.module, optimize=False)
        return Function(library.address("kernel"), library)


@cache
def _product(
    shape: tuple[int, ...], strides: tuple[int, ...], columns: int, result_row: int, input_row: int
) -> Function:
    builder = _Builder.begin(3)
    result, weights, inputs = builder.function.args
    lanes = builder.vector.count

    def strip(column: Offset, _: int) -> None:
        def tile(row: Offset, tall: int) -> None:
            weight_rows = builder.rows(weights, row, tall, strides[0])

            def operands(k: Offset) -> Any:
                source = builder.at(builder.at(inputs, column, 4), k, input_row)
                return (
                    [builder.splat(builder.read(builder.at(at, k, strides[1]), FLOAT), lanes) for at in weight_rows],
                    [builder.read(source, builder.vector, part) for part in range(_WIDE)],
                )

            sums = builder.sums(shape[1], (tall, _WIDE), operands)
            for at, line in zip(builder.rows(builder.at(result, column, 4), row, tall, result_row), sums, strict=True):
                for part, total in enumerate(line):
                    builder.write(at, total, part)

        builder.tiles(shape[0], _TALL, tile)

    builder.tiles(columns, _WIDE * lanes, strip)
    return builder.finish()


@cache
def _outer(shape: tuple[int, ...], strides: tuple[int, ...], columns: int, left_row: int, right_row: int) -> Function:
    builder = _Builder.begin(3)
    result, left, right = builder.function.args

    def strip(row: Offset, tall: int) -> None:
        def tile(column: Offset, wide: int) -> None:
            sides = builder.rows(left, row, tall, left_row), builder.rows(right, column, wide, right_row)
            sums = builder.sums(
                columns // builder.vector.count,
                (tall, wide),
                lambda step: [[builder.read(at, builder.vector, step) for at in side] for side in sides],
            )
            corner = builder.at(result, column, strides[1])
            for at, line in zip(builder.rows(corner, row, tall, strides[0]), sums, strict=True):
                for part, total in enumerate(line):
                    builder.write(builder.at(at, part, strides[1]), builder.fold(total, builder.fadd))

        builder.tiles(shape[1], _WIDE, tile)

    builder.tiles(shape[0], _TALL, strip)
    return builder.finish()


@cache
def _gather(shape: tuple[int, ...], result_row: int) -> Function:
    builder = _Builder.begin(3)
    (result, rows, chosen), (size, columns) = builder.function.args, shape

    def row(column: Offset) -> ir.Value:
        return builder.at(rows, builder.read(chosen, WORD, column), 4 * size)

    def ask_for(column: Offset) -> None:
        start = row(column)
        builder.repeat(4 * size // CACHE_LINE + 2, lambda line: builder.prefetch(builder.at(start, line, CACHE_LINE)))

    def tile(column: Offset, wide: int) -> None:
        sources = [row(builder.add(word(column), WORD(part))) for part in range(wide)]
        target = builder.at(result, column, 4)

        def move(index: Offset) -> None:
            for part, source in enumerate(sources):
                builder.write(builder.at(target, index, result_row), builder.read(source, FLOAT, index), part)

        builder.repeat(size, move)

    # The rows are far apart in main memory, so all are asked for before any is waited for.
    builder.repeat(columns, ask_for)
    builder.tiles(columns, 8, tile)
    return builder.finish()


@lru_cache(maxsize=64)
def _each(
    function: Callable[..., Sequence[Scalar]],
    shape: tuple[int, ...],
    strides: tuple[int | None, ...],
    lengths: tuple[int | None, ...],
) -> Function:
    # The results come first among the arrays, so the inputs are counted from the end.
    sources = count(-sum(1 if length is None else length for length in lengths))

    def fresh() -> Expr:
        return Expr(Op.INPUT, source=next(sources))

    results = function(*(fresh() if length is None else [fresh() for _ in range(length)] for length in lengths))
    assert len(results) + sum(1 if length is None else length for length in lengths) == len(strides)
    builder = _Builder.begin(1)
    vector = builder.vector
    arrays = [builder.read(builder.function.args[0], POINTER, index) for index in range(len(strides))]

    def line(row: Offset) -> None:
        starts = [builder.at(array, row, stride or 0) for array, stride in zip(arrays, strides, strict=True)]

        def step(column: Offset) -> None:
            def read(source: Any) -> ir.Value:
                if strides[source] is None:
                    return builder.splat(builder.read(starts[source], FLOAT), vector.count)
                return builder.read(starts[source], vector, column)

            for at, value in zip(starts, emit_expressions(builder, vector, results, read), strict=False):
                builder.write(at, value, column)

        builder.repeat(shape[1] // vector.count, step)

    builder.repeat(shape[0], line)
    return builder.finish()
