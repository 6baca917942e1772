"""Traced scalars as LLVM instructions, on one value or on a vector of them."""

import ctypes
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from llvmlite import ir

from flightrt.tracing.scalar import Expr, Op, Scalar, in_order

_ARITHMETIC = {Op.ADD: "fadd", Op.SUB: "fsub", Op.MUL: "fmul", Op.DIV: "fdiv", Op.NEG: "fneg"}
_LOGIC = {Op.AND: "and_", Op.OR: "or_", Op.NOT: "not_"}
_COMPARISONS = {Op.LESS: "<", Op.LESS_EQUAL: "<=", Op.EQUAL: "=="}
_INTRINSICS = {Op.ABS: "fabs", Op.SQRT: "sqrt", Op.ROUND: "rint"}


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


def intrinsic(builder: ir.IRBuilder, name: str, *args: ir.Value) -> ir.Value:
    """Call the LLVM intrinsic `name`, whose arguments and result all have one type."""
    kind = args[0].type
    is_vector = isinstance(kind, ir.VectorType)
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if is_vector else kind.intrinsic_name
    symbol = f"llvm.{name}.{suffix}"
    function = builder.module.globals.get(symbol) or ir.Function(
        builder.module, ir.FunctionType(kind, [kind] * len(args)), symbol
    )
    return builder.call(function, args)


def emit_expressions(
    builder: ir.IRBuilder,
    real: ir.Type,
    results: Sequence[Scalar],
    read: Callable[[Hashable], ir.Value],
    flags: tuple[str, ...] = (),
    rounding: Callable[[ir.Value], ir.Value] | None = None,
) -> list[ir.Value]:
    """Emit `results` in the type `real`. `read` gives the value of each input, from its source.

    `flags` are fast-math flags for the arithmetic. With none, every target rounds alike.
    `rounding` stands in for `Op.ROUND` on a target that has no instruction for it.
    """
    values: dict[Expr, ir.Value] = {}

    def value(scalar: Scalar) -> ir.Value:
        if isinstance(scalar, Expr):
            return values[scalar]
        return constant(like(real, ir.IntType(1)) if isinstance(scalar, bool) else real, scalar)

    for expr in in_order(results):
        if expr.op is Op.INPUT:
            values[expr] = read(expr.source)
        elif expr.op is Op.ROUND and rounding:
            values[expr] = rounding(value(expr.args[0]))
        else:
            values[expr] = _emit(builder, expr.op, [value(arg) for arg in expr.args], flags)
    return [value(result) for result in results]


def _emit(builder: ir.IRBuilder, op: Op, args: list[Any], flags: tuple[str, ...]) -> ir.Value:
    if op in _ARITHMETIC:
        return getattr(builder, _ARITHMETIC[op])(*args, flags=flags)
    if op in _LOGIC:
        return getattr(builder, _LOGIC[op])(*args)
    if op in _COMPARISONS:
        return builder.fcmp_ordered(_COMPARISONS[op], *args)
    if op in _INTRINSICS:
        return intrinsic(builder, _INTRINSICS[op], *args)
    if op is Op.POW2:
        return _emit_pow2(builder, *args)
    return builder.select(*args)


def _emit_pow2(builder: ir.IRBuilder, whole: ir.Value) -> ir.Value:
    # Adding 2^23 + 127 leaves the biased exponent in the low bits. Unlike a conversion to an integer,
    # this is defined for NaN too.
    single, bits = like(whole.type, ir.FloatType()), like(whole.type, ir.IntType(32))
    biased = builder.fadd(builder.fptrunc(whole, single), constant(single, 2**23 + 127))
    power = builder.bitcast(builder.shl(builder.bitcast(biased, bits), constant(bits, 23)), single)
    return builder.fpext(power, whole.type)
