"""AArch64 code counted without a board: instructions under Unicorn, and llvm-mca's cycles for that same trace."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import capstone
import numpy as np
import onnx
import pytest
import unicorn
from unicorn import arm64_const

from flightrt.compiler.targets import NEON_DOT
from flightrt.latency.neon import INSTRUCTION_BYTES, Core

# LLVM has no model of the Cortex-A76's own. The Neoverse N1 is the same design, made for servers.
MODELS = ("cortex-a76", "cortex-a78ae", "neoverse-n1")
_MULTIPLIES = re.compile(r"(fmla|[su]dot|[su]mlal2?) v")
_SYSROOT = Path("/usr/aarch64-linux-gnu")
_CPUINFO = """processor : {}
Features : fp asimd atomics fphp asimdhp asimdrdm asimddp
CPU implementer : 0x41
CPU architecture: 8
CPU variant : 0x4
CPU part : 0xd0b
CPU revision : 1

"""

# It warms a session up, and then writes out its whole memory, from which the emulator makes the next call.
# The numbers are places in OrtApi, which only ever grows at its end.
_DRIVER = r"""
#include <stdio.h>
#include <stdlib.h>
typedef void *(*Call)(const void *, ...);
extern Call **OrtGetApiBase(void);
static Call *api;
static void *session, *input, *output;
static const char *inputs[] = {"obs"}, *outputs[] = {"action"};
static float observation[4096], action[4096];
static void *run(void) { return api[9](session, 0L, inputs, &input, 1L, outputs, 1L, &output); }
int main(int count, char **arguments) {
    void *environment, *options, *memory, *thread;
    long in[] = {1, atol(arguments[2])}, out[] = {1, atol(arguments[3])};
    api = ((Call *(*)(int))OrtGetApiBase()[0])(16);
    if (api[3]((void *)3, "count", &environment) || api[10](&options) || api[24](options, 1)) return 1;
    if (api[7](environment, arguments[1], options, &session) || api[69](0, 0, &memory)) return 2;
    if (api[49](memory, observation, 4 * in[1], in, 2L, 1, &input)) return 3;
    if (api[49](memory, action, 4 * out[1], out, 2L, 1, &output)) return 4;
    if (run() || run() || run()) return 5;
    __asm__("mrs %0, tpidr_el0" : "=r"(thread));
    void *header[] = {run, thread, observation, action};
    fwrite(header, sizeof header, 1, stdout);
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[999], readable;
    for (unsigned long span[2]; fgets(line, sizeof line, maps);)
        if (sscanf(line, "%lx-%lx %c", span, span + 1, &readable) == 3 && readable == 'r')
            fwrite(span, sizeof span, 1, stdout), fwrite((void *)span[0], span[1] - span[0], 1, stdout);
}
"""


@dataclass(frozen=True)
class Count:
    instructions: int
    cycles: dict[str, int]
    """By each of `MODELS`, with every load a hit in the first-level cache and every branch foreseen."""

    def __str__(self):
        return " / ".join(f"{number:,}" for number in (self.instructions, *self.cycles.values()))


def _lines(code):
    decoder = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    words = np.frombuffer(code, "<u4").tolist()
    texts = {word: "{2} {3}".format(*next(decoder.disasm_lite(word.to_bytes(4, "little"), 0))) for word in set(words)}
    return [texts[word] for word in words]


def count(executed):
    tools = [name for name in (f"llvm-mca-{release}" for release in range(30, 18, -1)) if shutil.which(name)]
    if not tools:
        pytest.skip("llvm-mca 19 or later is needed: Debian's llvm-19")
    # llvm-mca follows no branch, and would give a call a hundred cycles.
    text = "\n".join(re.sub(r"^bl .*|^blr .*|^ret.*", "b #0", line) for line in _lines(executed))
    cycles = {}
    for model in MODELS:
        options = ["-mtriple=aarch64", f"-mcpu={model}", "-iterations=1", "-all-views=false", "-summary-view"]
        options.append("-skip-unsupported-instructions=lack-sched")  # ONNX Runtime's few atomics
        report = subprocess.run([tools[0], *options], input=text, capture_output=True, text=True, check=True)
        cycles[model] = int(re.search(r"Total Cycles:\s+(\d+)", report.stdout)[1])
    return Count(len(executed) // INSTRUCTION_BYTES, cycles)


class OnnxRuntime:
    """The library from ONNX Runtime's own aarch64 wheel, of the release that is installed here."""

    def __init__(self, folder):
        tools = map(shutil.which, ("qemu-aarch64", "aarch64-linux-gnu-gcc"))
        if not all(tools) or not (_SYSROOT / "lib/libstdc++.so.6").exists():
            pytest.skip("Debian's qemu-user, gcc-aarch64-linux-gnu and libstdc++6-arm64-cross are needed")
        self._folder = folder
        wheel = [f"onnxruntime=={version('onnxruntime')}", "--no-deps", "--platform=manylinux_2_28_aarch64"]
        subprocess.run([sys.executable, "-m", "pip", "download", "--quiet", *wheel], cwd=folder, check=True)
        with zipfile.ZipFile(next(folder.glob("*.whl"))) as archive:
            library = archive.read(next(name for name in archive.namelist() if "libonnxruntime.so" in name))
        (folder / "libonnxruntime.so.1").write_bytes(library)
        # qemu looks here first for any file. ONNX Runtime crashes if it reads of an x86 processor.
        (folder / "lib").symlink_to(_SYSROOT / "lib")
        (folder / "proc").mkdir()
        (folder / "proc/cpuinfo").write_text("".join(_CPUINFO.format(core) for core in range(os.cpu_count())))
        (folder / "driver.c").write_text(_DRIVER)
        link = ["libonnxruntime.so.1", "-Wl,--allow-shlib-undefined", "-o", "driver"]
        subprocess.run(["aarch64-linux-gnu-gcc", "-O1", "-w", "driver.c", *link], cwd=folder, check=True)

    def run(self, model, observation, action_size):
        """The action, all the instructions of one `Run`, and those of them that lie in blocks of vector products."""
        onnx.save(model, self._folder / "model.onnx")
        command = ["qemu-aarch64", "-cpu", "cortex-a76", "-L", self._folder, "driver", "model.onnx"]
        memory = subprocess.run(
            [*command, str(observation.size), str(action_size)],
            cwd=self._folder,
            env=os.environ | {"LD_LIBRARY_PATH": ".", "LD_BIND_NOW": "1", "ORT_DISABLE_TELEMETRY": "1"},
            stdout=subprocess.PIPE,
            check=True,
        ).stdout
        core, position = Core(NEON_DOT), 32
        function, thread, given, action = np.frombuffer(memory, "<u8", 4).tolist()
        while position < len(memory):
            start, end = np.frombuffer(memory, "<u8", 2, position).tolist()
            core.load(start, memory[position + 16 :][: end - start])
            position += 16 + end - start
        emulator = core.emulator
        emulator.reg_write(arm64_const.UC_ARM64_REG_TPIDR_EL0, thread)
        # Its only system calls ask the time.
        emulator.hook_add(unicorn.UC_HOOK_INTR, lambda *_: emulator.reg_write(arm64_const.UC_ARM64_REG_X0, 0))
        emulator.mem_write(given, observation.tobytes())
        blocks = core.call(function)
        multiplying = {block for block in set(blocks) if any(map(_MULTIPLIES.match, _lines(block)))}
        result = np.frombuffer(emulator.mem_read(action, 4 * action_size), "<f4")
        return result, b"".join(blocks), b"".join(block for block in blocks if block in multiplying)
