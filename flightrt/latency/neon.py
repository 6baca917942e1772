"""The native backend's AArch64 code on an emulated core, to count its instructions."""

import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flightrt.compiler.graph import Dense, Graph
from flightrt.compiler.jit import object_code
from flightrt.compiler.kernels.network import ENTRY, emit_network
from flightrt.compiler.kernels.vectors import round_up
from flightrt.compiler.targets import NEON
from flightrt.embedded import require
from flightrt.embedded.image import Image, read_image
from flightrt.errors import InputError

_PAGE, _STACK_BYTES = 0x1000, 0x100000
_RETURN, _DATA = 0x1000, 0x10000000
_FPU_ON = 3 << 20


def run_neon(graph: Graph, observation: NDArray[np.float32]) -> tuple[NDArray[np.float32], int]:
    """The action from a state of zeros, and the instructions that it takes with no input skipped for being zero."""
    unicorn, arm = require("unicorn"), require("unicorn.arm64_const")
    steps = (replace(step, sparse=False) if isinstance(step, Dense) else step for step in graph.steps)
    network = emit_network(replace(graph, steps=tuple(steps)), NEON)
    image = _link(object_code(network.module, NEON))

    core = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
    # It has no extension, so an instruction that any of the boards lacks would trap.
    core.ctl_set_cpu_model(arm.UC_CPU_ARM64_A53)
    core.mem_map(_RETURN, round_up(image.origin + len(image.binary), _PAGE))
    core.mem_write(image.origin, image.binary)

    vectors = (graph.observation, graph.action, graph.state, graph.state)
    sizes = [len(network.constants), network.scratch_bytes, *(4 * vector.size for vector in vectors), _STACK_BYTES]
    *places, _, end = np.cumsum([_DATA, *(round_up(size, _PAGE) for size in sizes)]).tolist()
    constants, _, given, action, *_ = places
    core.mem_map(_DATA, end - _DATA)
    core.mem_write(constants, bytes(network.constants))
    core.mem_write(given, observation.astype("<f4").tobytes())
    for index, place in enumerate(places):
        core.reg_write(getattr(arm, f"UC_ARM64_REG_X{index}"), place)
    core.reg_write(arm.UC_ARM64_REG_SP, end)
    core.reg_write(arm.UC_ARM64_REG_LR, _RETURN)
    core.reg_write(arm.UC_ARM64_REG_CPACR_EL1, _FPU_ON)

    executed_bytes = 0

    def count(_core: Any, _address: int, size: int, _data: Any) -> None:
        nonlocal executed_bytes
        executed_bytes += size

    core.hook_add(unicorn.UC_HOOK_BLOCK, count)
    core.emu_start(image.symbols[ENTRY], _RETURN)
    return np.frombuffer(core.mem_read(action, 4 * graph.action.size), "<f4"), executed_bytes // 4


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
