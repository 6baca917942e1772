"""Native functions bound to their buffers, and run from Python at the cost of one builtin call.

With cold caches, ctypes takes longer to make a call than the flight law takes to run. A `Call` is instead a
table of addresses, walked by a few instructions that CPython sees as a builtin function.
"""

import ctypes
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from llvmlite import ir

from flightrt.compiler.jit import Library

MAX_ARGUMENTS = 8
METH_NOARGS, METH_O = 0x4, 0x8

_WORD = ir.IntType(8 * ctypes.sizeof(ctypes.c_void_p))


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


class _Table(bytes):
    owners: object


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class Builtin:
    """Machine code with CPython's calling convention. It must outlive every function that `bind` makes."""

    _new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
        ("PyCFunction_NewEx", ctypes.pythonapi)
    )

    def __init__(self, library: Library, name: str, convention: int) -> None:
        self._library = library
        self._definition = _MethodDef(name.encode(), library.address(name), convention, None)

    def bind(self, first_argument: object) -> Callable[..., Any]:
        function: Callable[..., Any] = Builtin._new(ctypes.addressof(self._definition), first_argument, None)
        return function


def call_python(builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    """Emit a call to the function `name` of CPython's C API."""
    address = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(builder.inttoptr(_WORD(address), signature.as_pointer()), args)


@cache
def _walker() -> Builtin:
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(_WORD, [_WORD, _WORD]), "run")
    entry, test, body, done = (function.append_basic_block() for _ in range(4))
    builder = ir.IRBuilder(entry)
    first = call_python(builder, "PyBytes_AsString", _WORD.as_pointer(), function.args[0])
    builder.branch(test)

    builder.position_at_end(test)
    row = builder.phi(first.type)
    row.add_incoming(first, entry)
    address, *arguments = (builder.load(builder.gep(row, [_WORD(i)])) for i in range(1 + MAX_ARGUMENTS))
    builder.cbranch(builder.icmp_unsigned("==", address, _WORD(0)), done, body)

    # The caller cleans up in every supported calling convention, so spare arguments do no harm.
    builder.position_at_end(body)
    signature = ir.FunctionType(ir.VoidType(), [_WORD] * MAX_ARGUMENTS)
    builder.call(builder.inttoptr(address, signature.as_pointer()), arguments)
    row.add_incoming(builder.gep(row, [_WORD(1 + MAX_ARGUMENTS)]), body)
    builder.branch(test)

    builder.position_at_end(done)
    call_python(builder, "Py_IncRef", ir.VoidType(), _WORD(id(None)))
    builder.ret(_WORD(id(None)))
    return Builtin(Library(module, optimize=False), "run", METH_NOARGS)
