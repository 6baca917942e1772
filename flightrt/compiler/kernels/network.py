"""A whole graph as one LLVM function, which needs no library and no memory of its own."""

import math
from dataclasses import dataclass

import numpy as np
from llvmlite import ir

from flightrt.compiler.expressions import constant, intrinsic
from flightrt.compiler.graph import Graph
from flightrt.compiler.kernels.steps import Layout, StepEmitter, overrun
from flightrt.compiler.kernels.vectors import BIT, FLOAT, INT, POINTER, Offset, VectorBuilder
from flightrt.compiler.targets import Target

ENTRY = "infer"
"""`void infer(const void *constants, void *scratch, const float *observation, float *action,
const float *state, float *next_state)`. The first two start on a cache line."""

_STEPS_PER_FUNCTION = 24  # LLVM's time grows faster than a function's length
_FLUSH_DENORMALS = 0x9FC0  # MXCSR: flush to zero, denormals are zero, round to nearest, no traps


@dataclass(frozen=True)
class Network:
    module: ir.Module
    constants: bytearray
    scratch_bytes: int


def emit_network(graph: Graph, target: Target) -> Network:
    module, layout = ir.Module(), Layout.plan(graph, target)
    module.triple = target.triple
    flags = () if graph.quantized else ("contract",)

    def start_function(name: str, arguments: int) -> StepEmitter:
        return StepEmitter(VectorBuilder.define(module, name, arguments), layout, target, flags)

    parts = []
    for first in range(0, len(graph.steps), _STEPS_PER_FUNCTION):
        part = start_function(f"steps_from_{first}", 2)
        part.builder.function.linkage = "internal"
        for step in graph.steps[first : first + _STEPS_PER_FUNCTION]:
            part.emit(step)
        part.builder.ret_void()
        parts.append(part.builder.function)

    entry = start_function(ENTRY, 6)
    b, lanes = entry.builder, target.lanes
    constants, scratch, observation, action, state, next_state = b.function.args
    saved = b.alloca(INT)
    finite = _copy_checked(b, entry.address(graph.observation.whole), observation, graph.observation.size, lanes)
    with b.if_then(b.not_(finite), likely=False):
        b.fill(action, math.nan, graph.action.size, lanes)
        b.copy(next_state, state, graph.state.size, lanes)
        b.ret_void()
    b.copy(entry.address(graph.state.whole), state, graph.state.size, lanes)

    # x86 takes up to a hundred times longer over a denormal. AArch64 does not.
    if target.is_x86:
        _control_register(b, "stmxcsr", saved)
        flushing = b.at(constants, layout.place("control word", lambda: np.array(_FLUSH_DENORMALS, "<u4")))
        _control_register(b, "ldmxcsr", flushing)
    for function in parts:
        b.call(function, [constants, scratch])
    if target.is_x86:
        _control_register(b, "ldmxcsr", saved)
    entry.join(action, (graph.action,))
    entry.join(next_state, graph.next_state)
    b.ret_void()
    layout.constants += bytes(overrun(target))
    return Network(module, layout.constants, layout.scratch_bytes)


def _copy_checked(b: VectorBuilder, target: ir.Value, source: ir.Value, count: int, lanes: int) -> ir.Value:
    """Copy `count` floats, and say whether all are finite."""

    def move(start: Offset, width: int, finite: ir.Value) -> list[ir.Value]:
        values = b.read(b.at(source, start, 4), ir.VectorType(FLOAT, width))
        b.write(b.at(target, start, 4), values)
        good = b.fcmp_ordered("<", intrinsic(b, "fabs", values), constant(values.type, math.inf))
        mask = b.bitcast(good, ir.IntType(width))
        return [b.and_(finite, b.icmp_signed("==", mask, mask.type(-1)))]

    return b.sweep(count, lanes, move, BIT(1))[0]


def _control_register(b: VectorBuilder, instruction: str, place: ir.Value) -> None:
    b.intrinsic(f"x86.sse.{instruction}", ir.VoidType(), b.bitcast(place, POINTER))
