"""An LLVM builder that also speaks of loops, byte offsets and vector lanes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from llvmlite import ir

from flightrt.compiler.expressions import constant

FLOAT, DOUBLE = ir.FloatType(), ir.DoubleType()
BIT, BYTE, SHORT, INT, WORD = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
POINTER = ir.PointerType()
CACHE_LINE = 64

type Offset = Any
"""An int, or a `WORD` value."""


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def size_of(kind: ir.Type) -> int:
    if isinstance(kind, ir.VectorType):
        return int(kind.count) * size_of(kind.element)
    return int(kind.width // 8) if isinstance(kind, ir.IntType) else 4 if kind == FLOAT else 8


def word(value: Offset) -> ir.Value:
    return WORD(value) if isinstance(value, int) else value


class VectorBuilder(ir.IRBuilder):  # type: ignore[misc]
    @classmethod
    def define(cls, module: ir.Module, name: str, arguments: int, result: ir.Type | None = None) -> VectorBuilder:
        """Start a function of `arguments` pointers."""
        function = ir.Function(module, ir.FunctionType(result or ir.VoidType(), [POINTER] * arguments), name)
        function.attributes.add("nounwind")
        return cls(function.append_basic_block())

    def at(self, pointer: ir.Value, index: Offset, stride: int = 1) -> ir.Value:
        """`pointer`, moved on by `index * stride` bytes."""
        if isinstance(index, int):
            return self.gep(pointer, [WORD(index * stride)], source_etype=BYTE) if index else pointer
        return self.gep(pointer, [index if stride == 1 else self.mul(index, WORD(stride))], source_etype=BYTE)

    def read(self, pointer: ir.Value, kind: ir.Type, index: Offset = 0, align: int = 1) -> ir.Value:
        """Item `index` of an array of `kind`."""
        return self.load(self.at(pointer, index, size_of(kind)), typ=kind, align=align)

    def write(self, pointer: ir.Value, value: ir.Value, index: Offset = 0) -> None:
        self.store(value, self.at(pointer, index, size_of(value.type)), align=1)

    def intrinsic(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.call(self.module.declare_intrinsic(f"llvm.{name}", fnty=signature), arguments)

    def pick(self, a: ir.Value, b: ir.Value, lanes: Iterable[int]) -> ir.Value:
        """The chosen lanes of `a` and `b` laid end to end."""
        mask = list(lanes)
        return self.shuffle_vector(a, b, ir.Constant(ir.VectorType(INT, len(mask)), mask))

    def splat(self, scalar: ir.Value, lanes: int) -> ir.Value:
        first = self.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, INT(0))
        return self.pick(first, first, [0] * lanes)

    def fold(self, vector: ir.Value, combine: Callable[..., ir.Value]) -> ir.Value:
        """Combine the upper half of the lanes with the lower, until one is left."""
        while (half := vector.type.count // 2) > 0:
            vector = combine(self.pick(vector, vector, range(half)), self.pick(vector, vector, range(half, 2 * half)))
        return self.extract_element(vector, INT(0))

    def repeat(self, count: Offset, body: Callable[..., Any], *carried: ir.Value) -> Sequence[ir.Value]:
        """Emit `carried = body(index, *carried)` for each index below `count`, and return the last values."""
        if isinstance(count, int) and count <= 1:
            return (body(0, *carried) or ()) if count else carried
        before, loop, after = self.block, self.append_basic_block(), self.append_basic_block()
        if isinstance(count, int):
            self.branch(loop)
        else:
            self.cbranch(self.icmp_unsigned("==", count, WORD(0)), after, loop)
        self.position_at_end(loop)
        initial = [WORD(0), *carried]
        current = [self.phi(value.type) for value in initial]
        results = list(body(*current) or ())
        following = self.add(current[0], WORD(1))
        for phi, first, later in zip(current, initial, [following, *results], strict=True):
            phi.add_incoming(first, before)
            phi.add_incoming(later, self.block)
        last = self.block
        self.cbranch(self.icmp_unsigned("!=", following, word(count)), loop, after)
        self.position_at_end(after)
        if isinstance(count, int):
            return results
        merged = [self.phi(value.type) for value in carried]
        for phi, first, later in zip(merged, carried, results, strict=True):
            phi.add_incoming(first, before)
            phi.add_incoming(later, last)
        return merged

    def sweep(self, count: int, lanes: int, body: Callable[..., Any], *carried: ir.Value) -> Sequence[ir.Value]:
        """Emit `body(start, width, *carried)` over exactly `count` elements, in ever narrower vectors."""

        def whole(index: Offset, *carried: ir.Value) -> Any:
            return body(index and self.mul(index, WORD(lanes)), lanes, *carried)

        values = self.repeat(count // lanes, whole, *carried)
        while (lanes := lanes // 2) > 0:
            if count & lanes:
                values = body(count - count % (2 * lanes), lanes, *values) or ()
        return values

    def copy(self, target: ir.Value, source: ir.Value, count: int, lanes: int) -> None:
        """Copy `count` floats, and touch nothing beyond them."""

        def move(start: Offset, width: int) -> None:
            self.write(self.at(target, start, 4), self.read(self.at(source, start, 4), ir.VectorType(FLOAT, width)))

        self.sweep(count, lanes, move)

    def fill(self, target: ir.Value, value: float, count: int, lanes: int) -> None:
        def put(start: Offset, width: int) -> None:
            self.write(self.at(target, start, 4), constant(ir.VectorType(FLOAT, width), value))

        self.sweep(count, lanes, put)
