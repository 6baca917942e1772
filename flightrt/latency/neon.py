"""The native backend's AArch64 code on an emulated core, to count its instructions."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flightrt.compiler.graph import Graph
from flightrt.compiler.jit import object_code
from flightrt.compiler.kernels.network import ENTRY, emit_network
from flightrt.compiler.kernels.vectors import round_up
from flightrt.compiler.targets import NEON, NEON_DOT, Target
from flightrt.embedded import require
from flightrt.embedded.image import Image, read_image
from flightrt.errors import InputError
from flightrt.hw_profiles.board import Board

INSTRUCTION_BYTES = 4

_PAGE, _STACK_BYTES = 0x1000, 0x100000
_RETURN, _DATA, _STACK = 0x1000, 0x10000000, 0x0F000000
_FPU_ON = 3 << 20


def target_of(board: Board) -> Target:
    """The instructions that flightrt would use on a Linux board."""
    return NEON_DOT if board.has_dot_product else NEON


class Core:
    """An emulated core for `target`. Plain NEON gets a Cortex-A53, on which any later instruction would trap."""

    def __init__(self, target: Target) -> None:
        unicorn, self._arm = require("unicorn"), require("unicorn.arm64_const")
        self.emulator = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
        model = self._arm.UC_CPU_ARM64_MAX if target.multiplies_bytes else self._arm.UC_CPU_ARM64_A53
        self.emulator.ctl_set_cpu_model(model)
        self.emulator.reg_write(self._arm.UC_ARM64_REG_CPACR_EL1, _FPU_ON)
        self._blocks: list[tuple[int, int]] = []
        self.emulator.hook_add(unicorn.UC_HOOK_BLOCK, lambda _, start, size, __: self._blocks.append((start, size)))
        self.load(_RETURN, bytes(_PAGE))
        self.load(_STACK, bytes(_STACK_BYTES))

    def load(self, address: int, content: bytes) -> None:
        start = address - address % _PAGE
        self.emulator.mem_map(start, round_up(address + len(content) - start, _PAGE))
        self.emulator.mem_write(address, content)

    def call(self, function: int, *arguments: int) -> list[bytes]:
        """The machine code that the call ran, block by block and in order."""
        for index, argument in enumerate(arguments):
            self.emulator.reg_write(getattr(self._arm, f"UC_ARM64_REG_X{index}"), argument)
        self.emulator.reg_write(self._arm.UC_ARM64_REG_SP, _STACK + _STACK_BYTES)
        self.emulator.reg_write(self._arm.UC_ARM64_REG_LR, _RETURN)
        self._blocks.clear()
        self.emulator.emu_start(function, _RETURN)
        code = {block: bytes(self.emulator.mem_read(*block)) for block in set(self._blocks)}
        return [code[block] for block in self._blocks]


def run_neon(graph: Graph, observation: NDArray[np.float32], target: Target) -> tuple[NDArray[np.float32], bytes]:
    """The action from a state of zeros, and the instructions that made it, which are the same for any finite input."""
    network, core = emit_network(graph, target), Core(target)
    image = _link(object_code(network.module, target))
    core.load(image.origin, image.binary)
    vectors = (graph.observation, graph.action, graph.state, graph.state)
    sizes = [len(network.constants), network.scratch_bytes, *(4 * vector.size for vector in vectors)]
    *places, end = np.cumsum([_DATA, *(round_up(size, _PAGE) for size in sizes)]).tolist()
    constants, _, given, action, *_ = places
    core.load(_DATA, bytes(end - _DATA))
    core.emulator.mem_write(constants, bytes(network.constants))
    core.emulator.mem_write(given, observation.astype("<f4").tobytes())
    blocks = core.call(image.symbols[ENTRY], *places)
    return np.frombuffer(core.emulator.mem_read(action, 4 * graph.action.size), "<f4"), b"".join(blocks)


def _link(code: bytes) -> Image:
    require("ziglang")
    with tempfile.TemporaryDirectory(prefix="flightrt-") as scratch:
        folder = Path(scratch)
        (folder / "network.o").write_bytes(code)
        command = [sys.executable, "-m", "ziglang", "ld.lld", "--entry", ENTRY, "network.o", "-o", "network.elf"]
        linked = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if linked.returncode:
            raise InputError(f"Zig could not link the NEON code: {linked.stderr.strip():.200}", "Install ziglang again")
        return read_image((folder / "network.elf").read_bytes())
