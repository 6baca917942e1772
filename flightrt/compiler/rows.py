"""A native call that copies rows out of a table, from an index that traced code has worked out."""

import ctypes
from functools import cache

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from flightrt.compiler.calls import Call, Function
from flightrt.compiler.jit import Library
from flightrt.compiler.kernels.vectors import FLOAT, WORD, VectorBuilder
from flightrt.tracing.records import Struct

_LANES = 4


def copy_rows(index: Struct, table: NDArray[np.float32], target: Struct) -> Call:
    """Fills `target` from the row whose number is the first float of `index`. It never reads outside the table."""
    count, width = ctypes.sizeof(target) // 4, table.shape[1]
    if table.dtype != np.float32 or not table.flags.c_contiguous or table.size < count:
        raise TypeError("Expected a contiguous float32 table that can fill the target")
    last = np.array([(table.size - count) // width], np.float32)
    return _compiled(width, count).bind(index, last, table, target)


@cache
def _compiled(width: int, count: int) -> Function:
    module = ir.Module()
    b = VectorBuilder.define(module, "copy_rows", 4)
    index, last, table, target = b.function.args
    row, most = b.read(index, FLOAT), b.read(last, FLOAT)
    is_inside = b.and_(b.fcmp_ordered(">=", row, FLOAT(0)), b.fcmp_ordered("<=", row, most))
    b.copy(target, b.at(table, b.fptosi(b.select(is_inside, row, most), WORD), 4 * width), count, _LANES)
    b.ret_void()
    library = Library(module, optimize=False)
    return Function(library.address("copy_rows"), library)
