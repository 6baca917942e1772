"""Traced routines as native functions."""

import ctypes
from typing import Any

from llvmlite import ir

from flightrt.compiler.calls import Function
from flightrt.compiler.expressions import constant, emit_expressions
from flightrt.compiler.jit import Library
from flightrt.tracing.routine import Place, Routine

_BYTE = ir.IntType(8)
_STORED: dict[type, ir.Type] = {
    ctypes.c_float: ir.FloatType(),
    ctypes.c_double: ir.DoubleType(),
    ctypes.c_int32: ir.IntType(32),
    ctypes.c_bool: _BYTE,
}


def compile_routines(*routines: Routine) -> list[Function]:
    """Machine code for this computer, one function for each routine."""
    module = ir.Module()
    for routine in routines:
        emit_routine(module, routine)
    library = Library(module, optimize=False)
    return [
        Function(library.address(routine.name), library, tuple(routine.parameters.values())) for routine in routines
    ]


def emit_routine(module: ir.Module, routine: Routine) -> None:
    signature = ir.FunctionType(ir.VoidType(), [_BYTE.as_pointer()] * len(routine.parameters))
    function = ir.Function(module, signature, routine.name)
    builder = ir.IRBuilder(function.append_basic_block())
    real = _STORED[routine.real]

    def pointer(place: Place) -> ir.Value:
        address = builder.gep(function.args[place.parameter], [constant(ir.IntType(32), place.slot.offset)])
        return builder.bitcast(address, _STORED[place.slot.ctype].as_pointer())

    def read(place: Any) -> ir.Value:
        stored = builder.load(pointer(place))
        if stored.type == _BYTE:
            return builder.icmp_unsigned("!=", stored, constant(_BYTE, 0))
        return _convert(builder, stored, real)

    values = emit_expressions(builder, real, [value for _, value in routine.writes], read)
    for (place, _), value in zip(routine.writes, values, strict=True):
        builder.store(_convert(builder, value, _STORED[place.slot.ctype]), pointer(place))
    builder.ret_void()


def _convert(builder: ir.IRBuilder, value: ir.Value, kind: ir.Type) -> ir.Value:
    if value.type == kind:
        return value
    if kind == _BYTE:
        return builder.zext(value, kind)
    if isinstance(kind, ir.IntType):
        return builder.fptosi(value, kind)
    if isinstance(value.type, ir.IntType):
        return builder.sitofp(value, kind)
    return builder.fpext(value, kind) if kind == ir.DoubleType() else builder.fptrunc(value, kind)
