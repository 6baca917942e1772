"""Kernels in Thumb-2 assembly, one for each shape of layer.

They are whole functions because they need every register, which no compiler grants to inline assembly at every
level of optimisation. Their speed is therefore the same under any compiler and flags.
"""

import math
from collections.abc import Callable, Iterable

from flightrt.compiler.c.portable import FLOAT_ROWS, INTEGER_ROWS
from flightrt.compiler.c.text import comment, indent

# Loops stay near 1 kB, which is the instruction cache of an STM32F4's flash.
_FLOAT_PRODUCTS = 128
_INTEGER_COLUMNS = 64


def guarded(assembly: str, stand_ins: str) -> str:
    """The tuned functions where the compiler's target can run them, and elsewhere their twins in plain C."""
    return f"""\
#if FRT_ARM_FPU && defined(__ARM_FEATURE_DSP) && !defined(__ARM_BIG_ENDIAN)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter" /* they arrive in r0-r3 */
#pragma GCC diagnostic ignored "-Woverlength-strings"

{assembly}
#pragma GCC diagnostic pop
#else /* The same in plain C. */

{stand_ins}
#endif
"""


def function(signature: str, remark: str, code: Iterable[str]) -> list[str]:
    lines, depth = [], 0
    for line in code:
        depth -= line == ".endr"
        lines.append(line if line.startswith("/*") else f'"{"  " * depth}{line}\\n"')
        depth += line.startswith((".rept", ".irp"))
    body = ["__asm__(", *indent(lines), ");"]
    return [*comment(remark), f"__attribute__((naked, noinline)) {signature}", "{", *indent(body), "}"]


def _repeat(count: int, body: list[str]) -> list[str]:
    return body * count if count < 2 else [f".rept {count}", *body, ".endr"]


def _set(register: str, value: int) -> list[str]:
    upper = [f"movt {register}, #{value >> 16}"] if value >> 16 else []
    return [f"movw {register}, #{value & 0xFFFF}", *upper]


def _loop(count: int, counter: str, label: int, body: list[str]) -> list[str]:
    if count < 2:
        return body * count
    return [*_set(counter, count), f"{label}:", *body, f"subs {counter}, #1", f"bne {label}b"]


def _floats(first: int, count: int) -> str:
    return f"{{s{first}-s{first + count - 1}}}" if count > 1 else f"{{s{first}}}"


def _each(registers: Iterable[int], *body: str) -> list[str]:
    """`body` for each of `registers`, which it calls \\n."""
    return [f".irp n, {', '.join(map(str, registers))}", *(line.replace("\\", "\\\\") for line in body), ".endr"]


FLOAT_REMARK = (
    "r0 weights, r1 inputs, r2 outputs, r3 biases. The float registers hold a block's sums, then a few inputs, and "
    "then as many weights as fit."
)
_DEFAULT_NAN = 1 << 25  # in FPSCR


def _float_columns(rows: int, columns: int, fused: bool) -> list[str]:
    held = 4 if rows > 8 else 8
    first_weight = rows + held
    terms = [(column, row) for column in range(columns) for row in range(rows)]
    lines = []
    for start in range(0, len(terms), 32 - first_weight):
        batch = list(enumerate(terms[start : start + 32 - first_weight], first_weight))
        lines += [f"vldmia r0!, {_floats(first_weight, len(batch))}"]
        products: list[str] = []
        for w, (column, row) in batch:
            if row == 0 and column % held == 0:
                lines += [*_abreast(products), f"vldmia ip!, {_floats(rows, min(held, columns - column))}"]
                products = []
            x = rows + column % held
            products += [f"vfma.f32 s{row}, s{w}, s{x}" if fused else f"vmul.f32 s{w}, s{w}, s{x}"]
        # All products come first, so that no addition waits for the instruction before it.
        additions = [] if fused else [f"vadd.f32 s{row}, s{row}, s{w}" for w, (_, row) in batch]
        lines += [*_abreast(products), *_abreast(additions)]
    return lines


def dense_float(inputs: int, outputs: int, relu: bool, fused: bool) -> list[str]:
    """With `fused` it uses VFMA, which a Cortex-M7 pipelines. A Cortex-M4 takes 3 cycles, and 2 for VMUL and VADD."""

    def block(rows: int) -> list[str]:
        columns = _FLOAT_PRODUCTS // rows
        rectify = _each(range(rows), r"vmov r5, s\n; bic r5, r5, r5, asr #31; str r5, [r2, #4*\n]")
        return [
            f"vldmia r3!, {_floats(0, rows)}",
            "mov ip, r1",
            *_loop(inputs // columns, "r5", 2, _float_columns(rows, columns, fused)),
            *_float_columns(rows, inputs % columns, fused),
            *([*rectify, f"adds r2, #{4 * rows}"] if relu else [f"vstmia r2!, {_floats(0, rows)}"]),
        ]

    blocks, rest = divmod(outputs, FLOAT_ROWS)
    body = [*_loop(blocks, "r4", 1, block(FLOAT_ROWS)), *(block(rest) if rest else [])]
    if relu:
        remark = "/* The ReLU goes by the sign bit. In default-NaN mode every NaN is positive, so it is kept. */"
        body = [remark, f"vmrs r6, fpscr; orr r5, r6, #{_DEFAULT_NAN:#x}; vmsr fpscr, r5", *body, "vmsr fpscr, r6"]
    return ["push {r4-r6, lr}", "vpush {s16-s31}", *body, "vpop {s16-s31}", "pop {r4-r6, pc}"]


def _abreast(instructions: list[str]) -> list[str]:
    return ["; ".join(instructions[first : first + 4]) for first in range(0, len(instructions), 4)]


INTEGER_REMARK = (
    "r0 weights, r1 inputs, r2-r3 and r4-r7 what was loaded from them. SMLALD multiplies the packed weights 256 a + b "
    "as they are, into r9:r8 and lr:r11. SMLAD sums the b alone, into r10 and ip, and the difference gives the sum of "
    "the a. That saves unpacking half of the weights. The stack holds the output pointer and the loops' ends."
)
_ACCUMULATORS = (("r8", "r9", "r10"), ("r11", "lr", "ip"))


def _pair_products(x: str, weights: tuple[str, str], starting: bool = False) -> list[str]:
    """Two columns of four rows. No product comes straight after its unpacking, for which a Cortex-M7 would wait."""
    packed, unpacked = [], []
    for w, (low, high, lower_row) in zip(weights, _ACCUMULATORS, strict=True):
        if starting:  # SMUAD overflows only if all four halves are -32768, which no packed weight is
            packed += [f"smuad {low}, {w}, {x}; asr {high}, {low}, #31; sxtb16 {w}, {w}"]
            unpacked += [f"smuad {lower_row}, {w}, {x}"]
        else:
            packed += [f"smlald {low}, {high}, {w}, {x}; sxtb16 {w}, {w}"]
            unpacked += [f"smlad {lower_row}, {w}, {x}, {lower_row}"]
    return ["; ".join(packed), "; ".join(unpacked)]


def _four_columns(starting: bool = False) -> list[str]:
    return [*_pair_products("r2", ("r4", "r5"), starting), *_pair_products("r3", ("r6", "r7"))]


def _short_rows(inputs: int) -> list[str]:
    """With no loop, loads can have fixed offsets. A run of those is a cycle shorter than two multiple loads."""

    def loads(words: int, at: Callable[[int, int], str]) -> list[str]:
        x = "; ".join(f"ldr r{2 + k}, [r1, #{at(8, 4 * k)}]" for k in range(words))
        return [x, "; ".join(f"ldr r{4 + k}, [r0, #{at(16, 4 * k)}]" for k in range(2 * words))]

    def of_group(group: int) -> Callable[[int, int], str]:
        return lambda stride, offset: str(stride * group + offset)

    groups, rest = divmod(inputs, 4)
    lines = [*loads(2, of_group(0)), *_four_columns(starting=True)] if groups else []
    if groups > 1:
        lines += _each(range(1, groups), *loads(2, lambda stride, offset: rf"{stride}*\n+{offset}"), *_four_columns())
    if rest:
        lines += [*loads(1, of_group(groups)), *_pair_products("r2", ("r4", "r5"), starting=not groups)]
    return [*lines, f"add r0, r0, #{4 * inputs}"]


def _long_rows(inputs: int) -> list[str]:
    load = "ldmia r1!, {r2, r3}; ldmia r0!, {r4-r7}"
    turns, rest = divmod(inputs - 4, _INTEGER_COLUMNS)
    lines = [load, *_four_columns(starting=True)]
    turn = _repeat(_INTEGER_COLUMNS // 4, [load, *_four_columns()])
    if turns > 1:
        lines += [*_set("r2", 2 * turns * _INTEGER_COLUMNS), "add r2, r1", "str r2, [sp, #12]", "2:", *turn]
        lines += ["ldr r2, [sp, #12]", "cmp r1, r2", "bne 2b"]
    else:
        lines += turn * turns
    lines += _repeat(rest // 4, [load, *_four_columns()])
    if rest % 4:
        lines += ["ldr r2, [r1]; ldmia r0!, {r4, r5}", *_pair_products("r2", ("r4", "r5"))]
    return [*lines, "ldr r1, [sp, #8]"]


def dense_pairs(inputs: int, outputs: int) -> list[str]:
    """`inputs` is even, and `outputs` a multiple of `INTEGER_ROWS`."""
    return [
        "push {r4-r11, lr}",
        *_set("r3", 4 * outputs),
        "add r3, r2",
        "sub sp, #20",
        "strd r2, r3, [sp]; str r1, [sp, #8]",
        "1:",
        *(_short_rows(inputs) if inputs <= _INTEGER_COLUMNS else _long_rows(inputs)),
        "ldrd r2, r3, [sp]",
        *(
            f"lsr {low}, {low}, #8; orr {low}, {low}, {high}, lsl #24; sub {low}, {low}, {lower_row}, asr #8"
            for low, high, lower_row in _ACCUMULATORS
        ),
        "stmia r2!, {r8, r10, r11, ip}",
        "str r2, [sp]",
        "cmp r2, r3",
        "bne 1b",
        "add sp, #20",
        "pop {r4-r11, pc}",
    ]


REQUANTIZE_REMARK = (
    "r0 factors, r1 sums, r2 outputs. Four go abreast, so that none waits for the instruction before it."
)


def requantize(count: int, relu: bool) -> list[str]:
    """`count` is a multiple of `INTEGER_ROWS`."""

    def abreast(instruction: Callable[[int], str]) -> list[str]:
        return _abreast([instruction(k) for k in range(INTEGER_ROWS)])

    body = [
        "vldmia r1!, {s0-s3}",
        "vldmia r0!, {s4-s15}",
        *abreast(lambda k: f"vcvt.f32.s32 s{k}, s{k}"),
        *abreast(lambda k: f"vmul.f32 s{k}, s{k}, s{4 + k}"),
        *abreast(lambda k: f"vadd.f32 s{k}, s{k}, s{8 + k}"),
        *abreast(lambda k: f"vmul.f32 s{k}, s{k}, s{12 + k}"),
        *abreast(lambda k: f"vcvtr.s32.f32 s{k}, s{k}"),
        *abreast(lambda k: f"vmov r{4 + k}, s{k}"),
        *(["/* The gains are positive, so saturating at zero is the ReLU. */"] if relu else []),
        *abreast(lambda k: f"usat r{4 + k}, #15, r{4 + k}" if relu else f"ssat r{4 + k}, #16, r{4 + k}"),
        *abreast(lambda k: f"strh r{4 + k}, [r2], #2"),
    ]
    groups = count // INTEGER_ROWS
    unrolled = math.gcd(groups, 4)
    return ["push {r4-r7, lr}", *_loop(groups // unrolled, "r3", 1, _repeat(unrolled, body)), "pop {r4-r7, pc}"]
