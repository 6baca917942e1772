"""Runs a graph's code for each kind of processor, as far as this computer can."""

import shutil
import subprocess
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from flightrt.compiler.jit import object_code
from flightrt.compiler.kernels.network import emit_network
from flightrt.compiler.targets import AVX2, AVX512, NEON, NEON_DOT, SSE2, host_target
from flightrt.runtime.backends.native import NativeBackend
from tests.compiler import bochs

_VNNI = f"{AVX512.features},+avx512vnni"
ICE_LAKE = replace(AVX512, name="avx512 vnni", cpu="icelake-client", features=_VNNI)
# LLVM uses VNNI far more freely for AMD. Bochs has no Zen 4, so this leaves out what its Tiger Lake lacks.
ZEN_4 = replace(AVX512, name="avx512 vnni for zen 4", cpu="znver4", features=f"{_VNNI},-avx512bf16,-sse4a")
# Emulators run the network alone. This has the buffers and the call from Python that go with 16 lanes.
WIDE_HOST = replace(host_target(), name="16 lanes on this processor", lanes=16)
PROCESSORS = (SSE2, AVX2, AVX512, ICE_LAKE, ZEN_4, WIDE_HOST, NEON, NEON_DOT)

_BOCHS_MODELS = {AVX512: "corei7_skylake_x", ICE_LAKE: "corei7_icelake_u", ZEN_4: "tigerlake"}

_DRIVER = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
void infer(const void *, void *, const float *, float *, const float *, float *);
int main(int argc, char **argv) {
    size_t size[5];
    for (int i = 0; i < 5; i++) size[i] = atol(argv[i + 1]);
    void *part[5];
    for (int i = 0; i < 5; i++) part[i] = memset(aligned_alloc(64, (size[i] + 64) / 64 * 64), 0, size[i]);
    if (fread(part[0], 1, size[0], stdin) != size[0]) return 1;
    while (fread(part[2], size[2], 1, stdin)) {
        infer(part[0], part[1], part[2], part[3], part[4], part[4]);
        fwrite(part[3], size[3], 1, stdout);
    }
}
"""


def as_parameter(target):
    """Bochs takes seconds to start, so a processor that needs it is heavy."""
    is_slow = target in _BOCHS_MODELS and not _runs_on(host_target(), target)
    return pytest.param(target, id=target.name, marks=[pytest.mark.heavy] * is_slow)


def runner(target, folder):
    """A function from a graph and rows of observations to rows of actions. Skips the test if there is none."""
    host = host_target()
    if target == WIDE_HOST or _runs_on(host, target):
        target = replace(target, triple=host.triple)
        return lambda graph, rows: NativeBackend(graph, target)(rows).reshape(len(rows), -1)
    if not target.is_x86:
        if not (shutil.which("qemu-aarch64") and shutil.which("aarch64-linux-gnu-gcc")):
            pytest.skip("qemu-aarch64 and aarch64-linux-gnu-gcc are needed to run NEON code here")
        emulate = partial(_under_qemu, "cortex-a76" if target.multiplies_bytes else "cortex-a53")
    elif target in _BOCHS_MODELS and host.is_x86:
        if not bochs.is_installed():
            pytest.skip("Debian's bochs, bochs-term and binutils are needed to run AVX-512 code here")
        emulate = partial(bochs.run, _BOCHS_MODELS[target])
    else:
        pytest.skip(f"this processor lacks {target.name}")

    def run(graph, rows):
        network = emit_network(graph, target)
        (folder / "network.o").write_bytes(object_code(network.module, target))
        return np.frombuffer(emulate(graph, network, rows.astype("<f4"), folder), "<f4").reshape(len(rows), -1)

    return run


def _runs_on(host, target):
    if not (host.is_x86 and target.is_x86):
        return host.is_x86 == target.is_x86 and host.multiplies_bytes >= target.multiplies_bytes
    # Naming either processor lets LLVM use the extensions that came with VBMI2, which Cascade Lake lacks.
    implied = ["avx512vbmi2"] if target.has("avx512vnni") else []
    return all(map(host.has, [name[1:] for name in target.features.split(",") if name[0] == "+"] + implied))


def _under_qemu(core, graph, network, rows, folder):
    if not (folder / "driver.o").exists():
        (folder / "driver.c").write_text(_DRIVER)
        subprocess.run(["aarch64-linux-gnu-gcc", "-c", "driver.c"], cwd=folder, check=True)
    subprocess.run(["aarch64-linux-gnu-gcc", "-static", "driver.o", "network.o", "-o", "actor"], cwd=folder, check=True)
    vectors = (graph.observation, graph.action, graph.state)
    sizes = [len(network.constants), network.scratch_bytes, *(4 * vector.size for vector in vectors)]
    # The Cortex-A53 has no extension, so any instruction beyond plain NEON would trap.
    command = ["qemu-aarch64", "-cpu", core, folder / "actor", *map(str, sizes)]
    given = bytes(network.constants) + rows.tobytes()
    return subprocess.run(command, input=given, capture_output=True, check=True).stdout
