"""A network as machine code for this computer, with its memory."""

import mmap
from contextlib import suppress

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from flightrt.compiler.array_call import address_of, emit_array_call
from flightrt.compiler.calls import METH_O, Builtin, Call, Function, chain
from flightrt.compiler.graph import Graph
from flightrt.compiler.jit import Library
from flightrt.compiler.kernels.network import ENTRY, emit_network
from flightrt.compiler.kernels.vectors import BYTE, CACHE_LINE, VectorBuilder, round_up
from flightrt.compiler.targets import Target, host_target

_HUGE_PAGE = 2**21


class NativeNetwork:
    """Every callable that reaches the code or its memory holds on to them."""

    def __init__(self, graph: Graph, target: Target | None = None) -> None:
        target = target or host_target()
        self.precision = "int8" if graph.quantized else "fp32"
        self.observation_size, self.action_size = graph.observation.size, graph.action.size
        network = emit_network(graph, target)
        start = round_up(network.scratch_bytes, CACHE_LINE)
        scratch, constants = np.split(_allocate(start + len(network.constants)), [start])
        constants[:] = np.frombuffer(network.constants, np.uint8)
        self._memory = constants, scratch
        self.buffers = np.zeros(graph.observation.size, np.float32), np.zeros(graph.action.size, np.float32)
        self.states = np.zeros((2, graph.state.size), np.float32)

        advance = VectorBuilder.define(network.module, "advance", 2)
        state, next_state = advance.function.args
        advance.copy(state, next_state, graph.state.size, target.lanes)
        advance.ret_void()
        advance_if = VectorBuilder.define(network.module, "advance_if", 3)
        *states, flag = advance_if.function.args
        with advance_if.if_then(advance_if.icmp_unsigned("!=", advance_if.read(flag, BYTE), BYTE(0))):
            advance_if.call(advance.function, states)
        advance_if.ret_void()

        def step(builder: VectorBuilder, observation: ir.Value, action: ir.Value) -> None:
            memory, states = ([address_of(builder, a) for a in arrays] for arrays in (self._memory, self.states))
            builder.call(network.module.get_global(ENTRY), [*memory, observation, action, *states])
            if graph.state.size:
                builder.call(advance.function, states)

        results = emit_array_call(network.module, "actor", self.buffers[0], graph.action.size, step)
        library = Library(network.module, optimize=False, target=target)
        self.builtin = Builtin(library, "actor", METH_O)
        self._infer = Function(library.address(ENTRY), (self.builtin, results))
        self.advance = Function(library.address("advance"), library).bind(*self.states)
        self._advance_if = Function(library.address("advance_if"), library)
        self.step = chain([self.evaluation(*self.buffers), self.advance])

    def evaluation(self, observation: NDArray[np.float32], action: NDArray[np.float32]) -> Call:
        return self._infer.bind(*self._memory, observation, action, *self.states)

    def advance_if(self, flag: object) -> Call:
        """`advance`, whenever the ctypes bool `flag` is set."""
        return self._advance_if.bind(*self.states, flag) if self.states.size else chain([])

    def __call__(self, observation: NDArray[np.float32], /) -> NDArray[np.float32]:
        """The plain way to evaluate it, for checks. Recurrent state advances."""
        self.buffers[0][:] = observation
        self.step.run()
        return self.buffers[1].copy()

    def reset(self) -> None:
        self.states[:] = 0


def _allocate(size: int) -> NDArray[np.uint8]:
    """Zeroed memory that starts on a page. A large network gets huge pages, for fewer TLB misses."""
    huge = size > _HUGE_PAGE // 4 and hasattr(mmap, "MADV_HUGEPAGE")
    page = _HUGE_PAGE if huge else mmap.PAGESIZE
    pages = mmap.mmap(-1, round_up(size, page) + page, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    if huge:
        with suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
    block = np.frombuffer(pages, np.uint8)
    return block[-block.ctypes.data % page :][:size]
