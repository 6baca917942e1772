import ctypes
import platform
import struct
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from flightrt.compiler.calls import Function, python_function
from flightrt.compiler.frontend.importer import import_graph
from flightrt.compiler.loader import LoadedCode, ObjectFile
from flightrt.compiler.native import NativeNetwork
from flightrt.compiler.native_code import compile_network
from flightrt.compiler.routines import compile_routines, object_files
from flightrt.compiler.targets import AVX2, AVX512, NEON, SSE2
from flightrt.control.compiled import CompiledLaw, trace_law
from flightrt.control.law import Settings
from flightrt.policies.contract import pid_contract
from flightrt.tracing.records import allocate
from flightrt.vehicle.geometry import Vec3
from flightrt.vehicle.state import Command, State
from tests.compiler.models import observations, recurrent_actor

SLOT = 2**20
MAC_ARM, MAC_X86 = replace(NEON, triple="arm64-apple-darwin24.0.0"), replace(SSE2, triple="x86_64-apple-darwin24.0.0")


@pytest.fixture(scope="module")
def graph():
    return import_graph(recurrent_actor("GRU", 8))


@pytest.mark.parametrize("target", [SSE2, AVX2, AVX512, MAC_X86], ids=["sse2", "avx2", "avx512", "macos"])
def test_x86_code_needs_only_python_and_its_own_buffers(graph, target):
    wanted = []
    ObjectFile(compile_network(graph, target).code).link(0, lambda name: wanted.append(name) or 0)
    buffers = {"constants", "scratch", "observation", "action", "state", "next_state", "recent"}
    assert {name for name in wanted if not name.startswith("Py")} == buffers | {"None", "ndarray", "float32"}


@pytest.mark.parametrize("target", [NEON, MAC_ARM], ids=["linux", "macos"])
def test_arm_code_runs_where_it_is_linked_with_python_far_away(graph, target):
    unicorn, registers = pytest.importorskip("unicorn"), pytest.importorskip("unicorn.arm64_const")
    core, network, places = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM), compile_network(graph, target), {}

    def place(name):
        places[name] = address = 0x7ABC_DE00_1000 + len(places) * (2**32 + SLOT)
        core.mem_map(address, SLOT)
        if name.startswith("Py"):
            core.mem_write(address, struct.pack("<I", 0xD65F03C0))  # ret
        return address

    image, symbols = ObjectFile(network.code).link(place("code"), place)
    core.mem_write(places["code"], bytes(image))
    core.mem_write(places["constants"], network.constants)
    core.reg_write(registers.UC_ARM64_REG_CPACR_EL1, 3 << 20)
    core.reg_write(registers.UC_ARM64_REG_SP, place("stack") + SLOT)
    here, end = NativeNetwork(graph), place("end")
    for row in observations(3, network.observation_size):
        core.mem_write(places["observation"], row.astype("<f4").tobytes())
        core.reg_write(registers.UC_ARM64_REG_LR, end)
        core.emu_start(symbols["step"], end)
        action = np.frombuffer(core.mem_read(places["action"], 4 * network.action_size), "<f4")
        np.testing.assert_allclose(action, here(row), atol=1e-5)
        assert core.reg_read(registers.UC_ARM64_REG_X0) == places["None"]


def _stages():
    """Each stage of the law with its structs. After each, they hold what this computer's code left in them."""
    contract, state, command = pid_contract(), allocate(State()), allocate(Command.blank(4))
    state.translation.position_w.z, state.translation.velocity_w.x, state.rotation.rates_b.y = 1.0, 0.3, 0.2
    law = CompiledLaw(contract, Settings(contract.airframe.vehicle(), Vec3(0.0, 0.0, 1.0), 0.002), state, command)
    law.exchange.dt_s, routines = 0.002, trace_law(law.shape)
    structs = vars(law) | {"state": state, "acting": command}
    for routine, native in zip(routines, compile_routines(*routines), strict=True):
        arguments = [structs[name] for name in routine.parameters]
        before = [type(argument).from_buffer_copy(argument) for argument in arguments]
        native.bind(*arguments).run()
        yield routine, before, [*map(bytes, arguments)]


@pytest.mark.parametrize("target", [NEON, MAC_ARM], ids=["linux", "macos"])
def test_the_law_links_on_arm_and_gives_the_same_bits(target):
    unicorn, registers = pytest.importorskip("unicorn"), pytest.importorskip("unicorn.arm64_const")
    code = 0x7ABC_DE00_0000
    for routine, structs, expected in _stages():
        core = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
        image, symbols = ObjectFile(*object_files([routine], target)).link(code, pytest.fail)
        core.mem_map(code, 10 * SLOT)
        core.mem_write(code, bytes(image))
        places = [code + (1 + index) * SLOT for index in range(len(structs))]
        for index, (place, argument) in enumerate(zip(places, structs, strict=True)):
            core.mem_write(place, bytes(argument))
            core.reg_write(registers.UC_ARM64_REG_X0 + index, place)
        core.reg_write(registers.UC_ARM64_REG_CPACR_EL1, 3 << 20)
        core.reg_write(registers.UC_ARM64_REG_SP, code + 10 * SLOT)
        core.reg_write(registers.UC_ARM64_REG_LR, end := code + SLOT - 4)
        core.emu_start(symbols[routine.name], end)
        assert [core.mem_read(place, len(part)) for place, part in zip(places, expected, strict=True)] == expected


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it runs the code")
def test_the_law_finds_the_c_library_s_rounding_on_the_oldest_x86():
    for routine, structs, expected in _stages():
        code = LoadedCode(object_files([routine], SSE2), python_function)
        Function(code.address(routine.name), code).bind(*structs).run()
        assert [*map(bytes, structs)] == expected


def test_on_macos_the_instruction_cache_is_told_of_all_the_code(graph, monkeypatch):
    code, libc = compile_network(graph).code, mock.Mock(**{"mprotect.return_value": 0})
    monkeypatch.setattr("flightrt.compiler.loader.sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(ctypes, "CDLL", lambda *_, **__: libc)
    loaded = LoadedCode([code], lambda _: 0)
    start, size = (argument.value for argument in libc.sys_icache_invalidate.call_args.args)
    assert size == ObjectFile(code).size and start <= loaded.address("step") < start + size


@pytest.mark.skipif(sys.platform != "linux", reason="the restriction is Linux's")
def test_a_process_that_may_not_run_new_code_is_told_the_remedy(graph):
    script = """
import ctypes, sys
from flightrt.compiler.loader import LoadedCode
from flightrt.errors import InputError
if ctypes.CDLL(None).prctl(65, *map(ctypes.c_ulong, (1, 0, 0, 0))):  # PR_SET_MDWE, as systemd sets it
    sys.exit(77)
try:
    LoadedCode([sys.stdin.buffer.read()], lambda _: 0)
except InputError as error:
    print(error.remedy)
"""
    ended = subprocess.run([sys.executable, "-c", script], input=compile_network(graph).code, capture_output=True)
    if ended.returncode == 77:
        pytest.skip("this kernel has no PR_SET_MDWE")
    assert b"MemoryDenyWriteExecute" in ended.stdout
