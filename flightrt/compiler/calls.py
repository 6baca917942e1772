"""Native functions bound to their buffers, and run from Python at the cost of one builtin call.

With cold caches, ctypes takes longer to make a call than the flight law takes to run. A `Call` is instead a
table of addresses, walked by a few instructions that CPython sees as a builtin function.
"""

import ctypes
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from flightrt.tracing.interning import interned

MAX_ARGUMENTS = 8
METH_NOARGS, METH_O = 0x4, 0x8


class Code(Protocol):
    def address(self, name: str) -> int: ...


@dataclass(frozen=True)
class Function:
    """Machine code that takes pointers and returns nothing."""

    address: int
    owner: object  # whatever keeps the code loaded
    parameters: tuple[type, ...] | None = None  # the struct types that it takes, where they are known

    def bind(self, *buffers: Any) -> Call:
        """Fix the arguments: ctypes objects, or contiguous numpy arrays."""
        if len(buffers) > MAX_ARGUMENTS:
            raise TypeError(f"A native call takes at most {MAX_ARGUMENTS} arguments")
        if self.parameters is not None and tuple(map(type, buffers)) != self.parameters:
            raise TypeError(f"Expected {self.parameters}, but got {tuple(map(type, buffers))}")
        addresses = [b.ctypes.data if isinstance(b, np.ndarray) else ctypes.addressof(b) for b in buffers]
        row = (self.address, *addresses, *[0] * (MAX_ARGUMENTS - len(buffers)))
        return Call((row,), (self.owner, buffers))


@dataclass(frozen=True)
class Call:
    """Bound functions that run one after another."""

    rows: tuple[tuple[int, ...], ...]
    owners: object

    @cached_property
    def run(self) -> Callable[[], None]:
        table = _Table(np.array([*self.rows, (0,) * (1 + MAX_ARGUMENTS)], np.uintp).tobytes())
        table.owners = self.owners
        return _walker().bind(table)


def chain(calls: Iterable[Call]) -> Call:
    """One call that makes all of `calls`, in order."""
    links = list(calls)
    return Call(tuple(row for call in links for row in call.rows), links)


def copy_struct(target: Any, source: Any) -> Call:
    """Copy one ctypes object over another of its type."""
    if type(target) is not type(source):
        raise TypeError(f"Expected {type(target)}, but got {type(source)}")
    row = python_function("memmove"), ctypes.addressof(target), ctypes.addressof(source), ctypes.sizeof(target)
    return Call(((*row, *[0] * (1 + MAX_ARGUMENTS - len(row))),), (target, source))


class _Table(bytes):
    owners: object


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def python_function(name: str) -> int:
    """The address of a function of CPython's C API, or of the C library."""
    return ctypes.c_size_t.from_buffer(getattr(ctypes.pythonapi, name)).value


class Builtin:
    """Machine code with CPython's calling convention. It must outlive every function that `bind` makes."""

    _new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
        ("PyCFunction_NewEx", ctypes.pythonapi)
    )

    def __init__(self, library: Code, name: str, convention: int) -> None:
        self._library = library
        self._definition = _MethodDef(name.encode(), library.address(name), convention, None)

    def bind(self, first_argument: object) -> Callable[..., Any]:
        function: Callable[..., Any] = Builtin._new(ctypes.addressof(self._definition), first_argument, None)
        return function


@interned
def _walker() -> Builtin:
    from flightrt.compiler.walker import compile_walker  # an actor from the cache can do without LLVM

    return Builtin(compile_walker(MAX_ARGUMENTS), "run", METH_NOARGS)
