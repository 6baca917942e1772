"""Traced scalars as LLVM instructions, on one value or on a vector of them."""

import ctypes
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from llvmlite import ir

from flightrt.tracing.scalar import Expr, Op, Scalar, in_order

_ARITHMETIC = {Op.ADD: "fadd", Op.SUB: "fsub", Op.MUL: "fmul", Op.DIV: "fdiv"}
_LOGIC = {Op.AND: "and", Op.OR: "or"}
_COMPARISONS = {Op.LESS: "olt", Op.LESS_EQUAL: "ole", Op.EQUAL: "oeq"}
_INTRINSICS = {Op.ABS: "fabs", Op.SQRT: "sqrt", Op.ROUND: "rint"}

type Operand = tuple[str, str]
"""A value's type, and its name or its constant, as LLVM's assembly spells them."""


def like(shape: ir.Type, element: ir.Type) -> ir.Type:
    """`element`, in as many lanes as `shape` has."""
    return ir.VectorType(element, shape.count) if isinstance(shape, ir.VectorType) else element


def constant(kind: ir.Type, value: float) -> ir.Constant:
    """`value` in every lane of `kind`."""
    if isinstance(kind, ir.VectorType):
        return ir.Constant(kind, [constant(kind.element, value)] * kind.count)
    if isinstance(kind, ir.FloatType):
        value = ctypes.c_float(value).value  # one that is too large becomes infinite, and llvmlite would raise
    return ir.Constant(kind, int(value) if isinstance(kind, ir.IntType) else float(value))


def _declare(module: ir.Module, name: str, kind: ir.Type, arguments: int) -> ir.Function:
    is_vector = isinstance(kind, ir.VectorType)
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if is_vector else kind.intrinsic_name
    symbol = f"llvm.{name}.{suffix}"
    return module.globals.get(symbol) or ir.Function(module, ir.FunctionType(kind, [kind] * arguments), symbol)


def intrinsic(builder: ir.IRBuilder, name: str, *args: ir.Value) -> ir.Value:
    """Call the LLVM intrinsic `name`, whose arguments and result all have one type."""
    return builder.call(_declare(builder.module, name, args[0].type, len(args)), args)


class ExpressionWriter:
    """Appends to `block` as text, which is many times faster than an llvmlite object for each instruction.

    It computes in the type `real`. `flags` are fast-math flags for the arithmetic. Without, all targets round alike.
    """

    def __init__(self, block: ir.Block, real: ir.Type, flags: tuple[str, ...] = ()) -> None:
        self._module, self._lines, self._prefix = block.module, block.instructions, f'%"{block.name}.e'
        self._real, self._flag, self._flags = real, like(real, ir.IntType(1)), "".join(f" {flag}" for flag in flags)
        self.real, self.flag = str(self._real), str(self._flag)
        self._written: dict[str, Operand] = {}
        self._constants: dict[str, Operand] = {}

    def compute(self, kind: str, instruction: str) -> Operand:
        """The result of `instruction`, which is written only the first time."""
        if (operand := self._written.get(instruction)) is None:
            operand = self._written[instruction] = kind, f'{self._prefix}{len(self._lines)}"'
            self._lines.append(f"{operand[1]} = {instruction}")
        return operand

    def convert(self, conversion: str, value: Operand, kind: str) -> Operand:
        return value if value[0] == kind else self.compute(kind, f"{conversion} {value[0]} {value[1]} to {kind}")

    def write(
        self,
        results: Sequence[Scalar],
        read: Callable[[Any], Operand],
        rounding: Callable[[Operand], Operand] | None = None,
    ) -> list[Operand]:
        """`read` gives the value of each input, from its source.

        `rounding` stands in for `Op.ROUND` on a target that has no instruction for it.
        """
        values: dict[Expr, Operand] = {}

        def operands(scalars: Sequence[Scalar]) -> list[Operand]:
            return [values[scalar] if isinstance(scalar, Expr) else self._constant(scalar) for scalar in scalars]

        for expr in in_order(results):
            if expr.op is Op.INPUT:
                values[expr] = read(expr.source)
            elif expr.op is Op.ROUND and rounding:
                values[expr] = rounding(*operands(expr.args))
            else:
                values[expr] = self._operation(expr.op, operands(expr.args))
        return operands(results)

    def _constant(self, value: float) -> Operand:
        key = repr(value)  # which tells 0.0 from -0.0, and 1.0 from True
        if key not in self._constants:
            self._constants[key] = _operand(constant(self._flag if isinstance(value, bool) else self._real, value))
        return self._constants[key]

    def _operation(self, op: Op, args: list[Operand]) -> Operand:
        (kind, first), (last_kind, last) = args[0], args[-1]
        if op is Op.SELECT:
            return self.compute(last_kind, f"select {kind} {first}, {' '.join(args[1])}, {last_kind} {last}")
        if len(args) == 2 and kind != last_kind:  # LLVM would read a constant as being of the other's type
            raise TypeError(f"{op.name} cannot take a number together with a flag: use where()")
        if name := _ARITHMETIC.get(op):
            return self.compute(kind, f"{name}{self._flags} {kind} {first}, {last}")
        if name := _COMPARISONS.get(op):
            return self.compute(self.flag, f"fcmp {name} {kind} {first}, {last}")
        if name := _LOGIC.get(op):
            return self.compute(kind, f"{name} {kind} {first}, {last}")
        if name := _INTRINSICS.get(op):
            function = _declare(self._module, name, self._real, 1).get_reference()
            return self.compute(kind, f"call {kind} {function}({kind} {first})")
        if op is Op.NEG:
            return self.compute(kind, f"fneg{self._flags} {kind} {first}")
        if op is Op.NOT:
            return self.compute(kind, f"xor {kind} {first}, {self._constant(True)[1]}")
        return self._pow2(args[0])

    def _pow2(self, whole: Operand) -> Operand:
        # Adding 2^23 + 127 leaves the biased exponent in the low bits. Unlike a conversion to an integer,
        # this is defined for NaN too.
        single, bias = _operand(constant(like(self._real, ir.FloatType()), 2**23 + 127))
        bits, shift = _operand(constant(like(self._real, ir.IntType(32)), 23))
        biased = self.compute(single, f"fadd {single} {self.convert('fptrunc', whole, single)[1]}, {bias}")
        exponent = self.compute(bits, f"shl {bits} {self.convert('bitcast', biased, bits)[1]}, {shift}")
        return self.convert("fpext", self.convert("bitcast", exponent, single), self.real)


class _Written(ir.Value):  # type: ignore[misc]
    """An operand, as an argument for llvmlite's builder."""

    def __init__(self, kind: ir.Type, reference: str) -> None:
        self.type, self._reference = kind, reference

    def get_reference(self) -> str:
        return self._reference


def _operand(value: ir.Value) -> Operand:
    return str(value.type), value.get_reference()


def emit_expressions(
    builder: ir.IRBuilder,
    real: ir.Type,
    results: Sequence[Scalar],
    read: Callable[[Hashable], ir.Value],
    flags: tuple[str, ...] = (),
    rounding: Callable[[ir.Value], ir.Value] | None = None,
) -> list[ir.Value]:
    """`ExpressionWriter.write` among llvmlite's own values, for a `builder` that is at the end of its block."""
    writer = ExpressionWriter(builder.block, real, flags)

    def value(operand: Operand) -> ir.Value:
        return _Written(real if operand[0] == writer.real else like(real, ir.IntType(1)), operand[1])

    def build[A](emit: Callable[[A], ir.Value], argument: A) -> Operand:
        builder.position_at_end(builder.block)
        return _operand(emit(argument))

    rounded = (lambda operand: build(rounding, value(operand))) if rounding else None
    operands = writer.write(results, lambda source: build(read, source), rounded)
    builder.position_at_end(builder.block)
    return [*map(value, operands)]
