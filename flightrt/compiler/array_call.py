"""A CPython builtin that takes a numpy array and returns another, with no Python frame in between.

With cold caches, one Python function around the call would cost more than a small network does. So would
making and freeing the result, and so a result that nothing refers to any more is used again, as `zip` does.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numpy._core import _multiarray_umath  # type: ignore[attr-defined, unused-ignore]
from numpy.typing import NDArray

from flightrt.compiler.calls import call_python
from flightrt.compiler.kernels.vectors import BYTE, DOUBLE, FLOAT, INT, POINTER, WORD, Offset, VectorBuilder

# Places in numpy's public structs and function table (ndarraytypes.h, __multiarray_api.h), fixed by its ABI.
_HEAD = object.__basicsize__
_TYPE, _DATA, _RANK, _SHAPE, _DTYPE, _FLAGS, _WEAK_REFERENCES = (_HEAD + n for n in (-8, 0, 8, 16, 40, 48, 56))
_TYPE_CODE, _BYTE_ORDER = _HEAD + 9, _HEAD + 10
_CONTIGUOUS_AND_ALIGNED = 0x101
_PYARRAY_NEW = 93


def address_of(builder: ir.IRBuilder, array: NDArray[Any]) -> ir.Value:
    return builder.inttoptr(WORD(array.ctypes.data), POINTER)


def emit_array_call(
    module: ir.Module,
    name: str,
    staging: NDArray[np.float32],
    result_size: int,
    evaluate: Callable[[VectorBuilder, ir.Value, ir.Value], None],
) -> object:
    """Emit a `METH_O` function that calls `evaluate(builder, floats, results)`. Keep what this returns alive.

    It takes a contiguous float32 or float64 array of shape (n,) or (1, n), where n is the size of `staging`,
    through which float64 is converted. Anything else goes to the callable that the builtin is bound to.
    """
    b = VectorBuilder.define(module, name, 2, POINTER)
    fallback, array = b.function.args
    dimensions, slow = b.alloca(WORD), b.append_basic_block()

    data, double = array_data(b, array, staging.size, slow)

    # Two, because in `action = actor(observation)` the last result is still held during the call.
    recent = np.empty(2, object)
    recent[0], recent[1] = np.zeros(result_size, np.float32), np.zeros(result_size, np.float32)
    result = _emit_result(b, recent, dimensions)
    converted = address_of(b, staging)

    def narrow(start: Offset, width: int) -> None:
        values = b.read(b.at(data, start, 8), ir.VectorType(DOUBLE, width))
        b.write(b.at(converted, start, 4), b.fptrunc(values, ir.VectorType(FLOAT, width)))

    with b.if_then(double):
        b.sweep(staging.size, 4, narrow)
    evaluate(b, b.select(double, converted, data), b.read(b.at(result, _DATA), POINTER))
    b.ret(result)

    b.position_at_end(slow)
    b.ret(call_python(b, "PyObject_CallOneArg", POINTER, fallback, array))
    return recent


def is_exactly(b: VectorBuilder, instance: ir.Value, kind: type) -> ir.Value:
    return _holds(b, instance, _TYPE, WORD(id(kind)))


def array_data(b: VectorBuilder, array: ir.Value, size: int, otherwise: ir.Block) -> tuple[ir.Value, ir.Value]:
    """Where a contiguous float32 or float64 array of shape (size,) or (1, size) has its data, and if it is float64."""
    require(b, otherwise, is_exactly(b, array, np.ndarray))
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


def _emit_result(b: VectorBuilder, recent: NDArray[Any], dimensions: ir.Value) -> ir.Value:
    """A new reference to an array like those in `recent`: one of them if it is free, or else a new one."""
    slots, pattern, done = address_of(b, recent), recent[0], b.append_basic_block()
    candidates = []
    for index in range(len(recent)):
        array, taken = b.read(slots, POINTER, index), b.append_basic_block()
        # Its last owner may have changed it in place, or may still be watching it.
        require(
            b,
            taken,
            _holds(b, array, 0, WORD(1)),
            _holds(b, array, _WEAK_REFERENCES, WORD(0)),
            _holds(b, array, _RANK, INT(1)),
            _holds(b, array, _DTYPE, WORD(id(pattern.dtype))),
            _holds(b, array, _FLAGS, INT(pattern.flags.num)),
        )
        require(b, taken, _holds(b, b.read(b.at(array, _SHAPE), POINTER), 0, WORD(pattern.size)))
        call_python(b, "Py_IncRef", ir.VoidType(), array)
        candidates.append((array, b.block))
        b.branch(done)
        b.position_at_end(taken)

    b.store(WORD(pattern.size), dimensions)
    null, zero = POINTER(None), INT(0)
    arguments = [WORD(id(np.ndarray)), INT(1), dimensions, INT(pattern.dtype.num), null, null, zero, zero, null]
    signature = ir.FunctionType(POINTER, [argument.type for argument in arguments])
    fresh = b.call(b.inttoptr(WORD(_numpy_function(_PYARRAY_NEW)), signature.as_pointer()), arguments)
    with b.if_then(b.icmp_unsigned("==", fresh, null), likely=False):
        b.ret(null)
    oldest = b.read(slots, POINTER, 1)
    b.write(slots, b.read(slots, POINTER), 1)
    b.write(slots, fresh)
    call_python(b, "Py_IncRef", ir.VoidType(), fresh)
    call_python(b, "Py_DecRef", ir.VoidType(), oldest)
    candidates.append((fresh, b.block))
    b.branch(done)

    b.position_at_end(done)
    result = b.phi(POINTER)
    for array, block in candidates:
        result.add_incoming(array, block)
    return result


def _holds(b: VectorBuilder, pointer: ir.Value, offset: int, expected: ir.Constant) -> ir.Value:
    return b.icmp_unsigned("==", b.read(b.at(pointer, offset), expected.type), expected)


def require(b: VectorBuilder, otherwise: ir.Block, *conditions: ir.Value) -> None:
    for condition in conditions:
        passed = b.append_basic_block()
        b.cbranch(condition, passed, otherwise).set_weights([999, 1])
        b.position_at_end(passed)


@cache
def _numpy_function(index: int) -> int:
    signature = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_size_t), ctypes.py_object, ctypes.c_char_p)
    return int(signature(("PyCapsule_GetPointer", ctypes.pythonapi))(_multiarray_umath._ARRAY_API, None)[index])
