"""A CPython builtin that copies a tuple of small arrays, lists and floats into one buffer of doubles.

With cold caches, numpy takes longer over five short vectors than the flight law takes over a tick.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from flightrt.compiler.array_call import array_data, call_python, is_exactly, require
from flightrt.compiler.calls import METH_O, Builtin
from flightrt.compiler.jit import Library
from flightrt.compiler.kernels.vectors import DOUBLE, FLOAT, POINTER, WORD, VectorBuilder
from flightrt.tracing.interning import interned


def gatherer(
    kind: type, sizes: tuple[int, ...], values: NDArray[np.float64], defaults: Mapping[int, Sequence[float]]
) -> Callable[[Any], bool]:
    """`gather(parts)` fills `values` from a tuple of class `kind`, whose parts have `sizes`, and gives True.

    A part of size 1 is a float. Any other is a contiguous float32 or float64 array, a list or tuple of floats and
    small ints, or None if its index is in `defaults`. For anything else it gives False, with `values` part filled.
    """
    if values.dtype != np.float64 or values.shape != (sum(sizes),) or not values.flags.carray:
        raise TypeError(f"Expected {sum(sizes)} contiguous, writable float64")
    return _compiled(kind, sizes, tuple((index, tuple(part)) for index, part in defaults.items())).bind(values)


@interned
def _compiled(kind: type, sizes: tuple[int, ...], defaults: tuple[tuple[int, tuple[float, ...]], ...]) -> Builtin:
    module = ir.Module()
    b = VectorBuilder.define(module, "gather", 2, POINTER)
    values, parts = b.function.args
    refuse = b.append_basic_block()
    require(b, refuse, is_exactly(b, parts, kind))
    require(b, refuse, b.icmp_signed("==", call_python(b, "PyTuple_Size", WORD, parts), WORD(len(sizes))))
    target = array_data(b, values, sum(sizes), refuse)[0]
    for index, size in enumerate(sizes):
        part = call_python(b, "PyTuple_GetItem", POINTER, parts, WORD(index))
        if size == 1:
            b.write(target, _number(b, part, refuse))
        else:
            _emit_vector(b, part, size, dict(defaults).get(index), target, refuse)
        target = b.at(target, 8 * size)
    _answer(b, True)
    b.position_at_end(refuse)
    _answer(b, False)
    return Builtin(Library(module, optimize=False), "gather", METH_O)


def _emit_vector(
    b: VectorBuilder, part: ir.Value, size: int, default: Sequence[float] | None, target: ir.Value, refuse: ir.Block
) -> None:
    done = b.append_basic_block()

    def finish(read: Callable[[int], ir.Value]) -> None:
        for index in range(size):
            b.write(target, read(index), index)
        b.branch(done)

    with b.if_then(is_exactly(b, part, np.ndarray)):
        data, is_double = array_data(b, part, size, refuse)
        with b.if_then(is_double):
            finish(lambda index: b.read(data, DOUBLE, index))
        finish(lambda index: b.fpext(b.read(data, FLOAT, index), DOUBLE))
    if default:
        with b.if_then(b.icmp_unsigned("==", b.ptrtoint(part, WORD), WORD(id(None)))):
            finish(lambda index: DOUBLE(default[index]))

    is_list = is_exactly(b, part, list)
    require(b, refuse, b.or_(is_list, is_exactly(b, part, tuple)))
    require(b, refuse, b.icmp_signed("==", call_python(b, "PySequence_Size", WORD, part), WORD(size)))
    for condition, getter in ((is_list, "PyList_GetItem"), (b.not_(is_list), "PyTuple_GetItem")):
        with b.if_then(condition):
            finish(lambda index, get=getter: _number(b, call_python(b, get, POINTER, part, WORD(index)), refuse))  # type: ignore[misc]
    b.unreachable()
    b.position_at_end(done)


def _number(b: VectorBuilder, item: ir.Value, refuse: ir.Block) -> ir.Value:
    """Only types whose conversion runs no Python code, which could change a list while it is being read."""
    is_float = b.or_(is_exactly(b, item, float), is_exactly(b, item, np.float64))
    require(b, refuse, b.or_(is_float, is_exactly(b, item, int)))
    value = call_python(b, "PyFloat_AsDouble", DOUBLE, item)
    with b.if_then(b.not_(is_float), likely=False):  # an int may be too large for a double
        has_failed = b.icmp_unsigned("!=", call_python(b, "PyErr_Occurred", WORD), WORD(0))
        with b.if_then(has_failed, likely=False):
            call_python(b, "PyErr_Clear", ir.VoidType())
            b.branch(refuse)
    return value


def _answer(b: VectorBuilder, answer: bool) -> None:
    b.ret(call_python(b, "PyBool_FromLong", POINTER, WORD(int(answer))))
