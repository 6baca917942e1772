"""The backend that compiles the network for this computer."""

from __future__ import annotations

import mmap
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Never

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from flightrt.compiler.array_call import address_of, emit_array_call, inherit_vectorcall
from flightrt.compiler.calls import METH_O, Builtin, Call, Function, chain
from flightrt.compiler.graph import Graph
from flightrt.compiler.jit import Library
from flightrt.compiler.kernels.network import ENTRY, emit_network
from flightrt.compiler.kernels.vectors import CACHE_LINE, VectorBuilder, round_up
from flightrt.compiler.targets import Target, host_target
from flightrt.runtime.backends.samples import SampleFeeder, check_buffer

_HUGE_PAGE = 2**21


class NativeBackend(partial[NDArray[np.float32]]):
    """A `partial` of a builtin, because a `__call__` of its own would put a Python frame in every call."""

    name = "native"
    bounded = True
    precision: str
    recurrent: bool
    observation_size: int
    action_size: int
    _code: _Code

    def __new__(cls, graph: Graph, target: Target | None = None) -> NativeBackend:
        code = _Code(graph, target or host_target())
        self = super().__new__(cls, code.builtin.bind(code.feeder()))
        self._code = code
        self.precision = "int8" if graph.quantized else "fp32"
        self.recurrent = graph.state.size > 0
        self.observation_size, self.action_size = graph.observation.size, graph.action.size
        return self

    def __repr__(self) -> str:
        return f"<native {self.precision} actor, {self.observation_size} to {self.action_size} values>"

    def __reduce__(self) -> Never:
        raise TypeError("A compiled actor cannot be copied or pickled. Call load_actor again instead.")

    def reset(self) -> None:
        self._code.states[:] = 0

    def bind(self, observation: NDArray[np.float32], action: NDArray[np.float32]) -> Callable[[], None]:
        return self.bound_call(observation, action).run

    def bound_call(self, observation: NDArray[np.float32], action: NDArray[np.float32]) -> Call:
        """What `bind` runs, in the form that can be chained with other native calls."""
        check_buffer(observation, self.observation_size)
        check_buffer(action, self.action_size)
        return self._code.evaluation(observation, action)

    def advance(self) -> None:
        self._code.advance.run()


inherit_vectorcall(NativeBackend)


class _Code:
    """The machine code and its memory. Every callable that reaches them holds on to them."""

    def __init__(self, graph: Graph, target: Target) -> None:
        network = emit_network(graph, target)
        start = round_up(network.scratch_bytes, CACHE_LINE)
        scratch, constants = np.split(_allocate(start + len(network.constants)), [start])
        constants[:] = np.frombuffer(network.constants, np.uint8)
        self._memory = constants, scratch
        self._buffers = np.zeros(graph.observation.size, np.float32), np.zeros(graph.action.size, np.float32)
        self.states = np.zeros((2, graph.state.size), np.float32)

        advance = VectorBuilder.define(network.module, "advance", 2)
        state, next_state = advance.function.args
        advance.copy(state, next_state, graph.state.size, target.lanes)
        advance.ret_void()

        def step(builder: VectorBuilder, observation: ir.Value, action: ir.Value) -> None:
            memory, states = ([address_of(builder, a) for a in arrays] for arrays in (self._memory, self.states))
            builder.call(network.module.get_global(ENTRY), [*memory, observation, action, *states])
            if graph.state.size:
                builder.call(advance.function, states)

        results = emit_array_call(network.module, "actor", self._buffers[0], graph.action.size, step)
        library = Library(network.module, optimize=False, target=target)
        self.builtin = Builtin(library, "actor", METH_O)
        self._infer = Function(library.address(ENTRY), (self.builtin, results))
        self.advance = Function(library.address("advance"), library).bind(*self.states)

    def evaluation(self, observation: NDArray[np.float32], action: NDArray[np.float32]) -> Call:
        return self._infer.bind(*self._memory, observation, action, *self.states)

    def feeder(self) -> SampleFeeder:
        return SampleFeeder(*self._buffers, chain([self.evaluation(*self._buffers), self.advance]).run)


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
