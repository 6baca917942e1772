"""The memory that the loop shares with its worker."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir

from flightrt.compiler.calls import Function
from flightrt.compiler.jit import Library
from flightrt.compiler.kernels.vectors import CACHE_LINE, VectorBuilder
from flightrt.compiler.targets import host_target

_LANES, _GLANCES = 4, 200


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


def watch(mailbox: Any, *, for_answer: bool) -> Callable[[], None]:
    """Spins for a few microseconds, or until there is an answer, or else a request.

    A spin in Python would take half of a core that it shares with the other side, as two hardware threads do.
    """
    counts = (ctypes.c_int64.from_buffer(mailbox, getattr(type(mailbox), n).offset) for n in ("asked", "answered"))
    return _compiled_watch("==" if for_answer else "!=").bind(*counts).run


@cache
def _compiled_watch(until: str) -> Function:
    module = ir.Module()
    b = VectorBuilder.define(module, "watch", 2)

    def glance(_: object) -> None:
        counts = [b.load_atomic(count, "monotonic", 8, typ=ir.IntType(64)) for count in b.function.args]
        with b.if_then(b.icmp_unsigned(until, *counts)):
            b.ret_void()
        if host_target().is_x86:
            b.intrinsic("x86.sse2.pause", ir.VoidType())

    b.repeat(_GLANCES, glance)
    b.ret_void()
    library = Library(module, optimize=False)
    return Function(library.address("watch"), library)
