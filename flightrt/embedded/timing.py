"""The cycles that a Cortex-M4F would take over a trace of instructions, with no wait states. It is a model."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from flightrt.embedded import require
from flightrt.embedded.emulator import Emulator

_REFILL = 2  # a taken branch costs 3 in all
_SLOW = {r"vfn?m[as]|vn?ml[as]": 3, r"vdiv|vsqrt": 14, r"[su]div": 12}
_MULTIPLE = re.compile(r"v?(ldm|stm|push|pop)|ldrd|strd")
_ARITHMETIC = re.compile(r"v(add|sub|n?mul|div|sqrt|fn?m[as]|n?ml[as]|cvt|rint)")
_REGISTER = re.compile(r"\b(?:[rsd]\d+|s[blp]|fp|ip|lr|pc)\b")


class Cost(NamedTuple):
    instructions: int
    """Counted under emulation, so exact. One that an IT block skips counts too."""
    cycles: int
    """Modelled, so an estimate."""


@dataclass(frozen=True)
class _Instruction:
    cycles: int
    is_load: bool = False
    float_result: str | None = None
    reads: tuple[str, ...] = ()

    def after(self, previous: _Instruction) -> int:
        return self.cycles - (self.is_load and previous.is_load) + (previous.float_result in self.reads)


def _classify(mnemonic: str, operands: str) -> _Instruction:
    registers = tuple(_REGISTER.findall(operands))
    if _MULTIPLE.match(mnemonic) or (mnemonic.startswith(("vldr", "vstr")) and operands.startswith("d")):
        moved = _REGISTER.findall(operands.rpartition("{")[2].partition("[")[0])
        words = sum(2 if register.startswith("d") else 1 for register in moved)
        return _Instruction(1 + words, reads=registers if "st" in mnemonic or "push" in mnemonic else ())
    if mnemonic.startswith(("ldr", "vldr", "tbb", "tbh")):
        return _Instruction(2, is_load=True)
    cycles = next((cycles for pattern, cycles in _SLOW.items() if re.match(pattern, mnemonic)), 1)
    reads_first = mnemonic.startswith(("vstr", "vcmp")) or cycles == 3
    result = registers[0] if _ARITHMETIC.match(mnemonic) else None
    return _Instruction(cycles, float_result=result, reads=registers if reads_first else registers[1:])


def measure(emulator: Emulator, action: Callable[[], object]) -> Cost:
    """The cost of all that `emulator` executes during `action`."""
    trace: list[tuple[int, int]] = []
    with emulator.tracing(lambda _core, address, size, _data: trace.append((address, size))):
        action()
    total = Counter[str]()
    idle = _Instruction(0)
    # A block's first instruction depends on the block before it, and nothing else does, so pairs can be counted.
    for (before, block), times in Counter(pairwise([(0, 0), *trace])).items():
        code = _decode(emulator.read(*block))
        taken = sum(before) != block[0]
        previous = idle if taken else _decode(emulator.read(*before))[-1]
        total["instructions"] += times * len(code)
        total["cycles"] += times * (_REFILL * taken + sum(b.after(a) for a, b in pairwise([previous, *code])))
    return Cost(total["instructions"], total["cycles"])


@cache
def _disassembler() -> Any:
    capstone = require("capstone")
    return capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS | capstone.CS_MODE_V8)


@cache
def _decode(code: bytes) -> list[_Instruction]:
    decoded = list(_disassembler().disasm_lite(code, 0))
    if sum(size for _, size, _, _ in decoded) != len(code):
        raise ValueError(f"Cannot disassemble {code.hex()}")
    return [_classify(mnemonic, operands) for _, _, mnemonic, operands in decoded]
