"""A network as machine code for this computer, with its memory."""

import ctypes
import mmap
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined, unused-ignore]
from numpy.typing import NDArray

from flightrt.compiler.calls import METH_NOARGS, METH_O, Builtin, Call, Function, chain, python_function
from flightrt.compiler.loader import LoadedCode

if TYPE_CHECKING:
    from flightrt.compiler.graph import Graph
    from flightrt.compiler.targets import Target

_HUGE_PAGE = 2**21
_PYARRAY_NEW = 93  # its place in numpy's function table (__multiarray_api.h), fixed by the ABI


class CompiledNetwork(NamedTuple):
    """All that is needed to run a network, in any process."""

    code: bytes
    entry: str
    constants: bytes
    scratch_bytes: int
    precision: str
    observation_size: int
    action_size: int
    state_size: int


class NativeNetwork:
    """Every callable that reaches the code or its memory holds on to them."""

    def __init__(self, network: Graph | CompiledNetwork, target: Target | None = None) -> None:
        if not isinstance(network, CompiledNetwork):
            from flightrt.compiler.native_code import compile_network  # only this needs LLVM

            network = compile_network(network, target)
        self.precision = network.precision
        self.observation_size, self.action_size = network.observation_size, network.action_size
        block = _allocate(network.scratch_bytes + len(network.constants))
        scratch, constants = np.split(block, [network.scratch_bytes])
        constants[:] = np.frombuffer(network.constants, np.uint8)
        self._memory = constants, scratch
        self.buffers = np.zeros(self.observation_size, np.float32), np.zeros(self.action_size, np.float32)
        self.states = np.zeros((2, network.state_size), np.float32)
        recent = np.fromiter((np.zeros(self.action_size, np.float32) for _ in range(2)), object)

        names = "constants", "scratch", "observation", "action", "state", "next_state", "recent"
        arrays: tuple[NDArray[Any], ...] = *self._memory, *self.buffers, *self.states, recent
        symbols = {name: array.ctypes.data for name, array in zip(names, arrays, strict=True)} | _python_symbols()
        code = LoadedCode([network.code], lambda name: symbols[name] if name in symbols else python_function(name))
        self.builtin = Builtin(code, "actor", METH_O)
        stepper = Builtin(code, "step", METH_NOARGS)
        owners = self.builtin, stepper, arrays
        self.step = stepper.bind(owners)
        """Evaluates one of `buffers` into the other, and advances the state."""
        self._infer = Function(code.address(network.entry), owners)
        self.advance = Function(code.address("advance"), code).bind(*self.states)
        self._advance_if = Function(code.address("advance_if"), code)

    def evaluation(self, observation: NDArray[np.float32], action: NDArray[np.float32]) -> Call:
        return self._infer.bind(*self._memory, observation, action, *self.states)

    def advance_if(self, flag: object) -> Call:
        """`advance`, whenever the ctypes bool `flag` is set."""
        return self._advance_if.bind(*self.states, flag) if self.states.size else chain([])

    def __call__(self, observation: NDArray[np.float32], /) -> NDArray[np.float32]:
        """The plain way to evaluate it, for checks. Recurrent state advances."""
        self.buffers[0][:] = observation
        self.step()
        return self.buffers[1].copy()

    def reset(self) -> None:
        self.states[:] = 0


def _python_symbols() -> dict[str, int]:
    signature = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_size_t), ctypes.py_object, ctypes.c_char_p)
    functions = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(_multiarray_umath._ARRAY_API, None)
    objects = {"None": None, "ndarray": np.ndarray, "float32": np.dtype(np.float32)}
    return {name: id(value) for name, value in objects.items()} | {"PyArray_New": functions[_PYARRAY_NEW]}


def _allocate(size: int) -> NDArray[np.uint8]:
    """Zeroed memory that starts on a page. A large network gets huge pages, for fewer TLB misses."""
    huge = size > _HUGE_PAGE // 4 and hasattr(mmap, "MADV_HUGEPAGE")
    page = _HUGE_PAGE if huge else mmap.PAGESIZE
    pages = mmap.mmap(-1, size + -size % page + page, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    if huge:
        with suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
    block = np.frombuffer(pages, np.uint8)
    return block[-block.ctypes.data % page :][:size]
