"""Rewrites a policy with int8 weights per channel and int16 activations, as standard ONNX.

Each dense layer becomes Mul, QuantizeLinear, DequantizeLinear and Gemm with `transB=1`, whose weights come from
a DequantizeLinear on axis 0, and then Mul and Add. ONNX Runtime runs that form as written, but fuses others into an
8-bit kernel.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, helper, numpy_helper, version_converter

from flightrt.compiler.frontend import recurrent
from flightrt.compiler.frontend.builder import Tensor
from flightrt.compiler.frontend.importer import Importer, attributes_of, flatten_functions, opset_of
from flightrt.compiler.onnx_file import graphs
from flightrt.compiler.signature import FED_BY, Signature, find_signature, live_nodes, precision_of
from flightrt.errors import InputError, one_line
from flightrt.export.quantize.calibration import Calibration, calibrate, check_observations

_IR_VERSION = 10  # the first with opset 21, which brought 16-bit quantisation
_WEIGHT_STEPS, _ACTIVATION_STEPS = 127, 32767
_DAMPING = 0.05  # keeps the rounding from relying on correlations that hold only in the calibration data


def quantize(model: ModelProto, observations: NDArray[Any]) -> ModelProto:
    """A quantised copy of the actor in `model`, with its metadata and without any outputs that are not used.

    `observations` has a row for each sample. For a recurrent policy, they are one sequence in time.
    """
    signature = replace(find_signature(model), idle=())
    if precision_of(model) == "int8":
        raise InputError("The policy is quantised already", "Quantise the float policy that it came from")
    rows = check_observations(observations, signature.observation_size)
    editor = _Editor(_upgraded(model), signature)
    _expand_recurrent(editor)
    layers = _find_layers(editor)
    if not layers:
        raise InputError("The policy has no dense layer with float32 weights to quantise", "Keep it as it is")
    widths = {layer.source: layer.weights.shape[1] for layer in layers}
    calibrations = calibrate(editor.model, signature, widths, rows)
    for layer in layers:
        editor.replace(layer.node, [_write_layer(editor, layer, calibrations[layer.source])])
    editor.commit()
    return editor.model


def _upgraded(original: ModelProto) -> ModelProto:
    model = ModelProto()
    model.CopyFrom(flatten_functions(original))
    if (opset := opset_of(model)) < recurrent.OPSET:
        try:
            converted = version_converter.convert_version(model, recurrent.OPSET)
        except Exception as error:  # it raises several unrelated kinds
            raise InputError(
                f"Cannot bring the policy from opset {opset} to {recurrent.OPSET}: {one_line(error)}",
                f"Export it with opset {recurrent.OPSET}",
            ) from None
        model.graph.CopyFrom(converted.graph)
        model.ClearField("opset_import")
        model.opset_import.append(helper.make_opsetid("", recurrent.OPSET))
    model.ir_version = max(model.ir_version, _IR_VERSION)
    return model


class _Editor:
    """Replaces nodes of a model. `add` the new ones, name what they `replace`, and at the end `commit`."""

    def __init__(self, model: ModelProto, signature: Signature) -> None:
        self.model, self.signature = model, signature
        taken = {name for graph in graphs(model.graph) for node in graph.node for name in (*node.input, *node.output)}
        self._names = (name for index in itertools.count() if (name := f"q{index}") not in taken)
        self._added: list[NodeProto] = []
        self._replacements: dict[tuple[str, ...], list[NodeProto]] = {}
        self.commit()

    def add(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = next(self._names)
        self._added.append(helper.make_node(operator, names, [output], name=output, **attributes))
        return output

    def replace(self, node: NodeProto, results: Iterable[str]) -> None:
        """Put the nodes added since the last replacement in the place of `node`."""
        pairs = zip(results, node.output, strict=False)
        renames = [helper.make_node("Identity", [result], [name]) for result, name in pairs if name]
        self._replacements[tuple(node.output)], self._added = [*self._added, *renames], []

    def commit(self) -> None:
        """Make the replacements, and drop whatever the action and the state do not need."""
        graph, signature = self.model.graph, self.signature
        spliced = [new for old in graph.node for new in self._replacements.pop(tuple(old.output), [old])]
        nodes, needed = live_nodes(helper.make_graph(spliced, "", [], []), signature.outputs)
        inputs = {port.name for port in (*signature.observations, *signature.states)}
        graph.CopyFrom(
            helper.make_graph(
                nodes,
                graph.name or "actor",
                [value for value in graph.input if value.name in inputs],
                [value for value in graph.output if value.name in signature.outputs],
                [tensor for tensor in graph.initializer if tensor.name in needed],
            )
        )

    def _constant(self, value: NDArray[Any]) -> str:
        self.model.graph.initializer.append(numpy_helper.from_array(value, name := next(self._names)))
        return name


def _expand_recurrent(editor: _Editor) -> None:
    # Once the recurrent nodes are gone, nothing else may show which output feeds which input.
    inputs_by_name = {value.name: value for value in editor.model.graph.input}
    for port, output in zip(editor.signature.states, editor.signature.next_states, strict=True):
        if all(entry.key != FED_BY for entry in inputs_by_name[port.name].metadata_props):
            inputs_by_name[port.name].metadata_props.add(key=FED_BY, value=output)
    known = Importer(editor.model, editor.signature)
    for node in editor.model.graph.node:
        if node.op_type in recurrent.ACTIVATIONS:
            values = [known.value(name) if name else None for name in node.input]
            inputs = [
                name if isinstance(value, Tensor) else value for name, value in zip(node.input, values, strict=True)
            ]
            shape = known.value(node.input[0]).shape
            editor.replace(
                node, recurrent.expand_recurrent(editor.add, node.op_type, shape, inputs, **attributes_of(node))
            )
    editor.commit()


@dataclass(frozen=True)
class _Layer:
    """A node that computes `source @ weights.T + bias`."""

    node: NodeProto
    rank: int
    weights: NDArray[np.float64]
    bias: NDArray[Any]

    @property
    def source(self) -> str:
        return str(self.node.input[0])


def _find_layers(editor: _Editor) -> list[_Layer]:
    known = Importer(editor.model, editor.signature)
    layers = []
    for node in (node for node in editor.model.graph.node if node.op_type in ("Gemm", "MatMul")):
        x, matrix, bias, *_ = *(known.value(name) for name in node.input if name), np.zeros(1)
        options = attributes_of(node)
        if not isinstance(x, Tensor) or isinstance(matrix, Tensor) or isinstance(bias, Tensor):
            continue
        if matrix.ndim == 2 and matrix.dtype == np.float32 and not options.get("transA"):
            weights = options.get("alpha", 1.0) * (matrix if options.get("transB") else matrix.T).astype(np.float64)
            layers.append(_Layer(node, x.ndim, weights, options.get("beta", 1.0) * bias))
    return layers


def _write_layer(editor: _Editor, layer: _Layer, calibration: Calibration) -> str:
    # Activations have bits to spare and weights have none, so each input takes over its column's size.
    gains = _largest(layer.weights / _largest(layer.weights, axis=1)[:, None], axis=0)
    gains = (gains * _ACTIVATION_STEPS / calibration.reach(gains)).astype(np.float32).astype(np.float64)
    weights = layer.weights / gains
    scales = _largest(weights, axis=1) / _WEIGHT_STEPS
    integers = _round(weights / scales[:, None], calibration.spread.covariance * np.outer(gains, gains))
    # What rounding does to the mean input is known, so the bias can undo it.
    bias = layer.bias + (weights - integers * scales[:, None]) @ (calibration.typical.mean * gains)

    # The gains do all the scaling, so no runtime can round the division by the scale in a way of its own.
    step = np.ones((), np.float32), np.zeros((), np.int16)
    add, (outputs, inputs) = editor.add, weights.shape
    x = layer.source if layer.rank == 2 else add("Reshape", layer.source, np.array([-1, inputs]))
    x = add("DequantizeLinear", add("QuantizeLinear", add("Mul", x, gains.astype(np.float32)), *step), *step)
    # With the scales and the bias left until afterwards, the sums are whole numbers, which are exact even as floats.
    sums = add("Gemm", x, add("DequantizeLinear", integers, np.ones(outputs, np.float32), axis=0), transB=1)
    result = add("Add", add("Mul", sums, scales.astype(np.float32)), bias.astype(np.float32))
    if layer.rank == 2:
        return result
    return add("Reshape", result, add("Concat", add("Shape", layer.source, end=-1), np.array([outputs]), axis=0))


def _largest(matrix: NDArray[np.float64], axis: int) -> NDArray[np.float64]:
    """The largest size along `axis`, kept away from zero so that it can divide."""
    sizes: NDArray[np.float64] = np.abs(matrix).max(axis=axis)
    return np.maximum(sizes, 1e-12 * (sizes.max() or 1.0))


def _round(weights: NDArray[np.float64], covariance: NDArray[np.float64]) -> NDArray[np.int8]:
    """Round a column at a time, and let later columns make up for its error as far as their inputs correlate.

    This is the method known as GPTQ.
    """
    variances = np.diag(covariance)
    damped = covariance + np.diag(_DAMPING * (variances + variances.mean()) + 1e-30)
    factor = np.linalg.cholesky(damped[::-1, ::-1])[::-1, ::-1]  # upper triangular, with damped = factor @ factor.T
    feedback = np.ascontiguousarray((factor / np.diag(factor)).T)
    columns = np.ascontiguousarray(weights.T)
    errors = np.zeros_like(columns)
    integers = np.zeros(columns.shape, np.int8)
    for index, column in enumerate(columns):
        wanted = column + feedback[index, :index] @ errors[:index]
        integers[index] = np.clip(np.rint(wanted), -_WEIGHT_STEPS, _WEIGHT_STEPS)
        errors[index] = column - integers[index]
    return np.ascontiguousarray(integers.T)
