"""The memory that the loop shares with its worker."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir

from flightrt.compiler.calls import Function
from flightrt.compiler.jit import Library
from flightrt.compiler.kernels.vectors import CACHE_LINE, VectorBuilder

_LANES = 4


def mailbox_type(observation_size: int, action_size: int) -> Any:
    """Each side fills in its fields and then sets its count, which tells the other side that they are ready."""

    class Mailbox(ctypes.Structure):
        _fields_ = (
            ("asked", ctypes.c_int64),
            ("asked_ns", ctypes.c_int64),
            ("advance", ctypes.c_bool),
            ("observation", ctypes.c_float * observation_size),
            ("_gap", ctypes.c_char * CACHE_LINE),  # so that a write does not disturb the side that is watching
            ("answered", ctypes.c_int64),
            ("finished_ns", ctypes.c_int64),
            ("action", ctypes.c_float * action_size),
            ("_second_gap", ctypes.c_char * CACHE_LINE),
            ("started_ns", ctypes.c_int64),  # when the worker took up the request that `started` counts
            ("started", ctypes.c_int64),
            ("_third_gap", ctypes.c_char * CACHE_LINE),
            ("loop_core", ctypes.c_int64),
            ("warming_ns", ctypes.c_int64),  # when the worker began to warm up, or 0 unless it is doing so
            ("awaited", ctypes.c_int64),  # the request for which it is spinning
        )

    return Mailbox


def ordered_copy(target: Any, source: Any) -> Callable[[], None]:
    """Copies floats between memory barriers. Without them, an Arm core could see a count before what it announces."""
    return _compiled(len(source)).bind(target, source).run


@cache
def _compiled(count: int) -> Function:
    module = ir.Module()
    b = VectorBuilder.define(module, "ordered_copy", 2)
    target, source = b.function.args
    b.fence("acquire")
    b.copy(target, source, count, _LANES)
    b.fence("release")
    b.ret_void()
    library = Library(module, optimize=False)
    return Function(library.address("ordered_copy"), library)
