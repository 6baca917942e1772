"""Cross-compiles C into an image for a Cortex-M, with Zig's clang or with arm-none-eabi-gcc."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from flightrt.embedded import require_embedded
from flightrt.embedded.image import Image, read_image
from flightrt.errors import InputError
from flightrt.packages import install_extra

GCC = "arm-none-eabi-gcc"
ZIG = "zig"

# Single precision on the M7 too: some have no more, and nothing here computes in double.
CORE_FLAGS = {
    "cortex-m4": ("-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard"),
    "cortex-m7": ("-mcpu=cortex-m7", "-mthumb", "-mfpu=fpv5-sp-d16", "-mfloat-abi=hard"),
}
_ZIG_CPUS = {"cortex-m4": "cortex_m4+vfp4d16sp", "cortex-m7": "cortex_m7+fp_armv8d16sp"}
_FREESTANDING = ("-std=c99", "-ffreestanding", "-ffunction-sections", "-fdata-sections", "-Wall", "-Wextra")

# A compiler may call these for a struct's copy even when freestanding. Zig brings its own.
_MEMORY_FUNCTIONS = """\
#include <stddef.h>

__attribute__((weak)) void *memcpy(void *to, const void *from, size_t size)
{
    for (size_t i = 0; i < size; i++) ((volatile char *)to)[i] = ((const char *)from)[i];
    return to;
}

__attribute__((weak)) void *memset(void *to, int value, size_t size)
{
    for (size_t i = 0; i < size; i++) ((volatile char *)to)[i] = (char)value;
    return to;
}
"""


@dataclass(frozen=True)
class Toolchain:
    name: str
    command: tuple[str, ...]

    def arguments(self, core: str) -> list[str]:
        """The start of a command line that compiles for `core`."""
        if core not in CORE_FLAGS:
            raise InputError(f"Cannot build for the core {core!r}", f"Choose one of {', '.join(CORE_FLAGS)}")
        if self.name == GCC:
            return [*self.command, *CORE_FLAGS[core]]
        target = ["-target", "thumb-freestanding-eabihf", f"-mcpu={_ZIG_CPUS[core]}"]
        # Without -g, Zig strips the symbols at -Os.
        return [*self.command, *target, "-g", "-fno-sanitize=undefined", "-fno-unwind-tables", "-fomit-frame-pointer"]


def find_toolchain(name: str | None = None) -> Toolchain:
    """The one called `name`. By default Zig, and failing that GCC."""
    require_embedded("elftools")  # nothing that is built could be read without it
    found = {}
    if importlib.util.find_spec("ziglang"):
        found[ZIG] = Toolchain(ZIG, (sys.executable, "-m", "ziglang", "cc"))
    if path := shutil.which(GCC):
        found[GCC] = Toolchain(GCC, (path,))
    if name not in (None, ZIG, GCC):
        raise InputError(f"{name!r} is not a known cross-compiler", f"Choose {ZIG} or {GCC}")
    for candidate, toolchain in found.items():
        if name in (None, candidate):
            return toolchain
    raise InputError(
        f"{name or 'A cross-compiler for Cortex-M'} was not found",
        f"{install_extra('embedded')}, or put {GCC} on the PATH",
    )


def build(
    sources: Mapping[str, str],
    linker_script: str,
    core: str,
    *,
    flags: Sequence[str] = ("-O2",),
    toolchain: Toolchain | None = None,
) -> Image:
    """Compile and link `sources`, which maps the names of .c and .h files to their text, with no C library.

    Whatever the script's ENTRY and KEEP do not lead to is dropped.
    """
    toolchain = toolchain or find_toolchain()
    files = dict(sources) | ({"flightrt_memory.c": _MEMORY_FUNCTIONS} if toolchain.name == GCC else {})
    libraries = ["-nostdlib", "-lgcc"] if toolchain.name == GCC else []
    # Zig names an entry of its own unless it is given one, and that would overrule the script's.
    entry = [f"-Wl,--entry={symbol}" for symbol in re.findall(r"\bENTRY\s*\(\s*(\w+)", linker_script)]
    with tempfile.TemporaryDirectory(prefix="flightrt-") as scratch:
        folder = Path(scratch)
        for name, text in (files | {"image.ld": linker_script}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        units = [name for name in files if name.endswith(".c")]
        linking = ["-T", "image.ld", "-Wl,--gc-sections", *entry, *libraries, "-o", "image.elf"]
        command = [*toolchain.arguments(core), *_FREESTANDING, "-I.", *flags, *units, *linking]
        # Zig would otherwise keep a copy of every build in the user's cache.
        environment = os.environ | {"ZIG_LOCAL_CACHE_DIR": str(folder / "cache")}
        result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=False)
        if result.returncode:
            raise _failure(toolchain, result.stderr.decode(errors="replace"))
        return read_image((folder / "image.elf").read_bytes())


def _failure(toolchain: Toolchain, output: str) -> InputError:
    lines = [line.strip() for line in output.splitlines() if line.strip()] or ["it gave no reason"]
    if overflows := [line for line in lines if "overflowed" in line]:
        reason = overflows[-1].rpartition("error: ")[2].rpartition("ld: ")[2]
        return InputError(f"The image does not fit the board: {reason}", "Quantise the policy, or use a smaller one")
    reason = next((line for line in lines if "error" in line or "undefined" in line), lines[-1])
    return InputError(
        f"{toolchain.name} could not build the image: {reason}", "Check the cross-compiler's installation"
    )
