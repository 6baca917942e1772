"""Traced routines as native functions."""

import ctypes
from collections.abc import Sequence
from hashlib import sha256

from llvmlite import ir

from flightrt.compiler.cache import ROUTINE, Cache
from flightrt.compiler.calls import Function, python_function
from flightrt.compiler.expressions import ExpressionWriter, Operand
from flightrt.compiler.jit import loadable_code
from flightrt.compiler.loader import LoadedCode
from flightrt.compiler.targets import Target, host_target, with_elf
from flightrt.tracing.routine import Place, Routine

_REALS: dict[type, ir.Type] = {ctypes.c_float: ir.FloatType(), ctypes.c_double: ir.DoubleType()}
_STORED: dict[type, str] = {
    ctypes.c_float: "float",
    ctypes.c_double: "double",
    ctypes.c_int32: "i32",
    ctypes.c_bool: "i8",
}
_REMEMBERED = 512
_recent: dict[bytes, bytes] = {}
"""Object code by its key. Laws for different contracts have most of their routines in common."""


def compile_routines(*routines: Routine) -> list[Function]:
    """Machine code for this computer, one function for each routine."""
    assert len({routine.name for routine in routines}) == len(routines), "they are found by their names"
    code = LoadedCode(object_files(routines, host_target()), python_function)
    return [Function(code.address(routine.name), code, tuple(routine.parameters.values())) for routine in routines]


def object_files(routines: Sequence[Routine], target: Target) -> list[bytes]:
    """Code is reused only for the very same IR and target, so nothing that went into a trace can make it stale."""
    target, files, compiled, cache = with_elf(target), [], {}, None
    for source in map(_source, routines):
        key = sha256(f"{target}\n{source}".encode()).digest()
        if (file := _recent.get(key)) is None:
            cache = cache or Cache()
            if (file := cache.read(ROUTINE, key)) is None:
                file = compiled[key] = loadable_code(source, target)
            if len(_recent) >= _REMEMBERED:
                _recent.clear()
            _recent[key] = file
        files.append(file)
    if cache:
        cache.write(ROUTINE, compiled)
    return files


def _source(routine: Routine) -> str:
    module = ir.Module()
    signature = ir.FunctionType(ir.VoidType(), [ir.PointerType()] * len(routine.parameters))
    function = ir.Function(module, signature, routine.name)
    function.attributes.add("nounwind")
    block = function.append_basic_block()
    writer = ExpressionWriter(block, _REALS[routine.real])

    def pointer(place: Place) -> str:
        struct = function.args[place.parameter].get_reference()
        return writer.compute("ptr", f"getelementptr i8, ptr {struct}, i32 {place.slot.offset}")[1]

    def read(place: Place) -> Operand:
        kind = _STORED[place.slot.ctype]
        stored = writer.compute(kind, f"load {kind}, ptr {pointer(place)}")
        if kind == "i8":
            return writer.compute(writer.flag, f"icmp ne i8 {stored[1]}, 0")
        return _convert(writer, stored, writer.real)

    values = writer.write([value for _, value in routine.writes], read)
    for (place, _), value in zip(routine.writes, values, strict=True):
        kind, name = _convert(writer, value, _STORED[place.slot.ctype])
        block.instructions.append(f"store {kind} {name}, ptr {pointer(place)}")
    block.instructions.append("ret void")
    return str(module)


def _convert(writer: ExpressionWriter, value: Operand, kind: str) -> Operand:
    if kind == "i8":
        return writer.convert("zext", value, kind)
    if kind == "i32":
        return writer.convert("fptosi", value, kind)
    if value[0].startswith("i"):
        return writer.convert("uitofp" if value[0] == "i1" else "sitofp", value, kind)
    return writer.convert("fpext" if kind == "double" else "fptrunc", value, kind)
