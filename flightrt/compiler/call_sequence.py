"""A long list of native calls, of which Python runs a stretch at a time, and which any one of them can cut short."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate

import numpy as np
from llvmlite import ir

from flightrt.compiler.calls import MAX_ARGUMENTS, Call, Function, chain
from flightrt.compiler.jit import Library
from flightrt.tracing.records import Struct
from flightrt.tracing.scalar import Flag

_WITHOUT_GIL = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)


@dataclass
class Halt:
    raised: Flag = False


class CallSequence:
    """`halt` is a `Halt`. While it is raised, no further function is called. Other threads run meanwhile."""

    def __init__(self, parts: Sequence[Call], halt: Struct) -> None:
        self._whole = chain(parts)
        self._table = table = np.array(self._whole.rows, np.uintp)
        rows_before = accumulate((len(part.rows) for part in parts), initial=0)
        self._starts = [table.ctypes.data + rows * table.strides[0] for rows in rows_before]
        self._bounds = (ctypes.c_size_t * 2)()
        self._call = _walker().bind(self._bounds, halt)
        address, *arguments = self._call.rows[0][:3]
        self._run = partial(_WITHOUT_GIL(address), *arguments)

    def run(self, first: int, count: int) -> None:
        self._bounds[0], self._bounds[1] = self._starts[first], self._starts[first + count]
        self._run()


@cache
def _walker() -> Function:
    module, word, byte = ir.Module(), ir.IntType(8 * ctypes.sizeof(ctypes.c_size_t)), ir.IntType(8)
    parameters = [word.as_pointer().as_pointer(), byte.as_pointer()]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), parameters), "stretch")
    bounds, halt = function.args
    entry, test, body, done = (function.append_basic_block() for _ in range(4))
    builder = ir.IRBuilder(entry)
    first, end = (builder.load(builder.gep(bounds, [word(i)])) for i in range(2))
    builder.branch(test)

    builder.position_at_end(test)
    row = builder.phi(first.type)
    row.add_incoming(first, entry)
    is_halted = builder.icmp_unsigned("!=", builder.load(halt), byte(0))
    builder.cbranch(builder.or_(is_halted, builder.icmp_unsigned("==", row, end)), done, body)

    builder.position_at_end(body)
    address, *arguments = (builder.load(builder.gep(row, [word(i)])) for i in range(1 + MAX_ARGUMENTS))
    builder.call(
        builder.inttoptr(address, ir.FunctionType(ir.VoidType(), [word] * MAX_ARGUMENTS).as_pointer()), arguments
    )
    row.add_incoming(builder.gep(row, [word(1 + MAX_ARGUMENTS)]), body)
    builder.branch(test)

    builder.position_at_end(done)
    builder.ret_void()
    library = Library(module, optimize=False)
    return Function(library.address(function.name), library)
