"""Writing an actor as an ONNX graph, one layer after another."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

from flightrt.compiler import limits
from flightrt.errors import InputError
from flightrt.export.checkpoints.spaces import Bounds

OPSET = 20
INPUT = "observation"
OUTPUT = "action"

_FLOAT32_MAX = float(np.finfo(np.float32).max)
# A smaller shift of a standardised value is lost in float32's own rounding.
_NEGLIGIBLE_SHIFT = 1e-7


class Network:
    """A graph under construction. Each method appends to `tip`, the value computed so far."""

    def __init__(self, inputs: int) -> None:
        self.tip = INPUT
        self.widths = [inputs]
        self.steps: list[str] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._weights = 0

    def mention(self, step: str) -> None:
        """Add `step` to the account that the user gets of what the graph does."""
        if step not in self.steps:
            self.steps.append(step)

    def apply(self, operator: str, *operands: str | ArrayLike, **attributes: Any) -> None:
        """Append `operator(tip, *operands)`. An operand is an earlier tip, or numbers."""
        self._weights += sum(np.size(operand) for operand in operands if not isinstance(operand, str))
        limits.check_limit(self._weights, limits.WEIGHTS, "weights")
        limits.check_limit(len(self._nodes) + 1, limits.NODES, "nodes")
        output = f"{operator.lower()}_{len(self._nodes)}"
        inputs = [self.tip]
        for index, operand in enumerate(operands):
            if not isinstance(operand, str):
                numbers = require_finite(f"The actor's {operator}", np.asarray(operand, np.float32))
                tensor = numpy_helper.from_array(numbers, f"{output}_{index}")
                self._constants.append(tensor)
                operand = tensor.name
            inputs.append(operand)
        settings = np.array([value for value in attributes.values() if isinstance(value, float)], np.float32)
        require_finite(f"The actor's {operator}", settings)
        self._nodes.append(helper.make_node(operator, inputs, [output], name=output, **attributes))
        self.tip = output

    def dense(self, name: str, weight: NDArray[Any], bias: NDArray[Any]) -> None:
        """Append a layer whose `weight` is [outputs, inputs]."""
        if weight.ndim != 2 or weight.shape[1] != self.widths[-1] or bias.shape != weight.shape[:1]:
            raise InputError(
                f"The layer {name} has weights of shape {weight.shape}, and gets {self.widths[-1]} values",
                "If the policy was changed after it was built, pass it to `flightrt.export_actor`",
            )
        self.apply("Gemm", weight, bias, transB=1)
        self.widths.append(len(bias))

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
        graph = helper.make_graph(self._nodes, "actor", [source], [result], self._constants)
        return helper.make_model_gen_version(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], producer_name="flightrt"
        )


def require_finite(name: str, numbers: NDArray[Any]) -> NDArray[Any]:
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} holds NaN or infinity: training diverged", "Export an earlier checkpoint")
    return numbers


def _brief(numbers: NDArray[np.float64]) -> str:
    if np.all(numbers == numbers[0]):
        return f"{numbers[0]:g}"
    return "(" + ", ".join(f"{number:g}" for number in numbers) + ")"
