"""Writing an actor as an ONNX graph, one layer after another."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

from flightrt.compiler import limits
from flightrt.compiler.signature import FED_BY
from flightrt.errors import InputError
from flightrt.export.checkpoints.spaces import Bounds

OPSET = 20
INPUT = "observation"
OUTPUT = "action"

_FLOAT32_MAX = float(np.finfo(np.float32).max)
# A smaller shift of a standardised value is lost in float32's own rounding.
_NEGLIGIBLE_SHIFT = 1e-7
# By their number of gates: the operator, and which of torch's gates (r z n; i f g o) comes at each of ONNX's places.
_CELLS = {3: ("GRU", [1, 0, 2]), 4: ("LSTM", [0, 3, 1, 2])}
_USE_THE_MODULE = "If the policy was changed after it was built, pass it to `flightrt.export_actor`"


class Network:
    """A graph under construction. Each method appends to `tip`, the value computed so far."""

    def __init__(self, inputs: int) -> None:
        self.tip = INPUT
        self.widths = [inputs]
        self.steps: list[str] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._weights = 0
        self._states: dict[str, int] = {}
        self._memories = 0

    def mention(self, step: str) -> None:
        """Add `step` to the account that the user gets of what the graph does."""
        if step not in self.steps:
            self.steps.append(step)

    def apply(self, operator: str, *operands: str | ArrayLike, **attributes: Any) -> None:
        """Append `operator(tip, *operands)`. An operand is an earlier tip, or numbers."""
        settings = np.array([value for value in attributes.values() if isinstance(value, float)], np.float32)
        require_finite(f"The actor's {operator}", settings)
        inputs = [operand if isinstance(operand, str) else self._numbers(operator, operand) for operand in operands]
        self._append(operator, inputs, **attributes)

    def dense(self, name: str, weight: NDArray[Any], bias: NDArray[Any]) -> None:
        """Append a layer whose `weight` is [outputs, inputs]."""
        if weight.ndim != 2 or weight.shape[1] != self.widths[-1] or bias.shape != weight.shape[:1]:
            raise self._misfit(name, weight)
        self.apply("Gemm", weight, bias, transB=1)
        self.widths.append(len(bias))

    def recurrent(
        self, name: str, weight_ih: NDArray[Any], weight_hh: NDArray[Any], bias_ih: NDArray[Any], bias_hh: NDArray[Any]
    ) -> None:
        """Append one step of one layer of torch's GRU or LSTM, told apart by the shape of `weight_hh`.

        The graph gains the input `h_in` and the output `h_out`, each [1, batch, size], and for an LSTM `c_in` and
        `c_out` too. Those of later layers are `h1_in` and so on.
        """
        rows, size = weight_hh.shape
        if rows not in (3 * size, 4 * size) or not size:
            raise InputError(f"The recurrent layer {name} is neither a plain GRU nor a plain LSTM", _USE_THE_MODULE)
        if weight_ih.shape != (rows, self.widths[-1]) or not bias_ih.shape == bias_hh.shape == (rows,):
            raise self._misfit(name, weight_ih)
        operator, order = _CELLS[rows // size]
        reordered = np.arange(rows).reshape(-1, size)[order].ravel()
        weights = (weight_ih[reordered], weight_hh[reordered], np.r_[bias_ih[reordered], bias_hh[reordered]])
        states = [f"{letter}{self._memories or ''}" for letter in ("hc" if operator == "LSTM" else "h")]

        self._append("Unsqueeze", [self._constant(np.array([0], np.int64))])
        self._append(
            operator,
            [*(self._numbers(operator, part[None]) for part in weights), "", *(f"{state}_in" for state in states)],
            [f"{state}_out" for state in states],
            hidden_size=size,
            **({"linear_before_reset": 1} if operator == "GRU" else {}),
        )
        self._append("Squeeze", [self._constant(np.array([0, 1], np.int64))])
        self._states |= dict.fromkeys(states, int(size))
        self._memories += 1
        self.widths.append(size)
        self.mention(f"{operator} memory")

    def layer_norm(self, name: str, weight: NDArray[Any], bias: NDArray[Any], epsilon: float = 1e-5) -> None:
        if not weight.shape == bias.shape == (self.widths[-1],):
            raise self._misfit(name, weight)
        self.apply("LayerNormalization", weight, bias, epsilon=epsilon)
        self.mention("layer normalisation")

    def rms_norm(self, name: str, weight: NDArray[Any], epsilon: float) -> None:
        if weight.shape != (self.widths[-1],):
            raise self._misfit(name, weight)
        source = self.tip
        self.apply("Mul", source)
        self._append("ReduceMean", [self._constant(np.array([1], np.int64))])
        self.apply("Add", epsilon)
        self.apply("Sqrt")
        self.apply("Reciprocal")
        self.apply("Mul", source)
        self.apply("Mul", weight)
        self.mention("RMS normalisation")

    def concatenate(self, earlier: str, width: int) -> None:
        """Put an earlier tip, of that width, after this one."""
        self.apply("Concat", earlier, axis=1)
        self.widths.append(self.widths[-1] + width)

    def standardise(self, mean: NDArray[Any], gain: NDArray[Any], shift: ArrayLike = 0.0) -> None:
        """Append (tip - mean) * gain + shift."""
        # float32 rounds a mean of 14000 by up to 5e-4. What it loses goes back in after the subtraction.
        rounded = mean.astype(np.float32)
        shift = np.asarray(shift) + (rounded - mean.astype(np.float64)) * gain
        self.apply("Sub", rounded)
        self.apply("Mul", gain)
        if np.abs(shift).max() > _NEGLIGIBLE_SHIFT:
            self.apply("Add", shift)

    def renormalize(self, mean: NDArray[Any], variance: NDArray[Any], scale: NDArray[Any], bias: NDArray[Any]) -> None:
        """Append CrossQ's batch renormalisation, frozen. `variance` includes its epsilon."""
        self.standardise(mean, scale / np.sqrt(variance), bias)
        self.mention("batch renormalisation")

    def clip(self, low: ArrayLike, high: ArrayLike) -> None:
        lows, highs = (np.clip(np.ravel(end), -_FLOAT32_MAX, _FLOAT32_MAX) for end in (low, high))
        if np.ptp(lows) == 0 and np.ptp(highs) == 0:
            self.apply("Clip", lows[0], highs[0])
        else:
            self.apply("Max", lows)
            self.apply("Min", highs)

    def squash(self) -> None:
        self.apply("Tanh")
        self.mention("tanh squashing")

    def bound_actions(self, bounds: Bounds, *, rescale: bool) -> None:
        """End as `predict` does: map [-1, 1] onto the bounds, or else clip to them."""
        if self.widths[-1] != bounds.low.size:
            raise ValueError(f"the actor has {self.widths[-1]} outputs for {bounds.low.size} actions")
        span = f"[{_brief(bounds.low)}, {_brief(bounds.high)}]"
        if not rescale:
            self.clip(bounds.low, bounds.high)
            self.mention(f"clipping to {span}")
            return
        if not (np.isfinite(bounds.low).all() and np.isfinite(bounds.high).all()):
            raise InputError(f"Actions cannot be scaled to {span}", "Train with finite action bounds")
        half_range, middle = (bounds.high - bounds.low) / 2, (bounds.high + bounds.low) / 2
        if np.any(half_range != 1):
            self.apply("Mul", half_range)
        if np.any(middle != 0):
            self.apply("Add", middle)
        self.mention(f"scaling to {span}")

    def splice(self, graph: onnx.GraphProto, outputs: int) -> None:
        """Append another graph, from its INPUT to its one output."""
        graph = onnx.compose.add_prefix_graph(graph, "torch:")
        for node in graph.node:
            node.input[:] = [self.tip if name == f"torch:{INPUT}" else name for name in node.input]
        self._nodes.extend(graph.node)
        self._constants.extend(graph.initializer)
        self.tip = graph.output[0].name
        self.widths.append(outputs)

    def finish(self, batch: int | str = "batch") -> onnx.ModelProto:
        if not self._nodes or self._nodes[-1].output[0] != self.tip:
            self.apply("Identity")
        self._nodes[-1].output[0] = OUTPUT
        source, result = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [batch, width])
            for name, width in ((INPUT, self.widths[0]), (OUTPUT, self.widths[-1]))
        )
        inputs, outputs = [source], [result]
        for state, size in self._states.items():
            for ports, name in ((inputs, f"{state}_in"), (outputs, f"{state}_out")):
                ports.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, batch, size]))
            inputs[-1].metadata_props.add(key=FED_BY, value=outputs[-1].name)
        graph = helper.make_graph(self._nodes, "actor", inputs, outputs, self._constants)
        return helper.make_model_gen_version(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], producer_name="flightrt"
        )

    def _append(self, operator: str, operands: list[str], more_outputs: Sequence[str] = (), **attributes: Any) -> None:
        limits.check_limit(len(self._nodes) + 1, limits.NODES, "nodes")
        name = f"{operator.lower()}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, [self.tip, *operands], [name, *more_outputs], name, **attributes))
        self.tip = name

    def _numbers(self, operator: str, numbers: ArrayLike) -> str:
        self._weights += np.size(numbers)
        limits.check_limit(self._weights, limits.WEIGHTS, "weights")
        return self._constant(require_finite(f"The actor's {operator}", np.asarray(numbers, np.float32)))

    def _constant(self, values: NDArray[Any]) -> str:
        self._constants.append(numpy_helper.from_array(values, f"constant_{len(self._constants)}"))
        return self._constants[-1].name

    def _misfit(self, name: str, weight: NDArray[Any]) -> InputError:
        return InputError(
            f"The layer {name} has weights of shape {weight.shape}, and gets {self.widths[-1]} values", _USE_THE_MODULE
        )


def require_finite(name: str, numbers: NDArray[Any]) -> NDArray[Any]:
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} holds NaN or infinity: training diverged", "Export an earlier checkpoint")
    return numbers


def _brief(numbers: NDArray[np.float64]) -> str:
    if np.all(numbers == numbers[0]):
        return f"{numbers[0]:g}"
    return "(" + ", ".join(f"{number:g}" for number in numbers) + ")"
