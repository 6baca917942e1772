"""A graph as object code, with the functions through which Python calls it. It holds no address of this process."""

from llvmlite import ir

from flightrt.compiler.array_call import call_symbol, emit_array_call, symbol
from flightrt.compiler.graph import Graph
from flightrt.compiler.jit import loadable_code
from flightrt.compiler.kernels.network import ENTRY, emit_network
from flightrt.compiler.kernels.vectors import BYTE, CACHE_LINE, POINTER, VectorBuilder, round_up
from flightrt.compiler.native import CompiledNetwork
from flightrt.compiler.targets import Target, host_target, with_elf


def compile_network(graph: Graph, target: Target | None = None) -> CompiledNetwork:
    """`NativeNetwork` supplies each `symbol` when it loads the result."""
    target = with_elf(target or host_target())
    network = emit_network(graph, target)
    module = network.module

    advance = VectorBuilder.define(module, "advance", 2)
    state, next_state = advance.function.args
    advance.copy(state, next_state, graph.state.size, target.lanes)
    advance.ret_void()
    advance_if = VectorBuilder.define(module, "advance_if", 3)
    *states, flag = advance_if.function.args
    with advance_if.if_then(advance_if.icmp_unsigned("!=", advance_if.read(flag, BYTE), BYTE(0))):
        advance_if.call(advance.function, states)
    advance_if.ret_void()

    def evaluate(b: VectorBuilder, observation: ir.Value, action: ir.Value) -> None:
        constants, scratch, *states = (symbol(b, name) for name in ("constants", "scratch", "state", "next_state"))
        b.call(module.get_global(ENTRY), [constants, scratch, observation, action, *states])
        if graph.state.size:
            b.call(advance.function, states)

    emit_array_call(module, "actor", graph.observation.size, graph.action.size, evaluate)
    step = VectorBuilder.define(module, "step", 2, POINTER)
    evaluate(step, symbol(step, "observation"), symbol(step, "action"))
    call_symbol(step, "Py_IncRef", ir.VoidType(), symbol(step, "None"))
    step.ret(symbol(step, "None"))

    return CompiledNetwork(
        code=loadable_code(module, target),
        entry=ENTRY,
        constants=bytes(network.constants),
        scratch_bytes=round_up(network.scratch_bytes, CACHE_LINE),
        precision="int8" if graph.quantized else "fp32",
        observation_size=graph.observation.size,
        action_size=graph.action.size,
        state_size=graph.state.size,
    )
