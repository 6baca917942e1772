"""The constants and kernels that a network calls, each defined once in its source file."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flightrt.compiler.c import cortex_m, portable
from flightrt.compiler.c.fusion import Finish
from flightrt.compiler.c.text import array, indent, loop

CORES = ("portable", "cortex-m4", "cortex-m7")
ALIGNED = "FRT_WORD_ALIGNED"


def padded(count: int) -> int:
    """How many elements of a vector of integers the kernels may touch."""
    return count + -count % portable.INTEGER_ROWS


class Kernels:
    """Each method gives the statements for one job. Operands are C expressions for pointers."""

    def __init__(self, core: str, exact: bool) -> None:
        self.tuned, self._fused = core != "portable", core == "cortex-m7" and not exact
        self._names: dict[tuple[type, bytes], str] = {}
        self._counts: Counter[str] = Counter()
        self._arrays: list[str] = []
        self._shared: dict[str, str] = {}
        self._assembly: dict[str, str] = {}
        self._stand_ins: dict[str, str] = {}

    @property
    def constant_bytes(self) -> int:
        return sum(len(content) for _, content in self._names)

    @property
    def constants(self) -> str:
        return "\n".join(self._arrays)

    @property
    def functions(self) -> str:
        parts = list(self._shared.values())
        if self._assembly:
            assembly, stand_ins = ("\n".join(kernels.values()) for kernels in (self._assembly, self._stand_ins))
            parts += [cortex_m.guarded(assembly, stand_ins)]
        return "\n".join(parts)

    def constant(self, kind: str, values: NDArray[Any]) -> str:
        key = (values.dtype.type, values.tobytes())
        if key not in self._names:
            self._counts[kind] += 1
            self._names[key] = f"{kind}{self._counts[kind]}"
            self._arrays.append(array(self._names[key], values, ALIGNED if values.dtype == np.int16 else ""))
        return self._names[key]

    def require(self, name: str) -> None:
        self._shared[name] = portable.KERNELS[name]

    def float_layer(self, weights: NDArray[Any], finish: Finish | None, x: str, y: str) -> list[str]:
        outputs, inputs = weights.shape
        relu = finish is not None and finish.rectified
        w = self.constant("weights", portable.pack_float(weights))
        bias = self.constant("biases", finish.bias if finish else np.zeros(outputs, np.float32))
        pointers = {"const float *w": w, "const float *x": x, "float *y": y, "const float *bias": bias}
        code = cortex_m.dense_float(inputs, outputs, relu, self._fused)
        return [self._call("dense_float", pointers, (inputs, outputs), relu, cortex_m.FLOAT_REMARK, code)]

    def integer_layer(self, weights: NDArray[Any], x: str, y: str) -> list[str]:
        outputs, inputs = weights.shape
        if not self.tuned:
            self.require("dense_int8")
            w = self.constant("weights", portable.pack_int8(weights))
            return [f"dense_int8({w}, {x}, {y}, {inputs}, {outputs});"]
        pairs, raised = portable.pack_pairs(weights)
        pointers = {"const int16_t *w": self.constant("weights", pairs), "const int16_t *x": x, "int32_t *y": y}
        sizes = (inputs + inputs % 2, padded(outputs))
        lines = [
            self._call("dense_pairs", pointers, sizes, None, cortex_m.INTEGER_REMARK, cortex_m.dense_pairs(*sizes))
        ]
        if len(raised):
            places = self.constant("raised", raised)
            lines += ["/* These weights are -128, and were stored as -127 to fit their pairs. */"]
            lines += loop(len(raised), [f"({y})[{places}[2 * i]] -= ({x})[{places}[2 * i + 1]];"])
        return lines

    def requantize(self, finish: Finish, sums: str, y: str) -> list[str]:
        factors = self.constant("factors", portable.pack_factors(finish.scale, finish.bias, finish.gain))
        pointers = {"const float *factors": factors, "const int32_t *x": sums, "int16_t *y": y}
        count, relu = padded(len(finish.scale)), finish.rectified
        code = cortex_m.requantize(count, relu)
        return [self._call("requantise", pointers, (count,), relu, cortex_m.REQUANTIZE_REMARK, code)]

    def _call(
        self,
        kernel: str,
        pointers: dict[str, str],
        sizes: tuple[int, ...],
        relu: bool | None,
        remark: str,
        code: list[str],
    ) -> str:
        """A call of the plain `kernel`, or of its twin for these sizes, whose assembly is `code`."""
        settings = [*map(str, sizes), *([] if relu is None else [str(relu).lower()])]
        if not self.tuned:
            self.require(kernel)
            return f"{kernel}({', '.join([*pointers.values(), *settings])});"
        name = f"{kernel}_{'x'.join(map(str, sizes))}{'_relu' if relu else ''}"
        signature = f"static void {name}({', '.join(pointers)})"
        forward = f"{kernel}({', '.join([*(parameter.split('*')[1] for parameter in pointers), *settings])});"
        self._assembly[name] = "\n".join([*cortex_m.function(signature, remark, code), ""])
        self._stand_ins[kernel] = portable.KERNELS[kernel]
        self._stand_ins[name] = "\n".join([signature, "{", *indent([forward]), "}", ""])
        return f"{name}({', '.join(pointers.values())});"
