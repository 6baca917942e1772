"""The processors that kernels are generated for."""

import ctypes
from dataclasses import dataclass, replace
from functools import cache

from llvmlite import binding as llvm

_X86 = "x86_64-unknown-linux-gnu"
_AT_HWCAP, _HWCAP_ASIMDDP = 16, 1 << 20


@dataclass(frozen=True)
class Target:
    name: str
    triple: str
    cpu: str
    features: str
    """As LLVM takes them: "+avx2,-sse4a"."""
    lanes: int
    """float32 values in a vector. It may exceed the registers' width, and LLVM then uses several."""

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def registers(self) -> int:
        """How many vectors of `lanes` its registers hold."""
        return 16 if self.is_x86 and not self.has("avx512f") else 32

    @property
    def multiplies_bytes(self) -> bool:
        """Whether one instruction adds four products of bytes to each of its lanes."""
        return self.has("avx512vnni") and self.lanes == 16 if self.is_x86 else self.has("dotprod")

    @property
    def can_round(self) -> bool:
        """Whether it has an instruction that rounds a float to a whole number."""
        return not self.is_x86 or self.has("sse4.1")

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")


SSE2 = Target("sse2", _X86, "x86-64", "+sse2", 4)
AVX2 = Target("avx2", _X86, "haswell", "+sse4.1,+avx2,+fma", 8)
AVX512 = Target("avx512", _X86, "skylake-avx512", "+sse4.1,+avx2,+fma,+avx512f,+avx512bw", 16)
NEON = Target("neon", "aarch64-unknown-linux-gnu", "generic", "+neon", 4)
NEON_DOT = Target("neon-dot", NEON.triple, "cortex-a76", "+neon,+dotprod", 4)


@cache
def host_target() -> Target:
    """This computer, with the widest vectors that it has."""
    features = llvm.get_host_cpu_features()
    triple = llvm.get_process_triple()
    if triple.startswith("x86_64"):
        kind = AVX512 if features.get("avx512bw") else AVX2 if features.get("avx2") else SSE2
    else:
        kind = NEON
        if "linux" in triple:  # where LLVM does not report it
            features["dotprod"] = bool(ctypes.CDLL(None).getauxval(_AT_HWCAP) & _HWCAP_ASIMDDP)
    return Target(kind.name, triple, llvm.get_host_cpu_name(), features.flatten(), kind.lanes)


def with_elf(target: Target) -> Target:
    """For `loader.py`. macOS passes pointers as Linux does, but keeps one Arm register for itself."""
    if "linux" in target.triple:
        return target
    if target.is_x86:
        return replace(target, triple=SSE2.triple)
    return replace(target, triple=NEON.triple, features=f"{target.features},+reserve-x18")
