"""A network alone on an emulated Cortex-M: its answers, its size, and what its slowest call costs."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from flightrt.compiler.c.network import emit_network
from flightrt.compiler.graph import Graph
from flightrt.embedded.emulator import Emulator
from flightrt.embedded.image import Image
from flightrt.embedded.timing import Cost, measure
from flightrt.embedded.toolchain import Toolchain, build

ENTRY = "policy_infer"
# No board has this much. Whether a network fits one is a question apart from what it costs.
LINKER_SCRIPT = f"""\
ENTRY({ENTRY})
MEMORY {{
    FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 320M
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 256M
}}
SECTIONS {{
    .text : {{ *(.text*) *(.rodata*) }} > FLASH
    .data : {{ *(.data*) }} > RAM AT > FLASH
    .bss (NOLOAD) : {{ *(.bss*) *(COMMON) }} > RAM
    /DISCARD/ : {{ *(.ARM.exidx*) *(.ARM.extab*) }}
}}
"""
_BUFFERS = 0x30000000
_STACK_BYTES = 0x10000
_UNTOUCHED = b"\xa5"


class EmulatedNetwork:
    """An image that was linked by `LINKER_SCRIPT`, whose `ENTRY` has the arguments of NAME_infer."""

    def __init__(self, image: Image, core: str, observation_size: int, action_size: int, state_size: int = 0) -> None:
        self.image, self._observation_size, self._action_size = image, observation_size, action_size
        self._action = _BUFFERS + 4 * observation_size
        self._state = self._action + 4 * action_size
        self._stack = self._state + 4 * state_size
        self._stack += -self._stack % 8
        self._emulator = Emulator(image, core, range(_BUFFERS, self._stack + _STACK_BYTES))
        self._emulator.write(self._stack, _UNTOUCHED * _STACK_BYTES)
        # No start-up code runs, which would copy the initialised variables. They come first in RAM and last in flash.
        for segment in image.segments[1:]:
            self._emulator.write(image.variables[0].start, segment.data)

    @staticmethod
    def compile(
        graph: Graph, core: str, *, flags: tuple[str, ...] = ("-O2",), toolchain: Toolchain | None = None
    ) -> EmulatedNetwork:
        network = emit_network(graph, "policy", core)
        sources = {"policy.h": network.header, "policy.c": network.source}
        image = build(sources, LINKER_SCRIPT, core, flags=flags, toolchain=toolchain)
        return EmulatedNetwork(image, core, graph.observation.size, graph.action.size, graph.state.size)

    def __call__(self, observation: NDArray[np.floating]) -> NDArray[np.float32]:
        """The action. Any state carries over to the next call."""
        self._emulator.write(_BUFFERS, observation.astype("<f4").tobytes())
        self._emulator.call(ENTRY, _BUFFERS, self._action, self._state, self._state)
        return np.frombuffer(self._emulator.read(self._action, 4 * self._action_size), "<f4")

    @property
    def stack_bytes(self) -> int:
        """The deepest that any call so far has gone."""
        return len(self._emulator.read(self._stack, _STACK_BYTES).lstrip(_UNTOUCHED))

    def worst_case(self) -> Cost:
        """The dearest call, over observations from zero to far out of range.

        Our dense layers do the same work whatever the data. Only a branch in an activation can differ.
        """
        noise = np.random.default_rng(0).normal(size=self._observation_size)
        costs = (measure(self._emulator, partial(self, scale * noise)) for scale in (0, 0.1, 1, -1, 10, -1000))
        return max(costs, key=lambda cost: cost.cycles)
