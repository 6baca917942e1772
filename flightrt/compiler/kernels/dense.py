"""The loops of a dense layer, and the order in which they want its weights.

Every weight is read once, front to back, whatever the inputs are. Skipping the zeros that a ReLU leaves would gain
under a tenth with cold caches, and cost as much on the worst input, which is what a deadline is judged on.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from flightrt.compiler.expressions import constant
from flightrt.compiler.graph import Dense
from flightrt.compiler.kernels.products import Products
from flightrt.compiler.kernels.vectors import CACHE_LINE, Offset, VectorBuilder, round_up, size_of

_DOT_OUTPUTS = 4  # dot products that run side by side
_MOST_SETS = 4


def scratch_bytes(layer: Dense) -> int:
    """The room for what a layer's products prepare."""
    return 2 * layer.source.size + 2 * CACHE_LINE


def _padded(matrix: NDArray[Any], rows: int, columns: int) -> NDArray[Any]:
    padded = np.zeros((rows, columns), matrix.dtype)
    padded[: matrix.shape[0], : matrix.shape[1]] = matrix
    return padded


@dataclass(frozen=True)
class _Panels:
    """Panels of one width, side by side. A panel is as many outputs as the registers can hold the sums of."""

    first_output: int
    count: int
    width: int
    """In vectors of weights."""
    sets: int
    """A narrow panel keeps several sets of sums, each for rows of its own, and adds them up at the end."""
    rows: int
    weights: ir.Value
    initial_sums: ir.Value | None


@dataclass(frozen=True)
class DenseEmitter:
    builder: VectorBuilder
    layer: Dense
    products: Products
    source: ir.Value
    target: ir.Value
    scratch: ir.Value
    constant: Callable[[object, Callable[[], NDArray[Any]]], ir.Value]
    """The address of an array among the constants, which is made once for each key."""

    def emit(self) -> None:
        b, products = self.builder, self.products
        outputs, inputs = self.layer.weights.shape
        # Zeros after the last input let every loop run on to a whole vector, or a whole set of rows.
        padding = ir.VectorType(products.element, max(products.inputs.count, _MOST_SETS * products.depth))
        b.write(b.at(self.source, inputs, size_of(products.element)), constant(padding, 0))
        if outputs < products.dots_below and outputs <= inputs // 2:
            self._emit_dots()
            return
        groups = self._plan_panels()
        source = products.prepare(self.source, inputs, self.scratch)
        for panels in groups:
            self._emit_panels(panels, source)

    def _emit_dots(self) -> None:
        """For few outputs: lanes run along the inputs, and are summed at the end."""
        b, products, weights = self.builder, self.products, self.layer.weights
        width = products.inputs.count
        blocks, chunks = -(-weights.shape[0] // _DOT_OUTPUTS), -(-weights.shape[1] // width)

        def pack() -> NDArray[Any]:
            padded = _padded(weights, blocks * _DOT_OUTPUTS, chunks * width)
            return padded.reshape(blocks, _DOT_OUTPUTS, chunks, width).transpose(0, 2, 1, 3)

        packed = self.constant((id(weights), "dots"), pack)
        chunk_bytes = _DOT_OUTPUTS * size_of(products.dot_weights)

        def add_neighbours(first: ir.Value, second: ir.Value, count: int) -> ir.Value:
            return products.add(*(b.pick(first, second, range(odd, 2 * count, 2)) for odd in (0, 1)))

        def emit_block(block: Offset) -> None:
            start = b.at(packed, block, chunks * chunk_bytes)

            def add_chunk(chunk: Offset, *sums: ir.Value) -> list[ir.Value]:
                x, place = b.read(self.source, products.inputs, chunk), b.at(start, chunk, chunk_bytes)
                rows = (b.read(place, products.dot_weights, output) for output in range(_DOT_OUTPUTS))
                return [products.add(total, products.dot(row, x)) for total, row in zip(sums, rows, strict=True)]

            sums = b.repeat(chunks, add_chunk, *[constant(products.sums, 0)] * _DOT_OUTPUTS)
            while len(sums) > 1:
                sums = [add_neighbours(sums[i], sums[i + 1], products.sums.count) for i in range(0, len(sums), 2)]
            totals = sums[0]
            while totals.type.count > _DOT_OUTPUTS:
                totals = add_neighbours(totals, totals, totals.type.count // 2)
            b.write(self.target, products.to_float(totals), block)

        b.repeat(blocks, emit_block)

    def _plan_panels(self) -> list[_Panels]:
        """As few panels as can be, whose widths differ by one vector at most."""
        products = self.products
        vectors = -(-len(self.layer.weights) // products.outputs)
        count = -(-vectors // products.widest)
        narrow, wider = divmod(vectors, count)
        shapes = [(0, wider, narrow + 1), (wider * (narrow + 1) * products.outputs, count - wider, narrow)]
        return [self._pack(first, alike, width) for first, alike, width in shapes if alike]

    def _pack(self, first_output: int, count: int, width: int) -> _Panels:
        """Lay the weights out in just the order in which they are read."""
        products, weights = self.products, self.layer.weights
        wanted = -(-products.chains // (width * products.spread))
        sets = min(wanted, products.widest // width, _MOST_SETS)
        rows, outputs = round_up(-(-weights.shape[1] // products.depth), sets), count * width * products.outputs
        own = _padded(weights[first_output : first_output + outputs], outputs, rows * products.depth)
        parts = own.reshape(count, width, products.outputs, rows, products.depth).transpose(0, 3, 1, 2, 4)
        key, sums = (id(weights), first_output, rows), products.initial_sums(own)
        initial = None if sums is None else self.constant((*key, "sums"), lambda: sums)
        packed = self.constant(key, lambda: products.encode(parts))
        return _Panels(first_output, count, width, sets, rows, packed, initial)

    def _emit_panels(self, panels: _Panels, source: ir.Value) -> None:
        """Lanes run along the outputs."""
        b, products, width, sets = self.builder, self.products, panels.width, panels.sets
        spread, vector_bytes = products.spread, size_of(products.weights)

        def add_rows(weights: ir.Value, index: Offset, *carried: ir.Value) -> list[ir.Value]:
            place = b.at(weights, index, sets * width * vector_bytes)
            inputs = b.at(source, index, sets * products.depth * size_of(products.element))
            sums: list[ir.Value] = []
            for row in range(sets):
                factors = products.factors(inputs, row)
                for slot in range(row * width, (row + 1) * width):
                    vector = b.read(place, products.weights, slot, align=vector_bytes)
                    sums += products.accumulate(carried[slot * spread :][:spread], vector, factors)
            return sums

        def emit_panel(panel: Offset) -> None:
            weights = b.at(panels.weights, panel, panels.rows * width * vector_bytes)
            first = [constant(products.sums, 0)] * (sets * width * spread)
            if panels.initial_sums:
                place = b.at(panels.initial_sums, panel, width * size_of(products.sums))
                first[: width * spread : spread] = [b.read(place, products.sums, column) for column in range(width)]
            sums = b.repeat(panels.rows // sets, lambda *values: add_rows(weights, *values), *first)
            sums = [reduce(products.add, sums[slot :: width * spread]) for slot in range(width * spread)]
            place = b.at(b.at(self.target, panels.first_output, 4), panel, 4 * width * products.outputs)
            results = [value for i in range(0, len(sums), spread) for value in products.finish(sums[i : i + spread])]
            for index, value in enumerate(results):
                b.write(place, value, index)

        b.repeat(panels.count, emit_panel)
