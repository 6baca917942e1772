"""Two native calls side by side, on this core and on a second one, with the result that they have one after another.

A half of a gradient step takes a tenth of a millisecond, which is about what it takes to wake a sleeping thread. So the
second thread polls for work, and yields its core to anyone else who wants it. Work that it has not begun by the time
that the first thread is free is taken back, so a busy machine, or having no second thread, holds nothing up.
"""

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from flightrt.compiler.calls import MAX_ARGUMENTS, Call, Function
from flightrt.compiler.jit import Library
from flightrt.compiler.kernels.vectors import CACHE_LINE, INT, POINTER, WORD, VectorBuilder

_EMPTY, _TAKEN = WORD(0), WORD(1)
_offer = np.zeros(2 * CACHE_LINE // 8, np.uint64)[CACHE_LINE // 8 :]
"""One of those two, or the table that is on offer. A native call holds the interpreter's lock, so one is enough."""


def beside(own: Call, other: Call) -> Call:
    """Make both calls. Neither may write what the other reads or writes, or hold a `beside` of its own."""
    if not other.rows:
        return own
    library = _library()
    call = Function(library.address("share"), library).bind(_offer, _table(own), _table(other))
    return Call(call.rows, (call.owners, own, other))


@contextmanager
def second_core() -> Iterator[None]:
    """Meanwhile, a thread takes the other half of each `beside`."""
    stop = np.zeros(1, np.uint64)
    serve = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(_library().address("serve"))
    thread = threading.Thread(target=lambda: serve(_offer.ctypes.data, stop.ctypes.data), daemon=True)
    try:
        thread.start()
        yield
    finally:
        stop[0] = 1
        thread.join()


def _table(call: Call) -> NDArray[np.uint64]:
    return np.array([len(call.rows), *(word for row in call.rows for word in row)], np.uint64)


def _walk(builder: VectorBuilder, table: ir.Value) -> None:
    signature = ir.FunctionType(ir.VoidType(), [WORD] * MAX_ARGUMENTS)

    def make(index: ir.Value) -> None:
        row = builder.at(builder.at(table, 1, 8), index, 8 * (1 + MAX_ARGUMENTS))
        address, *arguments = (builder.read(row, WORD, word) for word in range(1 + MAX_ARGUMENTS))
        builder.call(builder.inttoptr(address, signature.as_pointer()), arguments)

    builder.repeat(builder.read(table, WORD), make)


def _poll(builder: VectorBuilder, is_done: Callable[[], ir.Value]) -> None:
    test, wait, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(is_done(), after, wait)
    builder.position_at_end(wait)
    sched_yield = ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value
    builder.call(builder.inttoptr(WORD(sched_yield), ir.FunctionType(INT, []).as_pointer()), [])
    builder.branch(test)
    builder.position_at_end(after)


def _look(builder: VectorBuilder, place: ir.Value) -> ir.Value:
    return builder.load_atomic(place, "acquire", 8, typ=WORD)


def _swap(builder: VectorBuilder, place: ir.Value, old: ir.Value, new: ir.Value) -> ir.Value:
    """Whether `old` was there to be replaced."""
    typed = builder.inttoptr(builder.ptrtoint(place, WORD), WORD.as_pointer())
    return builder.extract_value(builder.cmpxchg(typed, old, new, "acq_rel", "acquire"), 1)


def _emit_share(builder: VectorBuilder) -> None:
    offer, own, other = builder.function.args
    offered = builder.ptrtoint(other, WORD)
    _swap(builder, offer, _EMPTY, offered)
    _walk(builder, own)
    with builder.if_else(_swap(builder, offer, offered, _EMPTY)) as (taken_back, begun):
        with taken_back:
            _walk(builder, other)
        with begun:
            _poll(builder, lambda: builder.icmp_unsigned("==", _look(builder, offer), _EMPTY))
    builder.ret_void()


def _emit_serve(builder: VectorBuilder) -> None:
    offer, stop = builder.function.args

    def take_any() -> ir.Value:
        offered = _look(builder, offer)
        with (
            builder.if_then(builder.icmp_unsigned(">", offered, _TAKEN)),
            builder.if_then(_swap(builder, offer, offered, _TAKEN)),
        ):
            _walk(builder, builder.inttoptr(offered, POINTER))
            _swap(builder, offer, _TAKEN, _EMPTY)
        return builder.icmp_unsigned("!=", _look(builder, stop), WORD(0))

    _poll(builder, take_any)
    builder.ret_void()


@cache
def _library() -> Library:
    module = ir.Module()
    _emit_share(VectorBuilder.define(module, "share", 3))
    _emit_serve(VectorBuilder.define(module, "serve", 2))
    return Library(module, optimize=False)
