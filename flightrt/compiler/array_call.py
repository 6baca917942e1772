"""A CPython builtin that takes a numpy array and returns another, with no Python frame in between.

With cold caches, one Python function around the call would cost more than a small network does. So would
making and freeing the result, and so a result that nothing refers to any more is used again, as `zip` does.
"""

from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir

from flightrt.compiler.calls import python_function
from flightrt.compiler.kernels.vectors import BYTE, DOUBLE, FLOAT, INT, POINTER, WORD, Offset, VectorBuilder

# Places in numpy's public structs (ndarraytypes.h), fixed by its ABI.
_HEAD = object.__basicsize__
_TYPE, _DATA, _RANK, _SHAPE, _DTYPE, _FLAGS, _WEAK_REFERENCES = (_HEAD + n for n in (-8, 0, 8, 16, 40, 48, 56))
_TYPE_CODE, _BYTE_ORDER = _HEAD + 9, _HEAD + 10
_CONTIGUOUS_AND_ALIGNED = 0x101


def symbol(b: ir.IRBuilder, name: str) -> ir.Value:
    """An address that is filled in when the code is loaded."""
    if name not in b.module.globals:
        variable = ir.GlobalVariable(b.module, BYTE, name)
        variable.linkage, variable.storage_class = "external", "dso_local"
    # Hidden from LLVM, which would reach a function by a branch too short for it on Arm.
    address = b.ptrtoint(b.module.get_global(name), WORD)
    return b.inttoptr(b.asm(ir.FunctionType(WORD, [WORD]), "", "=r,0", [address], side_effect=False), POINTER)


def call_symbol(b: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    return _call_at(b, b.ptrtoint(symbol(b, name), WORD), result, args)


def call_python(b: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    """Emit a call to the function `name` of CPython's C API or the C library, for this process alone."""
    return _call_at(b, WORD(python_function(name)), result, args)


def _call_at(b: ir.IRBuilder, address: ir.Value, result: ir.Type, args: Sequence[ir.Value]) -> ir.Value:
    return b.call(b.inttoptr(address, ir.FunctionType(result, [arg.type for arg in args]).as_pointer()), args)


def emit_array_call(
    module: ir.Module,
    name: str,
    size: int,
    result_size: int,
    evaluate: Callable[[VectorBuilder, ir.Value, ir.Value], None],
) -> None:
    """Emit a `METH_O` function that calls `evaluate(builder, floats, results)`.

    It takes a contiguous float32 or float64 array of shape (size,) or (1, size). float64 is converted through the
    symbol `observation`. Anything else goes to the callable that the builtin is bound to.
    """
    b = VectorBuilder.define(module, name, 2, POINTER)
    fallback, array = b.function.args
    dimensions, slow = b.alloca(WORD), b.append_basic_block()

    data, double = array_data(b, array, size, slow, symbol(b, "ndarray"))
    result = _emit_result(b, result_size, dimensions)
    converted = symbol(b, "observation")

    def narrow(start: Offset, width: int) -> None:
        values = b.read(b.at(data, start, 8), ir.VectorType(DOUBLE, width))
        b.write(b.at(converted, start, 4), b.fptrunc(values, ir.VectorType(FLOAT, width)))

    with b.if_then(double):
        b.sweep(size, 4, narrow)
    evaluate(b, b.select(double, converted, data), b.read(b.at(result, _DATA), POINTER))
    b.ret(result)

    b.position_at_end(slow)
    b.ret(call_symbol(b, "PyObject_CallOneArg", POINTER, fallback, array))


def is_exactly(b: VectorBuilder, instance: ir.Value, kind: type) -> ir.Value:
    return _holds(b, instance, _TYPE, WORD(id(kind)))


def array_data(
    b: VectorBuilder, array: ir.Value, size: int, otherwise: ir.Block, ndarray: ir.Value | None = None
) -> tuple[ir.Value, ir.Value]:
    """Where a contiguous float32 or float64 array of shape (size,) or (1, size) has its data, and if it is float64.

    Code for another process is given the class `ndarray` as a symbol.
    """
    require(b, otherwise, is_exactly(b, array, np.ndarray) if ndarray is None else _holds(b, array, _TYPE, ndarray))
    flags, rank = b.read(b.at(array, _FLAGS), INT), b.zext(b.read(b.at(array, _RANK), INT), WORD)
    wanted = INT(_CONTIGUOUS_AND_ALIGNED)
    flat = b.icmp_unsigned("==", rank, WORD(1))
    require(
        b, otherwise, b.icmp_unsigned("==", b.and_(flags, wanted), wanted), b.or_(flat, _holds(b, array, _RANK, INT(2)))
    )
    shape, dtype = (b.read(b.at(array, offset), POINTER) for offset in (_SHAPE, _DTYPE))
    single, double = (_holds(b, dtype, _TYPE_CODE, BYTE(ord(code))) for code in "fd")
    require(
        b,
        otherwise,
        _holds(b, b.at(shape, rank, 8), -8, WORD(size)),
        b.or_(flat, _holds(b, shape, 0, WORD(1))),
        b.or_(single, double),
        _holds(b, dtype, _BYTE_ORDER, BYTE(ord("="))),
    )
    return b.read(b.at(array, _DATA), POINTER), double


def _emit_result(b: VectorBuilder, size: int, dimensions: ir.Value) -> ir.Value:
    """A new reference to an array of `size`: one of the two at the symbol `recent` if it is free, or else a new one.

    Two, because in `action = actor(observation)` the last result is still held during the call.
    """
    slots, pattern, done = symbol(b, "recent"), np.zeros(size, np.float32), b.append_basic_block()
    candidates = []
    for index in range(2):
        array, taken = b.read(slots, POINTER, index), b.append_basic_block()
        # Its last owner may have changed it in place, or may still be watching it.
        require(
            b,
            taken,
            _holds(b, array, 0, WORD(1)),
            _holds(b, array, _WEAK_REFERENCES, WORD(0)),
            _holds(b, array, _RANK, INT(1)),
            _holds(b, array, _DTYPE, symbol(b, "float32")),
            _holds(b, array, _FLAGS, INT(pattern.flags.num)),
        )
        require(b, taken, _holds(b, b.read(b.at(array, _SHAPE), POINTER), 0, WORD(pattern.size)))
        call_symbol(b, "Py_IncRef", ir.VoidType(), array)
        candidates.append((array, b.block))
        b.branch(done)
        b.position_at_end(taken)

    b.store(WORD(pattern.size), dimensions)
    null, zero = POINTER(None), INT(0)
    arguments = [symbol(b, "ndarray"), INT(1), dimensions, INT(pattern.dtype.num), null, null, zero, zero, null]
    fresh = call_symbol(b, "PyArray_New", POINTER, *arguments)
    with b.if_then(b.icmp_unsigned("==", fresh, null), likely=False):
        b.ret(null)
    oldest = b.read(slots, POINTER, 1)
    b.write(slots, b.read(slots, POINTER), 1)
    b.write(slots, fresh)
    call_symbol(b, "Py_IncRef", ir.VoidType(), fresh)
    call_symbol(b, "Py_DecRef", ir.VoidType(), oldest)
    candidates.append((fresh, b.block))
    b.branch(done)

    b.position_at_end(done)
    result = b.phi(POINTER)
    for array, block in candidates:
        result.add_incoming(array, block)
    return result


def _holds(b: VectorBuilder, pointer: ir.Value, offset: int, expected: ir.Value) -> ir.Value:
    return b.icmp_unsigned("==", b.read(b.at(pointer, offset), expected.type), expected)


def require(b: VectorBuilder, otherwise: ir.Block, *conditions: ir.Value) -> None:
    for condition in conditions:
        passed = b.append_basic_block()
        b.cbranch(condition, passed, otherwise).set_weights([999, 1])
        b.position_at_end(passed)
